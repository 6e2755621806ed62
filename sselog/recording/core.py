"""The state behind a Recorder, which its sessions, streams and taps share."""

from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import structlog
from structlog.typing import EventDict

from sselog import format
from sselog.events.sessions import process_sid
from sselog.features.drift.status_file import Presence
from sselog.processors.selection import Call, CallReader
from sselog.recording import prompts
from sselog.recording.entries import Entries
from sselog.recording.ledger import Entry, Ledger
from sselog.recording.receipts import Receipts
from sselog.recording.tap import Tap
from sselog.settings import Settings
from sselog.sink.writer import Owner, Writer

if TYPE_CHECKING:
    from sselog.features.shapes.log import ShapeLog
    from sselog.privacy.guard import Guard
    from sselog.privacy.screen import Screen
    from sselog.recording.stream import Stream

_RECORDS_REMEMBERED = 1024


class Core(Owner):
    def __init__(self, arguments: dict[str, Any]) -> None:
        self._presence = Presence(arguments)
        self.settings: Settings = self._presence.settings
        settings = self.settings
        self.reader = CallReader(settings.events, settings.sid_key)
        self.streams: dict[str, Stream] = {}
        self.taps: dict[Tap, Callable[[], None]] = {}
        self.plain_names: set[str] = set()  # events that may take the Recorder's short way
        self.closed = self.has_named_sessions = False
        self.check_setup: Callable[[], None] = lambda: None
        self.guard: Guard | None = None
        self._seen: OrderedDict[int, object] = OrderedDict()
        self.shapes = self._open_shape_log()
        self.writer = Writer(settings, self)
        self.ledger = Ledger(settings, self.writer, {"config_hash": self._presence.config_hash})
        self.entries = Entries(self.ledger, settings.max_event_bytes)
        self.receipts = Receipts(self)
        if settings.hides_text:
            self.need_guard()
        self._presence.announce(sessions=0, dropped=0)
        self.writer.start()

    @property
    def dropped(self) -> int:
        return self.ledger.losses.total + self.writer.lost

    def need_guard(self) -> "Guard":
        from sselog.privacy.guard import Guard

        with self.ledger.gate.lock:
            self.guard = self.guard or Guard(self.settings, self.ledger, self.entries)
        self.plain_names.clear()
        return self.guard

    def screen_of(self, sid: str) -> "Screen | None":
        return self.guard.screen_of(sid) if self.guard else None

    def current_sid(self) -> str:
        return self.reader.sid() or self.unnamed_sid()

    def unnamed_sid(self) -> str:
        """The session of an event that names none."""
        request = prompts.request_served_by(self.ledger)
        return request.own_sid if request else process_sid()

    def bound_context(self) -> dict[str, Any]:
        context = structlog.contextvars.get_contextvars()
        context.pop(self.settings.sid_key, None)
        return context

    def is_first_sight(self, log_record: object) -> bool:
        """One stdlib record can come by several handlers, and formatters copy it."""
        created = getattr(log_record, "created", log_record)  # the copies share this very object
        if id(created) in self._seen:
            return False
        self._seen[id(created)] = created
        if len(self._seen) > _RECORDS_REMEMBERED:
            self._seen.popitem(last=False)
        return True

    def record(self, method: str, event_dict: EventDict, ignore: Collection[str] = ()) -> str:
        """Records one log call. Returns the hash if it is a user message."""
        try:
            return self._record(self.reader.read(method, event_dict, ignore))
        except Exception as error:
            self.ledger.note_error(error)
            self.ledger.run(self._lose_call, event_dict.get(self.settings.sid_key))
            return ""

    def end_session(self, sid: str) -> None:
        self.ledger.run(self.ledger.sessions.end, sid, "ended")

    def flush(self, timeout: float | None) -> bool:
        if self.shapes:
            self.shapes.flush(self.settings.flush_timeout if timeout is None else timeout)
        self.ledger.gate.settle()
        flushed = self.writer.flush(timeout)
        if flushed and self.ledger.losses.pending and not self.closed:
            self.ledger.gate.run(self.ledger.report_losses)
            flushed = self.writer.flush(timeout)
        return flushed

    def close(self, timeout: float | None) -> bool:
        if self.ledger.gate.postpone(lambda: self.close(timeout)):  # from a signal handler
            self.writer.flush(timeout)
            return False
        if not self.closed:
            self.closed = True
            self.writer.stop_blocking()
            self._wind_up("closed")
            if self.shapes:
                self.shapes.close()
        return self.writer.close(timeout)

    def tick(self) -> None:
        if not self.closed:
            self.ledger.gate.run_unless_taken(self.ledger.tidy)
            self.check_setup()
            self._presence.announce(sessions=len(self.ledger.sessions.live), dropped=self.dropped)

    def at_exit(self) -> None:
        self.ledger.gate.prepare_for_exit()
        self.check_setup()
        self._wind_up("exit")

    def after_last_write(self) -> None:
        self._presence.withdraw()

    def after_fork(self) -> None:
        for stream in self.streams.values():
            stream.open = False  # it is the parent's to finish
        self.streams.clear()
        self.ledger.reset()
        self._presence.after_fork()
        if self.shapes:
            self.shapes.after_fork()

    def postpones(self, action: Callable[[], None]) -> bool:
        return self.ledger.gate.postpone(action)

    def _open_shape_log(self) -> "ShapeLog | None":
        if self.settings.shape_log is None:
            return None
        from sselog.features.shapes.log import ShapeLog

        def count_error() -> None:
            self.ledger.errors += 1

        return ShapeLog(self.settings.shape_log, self.settings.shape_log_max, count_error)

    def _record(self, given: Call) -> str:
        ledger, sid = self.ledger, given.sid or self.unnamed_sid()
        self.has_named_sessions |= given.sid is not None
        call = self.guard.screened(sid, given) if self.guard else given
        if call is None:
            return ""
        encoded = self.entries.encode(sid, call.name, call.data, turn_id=call.turn_id, ctx=call.ctx)
        if call.name != format.USER_MESSAGE:
            step = self._write_shutdown if call.name == format.SHUTDOWN else ledger.write_event
            ledger.run(step, sid, call.turn_id, encoded.entry)
            if call.name in (format.TURN_COMPLETED, format.TURN_ABORTED):
                self.receipts.at_turn_end()
            return ""
        if sid == process_sid() and self.has_named_sessions:
            ledger.notices.once("unnamed", _UNNAMED)
        message, hashes = encoded.as_message(given.data), []
        if ledger.gate.interrupted():
            message = message._replace(t=(t := ledger.now()))
            hashes.append(ledger.hash_of(message, t, sid))
        served = prompts.request_served_by(ledger)
        ledger.run(prompts.log_message, ledger, sid, call.turn_id, message, served, hashes)
        return hashes[0]

    def _wind_up(self, reason: str) -> None:
        for stream in list(self.streams.values()):
            stream.finish("left")
        self.receipts.finish()
        self.ledger.gate.run(self._end_sessions, reason)
        if self.shapes:
            self.shapes.flush(self.settings.flush_timeout)

    # The rest runs in the gate.

    def _write_shutdown(self, sid: str, turn_id: str | None, entry: Entry) -> None:
        self.ledger.write(self.ledger.place(sid, turn_id), entry, essential=True)
        self.ledger.sessions.end(sid, "shutdown")

    def _lose_call(self, sid: Any) -> None:
        self.ledger.lose(self.ledger.place(self.reader.sid(sid) or self.unnamed_sid()))

    def _end_sessions(self, reason: str) -> None:
        ledger = self.ledger
        for session in list(ledger.sessions.live.values()):
            ledger.write_end(session, reason)
        if reason != "exit":  # a late thread or exit hook still needs its turn and hash
            ledger.sessions.live.clear()
        ledger.report_losses(force=True)


_UNNAMED = (
    "a user message named no session, so it went to the process's own. Log it inside "
    "`with rec.session(sid)`, or from a thread pool through that session's handle."
)
