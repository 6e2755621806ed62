"""The short way into the queue, for events that differ from each other in one part only.

A lane does what `Gate.run` and `Ledger.write` do, unrolled, with the rest of the record encoded
in advance. It takes the plain case alone, and leaves any other to them. Its checks are repeated
only when the millisecond has changed, or something else has passed the gate.
"""

from time import time

from orjson import dumps

from sselog.processors._sessions import Mark, SessionState
from sselog.recording.ledger import Entry, Ledger


class Lane:
    __slots__ = (
        "_backlog",
        "_clock",
        "_gate",
        "_ledger",
        "_mark",
        "_session",
        "_template",
        "_turn",
    )

    def __init__(
        self,
        ledger: Ledger,
        mark: Mark,
        like: Entry,
        around: tuple[str, str],
        session: SessionState | None = None,
    ) -> None:
        """For records `like` that one, whose line is the varying part with text `around` it.

        With a `session`, it holds only while `mark` is that session's current one.
        """
        self._ledger, self._mark, self._turn, self._session = ledger, mark, mark.turn, session
        self._gate, self._backlog, self._clock = ledger.gate, ledger.backlog, ledger.clock
        assert mark.frame
        opening, closing = dumps(around[0])[:-1], dumps(around[1])[1:]
        self._template = mark.frame.template(like[0], opening, closing, like[2])

    def add(self, part: bytes) -> bool:
        """Queues a record, given its part as the inside of a JSON string. False if it cannot."""
        gate = self._gate
        clock = self._clock
        backlog = self._backlog
        lock = gate.lock
        try:  # quicker than `with`, and as safe against Ctrl-C
            lock.acquire()
            if gate.busy or backlog.accepted >= backlog.calm_until:
                return False
            gate.busy = True
            try:
                checked = gate.last is self and clock.since <= time() < clock.until
                if not (checked or self._renew()):
                    return False
                turn = self._turn
                record = self._template % (clock.encoded, part, turn.count)
                backlog.accepted += len(record)
                backlog.lines += 1
                turn.count += 1
                backlog.buffer.write(record)
            finally:
                gate.busy = False
                if gate.last is None and gate.deferred:
                    gate.run(clock.read)
        finally:
            try:
                lock.release()
            except RuntimeError:  # the wait for it was interrupted
                pass
        if backlog.unwatched:
            self._ledger.attend()
        return True

    def _renew(self) -> bool:
        ledger, session = self._ledger, self._session
        self._gate.last = self
        now = self._clock.read()
        if (
            self._gate.deferred
            or ledger.losses.pending
            or (
                session
                and not (session.current is self._mark and ledger.sessions.touch(session, now))
            )
        ):
            self._gate.last = None
            return False
        return True
