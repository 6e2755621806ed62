"""Fits an event into a size, measured as stored. JSON stays valid JSON.

The longest strings are cut to a common length. Only when that cannot be enough do long arrays
and objects lose their last members. Every cut ends in a marker with the bytes left out.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import orjson

from sselog.events.event import Event
from sselog.events.values import MAX_DEPTH, to_json
from sselog.format import RESERVED_PREFIX, cut_marker
from sselog.large_json import (
    LARGE,
    is_large,
    read_json,
    slices_of,
    utf8_size,
    with_strings_cut,
    without_cut_marker,
)

_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"', re.DOTALL)
_SHORTEST_CUT = 72
_NOT_JSON = object()

_FIXED_ENVELOPE = 320  # its keys, and the values that have a known length
_USUAL_ENVELOPE = 1024
_LARGEST_ENVELOPE = 64 * 2**10
_LARGEST_CHARACTER = len(r"\ndata: ")
_LEAST_ROOM = 160
_LEAST_ROOM_FOR_OWN = 2048  # a summary cut to nothing would hide how its stream ended


class SizeCap:
    """Keeps records within `max_event_bytes`.

    Every usual envelope counts the same, so that a cut does not depend on the folder or the ids.
    """

    def __init__(self, max_event_bytes: int, ver: str = "") -> None:
        self._cap, self._ver = max_event_bytes, ver
        self._surely_fits = (max_event_bytes - _LARGEST_ENVELOPE) // _LARGEST_CHARACTER

    def apply(self, event: Event, turn_id: str, cwd: str | None, ver: str | None = None) -> None:
        wire, ctx = event.wire, event.ctx
        if len(event.data) + len(wire or ctx or "") <= self._surely_fits:
            return
        room, size = self._room(event, turn_id, cwd, ver or self._ver), stored_size(event.data)
        if size + len(to_json([wire, ctx])) <= room:
            return
        side_room = max(room // 4, room - size - 64)
        event.wire, event.ctx = wire and fit(wire, side_room), ctx and fit(ctx, side_room)
        event.data = fit(event.data, room - len(orjson.dumps([event.wire, event.ctx])))
        event.cut = True

    def _room(self, event: Event, turn_id: str, cwd: str | None, ver: str) -> int:
        metadata = orjson.dumps([turn_id, ver, cwd]).decode()  # Codex's is quoted twice
        given = orjson.dumps([event.name, event.sid, event.sid, turn_id, metadata])
        envelope = max(_FIXED_ENVELOPE + len(given), min(_USUAL_ENVELOPE, self._cap // 2))
        is_own = event.name.startswith(RESERVED_PREFIX)
        return max(self._cap - envelope, _LEAST_ROOM_FOR_OWN if is_own else _LEAST_ROOM)


def stored_size(data: str) -> int:
    return len('"data: "') + _escaped_size(data) + len("data: ") * data.count("\n")


def roughly_fitted(value: Any, room: int) -> Any:
    """A value with only so much of its strings as `fit` could keep, which spares copies of it.

    If anything is cut, it is still larger than `room`, so the size cap finishes the work.
    """
    if not is_large(value):
        return value
    level = _common_level(list(_string_lengths(value)), room)
    return with_strings_cut(value, (level or _SHORTEST_CUT) + _SHORTEST_CUT)


def fit(data: str, room: int) -> str:
    """The data, cut if need be so that its `line` takes at most `room` bytes."""
    if len(data) <= room and stored_size(data) <= room:
        return data
    value = read_json(data, _NOT_JSON)
    if value is _NOT_JSON:
        return _cut(data, room, stored_size)
    if len(data) > room + LARGE:
        value = roughly_fitted(value, room)
        data = to_json(value).decode()
    fitted = _cut_strings(data, room)
    members = room // 8
    while fitted is None and members:
        fitted = _cut_strings(to_json(_thin(value, members, 0)).decode(), room)
        members //= 4
    return fitted or orjson.dumps({"sselog.cut": cut_marker(utf8_size(data))}).decode()


def _cut_strings(text: str, room: int) -> str | None:
    """Works on the JSON text, so that everything but the cut strings stays as it was sent."""
    long = [m for m in _STRING.finditer(text) if m.end() - m.start() > _SHORTEST_CUT // 4]
    sizes = [_escaped_size(match[0]) for match in long]
    level = _common_level(sizes, room - stored_size(text) + sum(sizes))
    if level is None:
        return None
    parts, at = [], 0
    for match, size in zip(long, sizes, strict=True):
        if size > level:
            cut = _cut(read_json(match[0], ""), level, _size_inside_json)
            parts += [text[at : match.start()], to_json(cut).decode()]
            at = match.end()
    return "".join([*parts, text[at:]])


def _common_level(sizes: list[int], room: int) -> int | None:
    """The highest level at which the sizes, none above it, add up to at most `room`."""
    for done, size in enumerate(sorted(sizes)):
        level = room // (len(sizes) - done)
        if size > level:
            return level if level >= _SHORTEST_CUT else None
        room -= size
    return max(sizes, default=_SHORTEST_CUT) if room >= 0 else None


def _string_lengths(value: Any) -> Iterator[int]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield len(item)
        elif isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item


def _escaped_size(text: str) -> int:
    return sum(len(orjson.dumps(piece)) - 2 for piece in slices_of(text))


def _size_inside_json(text: str) -> int:
    return _escaped_size(to_json(text).decode())


def _cut(text: str, room: int, size_of: Callable[[str], int]) -> str:
    text, already_out = without_cut_marker(text)
    whole = utf8_size(text) + already_out
    kept = text[:room]
    while (size := size_of(cut := kept + cut_marker(whole - len(kept.encode())))) > room and kept:
        kept = kept[: min(len(kept) - 1, len(kept) * room // size)]
    return cut


def _thin(value: Any, members: int, depth: int) -> Any:
    if not isinstance(value, list | dict):
        return value
    if depth >= MAX_DEPTH:
        return cut_marker(len(to_json(value)))
    if isinstance(value, list):
        rest = [cut_marker(len(to_json(value[members:])))] if len(value) > members else []
        return [_thin(item, members, depth + 1) for item in value[:members]] + rest
    members_here = max(members, 16)  # an event's own few keys say what it is
    kept = {key: _thin(value[key], members, depth + 1) for key in islice(value, members_here)}
    if left_out := dict(islice(value.items(), members_here, None)):
        kept["sselog.cut"] = cut_marker(len(to_json(left_out)))
    return kept
