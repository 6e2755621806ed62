"""Describes what a request has changed of an earlier one, in tokens and in words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sselog.findings.blocks import Block
from sselog.findings.finding import quoted
from sselog.findings.window import Window

_MOSTLY = 0.9  # of the words
_MOST_COMPARED = 8  # blocks that have gone, and that have come
_WORDS_AROUND, _MOST_WORDS, _MOST_NAMES = 3, 12, 4
_UNSPOKEN_KEYS = ("type", "role", "id", "tool_use_id", "tool_call_id", "call_id")


def tokens_kept(earlier: Window, later: Window, within: float) -> float:
    """Return how many of the earlier one's first tokens the later one has too, in any place.

    A block in which a few words have changed counts as kept.
    """
    added = [block for block in later.blocks if block.digest not in earlier.digest_set]
    gone = [
        (block, min(tokens, within - start))
        for block, start, tokens in earlier.placed()
        if start < within and block.digest not in later.digest_set
    ]
    edited = [
        tokens
        for block, tokens in gone[:_MOST_COMPARED]
        if any(_is_an_edit(block, other) for other in added[:_MOST_COMPARED])
    ]
    return within - sum(tokens for _, tokens in gone) + sum(edited)


def first_change(earlier: Window, later: Window) -> tuple[str, str]:
    """Return the section in which they first differ, and a clause that says how."""
    at = later.blocks_shared_with(earlier)
    pair = [*earlier.blocks[at : at + 1], *later.blocks[at : at + 1]]
    kinds = {block.kind for block in pair}
    if "tools" in kinds:
        return "tools", _change_of_tools(earlier, later)
    section = "system" if "system" in kinds else "messages"
    if len(pair) == 1:
        return section, "the end of the history was removed"
    before, after = pair
    was_kept, is_old = before.digest in later.digest_set, after.digest in earlier.digest_set
    if was_kept and not is_old:
        return section, f"{quoted(' '.join(_words_of(after)), 60)} was inserted"
    if is_old:
        verb = "moved" if was_kept else "removed"
        return section, f"{quoted(' '.join(_words_of(before)), 60)} was {verb}"
    return section, _change_of_words(before, after)


def _change_of_tools(earlier: Window, later: Window) -> str:
    old, new = _digests_of_tools(earlier), _digests_of_tools(later)
    changes = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [name for name in new if old.get(name, new[name]) != new[name]],
    }
    clauses = [f"{verb} {listed(names)}" for verb, names in changes.items() if names]
    return f"it {', and '.join(clauses)}" if clauses else "the same tools came in another order"


def _digests_of_tools(window: Window) -> dict[str, int]:
    tools = (block for block in window.head if block.kind == "tools")
    return {block.name or "a built-in tool": block.digest for block in tools}


def listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def _change_of_words(before: Block, after: Block) -> str:
    old, new = _words_of(before), _words_of(after)
    if old == new:
        return "only spaces, ids or the order of keys changed"
    start = max(0, _common_start(old, new) - _WORDS_AROUND)
    cut = max(0, _common_start(old[start:][::-1], new[start:][::-1]) - 1)
    was, now = (" ".join(words[start : len(words) - cut][:_MOST_WORDS]) for words in (old, new))
    return f"{quoted(was)} became {quoted(now)}"


def _common_start(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (was, now) in pairs if was != now), min(len(old), len(new)))


def _is_an_edit(before: Block, after: Block) -> bool:
    sizes = sorted((before.weight, after.weight))
    if before.kind != after.kind or sizes[0] < _MOSTLY * sizes[1]:
        return False
    old, new = Counter(_words_of(before)), Counter(_words_of(after))
    return (old & new).total() >= _MOSTLY * old.total()


def _words_of(block: Block) -> list[str]:
    return " ".join(_texts_in(block.value)).split()


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    elif isinstance(value, dict):
        yield from _texts_in([each for key, each in value.items() if key not in _UNSPOKEN_KEYS])
