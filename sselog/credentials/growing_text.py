"""One text that grows part by part, and what becomes of the parts that may hold a credential.

The mask goes where the credential began, and its other parts become empty, so the joined text is
what `mask` makes of the whole.
"""

import json
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sselog.credentials.masker import Masker
from sselog.credentials.rule import MASK
from sselog.credentials.search import (
    LONGEST_CUE_WORD,
    LONGEST_PIECE,
    LOOK_BACK,
    Credential,
    has_a_cue_word,
    piece_has_a_cue_word,
    search,
)

Path = tuple[str | int, ...]
Way = tuple[Any, str | int] | None  # a path as its last step and the way to that, which is cheap

# The tokens of a part, which spell it out again.
_TOKEN_LISTS = ("logprobs", "logprobsResult", "token_ids")
_KEPT_AT_LEAST = 96  # enough for a name and what links it to its value
_KEPT_AT_MOST = 2**14
_SHORTEST_SNAPSHOT = 3
_KNOWN_BY = 4  # the characters of a known credential that make an event wait
_READS_AS_WORDS = re.compile(r"\W*+(?:\d{0,5}|[A-Z_]{0,8}|(?:[A-Za-z][a-z]{0,11}+(?:\W++|_|\Z))*+)")


@dataclass(slots=True)
class Doubt:
    """What becomes of an event that holds a possible part of a credential."""

    undecided: int = 0  # how many of its parts
    changes: dict[Path, str] = field(default_factory=dict)

    def masked(self, data: str) -> str:
        """Return the event's data as it is to be stored, once no part is undecided."""
        return _changed_data(data, self.changes) if self.changes else data


@dataclass(slots=True)
class _Part:
    """One string of an event, and where it starts in its text."""

    doubt: Doubt
    path: Path
    text: str
    start: int
    is_snapshot: bool


