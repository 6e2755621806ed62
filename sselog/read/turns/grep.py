"""Finds text in records, in any case, also where deltas have split it."""

from collections import defaultdict, deque
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from sselog.format import (
    FEEDBACK,
    REQUEST_PARTS,
    STREAM_END,
    STREAM_START,
    USER_MESSAGE,
    VECTORS,
    parse_json,
)
from sselog.read.bounded import BoundedDict
from sselog.read.record import Record
from sselog.read.turns.content import Addition, Content, is_hidden
from sselog.read.turns.locate import Location, Locator, TurnKey, turn_rated_by

_REMEMBERED = 2_000  # streams and turns in progress
_NO_WORDS = frozenset({
    "digest", "encrypted_content", "fingerprint", "obfuscation", "signature", "thoughtSignature",
    "type",
})  # fmt: skip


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
    """Finds the records that hold a text. Feed it the log's records, in order."""

    def __init__(self, wanted: str) -> None:
        self._wanted = wanted.casefold()
        self._locator, self._content = Locator(), Content()
        self._windows: BoundedDict[Location, dict[tuple[int, str, str], _Window]] = BoundedDict(
            _REMEMBERED
        )

    def feed(self, record: Record) -> list[Record]:
        """Return the records that hold a part of a match which ends in this one."""
        location = self._locator.locate(record)
        added = self._content.added_by(record, location)
        if record.event == STREAM_END:
            self._windows.pop(location, None)
        found: dict[int, Record] = {}
        for piece in added.pieces:
            windows = self._windows.get(location)
            if windows is None:
                windows = self._windows[location] = {}
            window = windows.setdefault((added.part, piece.kind, piece.call), _Window())
            found |= {id(each): each for each in self._slide(window, record, piece.text)}
        if not (found or _is_speech(added)) and self._is_in_values(record):
            return [record]
        return list(found.values())

    def _slide(self, window: _Window, record: Record, text: str) -> Iterator[Record]:
        """Add a delta to its text's window, and yield the unreported deltas of a new match."""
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
        return any(self._wanted in text.casefold() for text in _texts_in(record))


class SearchableText:
    """All that `Grep` could find in some turns. Feed it their records in order."""

    def __init__(self, turns: Container[TurnKey]) -> None:
        self._turns, self._locator, self._content = turns, Locator(), Content()
        self._texts: defaultdict[TurnKey, dict[object, list[str]]] = defaultdict(dict)
        self._turns_by_hash: dict[str | None, TurnKey] = {}

    def add(self, record: Record) -> None:
        location = self._locator.locate(record)
        turn, stream = location
        if record.event == USER_MESSAGE:
            self._turns_by_hash.setdefault(record.user_msg_hash, turn)
        elif record.event == FEEDBACK:
            turn = turn_rated_by(record, self._turns_by_hash) or turn
        added = self._content.added_by(record, location)
        if turn not in self._turns:
            return
        texts = self._texts[turn]
        for piece in added.pieces:
            texts.setdefault((stream, added.part, piece.kind, piece.call), []).append(piece.text)
        if not _is_speech(added):
            parts = {piece.text for piece in added.pieces}
            texts |= {text: [text] for text in _texts_in(record) if text not in parts}

    def of(self, turn: TurnKey) -> list[str]:
        return list(dict.fromkeys(map("".join, self._texts.pop(turn, {}).values())))


def _is_speech(added: Addition) -> bool:
    """Return whether a record is a delta of speech. Only its text is worth searching."""
    return bool(added.pieces) and added.pieces[-1].kind in ("text", "reasoning", "refusal")


def _texts_in(record: Record) -> Iterator[str]:
    """Yield the texts in a record. A stored request is left out, as it only repeats others."""
    if record.event in (REQUEST_PARTS, VECTORS):
        return
    data = record.data
    if record.event == STREAM_START:
        data = record.payload | {"request": None, "parts": None}
    pending: list[Any] = [data, record.ctx and parse_json(record.ctx, record.ctx)]
    for value in pending:
        if isinstance(value, dict):
            pending += [inner for key, inner in value.items() if key not in _NO_WORDS]
        elif isinstance(value, list):
            pending += value
        elif type(value) is str and not is_hidden(value):
            yield value
