"""Shortens an SSE block that is too large to hold, as its bytes go by.

JSON data keeps its structure: each string keeps its start and ends in a cut marker. If even
the structure is too large, the data becomes ``{"sselog.cut": "<its start><marker>"}``.
Any other data keeps its start and ends in a marker.
"""

import codecs
import re

import orjson

from sselog.format import cut_marker, line_of, parse_json

_STRING_BODY = re.compile(rb'[^"\\]*+(?:\\.[^"\\]*+)*+', re.DOTALL)
_WHOLE_CHARACTERS = re.compile(rb"(?:[^\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+")
_SHORT_STRING = 256


class OversizedBlock:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._intact: bytes | None = b""  # the block, for as long as it may yet fit
        self._data = JsonShortener(limit)
        self._data_lines = 0
        self._wire = _Head(limit // 8)
        self._target: _Head | JsonShortener | None = None
        self._line_start = b""

    def feed(self, part: bytes) -> None:
        if self._intact is not None:
            # Line ends around a block are no part of its size, wherever its chunks were cut.
            part = (self._intact + part).lstrip(b"\n")
            self._intact = part if len(part.rstrip(b"\n")) <= self._limit else None
            if self._intact is not None:
                return
        *whole, rest = part.split(b"\n")
        for ending in whole:
            self._continue_line(ending, ends=True)
        self._continue_line(rest, ends=False)

    def close(self) -> tuple[bytes, bool]:
        """The shortened block, and whether anything was left out of it."""
        if self._intact is not None:
            return self._intact, False
        self._continue_line(b"", ends=True)
        lines = [self._wire.text().strip("\n")]
        if self._data_lines:
            lines.append(line_of(self._data.text()))
        return "\n".join(lines).encode(), self._wire.cut or self._data.cut

    def _continue_line(self, part: bytes, *, ends: bool) -> None:
        if self._target is None:
            part, self._line_start = self._line_start + part, b""
            if not part or (len(part) < len(b"data: ") and not ends):
                self._line_start = part
                return
            if part == b"data" or part.startswith(b"data:"):
                part = (b"\n" if self._data_lines else b"") + part[5:].removeprefix(b" ")
                self._data_lines += 1
                self._target = self._data
            else:
                part = b"\n" + part
                self._target = self._wire
        self._target.feed(part)
        if ends:
            self._target = None


class _Head:
    """The first bytes of something, and its size."""

    def __init__(self, limit: int) -> None:
        self.kept = bytearray()
        self.size = 0
        self._limit = limit

    @property
    def cut(self) -> bool:
        return self.size > len(self.kept)

    def feed(self, part: bytes) -> None:
        self.kept += part[: self._limit - len(self.kept)]
        self.size += len(part)

    def text(self) -> str:
        if not self.cut:
            return self.kept.decode("utf-8", "replace")
        text, used = codecs.utf_8_decode(self.kept, "replace", False)
        return text + cut_marker(self.size - used)


class JsonShortener:
    """Holds about `limit` bytes of some data, however much it is fed."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._plain = _Head(limit)
        self._json = bytearray()
        self._string: _Head | None = None
        self._backslash = b""

    @property
    def cut(self) -> bool:
        return self._plain.cut

    def feed(self, part: bytes) -> None:
        self._plain.feed(part)
        part, self._backslash = self._backslash + part, b""
        at = 0
        while at < len(part) and len(self._json) <= self._limit:
            if self._string is None:
                at = self._read_structure(part, at)
            else:
                at = self._read_string(self._string, part, at)

    def text(self) -> str:
        if not self.cut:
            return self._plain.text()
        shortened = self._json.decode("utf-8", "replace")
        if len(self._json) <= self._limit:
            whole = self._string is None and parse_json(shortened) is not None
            return shortened if whole else self._plain.text()
        if shortened.lstrip().startswith(("{", "[")):
            return orjson.dumps({"sselog.cut": self._plain.text()}).decode()
        return self._plain.text()

    def _read_structure(self, part: bytes, at: int) -> int:
        end = part.find(b'"', at) + 1 or len(part)
        self._json += part[at : min(end, at + self._limit + 1)]
        if part[end - 1 : end] == b'"':
            # Each long string takes a share of the room that is left, so later ones still fit.
            self._string = _Head(max(_SHORT_STRING, (self._limit - len(self._json)) // 4))
        return end

    def _read_string(self, string: _Head, part: bytes, at: int) -> int:
        end = _match_end(_STRING_BODY, part, at)
        string.feed(part[at:end])
        if part[end : end + 1] != b'"':
            self._backslash = part[end:]
            return len(part)
        if string.cut:
            del string.kept[_match_end(_WHOLE_CHARACTERS, bytes(string.kept), 0) :]
        self._json += string.text().encode() + b'"'
        self._string = None
        return end + 1


def _match_end(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
