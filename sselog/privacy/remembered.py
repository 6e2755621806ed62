"""Remembers what redaction made of a JSON value, by the value's digest.

A result is kept as the ranges to copy from the value's bytes, with placeholders between them.
So an image takes a few bytes, and nothing that a rule took out is held.
"""

import re
from collections.abc import Callable
from typing import Any

import orjson
from blake3 import blake3

Recipe = list[slice | bytes]

_PLACEHOLDER = re.compile(rb"(\[redacted:[a-z]+\])")
_GENERATION_BYTES = 8 * 2**20
_COST_OF_A_STEP = 128


class _Memory:
    """Two generations, for all redactors. Threads need no lock: a race only forgets a result."""

    def __init__(self) -> None:
        self._recent: dict[bytes, Recipe] = {}
        self._older: dict[bytes, Recipe] = {}
        self._size = 0

    def get(self, digest: bytes) -> Recipe | None:
        if (recipe := self._recent.get(digest)) is None and (recipe := self._older.get(digest)):
            self.put(digest, recipe)
        return recipe

    def put(self, digest: bytes, recipe: Recipe) -> None:
        size = _COST_OF_A_STEP * (len(recipe) + 2)
        size += sum(len(step) for step in recipe if isinstance(step, bytes))
        if size > _GENERATION_BYTES:
            return
        if self._size + size > _GENERATION_BYTES:
            self._older, self._recent, self._size = self._recent, {}, 0
        self._recent[digest] = recipe
        self._size += size


_memory = _Memory()


def remembering(redact: Callable[[Any], Any], key: bytes) -> Callable[[Any], Any]:
    """`key` is the rules' own, so that other rules never get their results."""

    def remembered(value: Any) -> Any:
        if (given := _exact_json(value)) is None:
            return redact(value)
        digest = blake3(given, key=key).digest()
        if recipe := _memory.get(digest):
            return orjson.loads(
                b"".join(given[step] if isinstance(step, slice) else step for step in recipe)
            )
        result = redact(value)
        if made := _exact_json(result):
            _memory.put(digest, _recipe(given, made))
        return result

    return remembered


def _exact_json(value: Any) -> bytes | None:
    """None if the bytes would stand for another value too, as with a tuple or NaN."""
    try:
        written = orjson.dumps(value)
    except TypeError:
        return None
    return written if orjson.loads(written) == value else None


def _recipe(given: bytes, made: bytes) -> Recipe:
    recipe: Recipe = []
    at, steps = 0, _PLACEHOLDER.split(made)
    for number, step in enumerate(steps):
        if number % 2:
            recipe.append(step)
        elif (start := given.find(step, at)) >= 0:
            at = start + len(step)
            recipe.append(slice(start, at))
        else:  # the text was rewritten, and searching on could take quadratic time
            return [*recipe, b"".join(steps[number:])]
    return recipe
