"""Finds the secrets of a parsed list or object that only their neighbours give away."""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import Any

from sselog.credentials.names import LONGEST_NAME, is_secret, is_secret_key, kind_of
from sselog.privacy.rules import Span
from sselog.privacy.secret_places import beside_names, in_commands, lower

_NAMING_KEYS = ("name", "key", "header", "field", "label", "selector", "variable")
_OPTION = re.compile(r"--?\w|set$")
_FIELD = re.compile(r"[a-z_]{1,20}")
_QUOTING = re.compile(r"""["'`\\\n]""")
_LONGEST_COMMAND = 1000


def secret_members(members: dict[str, Any]) -> set[str]:
    """Return the keys of an object whose values are secrets as a whole."""
    found = [key for key, value in members.items() if _names_a_secret(key, value)]
    if values := [key for key in members if key[-5:].lower() in ("value", "val")]:
        naming = (name for key, name in members.items() if key.lower().endswith(_NAMING_KEYS))
        name = next((name for name in naming if isinstance(name, str) and kind_of(name)), "")
        found += [key for key in values if _names_a_secret(name, members[key])]
    return set(found)


def _names_a_secret(name: str, value: Any) -> bool:
    kind = kind_of(name)
    if kind is None or value in (None, True, False, ""):
        return False
    return is_secret_key(name) or (isinstance(value, str) and is_secret(kind, value, assigned=True))


def secret_items(items: list[Any]) -> dict[int, list[Span]]:
    """Return the secrets in a pair or an argument list, by the position of their item.

    An argument list is searched as the text that would print it.
    """
    if not 2 <= len(items) <= _LONGEST_COMMAND or not isinstance(items[0], str):
        return {}
    words = [str(item) if type(item) in (str, int) else "" for item in items]
    if len(words) == 2 and _is_a_name_and_its_secret(*words):
        return {1: [(0, len(words[1]), "secret")]}
    if not any(map(_OPTION.match, words)):
        return {}
    line = "".join(f'"{_QUOTING.sub("_", word)}", ' for word in words)
    starts = list(accumulate((len(word) + 4 for word in words), initial=1))
    found: dict[int, list[Span]] = {}
    for find in (beside_names, in_commands):
        for start, end in find(line, lower(line)):
            at = bisect_right(starts, start) - 1
            # What an item shows by itself is left to the rules that read it as it is.
            if start - starts[at] < len(words[at]) and (
                start == starts[at] or " " not in words[at]
            ):
                found.setdefault(at, []).append((start - starts[at], end - starts[at], "secret"))
    return found


def _is_a_name_and_its_secret(name: str, value: str) -> bool:
    kind = kind_of(name) if len(name) <= LONGEST_NAME else None
    if kind is None or not value:
        return False
    is_a_list_of_fields = _FIELD.fullmatch(name) and _FIELD.fullmatch(value)
    assigned = not (is_a_list_of_fields or kind_of(value) or value.startswith("-"))
    return is_secret(kind, value, assigned=assigned)
