"""Records one stream: a start, its events, and exactly one end. Every tap drives one of these.

No method raises, and none keeps a chunk from its reader.
"""

from collections.abc import Callable
from time import monotonic, time
from typing import Any

from sselog import format
from sselog.events.sessions import new_id
from sselog.events.values import to_json, to_text
from sselog.processors.selection import as_id
from sselog.protocol.http import Request, without_credentials
from sselog.recording.core import Core
from sselog.recording.events import Events
from sselog.recording.placement import Placement, Source
from sselog.recording.start import describe_request, what_is_asked
from sselog.recording.summary import Ending, Summary

_LARGEST_IN_A_BURST = 4096
_LONGEST_BURST = 256
_SLICE = 2**16


class Stream:
    def __init__(self, core: Core, source: Source, sid: str) -> None:
        """Made at the moment of the request, which fixes its clock, its turn and its context."""
        self.id = new_id("s")
        self.summary = Summary(monotonic())
        self.open = False
        self._core, self._ledger, self._gate = core, core.ledger, core.ledger.gate
        self._direction = "served" if source == "server" else "received"
        self._placement = Placement(core.ledger, source, sid)
        self._events = Events(core, self.id, self._placement, self.summary)
        self._context = core.bound_context()

    def start(self, request: Request | None = None) -> None:
        core, events = self._core, self._events
        try:
            events.follow_session()
            sid, turn_id = self._placement.sid, self._context.pop("turn_id", None)
            payload = {
                "direction": self._direction,
                **describe_request(core, sid, request),
                "context": format.parse_json(to_json(self._context)),
            }
            self.summary.model = payload["model"]
            self.summary.expects_dialect = bool(request and request.dialect)
            payload = events.screen.start(payload) if events.screen else payload
            self.open = True
            core.streams[self.id] = self
            self._ledger.run(
                self._placement.begin,
                None if turn_id is None else as_id(turn_id),
                request and what_is_asked(core, sid, request),
                lambda attempt: events.own(format.STREAM_START, payload | {"attempt": attempt}),
            )
        except Exception as error:
            core.streams.pop(self.id, None)
            self.open = False
            self._ledger.note_error(error)

    def feed(self, chunk: bytes) -> None:
        events, arrival = self._events, (time(), chunk)
        small = len(chunk) < _LARGEST_IN_A_BURST and len(events.pending) < _LONGEST_BURST
        if small and self._gate.burst_owner is events:
            self._events.pending.append(arrival)
        elif self.open:
            for at in range(0, len(chunk), _SLICE):  # so that the writer and others get turns
                self._run(self._events.take, chunk[at : at + _SLICE])

    def feed_any(self, item: Any) -> None:
        """Raw bytes or text, or one event that something else has parsed."""
        try:
            if isinstance(item, bytes | bytearray | memoryview):
                self.feed(bytes(item))
            elif isinstance(item, str):
                self.feed(format.well_formed(item).encode())
            elif self.open:
                self._run(self._events.take_block, _block_of(item))
        except Exception as error:
            self._lose(error)

    def note_unreadable(self, why: str) -> None:
        self.summary.expects_dialect, self.summary.cut = False, True
        self._ledger.notices.once("unreadable", f"a stream's events cannot be recorded: {why}")

    def finish(self, ending: Ending, error: BaseException | None = None) -> None:
        # Closing, garbage collection and exit can race; only one of them gets the stream.
        if self._core.streams.pop(self.id, None):
            self.open = False
            self._run(self._events.end, ending, None if error is None else _describe(error))

    def fail(self, error: BaseException) -> None:
        """Ends it on an exception. One that is no `Exception` means that the receiver left."""
        self.finish("failed" if isinstance(error, Exception) else "left", error)

    def _run(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            self._ledger.run(step, *arguments)
        except Exception as error:
            self._lose(error)

    def _lose(self, error: Exception) -> None:
        self._ledger.note_error(error)
        self._ledger.run(self._placement.lose)


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):  # a task group's wrapping says nothing
        error = error.exceptions[0]
    return without_credentials(f"{type(error).__name__}: {to_text(error)}".removesuffix(": "))


def _block_of(event: Any) -> str:
    """An SDK's chunk is written with the provider's own field names, and only those it sent."""
    if hasattr(type(event), "model_dump"):
        try:
            event = event.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
        except Exception:
            pass
    return format.line_of(to_json(event).decode())
