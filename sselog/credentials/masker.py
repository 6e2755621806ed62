"""Masks texts and parsed JSON, with the credentials that the program is known to have."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Any

import orjson

from sselog.credentials.names import looks_generated
from sselog.credentials.search import LONGEST_PIECE, Credential, find, piece_has_a_cue_word, without
from sselog.large_json import is_large

_MOST_KNOWN = 16
_SHORTEST_KNOWN = 12
_MOST_REMEMBERED = 2**15
_LONGEST_PLAIN_MEMBER = 2**12
_LEVELS_SPLIT = 3  # a request, or its wrapper, has a list of messages


class Masker:
    """Any thread may use it. A race can only make it forget something that it has learnt."""

    def __init__(self, on_masked: Callable[[str, str], None] = lambda kind, value: None) -> None:
        self.on_masked = on_masked
        self.known: tuple[str, ...] = ()
        self._found: dict[int, Sequence[Credential]] = {}  # by the hash of a text

    def learn(self, credentials: Iterable[str]) -> None:
        """From now on these are masked wherever they stand, until 16 newer ones have come.

        A dummy such as "not-needed" is left out, since it can be a part of any text.
        """
        for credential in credentials:
            is_new = credential not in self.known
            if is_new and len(credential) >= _SHORTEST_KNOWN and looks_generated(credential[:128]):
                if len(self.known) < _MOST_KNOWN:  # beyond that, each user brings a key
                    self._found = {}
                self.known = (credential, *self.known[: _MOST_KNOWN - 1])

    def text(self, text: str) -> str:
        """Mask plain text or JSON."""
        for value in self.known:
            if value in text:
                return self._without(text, find(text, self.known))
        # Most of an event repeats the one before it, so each of its members is judged only once.
        if len(text) > LONGEST_PIECE or any(map(piece_has_a_cue_word, text.split(","))):
            return self._without(text, find(text))
        return text

    def value(self, value: Any, *, is_small: bool = False) -> Any:
        """Return a masked copy of parsed JSON. A request's history is searched only once."""
        is_small = is_small or not is_large(value)
        return self._value(value, _LEVELS_SPLIT if is_small else inf)

    def _value(self, value: Any, levels: float) -> Any:
        """Go `levels` deep, and read what lies deeper as JSON. orjson must get nothing large."""
        if isinstance(value, str):
            return self._without(value, self._find_once(value))
        if levels > 0 and isinstance(value, dict):
            return self._object(value, levels)
        if levels == inf and isinstance(value, list):
            return [self.value(item) for item in value]
        if levels > 0 and _is_list_of_objects(value):
            return [self._as_json(item) for item in value]
        return self._as_json(value)

    def _object(self, members: dict[str, Any], levels: float) -> dict[str, Any]:
        """Its plain members are read together, since a key can give its value away."""
        nested = {key for key, member in members.items() if _is_read_apart(member, levels)}
        plain = self._as_json({key: None if key in nested else members[key] for key in members})
        masked = {key: self._value(members[key], levels - 1) for key in nested}
        # A key that is a credential has changed, and two of them may have become one.
        return plain | {self.text(key): masked[key] for key in masked}  # type: ignore[no-any-return]

    def _as_json(self, value: Any) -> Any:
        written = orjson.dumps(value).decode()
        credentials = self._find_once(written)
        return orjson.loads(self._without(written, credentials)) if credentials else value

    def _without(self, text: str, credentials: Sequence[Credential]) -> str:
        for start, end, kind in credentials:
            self.on_masked(kind, text[start:end])
        return without(text, credentials)

    def _find_once(self, text: str) -> Sequence[Credential]:
        digest = hash(text)
        if (credentials := self._found.get(digest)) is None:
            if len(self._found) >= _MOST_REMEMBERED:
                self._found = {}
            credentials = self._found[digest] = tuple(find(text, self.known))
        return credentials


def _is_read_apart(member: Any, levels: float) -> bool:
    is_long_text = isinstance(member, str) and len(member) > _LONGEST_PLAIN_MEMBER
    return isinstance(member, dict | list) or (is_long_text and levels == inf)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
