"""Server-Sent Events framing, by the WHATWG rules.

- A line ends at CRLF, LF or CR, and nowhere else. A blank line ends a block.
- One byte order mark is ignored at the very start. Invalid UTF-8 becomes U+FFFD.
- A line is ``field: value``; one space after the colon is dropped, and the colon may be missing.
- A block with a ``data`` line dispatches an event. An unterminated last block dispatches nothing.

Each byte is scanned a fixed number of times, however the input is chunked. The decoder holds
one block, and past `max_block` bytes a shortened form of it, of at most twice that size.
"""

import codecs
from typing import NamedTuple

from sselog.format import line_of
from sselog.protocol.oversize import OversizedBlock

_CR = ord("\r")  # looking for a number is many times quicker than for bytes
_new = tuple.__new__  # skips the Python-level constructor of a named tuple


class Block(NamedTuple):
    name: str  # the `event` field, or ""
    data: str | None  # None where the block dispatches no event
    wire: str | None  # every other line, verbatim
    id: str | None = None  # the `id` field, which later events inherit


class Decoder:
    """Bytes in, the text of whole blocks out, with LF between their lines."""

    def __init__(self, max_block: int = 2**24) -> None:
        self.shortened = False
        self._max_block = max_block
        self._held = bytearray()
        self._oversized: OversizedBlock | None = None
        self._at_start = True
        self._after_cr = False
        self._between_blocks = False  # nothing is held, and the next byte starts a block

    def feed(self, chunk: bytes) -> list[str]:
        if self._between_blocks and len(chunk) <= self._max_block:
            # Nearly every chunk is one whole block, which needs no buffer.
            text = chunk.decode("utf-8", "replace")
            text = text.replace("\r\n", "\n") if _CR in chunk else text
            block, blank_line, rest = text.partition("\n\n")
            if blank_line and block and not rest and block[0] != "\n" and "\r" not in block:
                return [block]
        return self._feed_any(chunk) if chunk else []

    def close(self) -> str | None:
        """The text of an unterminated last block."""
        self._between_blocks = False
        return self._take() or None

    def _feed_any(self, chunk: bytes) -> list[str]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if _CR in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if self._held.endswith(b"\n"):  # a blank line may straddle the two chunks
            del self._held[-1]
            chunk = b"\n" + chunk
        *endings, rest = chunk.split(b"\n\n")
        blocks = []
        for ending in endings:
            if self._held or self._oversized or self._at_start or len(ending) > self._max_block:
                self._hold(ending)
                text = self._take()
            else:
                text = ending.decode("utf-8", "replace").strip("\n")
            if text:
                blocks.append(text)
        self._hold(rest)
        self._between_blocks = not (
            self._held or self._oversized or self._after_cr or self._at_start
        )
        return blocks

    def _hold(self, part: bytes) -> None:
        self._held += part
        if len(self._held) > (1 if self._oversized else self._max_block):
            self._oversized = self._oversized or OversizedBlock(self._max_block)
            self._oversized.feed(self._pop_held(keep=1))

    def _pop_held(self, keep: int = 0) -> bytes:
        end = len(self._held) - keep
        held = bytes(self._held[:end])
        del self._held[:end]
        if self._at_start:
            self._at_start = False
            return held.removeprefix(codecs.BOM_UTF8)
        return held

    def _take(self) -> str:
        held = self._pop_held()
        if self._oversized:
            self._oversized.feed(held)
            held, cut = self._oversized.close()
            self.shortened |= cut
            self._oversized = None
        return held.decode("utf-8", "replace").strip("\n")


def parse_block(text: str) -> Block:
    first, _, last = text.rpartition("\n")
    if last.startswith("data: ") and "\n" not in first and first[:7] in ("", "event: "):
        return _new(Block, (first[7:], last[6:], first or None, None))  # nearly every block
    name, event_id = "", None
    data, wire = [], []
    for line in text.split("\n"):
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if field == "data":
            data.append(value)
            continue
        wire.append(line)
        if field == "event":
            name = value
        elif field == "id" and "\0" not in value:
            event_id = value
    return Block(name, "\n".join(data) if data else None, "\n".join(wire) or None, event_id)


def encode_block(data: str | None, wire: str | None = None) -> bytes:
    """The block that decodes to this data and these other lines."""
    lines = [wire] if wire else []
    if data is not None:
        lines.append(line_of(data))
    return ("\n".join(lines) + "\n\n").encode()
