"""Records one stream: a start, its events, and exactly one end. Every tap drives one of these.

No method raises, and none keeps a chunk from its reader.
"""

from time import monotonic
from typing import TYPE_CHECKING, Any

from orjson import dumps

from sselog import format
from sselog.processors._sessions import new_id
from sselog.processors._values import to_json, to_text
from sselog.processors.selection import as_id, public_name
from sselog.protocol.dialects import event_name
from sselog.protocol.dialects.base import Piece
from sselog.protocol.http import Request, without_credentials
from sselog.protocol.repeats import NO_PATTERN, pattern_around, pattern_of_type
from sselog.protocol.sse import Block, Decoder, parse_block
from sselog.recording.core import Core
from sselog.recording.lane import Lane
from sselog.recording.ledger import Entry
from sselog.recording.placement import Placement, Source
from sselog.recording.start import describe_request, what_is_asked
from sselog.recording.summary import Ending, Summary

if TYPE_CHECKING:
    from sselog.privacy.stream import StreamScreen

_SHORT_LINE = 4096
_NOT_TOKENS = ("call", "result")


class Stream:
    def __init__(self, core: Core, source: Source, sid: str) -> None:
        """Made at the moment of the request, which fixes its clock, its turn and its context."""
        self.id = new_id("s")
        self.summary = Summary(monotonic())
        self.open = False
        self._core, self._ledger = core, core.ledger
        self._source, self._sid = source, sid
        self._placement = Placement(core.ledger, source, sid)
        self._follows = self._placement.follows
        self._context = core.bound_context()
        self._decoder = Decoder(core.settings.max_event_bytes)
        self._screen: StreamScreen | None = None
        self._pattern = NO_PATTERN
        self._lane: Lane  # for events of that pattern
        self._digest_opening = ""
        self._short_line = min(_SHORT_LINE, core.entries.surely_fits // 6)

    def start(self, request: Request | None = None) -> None:
        core = self._core
        try:
            self._follow_session()
            turn_id = self._context.pop("turn_id", None)
            payload = {
                "direction": "served" if self._source == "server" else "received",
                **describe_request(core, self._sid, request),
                "context": format.parse_json(to_json(self._context)),
            }
            self.summary.model = payload["model"]
            self.summary.expects_dialect = bool(request and request.dialect)
            payload = self._screen.start(payload) if self._screen else payload
            self.open = True
            core.streams[self.id] = self
            self._ledger.run(
                self._placement.begin,
                self._sid,
                None if turn_id is None else as_id(turn_id),
                request and what_is_asked(core, self._sid, request),
                lambda attempt: self._own(format.STREAM_START, payload | {"attempt": attempt}),
            )
        except Exception as error:
            core.streams.pop(self.id, None)
            self.open = False
            self._ledger.note_error(error)

    def feed(self, chunk: bytes) -> None:
        if not self.open:
            return
        try:
            summary = self.summary
            summary.bytes += len(chunk)
            for block in self._decoder.feed(chunk):
                opening, closing, padded = self._pattern
                if block.startswith(opening) and len(block) < self._short_line:
                    rest = block[len(opening) :]
                    if closing is None:
                        repeats = "\n" not in rest and '"error"' not in rest
                    else:
                        text, found, after = rest.partition(closing)
                        ends = after.find('"') == len(after) - 2 if padded else not after
                        repeats = ends and found != "" and '"' not in text and "\n" not in rest
                    served = self._follows
                    if (
                        repeats
                        and (served is None or served.place is self._placement.place)
                        and self._lane.add(dumps(rest)[1:-1])
                    ):
                        summary.note_event(self._digest_opening, rest)
                        continue
                self._examine(block)
        except Exception as error:
            self._lose(error)

    def feed_any(self, item: Any) -> None:
        """Raw bytes or text, or one event that something else has parsed."""
        try:
            if isinstance(item, bytes | bytearray | memoryview):
                self.feed(bytes(item))
            elif isinstance(item, str):
                self.feed(format.well_formed(item).encode())
            elif self.open:
                block = _block_of(item)
                self.summary.bytes += len(block.encode()) + 2
                self._examine(block)
        except Exception as error:
            self._lose(error)

    def note_unreadable(self, why: str) -> None:
        self.summary.expects_dialect, self.summary.cut = False, True
        self._ledger.notices.once("unreadable", f"a stream's events cannot be recorded: {why}")

    def finish(self, ending: Ending, error: BaseException | None = None) -> None:
        # Closing, garbage collection and exit can race; only one of them gets the stream.
        if self._core.streams.pop(self.id, None) is None:
            return
        self.open = False
        try:
            self._write_end(ending, None if error is None else _describe(error))
        except Exception as failure:
            self._lose(failure)

    def fail(self, error: BaseException) -> None:
        """Ends it on an exception. One that is no `Exception` means that the receiver left."""
        self.finish("failed" if isinstance(error, Exception) else "left", error)

    def _follow_session(self) -> None:
        self._sid = (self._follows and self._follows.sid) or self._sid
        if self._core.guard:
            self._screen = self._core.guard.stream_screen(self._sid, self._screen)

    def _examine(self, text: str) -> None:
        self._pattern = NO_PATTERN
        try:
            if self._follows:
                self._follow_session()
            block = parse_block(text)
            if block.data is None:
                text = self._screen.wire(text, "") if self._screen else text
                self._ledger.run(self._placement.write, self._own(format.CONTROL, {"text": text}))
            else:
                self._write_event(text, block, block.data)
        except Exception as error:  # the chunk's other blocks are still good
            self._lose(error)

    def _write_event(self, text: str, block: Block, sent: str) -> None:
        summary, data = self.summary, format.parse_json(sent, sent)
        name = event_name(block.name, data)
        pieces = summary.interpreter.feed_parsed(name, data)
        name, stored, wire = public_name(name), sent, block.wire
        if self._screen:
            name, stored, wire = self._screen.event(name, sent, data, wire)
        encoded = self._core.entries.encode(self._sid, name, stored, stream=self.id, wire=wire)
        summary.cut |= encoded.cut
        summary.note_event(format.digested(name, ""), format.line_of(encoded.data))
        if summary.first_token is None and any(piece.kind not in _NOT_TOKENS for piece in pieces):
            summary.first_token = summary.last_event
        if name == format.USER_MESSAGE and self._source != "client":
            for entry in self._held_text():
                self._ledger.run(self._placement.write, entry, True)
            self._ledger.run(self._placement.write_message, encoded.as_message(sent))
            return
        self._ledger.run(self._placement.write, encoded.entry)
        if summary.first_token is not None and len(text) < self._short_line and not self._screen:
            self._learn(text, block, name, pieces, encoded.entry)

    def _learn(self, text: str, block: Block, name: str, pieces: list[Piece], entry: Entry) -> None:
        """Prepares for more events like this one."""
        wire = f"{block.wire}\n" if block.wire else ""
        pattern = NO_PATTERN
        if block.name in self.summary.interpreter.dialect.content_events:
            pattern = pattern_of_type(text, block.name)
        elif len(pieces) == 1 and pieces[0].kind not in _NOT_TOKENS:
            pattern = pattern_around(text, pieces[0].text)
        plain = pattern.opening.startswith(f"{wire}data: ") and text == f"{wire}data: {block.data}"
        if plain and not self._ledger.gate.interrupted() and self._placement.place.mark.frame:
            line_opening = pattern.opening[len(wire) :]
            self._lane = Lane(self._ledger, self._placement.place.mark, entry, (line_opening, ""))
            self._pattern, self._digest_opening = pattern, format.digested(name, line_opening)

    def _write_end(self, ending: Ending, cause: str | None) -> None:
        summary, entries = self.summary, []
        if partial := self._decoder.close():
            summary.note_partial(partial)
            text = self._screen.partial(partial) if self._screen else partial
            entries.append(self._own(format.PARTIAL, {"text": text}))
        summary.cut |= self._decoder.shortened
        payload = summary.payload(ending, cause)
        payload = self._screen.end(payload) if self._screen else payload
        entries += [*self._held_text(), self._own(format.STREAM_END, payload)]
        failed = payload["outcome"] in ("error", "truncated")
        self._ledger.run(
            self._placement.end, entries, failed, summary.interpreter.dialect.response_id
        )

    def _held_text(self) -> list[Entry]:
        payloads = self._screen.release() if self._screen else []
        return [self._own(format.TEXT, payload) for payload in payloads]

    def _own(self, event: str, payload: dict[str, Any]) -> Entry:
        return self._core.entries.own(self._sid, event, payload, self.id).entry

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
