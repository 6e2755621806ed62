"""Reads and writes JSON of any size, in little more memory than the result takes.

orjson reserves 12 times its input to read, and up to 16 times its longest string to write. If the
second fails, as under `ulimit -v`, it crashes the process. So it gets a large value in pieces.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from itertools import chain
from math import inf
from typing import Any

import orjson

from sselog.format import CUT_MARKER, cut_marker, parse_json, well_formed

LARGE = 2 * 2**20  # anything smaller goes to orjson whole

_PIECE = 2**16
_ITEMS_AT_ONCE = 256
_WEIGHT_OF_A_VALUE = 64  # about what Python takes for one, apart from its text
_DEEPEST = 254  # as orjson writes
_PIECES_AT_START, _PIECES_AT_END = 4, 16  # that an outline keeps of an array or an object
_CONTAINERS = frozenset({dict, list})
_INVALID = object()


class TooHeavyError(Exception):
    """The value weighs more than was allowed."""


def weight_of(value: Any, limit: float = inf) -> int:
    """About how much memory a JSON value takes. Counting stops soon after `limit`."""
    weight, pending = 0, [value]
    for item in pending:
        kind = type(item)
        if kind is str:
            weight += len(item)
        elif kind is dict or kind is list or kind is tuple:
            weight += _WEIGHT_OF_A_VALUE * len(item)
            if weight > limit:
                break
            pending += item.values() if kind is dict else item
    return weight


def is_large(value: Any) -> bool:
    return weight_of(value, LARGE) > LARGE


def is_deeper_than(value: Any, levels: int) -> bool:
    """Whether a JSON value has more than so many levels of arrays and objects."""
    level: list[Any] = [[value]]
    for _ in range(levels + 1):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) in _CONTAINERS
        ]
        if not level:
            return False
    return True


def with_strings_cut(value: Any, longest: int) -> Any:
    """A copy in which each string of over `longest` characters ends in a cut marker."""
    if isinstance(value, dict):
        return {key: with_strings_cut(member, longest) for key, member in value.items()}
    if isinstance(value, list):
        return [with_strings_cut(item, longest) for item in value]
    if isinstance(value, str) and len(value) > longest:
        text, already_out = without_cut_marker(value)
        kept = text[:longest]
        return kept + cut_marker(utf8_size(text) - utf8_size(kept) + already_out)
    return value


def without_cut_marker(text: str) -> tuple[str, int]:
    """The text before the marker that ends it, and the bytes that the marker stands for."""
    marker = CUT_MARKER.search(text, max(0, len(text) - 48))
    if marker and marker.end() == len(text):
        return text[: marker.start()], int(marker[1])
    return text, 0


def utf8_size(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(len(piece.encode(errors="replace")) for piece in slices_of(text))


def slices_of(text: str) -> Iterator[str]:
    return (text[at : at + _PIECE] for at in range(0, len(text), _PIECE))


# Writing


def write_json(value: Any) -> bytes:
    """What `orjson.dumps` gives."""
    written = BytesIO()
    written.writelines(json_pieces(value))
    return written.getvalue()


def json_pieces(
    value: Any, *, sort_keys: bool = False, is_small: bool = False, depth: int = 0
) -> Iterator[bytes]:
    """The bytes of `orjson.dumps`, in pieces. Like it, this raises TypeError for deep nesting.

    Weighing a value takes longer than writing it, so say `is_small` where that is known.
    """
    if depth > _DEEPEST:
        raise TypeError("nested too deep")
    option = orjson.OPT_SORT_KEYS if sort_keys else None
    if is_small or not is_large(value):
        yield orjson.dumps(value, option=option)
    elif isinstance(value, str):
        yield b'"'
        for text in slices_of(value):
            yield orjson.dumps(text)[1:-1]
        yield b'"'
    elif isinstance(value, dict):
        for place, key in enumerate(sorted(value) if sort_keys else value):
            yield (b"," if place else b"{") + orjson.dumps(key) + b":"
            yield from json_pieces(value[key], sort_keys=sort_keys, depth=depth + 1)
        yield b"}"
    else:
        for place, items in enumerate(_batches(value)):
            yield b"," if place else b"["
            if len(items) == 1:
                yield from json_pieces(items[0], sort_keys=sort_keys, depth=depth + 1)
            else:
                yield orjson.dumps(items, option=option)[1:-1]
        yield b"]"


def _batches(items: list[Any]) -> Iterator[list[Any]]:
    """Several items at a time where they are small, which is quicker."""
    for at in range(0, len(items), _ITEMS_AT_ONCE):
        batch = items[at : at + _ITEMS_AT_ONCE]
        if is_large(batch):
            yield from ([item] for item in batch)
        else:
            yield batch


# Reading


def read_json(text: str | bytes | bytearray, default: Any = None, heaviest: float = inf) -> Any:
    """What `parse_json` gives. It raises `TooHeavyError` once a large text passes `heaviest`."""
    if len(text) <= LARGE:
        return parse_json(text, default)
    content = well_formed(text).encode() if isinstance(text, str) else text
    return _Reader(content, heaviest).read(default)


def read_outline(content: bytes) -> Any:
    """A few megabytes of a JSON value of any size, or None if it is not JSON.

    A long string keeps its start, and a long array or object its two ends. Each cut is marked.
    """
    return parse_json(content) if len(content) <= _PIECE else _Outliner(content).read(None)


_STRING_TEXT = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'


def _bracketed(levels: int) -> bytes:
    """A pattern for an array or an object of so many levels. orjson checks what is in it."""
    inner = b"|" + _bracketed(levels - 1) if levels > 1 else b""
    return rb'[\[{](?:[^"\[\]{}]++|%s%s)*+[\]}]' % (_STRING_TEXT, inner)


# Whole members of an array or an object, each with the comma after it.
_MEMBERS = rb'(?s)(?:(?:[^",\[\]{}]++|%s|%s)++,)++' % (_STRING_TEXT, _bracketed(8))
_STRING = b"(?s)" + _STRING_TEXT
_WHOLE_ESCAPES = rb"(?:[^\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+"
_SCALAR = rb"[\w.+-]{1,4096}"
_SPACE = rb"[ \t\r\n]*+"
_CLOSING = {b"[": b"]", b"{": b"}"}

_SURROGATE_ESCAPES = rb"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f]..))"  # the group is a lone one
_STRING_OR_NAN = b"(?s)" + _STRING_TEXT + b"|(NaN|Infinity)"


def lost_in_parsing(content: bytes) -> list[str]:
    """Name the kinds of value in this JSON that `read_json` replaces."""
    lost = []
    may_have_nan = b"NaN" in content or b"Infinity" in content
    if may_have_nan and any(each.lastindex for each in re.finditer(_STRING_OR_NAN, content)):
        lost.append("nan")
    may_have_surrogates = b"\\ud" in content or b"\\uD" in content
    if may_have_surrogates and any(e.lastindex for e in re.finditer(_SURROGATE_ESCAPES, content)):
        lost.append("surrogate")
    return lost


_Piece = tuple[Any, int]  # some members, as a list or a dict, and the bytes that they took


class _Reader:
    """Gives orjson as many whole members as fit in a piece, and goes into those that do not."""

    def __init__(self, content: bytes | bytearray, heaviest: float = inf) -> None:
        self._content, self._view = content, memoryview(content)
        self._at = 3 if content.startswith(b"\xef\xbb\xbf") else 0
        self._room = heaviest

    def read(self, default: Any) -> Any:
        try:
            value = self._value()
            return default if self._next_byte() else value
        except (ValueError, RecursionError):
            return default

    def _value(self) -> Any:
        first = self._next_byte()
        if first in _CLOSING:
            return self._container(first)
        token = self._take(_STRING if first == b'"' else _SCALAR)
        if token is None:
            raise ValueError("expected a value")
        value = self._long_string(token) if len(token) > _PIECE else _parsed(bytes(token))
        self._count(value)
        return value

    def _long_string(self, token: memoryview) -> str:
        if self._content.find(b"\\", self._at - len(token), self._at) < 0:
            return str(token[1:-1], "utf-8")
        return well_formed(json.loads(str(token, "utf-8")))

    def _container(self, opening: bytes) -> Any:
        self._expect(opening)
        whole: Any = [] if opening == b"[" else {}
        add: Callable[[Any], None] = whole.extend if opening == b"[" else whole.update
        if self._next_byte() != _CLOSING[opening]:
            for members, _ in self._kept(self._pieces(opening)):
                add(members)
        self._expect(_CLOSING[opening])
        return whole

    def _kept(self, pieces: Iterator[_Piece]) -> Iterable[_Piece]:
        return pieces

    def _pieces(self, opening: bytes) -> Iterator[_Piece]:
        while True:
            start = self._at
            if several := self._take(_MEMBERS, end=start + _PIECE):
                members = _parsed(opening + several[:-1] + _CLOSING[opening])
                if not members:
                    raise ValueError("expected a member before the comma")
                self._count(members)
                yield members, len(several)
                continue
            member = [self._value()] if opening == b"[" else self._named_member()
            yield member, self._at - start
            if self._next_byte() != b",":
                return
            self._expect(b",")

    def _named_member(self) -> dict[str, Any]:
        if self._next_byte() != b'"':
            raise ValueError("expected a key")
        key = self._value()
        self._expect(b":")
        return {key: self._value()}

    def _count(self, value: Any) -> None:
        if self._room != inf:
            self._room -= weight_of(value)
            if self._room < 0:
                raise TooHeavyError

    def _take(self, pattern: bytes, end: int | None = None) -> memoryview | None:
        """Moves past a match. `re` compiles each pattern when it is first needed, and keeps it."""
        match = re.compile(pattern).match(self._content, self._at, end or len(self._content))
        if match is None:
            return None
        self._at = match.end()
        return self._view[match.start() : match.end()]

    def _next_byte(self) -> bytes:
        self._take(_SPACE)
        return bytes(self._view[self._at : self._at + 1])

    def _expect(self, byte: bytes) -> None:
        if self._next_byte() != byte:
            raise ValueError(f"expected {byte!r}")
        self._at += 1


class _Outliner(_Reader):
    def _long_string(self, token: memoryview) -> str:
        start = bytes(token[1:_PIECE])
        # Cutting at a space leaves no half of a key, which masking would not know.
        start = start.rpartition(b" ")[0] or start
        whole_escapes = re.match(_WHOLE_ESCAPES, start)
        kept = whole_escapes[0] if whole_escapes else b""
        text: str = _parsed(f'"{kept.decode(errors="ignore")}"')
        return text + cut_marker(len(token) - len(kept) - 2)

    def _kept(self, pieces: Iterator[_Piece]) -> Iterable[_Piece]:
        first: list[_Piece] = []
        last: deque[_Piece] = deque()
        left_out = 0
        for piece in pieces:
            (first if len(first) < _PIECES_AT_START else last).append(piece)
            if len(last) > _PIECES_AT_END:
                left_out += last.popleft()[1]
        if left_out:
            marker = cut_marker(left_out)
            is_array = isinstance(first[0][0], list)
            first.append(([marker] if is_array else {"sselog.cut": marker}, left_out))
        return chain(first, last)


def _parsed(piece: str | bytes) -> Any:
    value = parse_json(piece, _INVALID)
    if value is _INVALID:
        raise ValueError("not JSON")
    return value
