"""Stamps records and queues them, as one atomic step.

So file order is `data_count` order, and no record carries a hash before its user message is
queued. A record that finds the queue full still takes its count, which leaves a gap, and a
`sselog.dropped` record comes before its session's next one.

Methods that say "in the gate" must be called from a step given to `run`.
"""

import os
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from sselog import format
from sselog.events.clock import Clock
from sselog.events.sessions import Mark, Sessions, SessionState, current_folder, process_sid
from sselog.notices import Notices
from sselog.processors.envelope import NO_EXTRAS, Frame, Series, encode_head
from sselog.processors.selection import wrap
from sselog.recording.gate import Gate
from sselog.recording.losses import Losses
from sselog.settings import Settings
from sselog.sink.writer import Writer

_ROOM_FOR_A_BURST = 2**20

# The parts of a record that are encoded before the gate: its head, its line and its extras.
Entry = tuple[bytes, bytes, bytes]


class Place(NamedTuple):
    session: SessionState
    mark: Mark


class Message(NamedTuple):
    """A user message, ready to be stamped."""

    entry: Entry
    text: str  # as stored
    identity: int  # tells whether two messages said the same, even if neither text is stored
    t: str | None = None  # fixed in advance, where its hash is needed before its turn comes


def own_entry(event: str, payload: dict[str, Any]) -> Entry:
    line = orjson.dumps(format.line_of(wrap(event, payload)))
    return encode_head(event), line, NO_EXTRAS


