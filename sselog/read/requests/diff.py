"""What changed between two requests, and where the prefix that a provider could cache ends.

Providers cache tools, then the system prompt, then messages. They compare the prompt, so the order
of keys counts, and a `cache_control` mark does not.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from os.path import commonprefix
from typing import Any, Literal, NamedTuple

import orjson

from sselog.errors import NotStoredError
from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.request_parts import Path
from sselog.protocol.requests import MESSAGE_KEYS, unwrapped
from sselog.read.files.scan import Logs
from sselog.read.requests.find import SentCall, calls_before
from sselog.read.requests.rebuild import Builder, is_stored, path_text

_SECTIONS = {
    "tools": ("tools", "functions"),
    "system": ("system", "instructions", "preamble", "systemInstruction", "system_instruction"),
    "messages": (*MESSAGE_KEYS, "chat_history", "message", "prompt"),
}
_MARK = "cache_control"
_BEFORE, _AFTER = 20, 60  # characters around a difference
_MOST_ALIGNED = 2000  # items; aligning is quadratic
_ABSENT = object()


class _Item(NamedTuple):
    """A tool, a block of the system prompt, or a message."""

    path: Path
    value: Any  # as the provider compares it
    text: bytes


@dataclass
class Change:
    """One difference. `before` and `after` are excerpts."""

    kind: Literal["added", "removed", "changed", "reordered"]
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
        """As a change of their own, if the cache's marks are in other places."""
        before, after = (", ".join(marks) or "none" for marks in self.cache_marks)
        return [Change("changed", "", "cache_control marks", before, after)] * (before != after)


class Traits(NamedTuple):
    """What tells which earlier request one is to be compared with."""

    texts: dict[str, set[bytes]]  # by section
    url: object

    def likeness_to(self, other: "Traits") -> tuple[int, int, bool]:
        common = {name: len(own & other.texts[name]) for name, own in self.texts.items()}
        return common["messages"], common["tools"] + common["system"], self.url == other.url


def previous_call(logs: Logs, call: SentCall) -> SentCall:
    """The latest of its session's earlier calls that have the most in common with it."""
    sent = call.sent
    retried = sent.get("fingerprint") if sent.get("attempt", 1) != 1 else None
    candidates = [
        each
        for each in calls_before(logs, call)
        if is_stored(each)
        and each.sent.get("direction") == sent.get("direction")
        and not (retried and each.sent.get("fingerprint") == retried)
    ]
    if not candidates:
        raise NotStoredError(
            f"the session of {call.name} has no earlier request in the log; name one after --diff"
        )
    builder, items = Builder(logs, [call, *candidates]), Items()

    def traits(of: SentCall) -> Traits:
        return items.traits_of(builder.body_of(of), of.sent.get("url"))

    own = traits(call)
    return max(reversed(candidates), key=lambda each: own.likeness_to(traits(each)))


def compare(earlier: Any, later: Any, items: "Items | None" = None) -> Difference:
    """Many comparisons of one `Builder`'s bodies are quicker with the same `items`."""
    items = items or Items()
    old, new = items.of(earlier), items.of(later)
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
    """Rebuilt requests share their objects, so each of those is looked at once."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, bytes, Any]] = {}  # by identity, like the next
        self._marks: dict[int, list[Path]] = {}

    def of(self, body: Any) -> dict[str, list[_Item]]:
        root, members = _unwrapped(body)
        return {
            name: [item for key in keys for item in self._in((*root, key), members.get(key))]
            for name, keys in _SECTIONS.items()
        }

    def traits_of(self, body: Any, url: object) -> Traits:
        return Traits({name: {e.text for e in each} for name, each in self.of(body).items()}, url)

    def marks_in(self, body: Any) -> list[str]:
        return list(map(path_text, self._marked(body)))

    def _marked(self, value: Any) -> list[Path]:
        if not isinstance(value, dict | list):
            return []
        if (found := self._marks.get(id(value))) is None:
            found = []
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
                if step == _MARK:
                    found.append(())
                elif below := self._marked(inner):
                    found += [(step, *path) for path in below]
            if id(value) in self._seen:  # which keeps it, and so its identity
                self._marks[id(value)] = found
        return found

    def _in(self, path: Path, member: Any) -> list[_Item]:
        if isinstance(member, list):
            return [self._item((*path, at), each) for at, each in enumerate(member)]
        return [] if member is None else [self._item(path, member)]

    def _item(self, path: Path, given: Any) -> _Item:
        if (seen := self._seen.get(id(given))) is None:
            value = _unmarked(given)
            # A copy, because orjson's bytes keep the kilobytes of their buffer.
            seen = self._seen[id(given)] = value, bytes(memoryview(orjson.dumps(value))), given
        return _Item(path, seen[0], seen[1])


def _unwrapped(body: Any) -> tuple[Path, Json]:
    members = unwrapped(body)
    return ("request",) if members and members is not body else (), members


def _unmarked(value: Any) -> Any:
    """A mark needs a block to sit on, so one block of text also counts as the bare text."""
    if not isinstance(value, dict):
        return value
    plain = {key: member for key, member in value.items() if key != _MARK}
    if isinstance(content := plain.get("content"), list):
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
            yield _change("parameters", path, before, after)


def _changed_items(section: str, old: list[_Item], new: list[_Item]) -> Iterator[Change]:
    start = _common_start(old, new)
    old, new = old[start:], new[start:]
    old_texts, new_texts = ([item.text for item in items[:_MOST_ALIGNED]] for items in (old, new))
    blocks = SequenceMatcher(None, old_texts, new_texts).get_matching_blocks()[:-1]
    old_at = new_at = 0
    for old_end, new_end, size in [*blocks, (len(old), len(new), 0)]:
        for before, after in zip_longest(old[old_at:old_end], new[new_at:new_end]):
            if not (before and after and before.text == after.text):
                values = (item.value if item else _ABSENT for item in (before, after))
                yield _change(section, (after or before).path, *values)
        old_at, new_at = old_end + size, new_end + size


def _common_start(old: list[_Item], new: list[_Item]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (a, b) in pairs if a.text != b.text), min(len(old), len(new)))


def _change(section: str, path: Path, *values: Any) -> Change:
    """The first place inside two values at which they differ."""
    before, after = values
    if before is _ABSENT:
        return Change("added", section, path_text(path), after=_excerpt(after))
    if after is _ABSENT:
        return Change("removed", section, path_text(path), before=_excerpt(before))
    if isinstance(before, str) and isinstance(after, str):
        at = len(commonprefix([before, after]))  # noqa: RUF071, as these are no paths
        excerpts = _excerpt(before, at), _excerpt(after, at)
        return Change("changed", section, path_text(path), *excerpts, at)
    if type(before) is type(after) and isinstance(before, dict | list):
        old, new = (each if isinstance(each, dict) else dict(enumerate(each)) for each in values)
        for step in old | new:
            if _differ(*(inner := (old.get(step, _ABSENT), new.get(step, _ABSENT)))):
                return _change(section, (*path, step), *inner)
        return Change("reordered", section, path_text(path), _excerpt([*old]), _excerpt([*new]))
    return Change("changed", section, path_text(path), _excerpt(before), _excerpt(after))


def _differ(before: Any, after: Any) -> bool:
    return before is _ABSENT or after is _ABSENT or orjson.dumps(before) != orjson.dumps(after)


def _excerpt(value: Any, at: int = 0) -> str:
    text = value if isinstance(value, str) else orjson.dumps(value).decode()
    start, end = max(0, at - _BEFORE), max(at, _BEFORE) + _AFTER
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
