"""Sees to it that a file holds all the parts of each request in it.

A `sselog.stream_start` brings the parts that the drain takes to be new. But the file can be rotated
or erased before that line is written, and the parts may not fit in it. So the body waits here with
its line, and whatever the file lacks is written first, under the same lock.
"""

import time
from collections import deque
from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

import orjson

from sselog import format
from sselog.events.clock import format_time
from sselog.events.envelope import as_codex, build_record
from sselog.events.event import Event, wrap
from sselog.events.sessions import SessionState, new_id
from sselog.events.size_cap import fit, stored_size
from sselog.format import REQUEST_PARTS
from sselog.large_json import json_pieces, write_json
from sselog.protocol.request_parts import CUT, IS, Form, Split, kind_of
from sselog.settings import Settings

_IDS_REMEMBERED = 50_000
_LEAST_HELD = 8 * 2**20
_ENVELOPE = 512
_LEAST_ROOM = 2048


class Needs(NamedTuple):
    """What one `sselog.stream_start` needs of its file."""

    body: Any
    weight: int  # about the memory that the body takes
    brought: frozenset[str]  # the parts in the line itself
    expected: frozenset[str]  # the others that it names


class PartKeeper:
    """The drain reads `promised` and calls `hold`. The rest is for the thread that writes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._most_held = max(settings.max_queue_bytes // 2, _LEAST_HELD)
        self._waiting: deque[tuple[int, Needs]] = deque()  # with the place where its line starts
        self._taken = self._freed = 0  # bytes, ever
        self.forget()

    def forget(self) -> None:
        """There is another file at the path."""
        self.promised: set[str] = set()  # in the file, or on their way to it
        self._written: set[str] = set()

    def hold(self, place: int, needs: Needs) -> None:
        """While the disk is stalled there may be no room, and the line has to do by itself."""
        if len(self.promised) > _IDS_REMEMBERED:
            self.promised = set()
        self.promised |= needs.brought
        if self._taken - self._freed < self._most_held:
            self.promised |= needs.expected
            self._taken += needs.weight
            self._waiting.append((place, needs))

    def lacking(self, end: int) -> bytes:
        """The records to write before the lines up to `end`. If that fails, call `forget`."""
        if not self._waiting:
            return b""
        if len(self._written) > _IDS_REMEMBERED:
            self._written = set()
        parts: dict[str, Form] = {}
        for place, needs in self._waiting.copy():
            if place >= end:
                break
            if not needs.expected <= self._written:
                found = Split(needs.body, self._written).parts
                parts |= {name: found[name] for name in found if name not in needs.brought}
                self._written.update(found)
            self._written |= needs.brought
        if not parts:
            return b""
        settings, codex = self._settings, self._settings.envelope == "codex"
        t = format_time(int(time.time() * 1000), codex)
        ver = format.well_formed(settings.ver)
        return part_records(parts, t, ver, settings.max_event_bytes, codex=codex)

    def release(self, end: int) -> None:
        while self._waiting and self._waiting[0][0] < end:
            self._freed += self._waiting.popleft()[1].weight


def part_records(
    parts: dict[str, Form], t: str, ver: str, cap: int, *, codex: bool, may_cut: bool = True
) -> bytes:
    """Lines that belong to no one's session. Each is a turn by itself, so none leaves a gap."""
    lines = BytesIO()
    for batch in _batches(parts, max(cap - _ENVELOPE - 2 * len(ver), _LEAST_ROOM), may_cut):
        session = SessionState(REQUEST_PARTS, None, 0)
        event = Event(REQUEST_PARTS, wrap(REQUEST_PARTS, {"parts": batch}), session.sid)
        record = build_record(event, t, session.turn(new_id("t")), ver, None)
        lines.writelines(json_pieces(as_codex(record) if codex else record))
        lines.write(b"\n")
    return lines.getvalue()


def _batches(parts: dict[str, Form], room: int, may_cut: bool) -> Iterator[dict[str, Form]]:
    batch: dict[str, Form] = {}
    used = 0
    for name, form in parts.items():
        try:
            text = write_json(form).decode()
        except TypeError:  # edited to be too deep, so that no reader could build it either
            continue
        if may_cut and stored_size(text) > room - 32:
            text = f'["{CUT}",{fit(_shortened(form), room - 64)}]'
        size = stored_size(text) + len(name)
        if batch and used + size > room:
            yield batch
            batch, used = {}, 0
        batch[name], used = orjson.Fragment(text), used + size
    yield batch


def _shortened(form: Form) -> str:
    """The JSON of what can be kept of a part that is too large."""
    kept = form[1] if kind_of(form) == IS else format.cut_marker(len(write_json(form)))
    return write_json(kept).decode()
