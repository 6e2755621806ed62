"""Fills a recorded shape with invented text, redacts it, and checks what comes out."""

import json
from collections.abc import Iterator
from itertools import count, cycle, islice
from typing import Any, NamedTuple

from sselog.credentials.names import is_secret_key
from sselog.features.shapes.people import PEOPLE, Person
from sselog.features.shapes.shape import MAX_DEPTH
from sselog.privacy import PrivacyPolicy
from sselog.protocol.vocabulary import ALL_ENUM_VALUES, PROVIDER_KEYS
from sselog.settings import Settings

MAX_CHARACTERS = 8 * 2**20
MAX_VALUES = 100_000

# Messages and tools put their text under these, and under a caller's own keys.
_TEXT_KEYS = frozenset({
    "arguments", "cited_text", "code", "content", "description", "input", "instructions", "output",
    "reasoning_content", "refusal", "system", "text", "thinking", "title",
})  # fmt: skip


class UnusableShapeError(Exception):
    pass


class Failure(NamedTuple):
    person: str
    check: str
    path: str


class _Text(NamedTuple):
    text: str
    planted: tuple[str, ...]
    ordinary: tuple[str, ...]  # the runs of words around what was planted


class _Json(NamedTuple):
    value: Any
    pretty: bool


def replay(shape: Any, settings: Settings) -> Iterator[Failure]:
    """Fill a shape with made-up people's text, and yield each failure of the privacy rules.

    It raises `UnusableShapeError`, before any work, if the shape is malformed or too large.
    """
    values, characters = _measure(shape, 0)
    if values > MAX_VALUES or characters > MAX_CHARACTERS:
        raise UnusableShapeError(
            f"it has {values:,} values and {characters:,} characters; "
            f"the limits are {MAX_VALUES:,} and {MAX_CHARACTERS:,}"
        )
    for person in PEOPLE:
        errors: list[Exception] = []
        policy = PrivacyPolicy(settings, errors.append, person.known_names)
        for planting in (True, False):
            filled = _Filler(person, planting).fill(shape, "")
            redacted = policy.value(_rendered(filled))
            found = [("rule-raised", "$")] if errors else _compare(filled, redacted, "$")
            yield from (Failure(person.label, check, path) for check, path in found)


def _measure(shape: Any, depth: int) -> tuple[int, int]:
    if shape is None or shape in ("$bool", "$number", "$model", "$deep"):
        return 1, 0
    if isinstance(shape, str) and shape in ALL_ENUM_VALUES:
        return 1, 0
    if not isinstance(shape, dict) or depth > MAX_DEPTH:
        raise UnusableShapeError("it is malformed")
    if "$string" in shape or "$tool" in shape:
        return 1, max(_whole(shape.get("$string", 8)), _whole(shape.get("$lines", 0)))
    if "$json" in shape:
        return _measure(shape["$json"], depth + 1)
    members = shape.get("$array", [value for key, value in shape.items() if key != "$more"])
    keys = shape.keys() - PROVIDER_KEYS - {"$array", "$more"}
    if not isinstance(members, list) or not all(
        key[:1] == "*" and key[1:].isdecimal() for key in keys
    ):
        raise UnusableShapeError("it is malformed")
    sizes = [_measure(member, depth + 1) for member in members]
    repeated = (
        sizes
        if "$array" in shape
        else [s for key, s in zip(shape, sizes, strict=False) if key in keys]
    )
    rounds, rest = divmod(_whole(shape.get("$more", 0)), len(repeated) or 1)
    values, characters = (
        sum(size[side] for size in sizes + repeated[:rest])
        + rounds * sum(size[side] for size in repeated)
        for side in (0, 1)
    )
    return values + 1, characters


def _whole(number: Any) -> int:
    if type(number) is not int or number < 0:
        raise UnusableShapeError("it is malformed")
    return number