class GrowingText:
    """The end of one text so far. Places count from the start of the whole text."""

    __slots__ = (
        "_masked_up_to", "_masker", "_searched_until", "last_used", "length", "open_from",
        "secrets", "tail", "tail_start", "undecided",
    )  # fmt: skip

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.tail, self.tail_start, self.length = "", 0, 0
        self.undecided: deque[_Part] = deque()
        self.secrets: list[Credential] = []
        self.open_from = 0  # the text before this is decided
        self.last_used = 0  # the number of the event that last added to it
        self._masked_up_to = -1
        self._searched_until = 0  # only the text soon after a cue is searched

    def add(self, part: str, way: Way, doubt: Doubt | None) -> Doubt | None:
        """Take the next part, and return its event's doubt, which this part may have raised."""
        before = self.length
        # Some programs send all of the text so far each time.
        is_snapshot = _SHORTEST_SNAPSHOT <= before <= len(part) and part.startswith(
            self.tail, self.tail_start
        )
        new = part[before:] if is_snapshot else part
        self.tail += new
        self.length += len(new)
        if new[:1] == " " and len(new) <= LONGEST_PIECE:  # no cue word goes on over a space
            recent, has_a_cue = new, piece_has_a_cue_word(new)
        else:
            recent = self.tail[-len(new) - LONGEST_CUE_WORD :]
            has_a_cue = has_a_cue_word(recent)
        for value in self._masker.known:
            has_a_cue |= value[:_KNOWN_BY] in recent
        if has_a_cue:
            self._searched_until = self.length + LONGEST_CUE_WORD + _KEPT_AT_LEAST
        if before < self._searched_until:
            doubt = doubt or Doubt()
            doubt.undecided += 1
            start = 0 if is_snapshot else before
            self.undecided.append(_Part(doubt, _path_of(way), part, start, is_snapshot))
            self._search(self._masker.known)
        elif self.length - self.tail_start > 2 * _KEPT_AT_LEAST:
            self._keep_from(len(self.tail) - _KEPT_AT_LEAST)
        return doubt

    def _search(self, known: Sequence[str]) -> None:
        found, unfinished = search(self.tail, known, may_go_on=True)
        offset, length = self.tail_start, len(self.tail)
        self.secrets = [
            Credential(offset + start, offset + end, kind) for start, end, kind in found
        ]
        open_from = [each.start for each in unfinished] + _beginnings_of(known, self.tail)
        self.open_from = offset + min(open_from, default=length)
        self.decide()

        needed_from = [*open_from, *(each.cue for each in unfinished)]
        keep_from = min([length - _KEPT_AT_LEAST, *(at - LOOK_BACK for at in needed_from)])
        if length - keep_from > _KEPT_AT_MOST:  # no credential is that long
            self.settle(is_complete=False)
            keep_from = length - _KEPT_AT_LEAST
        elif needed_from:
            self._searched_until = max(self._searched_until, offset + length + 1)
        if keep_from > 0 and not self.undecided:
            self._keep_from(keep_from)

    def _keep_from(self, start: int) -> None:
        self.tail, self.tail_start = self.tail[start:], self.tail_start + start

    def decide(self) -> None:
        """Gives each part that lies before `open_from` its final form."""
        while self.undecided:
            part = self.undecided[0]
            if part.start + len(part.text) > self.open_from:
                return
            self.undecided.popleft()
            part.doubt.undecided -= 1
            if self.secrets and (masked := self._masked(part)) != part.text:
                part.doubt.changes[part.path] = masked

    def settle(self, *, is_complete: bool) -> None:
        """Decides the rest. What was cut short is masked unless it reads as ordinary words."""
        end = self.length
        beginning = self.tail[max(0, self.open_from - self.tail_start) :]
        if not (is_complete or _READS_AS_WORDS.fullmatch(beginning)):
            decided = [each for each in self.secrets if each.end <= self.open_from]
            cut_short = Credential(end - len(beginning.lstrip()), end, "beginning of a credential")
            self.secrets = [*decided, cut_short]
        self.open_from = end
        self.decide()

    def _masked(self, part: _Part) -> str:
        pieces, kept_from = [], 0
        for start, end, kind in self.secrets:
            if end <= part.start or start >= part.start + len(part.text):
                continue
            pieces.append(part.text[kept_from : max(0, start - part.start)])
            has_its_mask = start < self._masked_up_to and not part.is_snapshot
            pieces.append("" if has_its_mask else MASK)
            if not has_its_mask:
                value = self.tail[start - self.tail_start : end - self.tail_start]
                self._masker.on_masked(kind, value)
            kept_from, self._masked_up_to = end - part.start, end
        return "".join([*pieces, part.text[kept_from:]])


def _beginnings_of(known: Sequence[str], text: str) -> list[int]:
    """Where the text ends in the first characters of a known credential."""
    starts = []
    for value in known:
        start = text.find(value[:_KNOWN_BY], max(0, len(text) - len(value)))
        while start >= 0 and not value.startswith(text[start:]):
            start = text.find(value[:_KNOWN_BY], start + 1)
        if start >= 0:
            starts.append(start)
    return starts


def _path_of(way: Way) -> Path:
    return () if way is None else (*_path_of(way[0]), way[1])


def _changed_data(data: str, changes: dict[Path, str]) -> str:
    if () in changes:
        is_json_string = data.startswith('"') and _is_json(data)
        return json.dumps(changes[()]) if is_json_string else changes[()]
    root = json.loads(data)  # unlike orjson, it keeps long integers and lone surrogates
    for path, text in changes.items():
        holder = root
        for step in path:
            _empty_token_lists(holder)
            if step is path[-1] and isinstance(holder[step], str):
                holder[step] = text
            holder = holder[step]
    return json.dumps(root, separators=(",", ":"))


def _empty_token_lists(holder: Any) -> None:
    for key in _TOKEN_LISTS:
        if isinstance(holder, dict) and holder.get(key):
            holder[key] = [] if isinstance(holder[key], list) else None


def _is_json(data: str) -> bool:
    try:
        json.loads(data)
    except ValueError:
        return False
    return True
