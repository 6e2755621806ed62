"""The stored form of a request's body: parts with ids, so that what recurs is stored once.

A `sselog.stream_start` has `"request": {"body": ID, "parts": {ID: FORM, ...}}`. `body` names the
part that is the whole body, and `parts` defines those that are new. Other parts come earlier in the
same file or pipe, in a start or a `sselog.request_parts`. An id means the same value everywhere.

    "ID"                    that part's value
    ["is", X]               X
    {"key": FORM, ...}      an object with these members
    ["list", FORM, ...]     an array with these items
    ["run", FORM, ...]      as a part that a list or a run names: these items, in its place
    ["at", 0, "content"]    as a part: what is at this path in the same record's `messages`
    ["cut", X]              X is what the size cap left of the value

A body that was not kept has `"request": {"omitted": WHY}`.

These forms are in users' logs and must never change. Where a body is split, and how an id is made,
may change: readers only follow the ids.
"""

from base64 import urlsafe_b64encode
from collections.abc import Container, Iterator
from hashlib import blake2b
from typing import Any

import orjson

from sselog.format import REQUEST_PARTS
from sselog.large_json import is_large, write_json
from sselog.protocol.dialects.base import Json, as_object

IS, LIST, RUN, AT, CUT = "is", "list", "run", "at", "cut"

Form = Any
Path = tuple[str | int, ...]

_SHORTEST_PART = 48  # bytes; a reference to anything shorter would save nothing
_SHORTEST_SPLIT = 512
_LONGEST_HASHED = 2**16  # a long history is new each time, so only its items are looked up
_MOST_MEMBERS = 64
_LONGEST_RUN = 16
_RUN_ENDINGS = frozenset("ABCDEFGHIJKLMNOP")  # a quarter of the ids start with one
_SLICE = 2047  # for more, hashlib gives up the GIL, which a busy host keeps for 5 ms each time


class Split:
    """A body's parts, but for the `known` ones.

    `messages` are stored in the same record, so what is in them is only pointed to.
    """

    def __init__(
        self, body: Any, known: Container[str], messages: Any = None, *, is_small: bool = False
    ) -> None:
        self.parts: dict[str, Form] = {}
        self.reused: set[str] = set()
        self._known = known
        self._places = dict(_places(messages, ()))
        self._has_large_values = not is_small and is_large(body)
        form = self._inside(body) or [IS, body]
        self.root = self._named(form)

    def _form(self, value: Any) -> Form:
        if self._has_large_values and is_large(value) and (form := self._inside(value)):
            return self._named(form)
        text = write_json(value) if self._has_large_values else orjson.dumps(value)
        if len(text) < _SHORTEST_PART:
            return [IS, value]
        if len(text) > _LONGEST_HASHED and (form := self._inside(value)):
            return self._named(form)
        if self._is_new(name := id_of(text)):
            form = self._inside(value) if len(text) >= _SHORTEST_SPLIT else None
            place = self._places.get(name)
            self.parts[name] = form or ([IS, value] if place is None else [AT, *place])
        return name

    def _inside(self, value: Any) -> Form | None:
        if not _can_be_split(value):
            return None
        if isinstance(value, dict):
            return {key: self._form(member) for key, member in value.items()}
        return [LIST, *self._in_runs([self._form(item) for item in value])]

    def _in_runs(self, items: list[Form]) -> list[Form]:
        """Groups items in runs, and those in runs again.

        An item's own id says whether a run ends with it, so a change leaves the other runs alone.
        """
        loose: list[Form] = []
        while len(items) > 2:
            runs, start = [], 0
            for end, item in enumerate(items, 1):
                name = item if isinstance(item, str) else id_of(orjson.dumps(item))
                if end - start >= (2 if name[0] in _RUN_ENDINGS else _LONGEST_RUN):
                    runs.append(self._named([RUN, *items[start:end]]))
                    start = end
            items, loose = runs, items[start:] + loose
        return items + loose

    def _named(self, form: Form) -> str:
        if self._is_new(name := id_of(b"form " + orjson.dumps(form))):
            self.parts[name] = form
        return name

    def _is_new(self, name: str) -> bool:
        if name in self._known:
            self.reused.add(name)
            return False
        return name not in self.parts


def id_of(text: bytes) -> str:
    digest = blake2b(text[:_SLICE], digest_size=12)
    for at in range(_SLICE, len(text), _SLICE):
        digest.update(text[at : at + _SLICE])
    return urlsafe_b64encode(digest.digest()).decode()


def root_of(start: Json) -> str | None:
    """The id of the body, given the payload of a `sselog.stream_start`."""
    root = as_object(start.get("request")).get("body")
    return root if isinstance(root, str) else None


def parts_in(event: str, payload: Json) -> dict[str, Form]:
    """The parts that a record holds, in forms that do not need the record."""
    holder = payload if event == REQUEST_PARTS else as_object(payload.get("request"))
    parts = {}
    for name, form in as_object(holder.get("parts")).items():
        if kind_of(form) != AT:
            parts[name] = form
            continue
        try:
            value = payload["messages"]
            for step in form[1:]:
                value = value[step]
            parts[name] = [IS, value]
        except (LookupError, TypeError):  # the record has been edited, so the part is gone
            pass
    return parts


def kind_of(form: Form) -> Any:
    return form[0] if isinstance(form, list) and form else None


def ids_in(form: Form) -> Iterator[str]:
    """The parts that a form refers to itself."""
    pending = [form]
    while pending:
        if isinstance(form := pending.pop(), str):
            yield form
        elif isinstance(form, dict):
            pending += form.values()
        elif kind_of(form) in (LIST, RUN):
            pending += form[1:]


def _can_be_split(value: Any) -> bool:
    if isinstance(value, dict):
        return 0 < len(value) <= _MOST_MEMBERS
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _places(value: Any, path: Path) -> Iterator[tuple[str, Path]]:
    """The ids of the pieces that a value is split into, each with its place."""
    text = write_json(value)
    if len(text) >= _SHORTEST_SPLIT and _can_be_split(value):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(inner, (*path, step))
    elif len(text) >= _SHORTEST_PART:
        yield id_of(text), path
