"""The state behind a Recorder, which its sessions, streams and taps share."""

from collections import OrderedDict
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, Self

import structlog
from structlog.typing import EventDict

from sselog import format
from sselog.processors._sessions import process_sid
from sselog.processors.selection import Call, CallReader
from sselog.recording import prompts
from sselog.recording.entries import Entries
from sselog.recording.ledger import Entry, Ledger
from sselog.settings import Settings
from sselog.sink.writer import Owner, Writer

if TYPE_CHECKING:
    from sselog.recording.stream import Stream

_RECORDS_REMEMBERED = 1024


class Tap:
    """Undoes a `Recorder.tap`. Streams that are open by then are recorded to their end."""

    def __init__(self, core: "Core", remove: Callable[[], None]) -> None:
        self._taps, self._remove = core.taps, remove
        self._taps.append(self)

    def undo(self) -> None:
        if self in self._taps:
            self._taps.remove(self)
            self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()


class Core(Owner):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.reader = CallReader(settings.events, settings.sid_key)
        self.streams: dict[str, Stream] = {}
        self.taps: list[Tap] = []
        self.closed = False
        self.has_named_sessions = False
        self.check_setup: Callable[[], None] = lambda: None
        self._seen: OrderedDict[int, object] = OrderedDict()
        self.writer = Writer(settings, self)
        self.ledger = Ledger(settings, self.writer, {})
        self.entries = Entries(self.ledger, settings.max_event_bytes)
        self.writer.start()

    def current_sid(self) -> str:
        return self.reader.sid() or process_sid()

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

    def end_session(self, sid: str, reason: str = "ended") -> None:
        self.ledger.run(self.ledger.sessions.end, sid, reason)

    def flush(self, timeout: float | None) -> bool:
        self.ledger.gate.run(self.ledger.report_losses)
        if self.writer.flush(timeout) and self.ledger.losses.pending and not self.closed:
            self.ledger.gate.run(self.ledger.report_losses)
            return self.writer.flush(timeout)
        return not self.ledger.losses.pending and self.writer.flush(0)

    def close(self, timeout: float | None) -> bool:
        if not self.closed:
            self.closed = True
            self.writer.stop_blocking()
            self._wind_up("closed")
        return self.writer.close(timeout)

    def tick(self) -> None:
        if not self.closed:
            self.ledger.gate.run_unless_taken(self.ledger.tidy)
            self.check_setup()

    def at_exit(self) -> None:
        self.ledger.gate.prepare_for_exit()
        self.check_setup()
        self._wind_up("exit")

    def after_fork(self) -> None:
        for stream in self.streams.values():
            stream.open = False  # it is the parent's to finish
        self.streams.clear()
        self.ledger.reset()

    def postpones(self, action: Callable[[], None]) -> bool:
        return self.ledger.gate.postpone(action)

    def _record(self, call: Call) -> str:
        ledger, sid = self.ledger, call.sid or process_sid()
        self.has_named_sessions |= call.sid is not None
        encoded = self.entries.encode(sid, call.name, call.data, turn_id=call.turn_id, ctx=call.ctx)
        if call.name != format.USER_MESSAGE:
            step = self._write_shutdown if call.name == format.SHUTDOWN else ledger.write_event
            ledger.run(step, sid, call.turn_id, encoded.entry)
            return ""
        if call.sid is None and self.has_named_sessions:
            ledger.notices.once("unnamed", _UNNAMED)
        message, hashes = encoded.as_message(call.data), []
        if ledger.gate.interrupted():
            message = message._replace(t=(t := ledger.now()))
            hashes.append(ledger.hash_of(message, t, sid))
        served = prompts.request_served_by(ledger)
        ledger.run(prompts.log_message, ledger, sid, call.turn_id, message, served, hashes)
        return hashes[0]

    def _write_shutdown(self, sid: str, turn_id: str | None, entry: Entry) -> None:
        self.ledger.write(self.ledger.place(sid, turn_id), entry, essential=True)
        self.ledger.sessions.end(sid, "shutdown")

    def _lose_call(self, sid: Any) -> None:
        self.ledger.lose(self.ledger.place(self.reader.sid(sid) or process_sid()), "error")

    def _wind_up(self, reason: str) -> None:
        for stream in list(self.streams.values()):
            stream.finish("left")
        self.ledger.gate.run(self._end_sessions, reason)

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
