"""An inbox, a sink, the thread between them, and the rules for who waits.

A caller waits in these cases only:

- `durability` is "write" or "fsync", or the process is exiting: until its line is written,
  for at most `flush_timeout`. After one such timeout nobody waits until the disk is back.
- `overflow` is "block" and the queue is full.
- It has outrun the writer: for a time in proportion to what it queues.
- It calls `flush`, `close` or `stats`.
"""

from collections.abc import Callable
from math import inf
from time import monotonic

from sselog.notices import Notices, say
from sselog.settings import Settings
from sselog.sink import lifecycle
from sselog.sink.inbox import ENDING, NOTE, Inbox, Kind
from sselog.sink.rounds import MOMENT, Rounds
from sselog.sink.sink import Sink

_CROWD = 2048  # entries that take a good part of a round to drain
_STALLED_AFTER = 0.5
_LEAST_INBOX = 2**20
# Bytes a second, for callers that have outrun the writer.
_PACE_IN_A_CROWD, _PACE_WHEN_HALF_FULL = 20e6, 1e6


class Owner:
    """What a writer tells those who depend on it."""

    def keep_house(self) -> None:
        """Called once a second, on the writer's thread."""

    def finish(self, reason: str) -> None:
        """The last chance to queue something. `reason` is "closed" or "exit"."""

    def after_last_write(self) -> None:
        """Called at close or exit, unless the disk has stalled."""

    def after_fork(self) -> None:
        """Called in the child, which has a new inbox."""


