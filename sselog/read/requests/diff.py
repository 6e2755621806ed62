"""What changed between two requests, and where the prefix that a provider could cache ends.

Providers cache tools, then the system prompt, then messages. They compare the prompt, so the order
of keys counts, and a `cache_control` mark does not.
"""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from itertools import accumulate, takewhile, zip_longest
from os.path import commonprefix
from typing import Any, Literal, NamedTuple

import orjson

from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.request_parts import Path
from sselog.protocol.requests import MESSAGE_KEYS, is_from_model, unwrapped
from sselog.read.requests.rebuild import path_text

_SECTIONS = {
    "tools": ("tools", "functions"),
    "system": ("system", "instructions", "preamble", "systemInstruction", "system_instruction"),
    "messages": (*MESSAGE_KEYS, "chat_history", "message", "prompt"),
}
_SENTENCE = re.compile(r"[^\n.]*[\n.]+ ?|[^\n.]+")
_MARKS = ("cache_control", "prompt_cache_breakpoint")
_BEFORE, _AFTER = 20, 60  # characters around a difference
_MOST_ALIGNED = 2000  # items or sentences; aligning is quadratic
_ABSENT = object()


class _Item(NamedTuple):
    """A tool, a block of the system prompt, or a message."""

    path: Path
    value: Any  # as the provider compares it
    text: bytes


@dataclass
class Change:
    """One difference. `before` and `after` are excerpts, but a move's `before` is a path."""

    kind: Literal["added", "removed", "changed", "reordered", "moved"]
    section: str  # "parameters", "tools", "system" or "messages"
    path: str  # in the later request; in the earlier one for what was removed
    before: str | None = None
    after: str | None = None
    character: int | None = None  # the first that differs, in a text


@dataclass
class Difference:
    """Two requests, compared."""

    changes: list[Change]
    shared: dict[str, int]  # how many items of each section are in the shared prefix
    shared_bytes: int
    total_bytes: int  # of the later request's tools, system prompt and messages
    breaks_at: Change | None  # None if the earlier request is a prefix of the later one
    cache_marks: tuple[list[str], list[str]]

    def as_dict(self) -> Json:
        return asdict(self)

    def moved_marks(self) -> list[Change]:
        """Return one change if the cache's marks are in other places, and else none."""
        before, after = (", ".join(marks) or "none" for marks in self.cache_marks)
        if before == after:
            return []
        return [Change("changed", "", "cache_control marks", before, after)]


class Traits(NamedTuple):
    """What tells which earlier request one is to be compared with."""

    texts: dict[str, set[bytes]]  # by section
    url: object

    def likeness_to(self, other: "Traits") -> tuple[int, int, bool]:
        common = {name: len(own & other.texts[name]) for name, own in self.texts.items()}
        return common["messages"], common["tools"] + common["system"], self.url == other.url


def compare(
    earlier: Any,
    later: Any,
    items: "Items | None" = None,
    held: tuple[Sequence[Any], Sequence[Any]] = ((), ()),
) -> Difference:
    """Compare two requests' bodies, section by section.

    Many comparisons of one `Builder`'s bodies are quicker with the same `items`. `held` has, for
    each of the two, the earlier requests whose messages the provider puts first.
    """
    items = items or Items()
    old, new = items.of(earlier), items.of(later)
    if any(held):
        for sections, bodies in zip((old, new), held, strict=True):
            history = [item for body in bodies for item in items.of(body)["messages"]]
            # The answers that the provider holds are in no request, so none can be compared.
            sections["messages"] = [
                item
                for item in history + sections["messages"]
                if not is_from_model(as_object(item.value))
            ]
    changes = list(_changed_parameters(earlier, later))
    shared, shared_bytes, breaks_at, has_ended = dict.fromkeys(_SECTIONS, 0), 0, None, False
    for name in _SECTIONS:
        found = list(_changed_items(name, old[name], new[name]))
        changes += found
        if has_ended:
            continue
        shared[name] = count = _common_start(old[name], new[name])
        shared_bytes += sum(len(item.text) for item in new[name][:count])
        only_grew = name == "messages" and count == len(old[name])
        has_ended = bool(found)
        breaks_at = found[0] if found and not only_grew else None
    total = sum(len(item.text) for section in new.values() for item in section)
    marks = items.marks_in(earlier), items.marks_in(later)
    return Difference(changes, shared, shared_bytes, total, breaks_at, marks)


