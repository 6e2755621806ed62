"""Finds text in records, in any case, also where deltas have split it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sselog.format import REQUEST_PARTS, STREAM_END, STREAM_START, parse_json
from sselog.read.record import Record
from sselog.read.turns.content import Content, is_hidden
from sselog.read.turns.locate import Location, Locator, Recent

_REMEMBERED = 2_000  # streams and turns in progress


@dataclass
class _Delta:
    record: Record
    text: str
    reported: bool = False


@dataclass
class _Window:
    """The latest deltas of one text: just those that a match could still start in."""

    deltas: deque[_Delta] = field(default_factory=deque)
    text: str = ""


class Grep:
    """Feed it records in order."""

    def __init__(self, wanted: str) -> None:
        self._wanted = wanted.casefold()
        self._locator, self._content = Locator(), Content()
        self._windows: Recent[Location, dict[tuple[int, str, str], _Window]] = Recent(_REMEMBERED)

    def feed(self, record: Record) -> list[Record]:
        """The records that hold a part of a match that ends in this one."""
        location = self._locator.locate(record)
        added = self._content.added_by(record, location)
        if record.event == STREAM_END:
            self._windows.pop(location, None)
        found: dict[int, Record] = {}
        for piece in added.pieces:
            if (windows := self._windows.get(location)) is None:
                windows = self._windows[location] = {}
            window = windows.setdefault((added.part, piece.kind, piece.call), _Window())
            found |= {id(each): each for each in self._slide(window, record, piece.text)}
        # What surrounds a delta, such as the model's name, is the same on every one.
        is_speech = added.pieces and added.pieces[-1].kind in ("text", "reasoning", "refusal")
        if not (found or is_speech) and self._is_in_values(record):
            return [record]
        return list(found.values())

    def _slide(self, window: _Window, record: Record, text: str) -> Iterator[Record]:
        text, reach = text.casefold(), len(self._wanted) - 1
        at = (window.text + text).find(self._wanted, max(0, len(window.text) - reach))
        window.deltas.append(_Delta(record, text))
        window.text += text
        if at >= 0:
            for delta in window.deltas:
                at -= len(delta.text)
                if at < 0 and not delta.reported:
                    delta.reported = True
                    yield delta.record
        while window.deltas and len(window.text) - len(window.deltas[0].text) >= reach:
            window.text = window.text[len(window.deltas.popleft().text) :]

    def _is_in_values(self, record: Record) -> bool:
        """A stored request is left out: its form has words of its own, and repeats nothing."""
        if record.event == REQUEST_PARTS:
            return False
        data = record.payload | {"request": None} if record.event == STREAM_START else record.data
        pending: list[Any] = [data, record.ctx and parse_json(record.ctx, record.ctx)]
        while pending:
            value = pending.pop()
            if isinstance(value, dict):
                pending += (inner for key, inner in value.items() if key != "type")
            elif isinstance(value, list):
                pending += value
            elif type(value) is str and self._wanted in value.casefold() and not is_hidden(value):
                return True
        return False
