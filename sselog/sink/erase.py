"""Decides what an erasure leaves of one file's lines.

The parts of requests that are in erased records, or in records of their own, are set aside. One
comes back, in no one's session, just before the first remaining request that needs it. The rest
are gone. Nothing in another file can need them: see `parts`.
"""

import codecs
import re
from collections.abc import Callable, Iterator

import orjson

from sselog import format
from sselog.format import REQUEST_PARTS
from sselog.protocol.dialects.base import Json, as_object, as_text
from sselog.protocol.request_parts import Form, ids_in, parts_in, root_of
from sselog.sink.parts import part_records

# Gets each stored record in file order, and some again if a file is rotated under it. For a damaged
# line it gets only `sid`, and `flow_id` if that can be read.
ShouldErase = Callable[[Json], bool]
# Gets each whole record, erased or not, and gives another to put in its place, or None.
ReplacementFor = Callable[[Json], Json | None]

STRING_VALUE = rb'\s*:\s*("[^"\\]*+(?:\\.[^"\\]*+)*+")'
_NAME = re.compile(rb'"(sid|flow_id)"' + STRING_VALUE)
_RUN = re.compile(rb'"run":"(\w+)"')
_RECORD_START = re.compile(rb'(?=\{"event":)')
_PARTS_START = b'{"event":"%b"' % REQUEST_PARTS.encode()


class Erasure:
    """An edit that takes the chosen records out of one file.

    The edits of one log share `erased_runs`, in which they gather the runs that have lost a record.
    """

    def __init__(
        self,
        should_erase: ShouldErase,
        max_event_bytes: int,
        replacement_for: ReplacementFor | None = None,
        erased_runs: set[bytes] | None = None,
    ) -> None:
        self.erased = 0
        self.unattributed = 0  # damaged lines that name no session
        self._should_erase, self._replacement_for = should_erase, replacement_for
        self._runs = set() if erased_runs is None else erased_runs
        self._cap = max_event_bytes
        self._has_replaced = False
        self._aside: dict[str, Form] = {}

    @property
    def has_changed(self) -> bool:
        """A crash can leave parts without their request, which no later erasure could pick."""
        return bool(self.erased or self._has_replaced or self._aside)

    def edited(self, line: bytes) -> bytes:
        record = format.parse_json(line.removeprefix(codecs.BOM_UTF8))
        if not isinstance(record, dict):
            goes = self._should_erase_damaged(line)
            self.erased += goes
            return b"" if goes else line
        event = as_text(record.get("event"))
        if event == REQUEST_PARTS:
            self._aside |= parts_in(event, payload_of(record))
            return b""
        goes, parts = bool(record) and self._should_erase(record), b""
        if goes:
            self.erased += 1
            self._runs.add(str(record.get("run")).encode())
        if event == format.STREAM_START and goes:
            self._aside |= parts_in(event, payload_of(record))
        elif event == format.STREAM_START and self._aside:
            parts = self._parts_for(record)
        replacement = self._replacement_for(record) if self._replacement_for and event else None
        if replacement:
            self._has_replaced = True
            return parts + orjson.dumps(replacement) + b"\n"
        return b"" if goes else parts + line

    def _parts_for(self, start: Json) -> bytes:
        """What is neither its own nor set aside is in the file already, with all that it needs."""
        payload = payload_of(start)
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

    def _should_erase_damaged(self, line: bytes) -> bool:
        """Records can be glued together. One that is torn before its ids goes with its run."""
        verdicts = [self._verdict(piece) for piece in _RECORD_START.split(line) if piece.strip()]
        self.unattributed += set(verdicts) == {None}
        return any(verdicts) or (len(verdicts) == 1 and line.startswith(_PARTS_START))

    def _verdict(self, piece: bytes) -> bool | None:
        if named := list(_names_in(piece)):
            return any(map(self._should_erase, named))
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


def payload_of(record: Json) -> Json:
    data = format.parse_json(format.data_of(as_text(record.get("line"))))
    return as_object(as_object(data).get("payload"))