class Writer:
    """Callers put steps in `inbox`, and the steps put lines in `sink`."""

    def __init__(self, settings: Settings, notices: Notices) -> None:
        self.closed = False
        self.sink = Sink(settings, notices)
        self.owners: list[Owner] = []
        self._settings, self._notices = settings, notices
        self._writes_through = settings.durability != "queue" or lifecycle.exit_has_begun()
        self._exiting = self._ending = False
        self._reset()

    @property
    def queued_bytes(self) -> int:
        return self.inbox.size + self.sink.size

    @property
    def lost(self) -> int:
        unwritten = self.sink.count if self.closed else 0
        return self._turned_away + self.inbox.refused + self.sink.discarded + unwritten

    def start(self) -> None:
        lifecycle.join(self, sigterm=self._settings.handle_sigterm)
        self._wake()
        if self.sink.archivist:  # a short program can end before the thread's first round
            self.sink.archivist.poll()

    def catch_up(self, timeout: float) -> int | None:
        """Waits until the inbox's present steps have run, and returns how far the sink is then."""
        if self.inbox.is_drained:
            return self.sink.accepted
        reached: list[int] = []
        self.inbox.mark(lambda: reached.append(self.sink.accepted))
        return reached[0] if self._wait(lambda: bool(reached), timeout) else None

    def flush(self, timeout: float | None = None) -> bool:
        timeout = self._settings.flush_timeout if timeout is None else timeout
        deadline, goal = monotonic() + timeout, self.catch_up(timeout)
        left = deadline - monotonic()
        return goal is not None and self._wait(lambda: self.sink.released >= goal, left)

    def close(self, timeout: float | None = None) -> bool:
        if self.closed:
            return not self.sink.size
        written = self._finish("closed", timeout)
        self.closed = True
        self._rounds.stop(wait=written)
        self._turned_away += self.inbox.discard()
        self.leave_process()
        return written

    def leave_process(self) -> None:
        if self.closed:
            lifecycle.leave(self)

    def at_exit(self) -> None:
        """It can come twice, and a SIGTERM can come in the middle of it."""
        if not (self._exiting and self._has_given_up()):
            self._exiting = True
            self._write_through()  # threads and exit hooks can still log
            self._finish("exit", None)

    def after_fork(self) -> None:
        self.inbox.abandon()  # the streams that still hold it are the parent's to finish
        self._notices.faults = 0
        self.sink.after_fork()
        self._reset()
        for owner in self.owners:
            owner.after_fork()

    def _reset(self) -> None:
        settings = self._settings
        limit = inf if settings.overflow == "block" else max(settings.max_queue_bytes, _LEAST_INBOX)
        self.inbox = Inbox(limit, self._attend, self._notices)
        self._unpaced = 0  # bytes queued since the last pause
        self._rounds = Rounds(self.inbox, self.sink, settings.max_queue_bytes, self._before_a_round)
        self._gave_up_at = -1
        self._turned_away = 0
        self._housekeeping_due = 0.0
        if self._writes_through:
            self._write_through()

    def _attend(self, kind: Kind, size: int) -> None:
        """After a `put`, unless the thread is making its rounds and has room to spare."""
        if self.closed:
            if lost := self.inbox.discard():
                self._turned_away += lost
                message = f"dropping records: the recorder of {self._settings.path} is closed"
                self._notices.sparingly("drop", message)
            return
        if self._rounds.asleep:
            self._wake()
        if self._rounds.is_own_thread():
            return
        if self._writes_through and kind is not NOTE and not (self._has_given_up() or self.flush()):
            self._gave_up_at = self.sink.released
            self._notices.sparingly("stall", f"carrying on although {self._what_is_left()}")
        self._rounds.call_stand_in()
        if self._settings.overflow == "drop":
            self._pace(size)
        elif kind not in (ENDING, NOTE):
            limit = self._settings.max_queue_bytes
            while self.queued_bytes > limit and not (self.closed or self._ending):
                self._wait(lambda: self.queued_bytes <= limit, 1)

    def _pace(self, size: int) -> None:
        """Lets the writer have the GIL, so that a tight loop drops nothing and is seen soon."""
        inbox, sink, half = self.inbox, self.sink, self._settings.max_queue_bytes // 2
        disk_is_well = not sink.failure and monotonic() - sink.busy_since < _STALLED_AFTER

        def is_half_full() -> bool:
            return inbox.size + (sink.size if disk_is_well else 0) > half

        pace = _PACE_WHEN_HALF_FULL if is_half_full() else _PACE_IN_A_CROWD
        is_behind = pace == _PACE_WHEN_HALF_FULL or inbox.waiting > _CROWD
        self._unpaced = self._unpaced + size if is_behind else 0
        if self._unpaced > min(pace * MOMENT / 4, half):
            seconds, self._unpaced = self._unpaced / pace, 0
            seconds = seconds if inbox.size > half else min(seconds, MOMENT)  # for the disk
            self._wait(lambda: not is_half_full() and inbox.waiting <= _CROWD // 2, seconds)
        if inbox.size > 2 * half and inbox.busy_since == inf:  # the drain has yet to start
            taken = inbox.taken
            self._wait(lambda: inbox.taken > taken, _STALLED_AFTER)

    def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        if self._rounds.threaded is None and not done():
            self._wake()
        return self._rounds.wait(done, seconds, cooperative=not self._exiting)

    def _wake(self) -> None:
        if self._rounds.threaded is None and not self._exiting:
            lifecycle.watch_this_process()
        self._rounds.wake()
        if not self._rounds.threaded or lifecycle.server_is_stopping():
            self._write_through()

    def _write_through(self) -> None:
        self._writes_through = True
        self._rounds.attend_every_put()

    def _has_given_up(self) -> bool:
        return self._gave_up_at == self.sink.released

    def _finish(self, reason: str, timeout: float | None) -> bool:
        self._ending = True  # nobody need block any more: this has a bounded wait of its own
        for owner in self.owners:
            owner.finish(reason)
        if timeout is None:  # a slow rule is no stalled disk, so it has time while steps get done
            timeout, taken, goal = self._settings.flush_timeout, -1, self.inbox.accepted
            while taken < self.inbox.taken < goal:
                taken = self.inbox.taken
                self.catch_up(timeout)
        began = monotonic()
        if not self.flush(timeout):
            self._gave_up_at = self.sink.released
            say(f"gave up after {timeout:g} s: {self._what_is_left()}")
            return False
        for owner in self.owners:
            owner.after_last_write()
        if self.sink.archivist:
            self.sink.archivist.wait(began + timeout - monotonic(), cooperative=not self._exiting)
        return True

    def _what_is_left(self) -> str:
        cause = self.sink.failure or "the disk is stalled, or another process holds the file's lock"
        if monotonic() - self.inbox.busy_since > _STALLED_AFTER:
            cause = "a redaction rule is taking too long"
        return (
            f"{self.sink.count + self.inbox.count_events()} records ({self.queued_bytes} bytes) "
            f"were not written to {self._settings.path}: {cause}"
        )

    def _before_a_round(self) -> None:
        """On the writer's thread."""
        if lifecycle.server_is_stopping():
            self._write_through()
        if monotonic() < self._housekeeping_due or self._ending:
            return
        self._housekeeping_due = monotonic() + 1
        for owner in self.owners:
            try:
                owner.keep_house()
            except Exception as error:
                self._notices.fault(error, "housekeeping failed")
        if self.sink.archivist:
            self.sink.archivist.poll()