class Items:
    """Cuts requests into items. Rebuilt requests share their objects, so each is cut once."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, bytes, Any]] = {}  # by identity, like the next
        self._marks: dict[int, list[Path]] = {}
        self._last_lists: dict[Path, tuple[list[Any], list[_Item]]] = {}

    def of(self, body: Any) -> dict[str, list[_Item]]:
        root, members = _unwrapped(body)
        return {
            name: [item for key in keys for item in self._in((*root, key), members.get(key))]
            for name, keys in _SECTIONS.items()
        }

    def traits_of(self, body: Any, url: object) -> Traits:
        return Traits(
            {name: {item.text for item in each} for name, each in self.of(body).items()}, url
        )

    def marks_in(self, body: Any) -> list[str]:
        return list(map(path_text, self._marked(body)))

    def _marked(self, value: Any) -> list[Path]:
        if not isinstance(value, dict | list):
            return []
        found = self._marks.get(id(value))
        if found is None:
            found = []
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
                if step in _MARKS:
                    found.append(())
                elif self._marks.get(id(inner)) != [] and (below := self._marked(inner)):
                    found += [(step, *path) for path in below]
            if id(value) in self._seen:  # Only a value that is kept alive has a lasting identity.
                self._marks[id(value)] = found
        return found

    def _in(self, path: Path, member: Any) -> list[_Item]:
        if not isinstance(member, list):
            return [] if member is None else [self._item(path, member)]
        # A conversation's requests begin alike, so most items are those of the last list.
        last_member, last_items = self._last_lists.get(path, ([], []))
        same = len(list(takewhile(bool, map(operator.is_, member, last_member))))
        others = [self._item((*path, at), member[at]) for at in range(same, len(member))]
        items = last_items[:same] + others
        self._last_lists[path] = member, items
        return items

    def _item(self, path: Path, given: Any) -> _Item:
        seen = self._seen.get(id(given))
        if seen is None:
            value = _unmarked(given)
            # A copy, because orjson's bytes keep the kilobytes of their buffer.
            seen = self._seen[id(given)] = value, bytes(memoryview(orjson.dumps(value))), given
        return _Item(path, seen[0], seen[1])


def _unwrapped(body: Any) -> tuple[Path, Json]:
    members = unwrapped(body)
    return ("request",) if members and members is not body else (), members


def _unmarked(value: Any) -> Any:
    """Return a value without its cache marks.

    A mark needs a block to sit on, so one block of text also counts as the bare text.
    """
    if not isinstance(value, dict):
        return value
    plain = {key: member for key, member in value.items() if key not in _MARKS}
    content = plain.get("content")
    if isinstance(content, list):
        plain["content"] = content = [_unmarked(block) for block in content]
        block = as_object(content[0]) if len(content) == 1 else {}
        if block.keys() == {"type", "text"} and block["type"] == "text":
            plain["content"] = block["text"]
    return plain


def _changed_parameters(earlier: Any, later: Any) -> Iterator[Change]:
    def parameters(body: Any) -> dict[Path, Any]:
        if not isinstance(body, dict):
            return {(): body}
        root, members = _unwrapped(body)
        outer = {(key,): value for key, value in body.items() if root and key != "request"}
        cached = {key for keys in _SECTIONS.values() for key in keys}
        return outer | {(*root, key): value for key, value in members.items() if key not in cached}

    old, new = parameters(earlier), parameters(later)
    for path in old | new:
        before, after = old.get(path, _ABSENT), new.get(path, _ABSENT)
        if _differ(before, after):
            yield from _changes("parameters", path, before, after)


def _changed_items(section: str, old: list[_Item], new: list[_Item]) -> Iterator[Change]:
    start = _common_start(old, new)
    old, new = old[start:], new[start:]
    old_texts, new_texts = ([item.text for item in items[:_MOST_ALIGNED]] for items in (old, new))
    blocks = SequenceMatcher(None, old_texts, new_texts).get_matching_blocks()[:-1]
    gaps, old_at, new_at = [], 0, 0
    for old_end, new_end, size in [*blocks, (len(old), len(new), 0)]:
        gaps.append((old[old_at:old_end], new[new_at:new_end]))
        old_at, new_at = old_end + size, new_end + size
    moves = _moves([item for gap in gaps for item in gap[0]], [i for gap in gaps for i in gap[1]])
    moved = {id(item) for pair in moves.values() for item in pair}
    for gap in gaps:
        for item in (*gap[1], *gap[0]):
            pair = moves.pop(item.text, None)
            if pair and pair[0].path != pair[1].path:
                was, now = (path_text(each.path) for each in pair)
                yield Change("moved", section, now, was, _excerpt(item.value))
        stayed = ([item for item in side if id(item) not in moved] for side in gap)
        for before, after in zip_longest(*stayed):
            if not (before and after and before.text == after.text):
                values = (item.value if item else _ABSENT for item in (before, after))
                yield from _changes(section, (after or before).path, *values)


def _moves(gone: list[_Item], added: list[_Item]) -> dict[bytes, tuple[_Item, _Item]]:
    """Return the items that could not be aligned but are in both requests, by their text."""
    gone_from = {item.text: item for item in gone}
    return {item.text: (gone_from[item.text], item) for item in added if item.text in gone_from}


def _common_start(old: list[_Item], new: list[_Item]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (a, b) in pairs if a.text != b.text), min(len(old), len(new)))


def _changes(section: str, path: Path, *values: Any) -> Iterator[Change]:
    """Yield each place inside two values at which they differ."""
    before, after = values
    place = path_text(path)
    if before is _ABSENT:
        yield Change("added", section, place, after=_excerpt(after))
    elif after is _ABSENT:
        yield Change("removed", section, place, before=_excerpt(before))
    elif isinstance(before, str) and isinstance(after, str):
        for was, now in _hunks(before, after):
            yield Change(
                "changed", section, place, _excerpt(before, was), _excerpt(after, now), now
            )
    elif type(before) is type(after) and isinstance(before, dict | list):
        old, new = (each if isinstance(each, dict) else dict(enumerate(each)) for each in values)
        pairs = {step: (old.get(step, _ABSENT), new.get(step, _ABSENT)) for step in old | new}
        steps = [step for step, pair in pairs.items() if _differ(*pair)]
        for step in steps:
            yield from _changes(section, (*path, step), *pairs[step])
        if not steps:
            yield Change("reordered", section, place, _excerpt([*old]), _excerpt([*new]))
    else:
        yield Change("changed", section, place, _excerpt(before), _excerpt(after))


def _hunks(before: str, after: str) -> Iterator[tuple[int, int]]:
    """Yield where each run of differing sentences first differs, in the one text and the other."""
    shared = _shared_length(before, after)
    yield shared, shared
    old, new = (_SENTENCE.findall(text, shared) for text in (before, after))
    old_starts, new_starts = ([*accumulate(map(len, each), initial=shared)] for each in (old, new))
    matcher = SequenceMatcher(None, old[:_MOST_ALIGNED], new[:_MOST_ALIGNED])
    for kind, old_at, old_end, new_at, new_end in matcher.get_opcodes()[1:]:
        was, now = old_starts[old_at], new_starts[new_at]
        is_at_the_limit = _MOST_ALIGNED in (old_end, new_end)  # where one text only seems to end
        if kind != "equal" and (kind == "replace" or not is_at_the_limit):
            same = _shared_length("".join(old[old_at:old_end]), "".join(new[new_at:new_end]))
            yield was + same, now + same


def _shared_length(one: str, other: str) -> int:
    return len(commonprefix([one, other]))  # noqa: RUF071, as these are no paths


def _differ(before: Any, after: Any) -> bool:
    return before is _ABSENT or after is _ABSENT or orjson.dumps(before) != orjson.dumps(after)


def _excerpt(value: Any, at: int = 0) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    start, end = max(0, at - _BEFORE), max(at, _BEFORE) + _AFTER
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
