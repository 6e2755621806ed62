"""Masks credentials in texts that come a few characters at a time, over the events of one stream.

Each string of an event continues the text that the same place had in earlier events. The guard
keeps the end of each such text. An event waits only while it holds a part of a value that may yet
turn out to be a credential, and later events wait behind it. The mask goes where the credential
began, and its other parts become empty, so the joined text is what `mask` makes of the whole.
"""

import json
import re
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic, TypeVar

from sselog.credentials.masker import Masker
from sselog.credentials.rule import MASK
from sselog.credentials.search import (
    LONGEST_CUE_WORD,
    LOOK_BACK,
    Credential,
    has_a_cue_word,
    search,
)

Item = TypeVar("Item")
Path = tuple[str | int, ...]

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
_NUMBERS = (bool, float, int)
_DEEPEST = 8
_MOST_TEXTS = 256
_KEPT_AT_LEAST = 96  # enough for a name and what links it to its value
_KEPT_AT_MOST = 2**14
_SHORTEST_SNAPSHOT = 3
_KNOWN_BY = 4  # the characters of a known credential that make an event wait
_READS_AS_WORDS = re.compile(r"\W*+(?:\d{0,5}|[A-Z_]{0,8}|(?:[A-Za-z][a-z]{0,11}+(?:\W++|_|\Z))*+)")


@dataclass(slots=True)
class _Waiting(Generic[Item]):
    """An event that has not been given back yet."""

    item: Item
    data: str
    undecided: int = 0  # how many of its parts
    changes: dict[Path, str] = field(default_factory=dict)


@dataclass(slots=True)
class _Part:
    """One string of an event, and where it starts in its text."""

    event: _Waiting[Any]
    path: Path
    text: str
    start: int
    is_snapshot: bool


class _Text:
    """The end of one text so far. Places count from the start of the whole text."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self.tail, self.tail_start = "", 0
        self.undecided: deque[_Part] = deque()
        self.secrets: list[Credential] = []
        self.open_from = 0  # the text before this is decided
        self._masked_up_to = -1
        self._searched_until = 0  # only the text soon after a cue is searched

    def add(self, event: _Waiting[Any], path: Path, part: str) -> None:
        known = self._masker.known
        length_before = self.tail_start + len(self.tail)
        # Some programs send all of the text so far each time.
        is_snapshot = length_before >= _SHORTEST_SNAPSHOT and part.startswith(
            self.tail, self.tail_start
        )
        new = part[length_before:] if is_snapshot else part
        self.tail += new
        length = length_before + len(new)
        if _may_begin_a_credential(self.tail[-len(new) - LONGEST_CUE_WORD :], known):
            self._searched_until = length + _KEPT_AT_LEAST
        if length_before < self._searched_until:
            event.undecided += 1
            start = 0 if is_snapshot else length_before
            self.undecided.append(_Part(event, path, part, start, is_snapshot))
            self._search(known)
        elif len(self.tail) > 2 * _KEPT_AT_LEAST:
            self._keep_from(len(self.tail) - _KEPT_AT_LEAST)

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
            part.event.undecided -= 1
            if self.secrets and (masked := self._masked(part)) != part.text:
                part.event.changes[part.path] = masked

    def settle(self, *, is_complete: bool) -> None:
        """Decides the rest. What was cut short is masked unless it reads as ordinary words."""
        end = self.tail_start + len(self.tail)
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


def _may_begin_a_credential(text: str, known: Sequence[str]) -> bool:
    for value in known:
        if value[:_KNOWN_BY] in text:
            return True
    return has_a_cue_word(text)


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


class SplitGuard(Generic[Item]):
    """Takes a stream's events in order, and gives each back, in order, with its data as masked.

    It masks only what is split. Each event still has to be masked as a whole.
    """

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._texts: dict[Hashable, _Text] = {}
        self._waiting: deque[_Waiting[Item]] = deque()

    @property
    def first_waiting(self) -> Item | None:
        return self._waiting[0].item if self._waiting else None

    def add(self, item: Item, name: str, data: str, parsed: Any) -> list[tuple[Item, str]]:
        """`parsed` is the event's data as JSON, else as text, or None if it continues no text."""
        event = _Waiting(item, data)
        self._waiting.append(event)
        if data == "[DONE]" or _ends_a_text(name[-10:]):
            return self.release(is_complete=True)
        # A part such as 41 is text, although it would parse.
        self._add_parts(event, data if type(parsed) in _NUMBERS else parsed, (), name)
        return self._decided()

    def release(self, *, is_complete: bool) -> list[tuple[Item, str]]:
        """All the events that wait. Unless the texts are complete, they may still go on."""
        if self._waiting:
            for text in self._texts.values():
                if text.undecided:
                    text.settle(is_complete=is_complete)
        return self._decided()

    def _add_parts(self, event: _Waiting[Item], value: Any, path: Path, place: Hashable) -> None:
        if isinstance(value, list) and len(path) < _DEEPEST:
            for at, item in enumerate(value):
                self._add_parts(event, item, (*path, at), place)
        elif isinstance(value, str):
            self._text_at(place).add(event, path, value)
        elif isinstance(value, dict) and len(path) < _DEEPEST:
            for key in _PLACE_KEYS.intersection(value):
                place = (place, str(value[key]))
            for key, member in value.items():
                if member and key not in _NOT_TEXT:
                    self._add_parts(event, member, (*path, key), (place, key))

    def _text_at(self, place: Hashable) -> _Text:
        text = self._texts.pop(place, None) or _Text(self._masker)
        self._texts[place] = text  # the one that was used longest ago comes first
        if len(self._texts) > _MOST_TEXTS:
            self._texts.pop(next(iter(self._texts))).settle(is_complete=False)
        return text

    def _decided(self) -> list[tuple[Item, str]]:
        decided = []
        while self._waiting and not self._waiting[0].undecided:
            event = self._waiting.popleft()
            decided.append((event.item, _changed_data(event) if event.changes else event.data))
        return decided


@lru_cache(256)
def _ends_a_text(name: str) -> bool:
    return _LAST_EVENT.search(name) is not None


def _changed_data(event: _Waiting[Any]) -> str:
    if () in event.changes:
        is_json_string = event.data.startswith('"') and _is_json(event.data)
        return json.dumps(event.changes[()]) if is_json_string else event.changes[()]
    root = json.loads(event.data)  # unlike orjson, it keeps long integers and lone surrogates
    for path, text in event.changes.items():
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