class _Filler:
    def __init__(self, person: Person, planting: bool) -> None:
        self._person, self._planting = person, planting
        self._turn = count()

    def fill(self, shape: Any, key: str) -> Any:
        if not isinstance(shape, dict):
            return {"$bool": True, "$number": 7, "$model": "model", "$deep": None}.get(shape, shape)
        if "$tool" in shape:
            return "tool"
        if "$json" in shape:
            return _Json(self.fill(shape["$json"], "*"), bool(shape.get("$pretty")))
        if "$string" in shape:
            plants = self._planting and shape["$string"] and (key in _TEXT_KEYS or key[:1] == "*")
            return self._text(shape["$string"], shape.get("$lines", 1), plants=bool(plants))
        more = shape.get("$more", 0)
        if "$array" in shape:
            items = islice(cycle(shape["$array"]), len(shape["$array"]) + more)
            return [self.fill(item, key) for item in items]
        own = [value for name, value in shape.items() if name.startswith("*")]
        members = {name: value for name, value in shape.items() if name in PROVIDER_KEYS}
        members |= {f"*{at}": value for at, value in enumerate(islice(cycle(own), len(own) + more))}
        return {name: self.fill(value, name) for name, value in members.items()}

    def _text(self, size: int, lines: int, *, plants: bool) -> _Text:
        """Make a text of at least `size`. If it `plants`, identifiers go at its ends and inside."""
        words = self._person.ordinary.split()
        needed = max(-(-size * len(words) // len(self._person.ordinary)) + bool(size), lines - 1)
        words = list(islice(cycle(words), needed + len(words) * (size > 16)))
        words = [word + "\n" if at < lines - 1 else word for at, word in enumerate(words)]
        if not plants:
            text = " ".join(words)
            return _Text(text, (), (text,))
        identifiers, first = self._person.identifiers, next(self._turn)
        planted = tuple(islice(cycle(identifiers), first % 5, first % 5 + len(identifiers)))
        step = -(-len(words) // (len(planted) - 1))
        runs = tuple(" ".join(words[at * step : (at + 1) * step]) for at in range(len(planted) - 1))
        spaced = [f"{each}; {run}; " for each, run in zip(planted, runs, strict=False)]
        return _Text("".join(spaced) + planted[-1], planted, runs)


def _rendered(filled: Any) -> Any:
    if isinstance(filled, _Text):
        return filled.text
    if isinstance(filled, _Json):
        return json.dumps(_rendered(filled.value), indent=2 if filled.pretty else None)
    if isinstance(filled, list):
        return [_rendered(item) for item in filled]
    if isinstance(filled, dict):
        return {key: _rendered(value) for key, value in filled.items()}
    return filled


def _compare(filled: Any, result: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(filled, _Text) and isinstance(result, str):
        yield from ((check, path) for check in _check_text(filled, result))
    elif isinstance(filled, _Json):
        try:
            inner = json.loads(result)
        except (ValueError, TypeError):
            yield "json-broken", path
        else:
            yield from _compare(filled.value, inner, f"{path}<json>")
    elif isinstance(filled, list) and isinstance(result, list) and len(filled) == len(result):
        for at, pair in enumerate(zip(filled, result, strict=True)):
            yield from _compare(*pair, f"{path}[{at}]")
    elif isinstance(filled, dict) and isinstance(result, dict) and filled.keys() == result.keys():
        for key in [key for key in filled if not is_secret_key(key)]:
            yield from _compare(filled[key], result[key], f"{path}.{key}")
    elif filled != result:
        yield "text-damaged", path


def _check_text(filled: _Text, result: str) -> Iterator[str]:
    rest = result
    for run in filled.ordinary:
        rest = rest.replace(run, "", 1)
    if not all(run in result for run in filled.ordinary) or (rest and not filled.planted):
        yield "text-damaged"
    for identifier in filled.planted:
        if any(part in rest for part in _telltales(identifier)):
            yield "identifier-left"
            return


def _telltales(identifier: str) -> list[str]:
    """Half an address, one of two names, or the last digits of a number, is still a leak."""
    local, at, domain = identifier.partition("@")
    if at:
        return [local + at, at + domain]
    return [identifier[:7], identifier[-7:]] if identifier[-1].isdecimal() else identifier.split()
