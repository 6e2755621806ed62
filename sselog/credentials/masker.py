"""Masks texts and parsed JSON, with the credentials that the program is known to have."""

from collections.abc import Iterable
from typing import Any

import orjson

from sselog.credentials.names import looks_generated
from sselog.credentials.search import find, without

_MOST_KNOWN = 16
_SHORTEST_KNOWN = 12
_MOST_REMEMBERED = 2**15
_LEVELS_SPLIT = 3  # a request, or its wrapper, has a list of messages


class Masker:
    """Any thread may use it. A race can only make it forget something that it has learnt."""

    def __init__(self) -> None:
        self.known: tuple[str, ...] = ()
        self._clean: set[int] = set()

    def learn(self, credentials: Iterable[str]) -> None:
        """From now on these are masked wherever they stand, until 16 newer ones have come.

        A dummy such as "not-needed" is left out, since it can be a part of any text.
        """
        for credential in credentials:
            is_new = credential not in self.known
            if is_new and len(credential) >= _SHORTEST_KNOWN and looks_generated(credential[:128]):
                self.known = (credential, *self.known[: _MOST_KNOWN - 1])

    def text(self, text: str) -> str:
        """Plain text or JSON."""
        return without(text, find(text, self.known))

    def value(self, value: Any, depth: int = 0) -> Any:
        """A parsed JSON value, which is not changed. A request's history is searched only once."""
        if isinstance(value, str):
            return self.text(value)
        if depth < _LEVELS_SPLIT and _is_list_of_objects(value):
            return [self._whole(item) for item in value]
        if depth < _LEVELS_SPLIT and isinstance(value, dict):
            return self._object(value, depth)
        return self._whole(value)

    def _object(self, members: dict[str, Any], depth: int) -> dict[str, Any]:
        """Its plain members are read together, since a key can give its value away."""
        nested = {key for key, member in members.items() if isinstance(member, dict | list)}
        plain = self._whole({key: None if key in nested else members[key] for key in members})
        if len(plain) < len(members):  # two keys have become the same mask
            return self._whole(members)  # type: ignore[no-any-return]
        return {
            masked_key: self.value(members[key], depth + 1) if key in nested else plain[masked_key]
            for key, masked_key in zip(members, plain, strict=True)
        }

    def _whole(self, value: Any) -> Any:
        written = orjson.dumps(value).decode()
        digest = hash(written)
        if digest in self._clean:
            return value
        if credentials := find(written, self.known):
            return orjson.loads(without(written, credentials))
        if len(self._clean) >= _MOST_REMEMBERED:
            self._clean = set()
        self._clean.add(digest)
        return value


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
