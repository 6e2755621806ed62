"""Masks credentials in texts that come a few characters at a time, over the events of one stream.

Each string of an event continues the text that the same place had in earlier events. The guard
keeps the end of each such text. An event waits only while it holds a part of a value that may yet
turn out to be a credential, and later events wait behind it. The mask goes where the credential
began, and its other parts become empty, so the joined text is what `mask` makes of the whole.
"""

import json
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sselog.credentials.masker import KNOWN_BY, Masker
from sselog.credentials.rule import MASK
from sselog.credentials.search import LONGEST_CUE_WORD, LOOK_BACK, Credential, search

Path = tuple[str | int, ...]
Place = int  # a hash of the event's name, and of the keys and ids on the way to a string

# What says which text an event continues, where several are streamed side by side.
_PLACE_KEYS = frozenset({
    "call_id", "content_index", "index", "messageId", "output_index", "stream", "toolCallId",
})  # fmt: skip
_NOT_TEXT = frozenset({
    *_PLACE_KEYS, "created", "finish_reason", "finishReason", "id", "item_id", "logprobs", "model",
    "modelVersion", "obfuscation", "object", "responseId", "role", "service_tier", "signature",
    "status", "system_fingerprint", "thoughtSignature", "type", "usage", "usageMetadata",
})  # fmt: skip
# The tokens of a part, which spell it out again.
_TOKEN_LISTS = ("logprobs", "logprobsResult", "token_ids")
_LAST_EVENT = re.compile(r"(?:stop|done|end|completed?|aborted|failed|incomplete|finish)\Z", re.I)
_NUMBERS = frozenset({bool, float, int})
_MAY_HOLD_TEXT = frozenset({dict, list, str})
_DEEPEST = 8
_DEPTH_OF_A_CHOICE = 2  # in a list, where `index` always names a text
_RISES_OF_A_COUNTER = 4
_MOST_TEXTS = 256
_KEPT_AT_LEAST = 96  # enough for a name and what links it to its value
_KEPT_AT_MOST = 2**14
_SHORTEST_SNAPSHOT = 3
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


class _Text:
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

    def add(self, part: str, path: Path, doubt: Doubt | None) -> Doubt | None:
        """Take the next part, and return its event's doubt, which this part may have raised."""
        before = self.length
        # Some programs send all of the text so far each time.
        is_snapshot = _SHORTEST_SNAPSHOT <= before <= len(part) and part.startswith(
            self.tail, self.tail_start
        )
        new = part[before:] if is_snapshot else part
        self.tail += new
        self.length += len(new)
        if self._masker.may_find_a_beginning_in(self.tail[-len(new) - LONGEST_CUE_WORD :]):
            self._searched_until = self.length + _KEPT_AT_LEAST
        if before < self._searched_until:
            doubt = doubt or Doubt()
            doubt.undecided += 1
            start = 0 if is_snapshot else before
            self.undecided.append(_Part(doubt, path, part, start, is_snapshot))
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
        start = text.find(value[:KNOWN_BY], max(0, len(text) - len(value)))
        while start >= 0 and not value.startswith(text[start:]):
            start = text.find(value[:KNOWN_BY], start + 1)
        if start >= 0:
            starts.append(start)
    return starts


class _Numbering:
    """Tells what an event's own `index` numbers.

    Providers number texts with it, so it repeats. Many programs number the parts of one text, so
    it rises with each event. It counts as that until it first fails to rise, and for good once it
    has risen several times in a row.
    """

    __slots__ = ("_first", "_has_repeated", "_latest", "_rises")

    def __init__(self) -> None:
        self._first = self._latest = self._rises = 0
        self._has_repeated: bool | None = None  # None before the first event

    def text_of(self, index: int) -> int:
        """Return the number of the text that the next event continues."""
        if self._rises >= _RISES_OF_A_COUNTER:
            return self._first
        if self._has_repeated is None:
            self._first, self._has_repeated = index, False
        elif index > self._latest:
            self._rises += 1
        else:
            self._rises, self._has_repeated = 0, True
        self._latest = index
        return index if self._has_repeated else self._first


class SplitGuard:
    """Reads a stream's events in order, and says which of them have to wait.

    It masks only what is split. Each event still has to be masked as a whole.
    """

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._texts: dict[Place, _Text] = {}
        self._numbering = _Numbering()
        self._events = 0

    def read(self, name: str, data: str, parsed: Any) -> Doubt | None:
        """Return None for an event that needs no change, whatever follows it.

        `parsed` is the event's data as JSON, else as text, or None if it continues no text.
        """
        if data == "[DONE]" or _ends_a_text(name):
            self.settle(is_complete=True)
            return None
        if type(parsed) in _NUMBERS:
            parsed = data  # a part such as 41 is text, although it would parse
        self._events += 1
        doubt = None
        pending: list[tuple[Any, Path, Place]] = [(parsed, (), hash(name))]
        for value, path, place in pending:
            kind = type(value)
            if kind is str:
                text = self._texts.get(place) or self._new_text(place)
                text.last_used = self._events
                doubt = text.add(value, path, doubt)
            elif kind is dict and len(path) < _DEEPEST:
                for key in _PLACE_KEYS.intersection(value):
                    mark = value[key]
                    if key == "index" and type(mark) is int and len(path) < _DEPTH_OF_A_CHOICE:
                        mark = self._numbering.text_of(mark)
                    place = hash((place, str(mark)))
                for key in value:
                    if key not in _NOT_TEXT and type(value[key]) in _MAY_HOLD_TEXT and value[key]:
                        pending.append((value[key], (*path, key), hash((place, key))))
            elif kind is list and len(path) < _DEEPEST:
                for at, item in enumerate(value):
                    pending.append((item, (*path, at), place))
        return doubt

    def settle(self, *, is_complete: bool) -> None:
        """Decide every doubt. Unless the texts are complete, they may still go on."""
        for text in self._texts.values():
            if text.undecided:
                text.settle(is_complete=is_complete)

    def _new_text(self, place: Place) -> _Text:
        if len(self._texts) >= _MOST_TEXTS:
            by_use = sorted(self._texts, key=lambda place: self._texts[place].last_used)
            for unused in by_use[: _MOST_TEXTS // 2]:
                self._texts.pop(unused).settle(is_complete=False)
        text = self._texts[place] = _Text(self._masker)
        return text


@lru_cache(256)
def _ends_a_text(name: str) -> bool:
    return _LAST_EVENT.search(name[-10:]) is not None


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