class Ledger:
    def __init__(self, settings: Settings, writer: Writer, start: dict[str, Any]) -> None:
        self.errors = 0
        self.notices = Notices()
        # Privacy settings replace these three.
        self.public_folder: Callable[[SessionState], str | None] = lambda session: session.cwd
        self.before_message: Callable[[SessionState], None] = lambda session: None
        self.before_session_end: Callable[[SessionState], None] = lambda session: None
        self._settings, self._writer = settings, writer
        self._codex = settings.envelope == "codex"
        self._blocks = settings.overflow == "block"
        self._start = own_entry(
            format.SESSION_START, {"format": format.VERSION, "host": socket.gethostname(), **start}
        )
        self.reset()

    def reset(self) -> None:
        """Starts afresh, as a forked child must."""
        settings = self._settings
        self.gate = Gate(self.note_error)
        self.losses = Losses()
        self.sessions = Sessions(
            settings.session_idle, settings.max_sessions, self._write_start, self.write_end
        )
        self.clock = Clock(local=self._codex)
        self.backlog = self._writer.backlog

    def run(self, step: Callable[..., object], *arguments: Any) -> None:
        if self.gate.run(step, *arguments):
            self._writer.attend()

    def place(self, sid: str, turn_id: str | None = None, cwd: str | None = None) -> Place:
        """In the gate: where an event belongs now. Starts the session if need be."""
        session = self.sessions.use(sid, self.clock.read(), cwd)
        if cwd and cwd != session.cwd:
            session.move_to(cwd)
        return Place(session, session.mark_of(turn_id))

    def peek(self, sid: str) -> Place | None:
        """Where a session is, if it exists."""
        self.gate.settle()
        session = self.sessions.live.get(sid)
        return Place(session, session.current) if session else None

    def touch(self, session: SessionState) -> bool:
        """In the gate."""
        return self.sessions.touch(session, self.clock.read())

    def write_event(self, sid: str, turn_id: str | None, entry: Entry) -> None:
        """In the gate."""
        session = self.sessions.use(sid, self.clock.read())
        self._write(session, session.mark_of(turn_id), entry)

    def write(self, place: Place, entry: Entry, *, essential: bool = False) -> None:
        """In the gate, as of the clock's last reading. Essential records may use the reserve."""
        self._write(place.session, place.mark, entry, essential)

    def is_calm(self) -> bool:
        """In the gate: whether a burst has room, and no caller has to wait for the disk."""
        backlog = self.backlog
        return backlog.accepted + _ROOM_FOR_A_BURST < backlog.calm_until and not self.losses.pending

    def write_series(
        self, mark: Mark, series: Series, parts: list[bytes], source: list[Any]
    ) -> None:
        """In the gate, when calm: a record for each part, which leaves `source` at that moment."""
        turn, backlog, count = mark.turn, self.backlog, len(parts)
        records = series.records(self.clock.encoded, parts, turn.count)
        backlog.accepted += len(records)
        backlog.lines += count
        turn.count += count
        del source[:count]
        backlog.buffer.write(records)

    def write_message(self, sid: str, turn_id: str | None, message: Message) -> Place:
        """In the gate: a user message, whose hash the session then carries."""
        session = self.sessions.use(sid, self.clock.read())
        self.before_message(session)
        t = message.t or self.clock.text
        mark = session.mark_for_message(turn_id, self.hash_of(message, t, sid))
        count = mark.turn.count
        try:
            self._write(session, mark, message.entry, True, t.encode())
        finally:  # Ctrl-C must not part a message from its turn
            if mark.turn.count > count:
                session.enter(mark)
        return Place(session, mark)

    def write_end(self, session: SessionState, reason: str) -> None:
        """In the gate."""
        if session.ended:
            return
        session.ended = True
        self.clock.read()
        self.before_session_end(session)
        entry = own_entry(format.SESSION_END, {"reason": reason})
        self.write(Place(session, session.current), entry, essential=True)

    def lose(self, place: Place) -> None:
        """In the gate: counts an event that could not be made into a record."""
        place.mark.turn.count += 1
        self.losses.add(*place, "error", is_message=False)

    def report_losses(self, *, force: bool = False) -> None:
        """In the gate."""
        # Waiting for real room keeps a full queue from alternating drops and reports of them.
        if force or self.backlog.size <= self.backlog.limit * 3 // 4:
            self.clock.read()
            while self.losses.pending:
                self._report_losses_of(next(iter(self.losses.pending)))

    def tidy(self) -> None:
        """In the gate."""
        self.sessions.end_idle(self.clock.read())
        self.report_losses()

    def now(self) -> str:
        clock = Clock(local=self._codex)
        clock.read()
        return clock.text

    def hash_of(self, message: Message, t: str, sid: str) -> str:
        return format.user_msg_hash(message.text, t, os.getpid(), sid)

    def envelope_size(self, sid: str, turn_id: str | None) -> int:
        """At least what a record takes beside its entry."""
        live = self.sessions.live.get(sid)
        session = SessionState(sid, live.cwd if live else current_folder(), 0)
        turn_id = turn_id or (live.current.turn.id if live else "") + "0" * 8
        mark = session.mark_for_message(turn_id, "0" * 64)
        frame = self._frame(session, mark)
        return len(frame.record(b"", self.now().encode(), b"", b"", 10**12))

    def note_error(self, error: Exception) -> None:
        self.errors += 1
        self.notices.sparingly("error", f"an event could not be recorded: {type(error).__name__}")

    def _frame(self, session: SessionState, mark: Mark) -> Frame:
        cwd = self.public_folder(session)
        return Frame(session, mark, self._settings.ver, cwd, codex=self._codex)

    def _write_start(self, session: SessionState) -> None:
        self._write(session, session.current, self._start, True)

    def _write(
        self,
        session: SessionState,
        mark: Mark,
        entry: Entry,
        essential: bool = False,
        message_t: bytes | None = None,
    ) -> None:
        backlog = self.backlog
        calm = backlog.accepted < backlog.calm_until and not self.losses.pending
        if calm or self._admits(session, essential):
            self._queue(session, mark, entry, message_t)
            return
        reason = "closed" if self._writer.closed else "queue_full"
        mark.turn.count += 1
        self.losses.add(session, mark, reason, is_message=message_t is not None)
        self.notices.sparingly("drop", _WHY_DROPPED[reason].format(path=self._settings.path))

    def _queue(
        self, session: SessionState, mark: Mark, entry: Entry, t: bytes | None = None
    ) -> None:
        if not mark.frame:
            mark.frame = self._frame(session, mark)
        head, line, extras = entry
        turn, backlog = mark.turn, self.backlog
        record = mark.frame.record(head, t or self.clock.encoded, line, extras, turn.count)
        # No call comes between these, so Ctrl-C cannot part a count from its record.
        backlog.accepted += len(record)
        backlog.lines += 1
        turn.count += 1
        backlog.buffer.write(record)

    def _admits(self, session: SessionState, essential: bool) -> bool:
        if self._writer.closed:
            return False
        backlog = self.backlog
        if self.losses.pending:
            self.report_losses(force=self._blocks)
        if self._blocks or (backlog.size < backlog.limit and not self.losses.pending):
            return True
        if essential and backlog.size < backlog.limit + backlog.reserve:
            self._report_losses_of(session)
            return True
        return False

    def _report_losses_of(self, session: SessionState | None) -> None:
        for loss in self.losses.take(session):
            owner = loss.session or SessionState(process_sid(), current_folder(), 0)
            payload = {
                "count": loss.count,
                "reason": loss.reason,
                "user_msg_hashes": [*loss.hashes],
            }
            self._queue(owner, loss.mark or owner.current, own_entry(format.DROPPED, payload))


_WHY_DROPPED = {
    "closed": "dropping records: the recorder of {path} is closed",
    "queue_full": (
        "dropping records: the queue for {path} is full. "
        'Check the disk, raise max_queue_bytes, or set overflow="block".'
    ),
}
