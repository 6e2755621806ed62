"""Records one stream: a start, its events, and exactly one end. Every tap drives one of these.

No method raises, and none keeps a chunk from its reader.
"""

from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

from orjson import dumps

from sselog import format
from sselog.processors._sessions import new_id
from sselog.processors._values import to_json, to_text
from sselog.processors.selection import public_name
from sselog.protocol.dialects import event_name
from sselog.protocol.dialects.base import Piece
from sselog.protocol.repeats import NO_PATTERN, Pattern, pattern_around
from sselog.protocol.sse import Block, Decoder, parse_block
from sselog.recording import prompts
from sselog.recording.lane import Lane
from sselog.recording.ledger import Entry, Message, Place
from sselog.recording.request import Request, describe_start, without_credentials
from sselog.recording.summary import Ending, Summary

if TYPE_CHECKING:
    from sselog.recording.core import Core

# "given" is `rec.stream`: received, but by the program's own hand, so its prompts count.
Source = Literal["client", "server", "given"]

_SHORT_LINE = 4096


class Stream:
    def __init__(self, core: "Core", source: Source, sid: str) -> None:
        self.id = new_id("s")
        self.summary = Summary(monotonic())
        self.open = False
        self._core, self._ledger = core, core.ledger
        self._source, self._sid = source, sid
        self._served = prompts.request_served_by(core.ledger)
        self._follows = self._served if source == "server" else None
        self._context = core.bound_context()
        self._pinned = core.ledger.peek(sid)
        self._place: Place  # set in the gate, before any step that reads it
        self._asked: prompts.Asked | None = None
        self._decoder = Decoder(core.settings.max_event_bytes)
        self._pattern = NO_PATTERN
        self._lane: Lane  # for events of that pattern
        self._digest_opening = ""
        self._short_line = min(_SHORT_LINE, core.entries.surely_fits // 6)

    def start(self, request: Request | None = None) -> None:
        try:
            if self._follows:
                self._sid, self._pinned = self._follows.sid or self._sid, self._follows.place
            turn_id = self._context.pop("turn_id", None)
            direction = "served" if self._source == "server" else "received"
            payload, self._asked = describe_start(self._core, self._sid, request)
            context = format.parse_json(to_json(self._context))
            payload = {"direction": direction, **payload, "context": context}
            self.summary.model = payload["model"]
            self.summary.expects_dialect = bool(request and request.dialect)
            self.open = True
            self._core.streams[self.id] = self
            self._ledger.run(self._write_start, turn_id, payload)
        except Exception as error:
            self._core.streams.pop(self.id, None)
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
                        repeats = "\n" not in rest
                    else:
                        text, found, after = rest.partition(closing)
                        ends = after.find('"') == len(after) - 2 if padded else not after
                        repeats = ends and found != "" and '"' not in text and "\n" not in rest
                    served = self._follows
                    if (
                        repeats
                        and (served is None or served.place is self._place)
                        and self._lane.add(dumps(rest)[1:-1])
                    ):
                        summary.note_event(self._digest_opening, rest)
                        continue
                self._examine(block)
        except Exception as error:
            self._fail(error)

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
            self._fail(error)

    def feed_error_body(self, chunk: bytes) -> None:
        self.summary.bytes += len(chunk)
        self.summary.note_error_body(chunk)

    def note_unreadable(self, why: str) -> None:
        self.summary.expects_dialect, self.summary.cut = False, True
        self._ledger.notices.once("unreadable", f"a stream's events cannot be recorded: {why}")

    def finish(self, ending: Ending, error: BaseException | None = None) -> None:
        # Closing, garbage collection and exit can race; only one of them gets the stream.
        if self._core.streams.pop(self.id, None) is None:
            return
        self.open = False
        try:
            entries = self._last_entries(ending, error)
            self._ledger.run(self._write_end, entries)
        except Exception as failure:
            self._fail(failure)

    def fail(self, error: BaseException) -> None:
        """Ends it on an exception. One that is no `Exception` means that the receiver left."""
        self.finish("failed" if isinstance(error, Exception) else "left", error)

    def _examine(self, text: str) -> None:
        block, summary = parse_block(text), self.summary
        self._pattern = NO_PATTERN
        if block.data is None:
            self._ledger.run(self._write, self._own(format.CONTROL, {"text": text}))
            return
        data = format.parse_json(block.data, block.data)
        name = event_name(block.name, data)
        pieces = summary.interpreter.feed_parsed(name, data)
        name = public_name(name)
        encoded = self._core.entries.encode(
            self._sid, name, block.data, stream=self.id, wire=block.wire
        )
        summary.cut |= encoded.cut
        summary.note_event(f"\n{name}\n", format.line_of(encoded.data))
        if summary.first_token is None and any(piece.kind not in _NOT_TOKENS for piece in pieces):
            summary.first_token = summary.last_event
        if name == format.USER_MESSAGE and self._source != "client":
            self._ledger.run(self._write_message, encoded.as_message(block.data))
            return
        self._ledger.run(self._write, encoded.entry)
        if summary.first_token is not None and len(text) < self._short_line:
            self._learn(text, block, name, pieces, encoded.entry)

    def _learn(self, text: str, block: Block, name: str, pieces: list[Piece], entry: Entry) -> None:
        """Prepares for more events like this one."""
        wire = f"{block.wire}\n" if block.wire else ""
        if text != f"{wire}data: {block.data}" or self._ledger.gate.interrupted():
            return
        pattern = NO_PATTERN
        if block.name in self.summary.interpreter.dialect.content_events:
            pattern = Pattern(f"{wire}data: ", None)
        elif len(pieces) == 1 and pieces[0].kind not in _NOT_TOKENS:
            pattern = pattern_around(text, pieces[0].text)
        if pattern.opening.startswith(f"{wire}data: ") and self._place.mark.frame:
            line_opening = pattern.opening[len(wire) :]
            self._lane = Lane(self._ledger, self._place.mark, entry, (line_opening, ""))
            self._pattern, self._digest_opening = pattern, f"\n{name}\n{line_opening}"

    def _last_entries(self, ending: Ending, error: BaseException | None) -> list[Entry]:
        summary, entries = self.summary, []
        partial = self._decoder.close()
        last = parse_block(partial or "")
        if partial:
            entries.append(self._own(format.PARTIAL, {"text": partial}))
            if last.data is not None:  # some servers leave the blank line off their last event
                summary.interpreter.feed(last.name, last.data)
            elif isinstance(body := format.parse_json(partial), dict):  # or answer in plain JSON
                summary.interpreter.feed_parsed("", body)
        summary.cut |= self._decoder.shortened
        cause = _describe(error) if error else None
        payload = summary.payload(ending, cause, partial=last.data is not None)
        self._failed = payload["outcome"] in ("error", "truncated")
        return [*entries, self._own(format.STREAM_END, payload)]

    def _own(self, event: str, payload: dict[str, Any]) -> Entry:
        return self._core.entries.own(self._sid, event, payload, self.id).entry

    def _fail(self, error: Exception) -> None:
        self._ledger.note_error(error)
        self._ledger.run(lambda: self._ledger.lose(self._place, "error"))

    # The rest runs in the gate.

    def _write_start(self, turn_id: Any, payload: dict[str, Any]) -> None:
        ledger = self._ledger
        place = ledger.place(self._sid, None if turn_id is None else public_name(turn_id))
        if turn_id is None and self._pinned:
            place = self._pinned if self._pinned.session is place.session else place
        elif turn_id is None and self._source == "client":  # the session began after the request
            place = Place(place.session, place.session.mark_of("0"))
        if self._asked and not (self._follows and self._follows.has_prompt):
            place, payload["attempt"] = prompts.place_request(
                ledger, place, self._asked, self._served
            )
        self._place, self._attempt = place, payload["attempt"]
        if self._follows:
            self._follows.place = place
        ledger.write(place, self._own(format.STREAM_START, payload), essential=True)

    def _write(self, entry: Entry) -> None:
        if self._follows and self._follows.place:
            self._place = self._follows.place
        self._ledger.write(self._place, entry)

    def _write_message(self, message: Message) -> None:
        self._place = prompts.stream_message(self._ledger, self._place, message, self._follows)

    def _write_end(self, entries: list[Entry]) -> None:
        if self._follows and self._follows.place:
            self._place = self._follows.place
        session, mark = self._place
        self._ledger.write(self._place, *entries, essential=True)
        self._ledger.touch(session)
        if self._asked:
            conversation = prompts.Conversation.of(session)
            if self._failed:
                prompts.remember(conversation.failed, self._asked.body, self._attempt)
            if response_id := self.summary.interpreter.dialect.response_id:
                prompts.remember(conversation.marks, response_id, mark)


_NOT_TOKENS = ("call", "result")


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
