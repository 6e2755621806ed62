"""The caller's side of one stream. It only notes the time, freezes what it is given, and queues."""

from time import monotonic
from typing import Any

from sselog import format
from sselog.events.event import as_id
from sselog.events.sessions import process_sid
from sselog.events.values import to_json, to_text
from sselog.interrupts import reraise_interrupt
from sselog.protocol.http import RawRequest, without_credentials
from sselog.protocol.summary import Ending
from sselog.recording.host_context import as_the_host_logs_it
from sselog.recording.pipeline import Pipeline
from sselog.recording.stream_recorder import Origin, Reason, StreamRecorder
from sselog.recording.turns.caller import Caller
from sselog.sink.inbox import ENDING, ESSENTIAL, EVENT, NOTE, Kind

_SLICE = 2**16  # so that the writer can write, and others get turns, within one large chunk
_NO_SESSION = (
    "a call to a model named no session, so it went to the process's own. A new thread does not "
    "inherit `with rec.session(sid)`: enter it there, or use `contextvars.copy_context().run`."
)


class StreamHandle:
    """Made at the moment of the request, which fixes its clock, its turn and its context."""

    def __init__(
        self, pipeline: Pipeline, origin: Origin, sid: str, earlier: "StreamHandle | None" = None
    ) -> None:
        self.open = False
        self._context = pipeline.bound_context()
        self._caller = Caller(pipeline.callers, pipeline.served(), self._context)
        self.recorder = StreamRecorder(
            pipeline.sequencer, pipeline.turns, origin, sid, self._caller
        )
        self._pipeline, self._inbox, self._take = pipeline, pipeline.inbox, self.recorder.take
        self._frozen_context: bytes | None = None
        self._gap_at = -1
        if origin != "server":  # a served request pins its own turn
            self._inbox.put(NOTE, 0, self.recorder.pin, earlier and earlier.recorder)

    def start(self, request: RawRequest | None = None, reason: Reason = Reason.IS_A_STREAM) -> None:
        """It may be called again. The first start whose `reason` the drain confirms counts."""
        turn_id = None if (given := self._context.get("turn_id")) is None else as_id(given)
        cwd = self._pipeline.folder_for(self.recorder.sid)
        kind: Kind = ESSENTIAL
        if request and self._inbox.is_full and reason is not Reason.WAS_NOT_DELIVERED:
            if reason is Reason.IS_A_STREAM or request.may_ask_to_stream():
                request, reason = request._replace(content=None), Reason.IS_A_STREAM
            else:  # only its body says if it is a call
                kind = EVENT
        size = len(request.content or b"") if request and not self.open else 0
        if not self.open:
            listeners = (observer.call_begins() for observer in self._pipeline.observers)
            self.recorder.listeners = [listener for listener in listeners if listener]
        self.open, facts = True, (self._stored_context(), turn_id, cwd, request, reason)
        self.open = self._inbox.put(kind, size, self.recorder.begin, *facts)
        if self.open and request and request.dialect and self.recorder.origin == "client":
            self._pipeline.callers.latest.set(self._caller)
            if self._pipeline.has_named_sessions and self.recorder.sid == process_sid():
                self._inbox.put(NOTE, 0, self._warn_of_no_session)

    def feed(self, chunk: bytes) -> None:
        if (size := len(chunk)) > _SLICE:
            for at in range(0, size, _SLICE):
                self.feed(chunk[at : at + _SLICE])
        elif self.open and not self._inbox.put(EVENT, size, self._take, chunk, monotonic()):
            self.note_gap()

    def feed_any(self, item: Any) -> None:
        """Raw bytes or text, or one event that something else has parsed."""
        try:
            chunk = _bytes_of(item)
        except BaseException as error:
            self._inbox.put(ENDING, 0, self.recorder.lose)
            reraise_interrupt(error)
            self._pipeline.notices.fault(error)
        else:
            self.feed(chunk)

    def note_timeout(self, ending: Ending, cause: str) -> None:
        self._inbox.put(NOTE, 0, self.recorder.note_timeout, ending, cause, monotonic())

    def note_gap(self) -> None:
        if self._gap_at != self._inbox.taken:  # once for as long as the drain stands still
            self._gap_at = self._inbox.taken
            self._inbox.put(NOTE, 0, self.recorder.note_gap)

    def finish(self, ending: Ending, cause: str | None = None, at: float | None = None) -> None:
        """Closing, garbage collection and exit can race. The first to be drained counts."""
        if self.open and not self.recorder.ended:
            self._inbox.put(ENDING, 0, self.recorder.end, ending, cause, at or monotonic())
        self.open = False

    def _stored_context(self) -> bytes:
        if self._frozen_context is None:
            context = {key: value for key, value in self._context.items() if key != "turn_id"}
            self._frozen_context = to_json(as_the_host_logs_it(context))
        return self._frozen_context

    def _warn_of_no_session(self) -> None:
        if self.recorder.open:  # it has turned out to be a call to a model
            self._pipeline.notices.once("unnamed call", _NO_SESSION)


def ending_of(error: BaseException) -> tuple[Ending, str]:
    """How an exception ends a stream. One that is no `Exception` means that the receiver left."""
    ending: Ending = "failed" if isinstance(error, Exception) else "left"
    while isinstance(error, BaseExceptionGroup):  # a task group's wrapping says nothing
        error = error.exceptions[0]
    cause = f"{type(error).__name__}: {to_text(error)}".removesuffix(": ")
    return ending, without_credentials(cause)


def _bytes_of(item: Any) -> bytes:
    if isinstance(item, bytes | bytearray | memoryview):
        return bytes(item)
    if isinstance(item, str):
        return format.well_formed(item).encode()
    # An SDK's chunk is written with the provider's own field names, and only those it sent.
    if hasattr(type(item), "model_dump"):
        try:
            item = item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
        except Exception as error:
            reraise_interrupt(error)
    return f"{format.line_of(to_json(item).decode())}\n\n".encode()
