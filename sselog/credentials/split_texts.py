"""Masks credentials in texts that come a few characters at a time, over the events of one stream.

Each string of an event continues the text that the same place had in earlier events. The guard
keeps the end of each such text. An event waits only while it holds a part of a value that may yet
turn out to be a credential, and later events wait behind it.
"""

import re
from functools import lru_cache
from typing import Any

from sselog.credentials.growing_text import Doubt, GrowingText, Way
from sselog.credentials.masker import Masker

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
_LAST_EVENT = re.compile(r"(?:stop|done|end|completed?|aborted|failed|incomplete|finish)\Z", re.I)
_NUMBERS = frozenset({bool, float, int})
_DEEPEST = 8
_DEPTH_OF_A_CHOICE = 2  # in a list, where `index` always names a text
_MOST_TEXTS_OF_A_STREAM = 32  # that take turns under one `index`
_MOST_TEXTS_OF_A_PAYLOAD = 4
_MOST_TEXTS = 256
_MOST_USUAL_KEYS = 32


class _Numbering:
    """Tells what an event's own `index` numbers.

    Providers number texts with it, so it repeats. Many programs number the parts of one text, so
    it rises with each event. It counts as that until it first fails to rise, and for good once it
    has risen further in a row than `most_texts` side by side could explain.
    """

    __slots__ = ("_first", "_has_repeated", "_latest", "_most_texts", "_rises")

    def __init__(self, most_texts: int) -> None:
        self._most_texts = most_texts
        self._first = self._latest = self._rises = 0
        self._has_repeated: bool | None = None  # None before the first event

    def text_of(self, index: int) -> int:
        """Return the number of the text that the next event continues."""
        if self._rises >= self._most_texts:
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

    __slots__ = ("_doubt", "_events", "_masker", "_numbering", "_payload_numberings", "_texts")

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._texts: dict[Place, GrowingText] = {}
        self._numbering = _Numbering(_MOST_TEXTS_OF_A_STREAM)
        self._payload_numberings: dict[Place, _Numbering] = {}
        self._events = 0
        self._doubt: Doubt | None = None  # of the event that is being read

    def read(self, name: str, data: str, parsed: Any) -> Doubt | None:
        """Return None for an event that needs no change, whatever follows it.

        `parsed` is the event's data as JSON, else as text, or None if it continues no text.
        """
        if data == "[DONE]" or _ends_a_text(name):
            self.settle(is_complete=True)
            return None
        self._events += 1
        self._doubt = None
        if type(parsed) is dict:
            self._read_object(parsed, hash(name), None, 0)
        elif parsed is not None:
            # A part such as 41 is text, although it would parse.
            self._read_value(data if type(parsed) in _NUMBERS else parsed, hash(name), None, 0)
        return self._doubt

    def settle(self, *, is_complete: bool) -> None:
        """Decide every doubt. Unless the texts are complete, they may still go on."""
        for text in self._texts.values():
            if text.undecided:
                text.settle(is_complete=is_complete)

    def _read_value(self, value: Any, place: Place, way: Way, depth: int) -> None:
        if type(value) is str:
            text = self._texts.get(place) or self._new_text(place)
            text.last_used = self._events
            self._doubt = text.add(value, way, self._doubt)
        elif type(value) is dict and depth < _DEEPEST:
            self._read_object(value, place, way, depth)
        elif type(value) is list and depth < _DEEPEST:
            for at, item in enumerate(value):
                self._read_value(item, place, (way, at), depth + 1)

    def _read_object(self, members: dict[str, Any], place: Place, way: Way, depth: int) -> None:
        sort_out = _usual_keys_by_role if len(members) <= _MOST_USUAL_KEYS else _keys_by_role
        place_keys, text_keys = sort_out(*members)
        for key in place_keys:
            mark = members[key]
            if type(mark) is not int:
                mark = str(mark)
            elif key == "index" and depth < _DEPTH_OF_A_CHOICE:
                numbering = self._payload_numbering(place) if depth else self._numbering
                mark = numbering.text_of(mark)
            place = hash((place, mark))
        for key in text_keys:
            if members[key]:
                self._read_value(members[key], hash((place, key)), (way, key), depth + 1)

    def _payload_numbering(self, place: Place) -> _Numbering:
        """A program counts the parts of each of its texts apart, even while they take turns."""
        numberings = self._payload_numberings
        if place not in numberings:
            if len(numberings) >= _MOST_TEXTS:
                del numberings[next(iter(numberings))]
            numberings[place] = _Numbering(_MOST_TEXTS_OF_A_PAYLOAD)
        return numberings[place]

    def _new_text(self, place: Place) -> GrowingText:
        if len(self._texts) >= _MOST_TEXTS:
            by_use = sorted(self._texts, key=lambda place: self._texts[place].last_used)
            for unused in by_use[: _MOST_TEXTS // 2]:
                self._texts.pop(unused).settle(is_complete=False)
        text = self._texts[place] = GrowingText(self._masker)
        return text


def _keys_by_role(*keys: str) -> tuple[list[str], list[str]]:
    """Return those of an object's keys that say which text goes on, and those that may hold it."""
    # An index comes last, since it counts within the place that the other keys name.
    place_keys = sorted(_PLACE_KEYS.intersection(keys), key=lambda key: (key == "index", key))
    return place_keys, [key for key in keys if key not in _NOT_TEXT]


_usual_keys_by_role = lru_cache(256)(_keys_by_role)


@lru_cache(256)
def _ends_a_text(name: str) -> bool:
    return _LAST_EVENT.search(name[-10:]) is not None
