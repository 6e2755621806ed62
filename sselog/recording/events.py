"""Turns one stream's chunks into records. Everything here runs in the gate."""

from bisect import bisect_left
from collections.abc import Iterable
from time import monotonic, time
from typing import TYPE_CHECKING, Any

from sselog import format
from sselog.processors.envelope import Series
from sselog.processors.selection import public_name
from sselog.protocol import repeats
from sselog.protocol.dialects import event_name
from sselog.protocol.dialects.base import Piece
from sselog.protocol.sse import Block, Decoder, parse_block
from sselog.recording.core import Core
from sselog.recording.ledger import Entry
from sselog.recording.placement import Placement
from sselog.recording.summary import Ending, Summary

if TYPE_CHECKING:
    from sselog.privacy.stream import StreamScreen

_NOT_TOKENS = ("call", "result")


class Events:
    def __init__(self, core: Core, stream_id: str, placement: Placement, summary: Summary) -> None:
        self.pending: list[tuple[float, bytes]] = []  # the chunks of a burst, with their times
        self.screen: StreamScreen | None = None
        self._core, self._ledger, self._id = core, core.ledger, stream_id
        self._placement, self._summary = placement, summary
        self._decoder = Decoder(core.settings.max_event_bytes)
        # Work in hand is kept here, so that `settle` can go on after Ctrl-C.
        self._chunks: list[bytes] = []
        self._blocks: list[str] = []
        self._arrived = self._clock_offset = 0.0
        self._ended = False
        self._pattern: repeats.Pattern | None = None
        self._series: Series | None = None  # set once two events in a row had that pattern
        self._digest_opening = b""
        self._may_skip_parsing = core.entries.surely_fits > 6 * repeats.LONGEST

    def take(self, chunk: bytes) -> None:
        """A chunk that is in no burst, and may open one."""
        if self._ended:
            return
        self.pending.append((time(), chunk))
        self._clock_offset = monotonic() - time()
        lines = self._ledger.backlog.lines
        self.settle()
        # Having queued something, it can count on the writer to come by.
        if self._series and self._ledger.backlog.lines > lines and self._ledger.is_calm():
            self._ledger.gate.open_burst(self)

    def take_block(self, text: str) -> None:
        if not self._ended:
            self._ledger.clock.read()
            self._arrived = monotonic()
            self._summary.bytes += len(text.encode()) + 2
            self.follow_session()
            self._write_block(text)

    def settle(self) -> None:
        """Works through what is pending, a millisecond's worth at a time."""
        self.follow_session()
        while self._blocks or self._chunks or self.pending:
            if self._blocks:
                framed = (f"{block}\n\n".encode() for block in self._blocks)
                if not self._write_repeats(framed, self._blocks):
                    self._write_block(self._blocks.pop(0))
            elif not self._chunks:
                self._next_millisecond()
            elif not (
                self._decoder.between_blocks and self._write_repeats(self._chunks, self._chunks)
            ):
                chunks, self._chunks = b"".join(self._chunks), []
                try:
                    self._blocks = self._decoder.feed(chunks)
                except KeyboardInterrupt:
                    self._placement.lose()
                    raise

    def end(self, ending: Ending, cause: str | None) -> None:
        self.settle()
        self._ended = True
        self._ledger.clock.read()
        summary = self._summary
        if partial := self._decoder.close():
            summary.note_partial(partial)
            text = self.screen.partial(partial) if self.screen else partial
            self._placement.write(self.own(format.PARTIAL, {"text": text}), essential=True)
        summary.cut |= self._decoder.shortened
        payload = summary.payload(ending, cause)
        self._write_held_text()
        entry = self.own(format.STREAM_END, self.screen.end(payload) if self.screen else payload)
        failed = payload["outcome"] in ("error", "truncated")
        self._placement.end(entry, failed, summary.interpreter.dialect.response_id)

    def follow_session(self) -> None:
        """A served stream moves with the prompts of its request."""
        if self._placement.follow():
            self._series = None
        if self._core.guard:
            self.screen = self._core.guard.stream_screen(self._placement.sid, self.screen)

    def own(self, event: str, payload: dict[str, Any]) -> Entry:
        return self._core.entries.own(self._placement.sid, event, payload, self._id).entry

    def _next_millisecond(self) -> None:
        now, clock = self.pending[0][0], self._ledger.clock
        clock.set(now)
        count = max(bisect_left(self.pending, (clock.until,)), 1)
        chunks = [chunk for _, chunk in self.pending[:count]]
        self._summary.bytes += sum(map(len, chunks))
        self._chunks, self._arrived = chunks, now + self._clock_offset
        del self.pending[:count]

    def _write_repeats(self, framed: Iterable[bytes], source: list[Any]) -> bool:
        if not (self._pattern and self._series and self._ledger.is_calm()) or self.screen:
            return False
        if rests := self._pattern.repeats(framed):
            self._ledger.write_series(self._placement.place.mark, self._series, rests, source)
            self._summary.note_events(self._digest_opening, rests, self._arrived)
        return bool(rests)

    def _write_block(self, text: str) -> None:
        queued = self._ledger.backlog.lines
        try:
            block = parse_block(text)
            if block.data is None:
                text = self.screen.wire(text, "") if self.screen else text
                self._placement.write(self.own(format.CONTROL, {"text": text}))
            else:
                self._write_event(text, block, block.data)
        except Exception as error:  # the chunk's other blocks are still good
            self._ledger.note_error(error)
            self._placement.lose()
        except KeyboardInterrupt:  # it cannot be read twice, but its loss can be counted
            if self._ledger.backlog.lines == queued:
                self._placement.lose()
            raise

    def _write_event(self, text: str, block: Block, sent: str) -> None:
        summary, data = self._summary, format.parse_json(sent, sent)
        earlier, self._pattern, self._series = self._pattern, None, None
        name = event_name(block.name, data)
        pieces = summary.interpreter.feed_parsed(name, data)
        name, stored, wire = public_name(name), sent, block.wire
        if self.screen:
            name, stored, wire = self.screen.event(name, sent, data, wire)
        entries, sid = self._core.entries, self._placement.sid
        encoded = entries.encode(sid, name, stored, stream=self._id, wire=wire)
        if name == format.USER_MESSAGE and self._placement.counts_messages:
            self._write_held_text()
            self._placement.write_message(encoded.as_message(sent))
        else:
            self._placement.write(encoded.entry)
        summary.cut |= encoded.cut
        digested = format.digested(name, format.line_of(encoded.data)).encode()
        summary.note_events(b"", [digested], self._arrived)
        if summary.first_token is None and any(piece.kind not in _NOT_TOKENS for piece in pieces):
            summary.first_token = self._arrived
        if summary.first_token and self._may_skip_parsing and not self.screen:
            self._pattern = self._pattern_of(text, block, pieces)
        frame = self._placement.place.mark.frame
        if self._pattern and self._pattern == earlier and frame:
            opening = self._pattern.opening.removeprefix(f"{block.wire}\n")
            self._series = Series(frame, encoded.entry[0], opening, "", encoded.entry[2])
            self._digest_opening = format.digested(name, opening).encode()

    def _pattern_of(self, text: str, block: Block, pieces: list[Piece]) -> repeats.Pattern | None:
        start = f"{block.wire}\ndata: " if block.wire else "data: "
        if len(text) >= repeats.LONGEST or text != f"{start}{block.data}":
            return None
        pattern = None
        if block.name in self._summary.interpreter.dialect.content_events:
            pattern = repeats.pattern_of_type(text, block.name)
        elif len(pieces) == 1 and pieces[0].kind not in _NOT_TOKENS:
            pattern = repeats.pattern_around(text, pieces[0].text)
        return pattern if pattern and pattern.opening.startswith(start) else None

    def _write_held_text(self) -> None:
        for payload in self.screen.release() if self.screen else ():
            self._placement.write(self.own(format.TEXT, payload), essential=True)
