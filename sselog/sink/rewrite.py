"""Decides what an erasure leaves of one file's lines.

The parts of requests that are in erased records, or in records of their own, are set aside. One
comes back, in no one's session, just before the first remaining request that needs it. The rest
are gone. Nothing in another file can need them: see `parts`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import orjson

from sselog import format
from sselog.format import REQUEST_PARTS
from sselog.protocol.dialects.base import Json, as_object, as_text
from sselog.protocol.request_parts import Form, ids_in, parts_in, root_of
from sselog.sink.parts import part_records

# Gets each stored record in file order, and some again if a file is rotated under it. For a damaged
# line it gets only `sid`, and `flow_id` if that can be read.
Dooms = Callable[[dict[str, Any]], bool]
# Gets each whole record, doomed or not, and gives another to put in its place, or None.
Mends = Callable[[dict[str, Any]], dict[str, Any] | None]

STRING_VALUE = rb'\s*:\s*("[^"\\]*+(?:\\.[^"\\]*+)*+")'
_NAME = re.compile(rb'"(sid|flow_id)"' + STRING_VALUE)
_RUN = re.compile(rb'"run":"(\w+)"')
_RECORD_START = re.compile(rb'(?=\{"event":)')
_PARTS_START = b'{"event":"%b"' % REQUEST_PARTS.encode()


class FileRewrite:
    """Give it one file's lines in order. `runs` gathers the runs that have lost a record."""

    def __init__(
        self, dooms: Dooms, mends: Mends | None, runs: set[bytes], max_event_bytes: int
    ) -> None:
        self.erased = self.unattributed = 0
        self._dooms, self._runs, self._cap = dooms, runs, max_event_bytes
        self._mends, self._has_mended = mends, False
        self._aside: dict[str, Form] = {}

    @property
    def has_changed(self) -> bool:
        """A crash can leave parts without their request, which no later erasure could pick."""
        return bool(self.erased or self._has_mended or self._aside)

    def kept(self, line: bytes) -> bytes:
        """What takes the line's place."""
        try:
            record = as_object(orjson.loads(line))
        except orjson.JSONDecodeError:
            self.erased += (doomed := self._is_doomed_though_damaged(line))
            return b"" if doomed else line
        event = as_text(record.get("event"))
        if doomed := bool(event != REQUEST_PARTS and record and self._dooms(record)):
            self.erased += 1
            self._runs.add(str(record.get("run")).encode())
        is_start, parts = event == format.STREAM_START, b""
        if event == REQUEST_PARTS or (doomed and is_start):
            self._aside |= parts_in(event, _payload(record))
        elif is_start and self._aside:
            parts = self._parts_for(record)
        if self._mends and "event" in record and (mended := self._mends(record)):
            self._has_mended = True
            return parts + orjson.dumps(mended) + b"\n"
        return b"" if doomed or event == REQUEST_PARTS else parts + line

    def _parts_for(self, start: Json) -> bytes:
        """What is neither its own nor set aside is in the file already, with all that it needs."""
        payload = _payload(start)
        own, needed = parts_in(format.STREAM_START, payload), {}
        pending = [root_of(payload) or ""]
        while pending:
            if (name := pending.pop()) in own:
                pending += ids_in(own.pop(name))
                self._aside.pop(name, None)
            elif name in self._aside:
                needed[name] = self._aside.pop(name)
                pending += ids_in(needed[name])
        if not needed:
            return b""
        t, codex = as_text(start.get("t")), "run" not in start
        return part_records(needed, t, "", self._cap, codex=codex, may_cut=False)

    def _is_doomed_though_damaged(self, line: bytes) -> bool:
        """Records can be glued together. One that is torn before its ids goes with its run."""
        verdicts = [self._verdict(piece) for piece in _RECORD_START.split(line) if piece.strip()]
        self.unattributed += set(verdicts) == {None}
        return any(verdicts) or (len(verdicts) == 1 and line.startswith(_PARTS_START))

    def _verdict(self, piece: bytes) -> bool | None:
        if named := list(_names_in(piece)):
            return any(map(self._dooms, named))
        runs = _RUN.findall(piece)
        if runs or piece.startswith(_PARTS_START):
            return not self._runs.isdisjoint(runs)
        return None


def _names_in(piece: bytes) -> Iterator[Json]:
    found = [(key, format.parse_json(value, "")) for key, value in _NAME.findall(piece)]
    flows = [
        {"sid": name.rpartition("__turn_")[0], "flow_id": name}
        for key, name in found
        if key != b"sid"
    ]
    yield from flows
    yield from ({"sid": name} for key, name in found if key == b"sid")


def _payload(record: Json) -> Json:
    data = format.parse_json(format.data_of(as_text(record.get("line"))))
    return as_object(as_object(data).get("payload"))
