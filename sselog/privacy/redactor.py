"""Applies redaction rules to text and to JSON values, JSON inside strings included."""

import json
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from sselog.format import well_formed
from sselog.privacy.remembered import remembering
from sselog.privacy.rules import BUILT_IN, Span, identifier_rule, pattern_rule
from sselog.privacy.secret_members import secret_items, secret_members
from sselog.protocol.requests import MESSAGE_KEYS

_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')
# A terminal's colour codes: raw, and as JSON, Python, shells and `cat -v` write them.
_COLOUR = re.compile(
    r"(?:\x1b|\\\\{0,3}(?:u001[bB]|x1[bB]|033|e)|\^\[)(?:\[[0-9;:?]{0,32}[A-Za-z]|\(B)"
)
_FIELD_NAME = re.compile("[a-z][a-z_]*")
_STRUCTURAL_KEYS = frozenset({
    "arguments", "data", "delta", "event", "id", "message", "name", "payload", "reasoning",
    "refusal", "result", "text", "tool_calls", "type",
})  # fmt: skip
_ESCAPE_LEVELS = 3
_FIELDS_REMEMBERED = 256
_SHORTEST_SECRET_NUMBER = 1000


class Redactor:
    """Raises if a user's rule does. Its caller then leaves the content out."""

    def __init__(self, rules: Iterable[Any], identifiers: Iterable[str] = ()) -> None:
        rules = list(rules)
        self._finders = [BUILT_IN[rule] for rule in rules if isinstance(rule, str)]
        self._patterns = [pattern_rule(rule) for rule in rules if isinstance(rule, re.Pattern)]
        self._finders += self._patterns
        if identifiers := list(identifiers):
            self._finders.append(identifier_rule(identifiers))
        self._rewriters: list[Callable[[str], str]] = [rule for rule in rules if callable(rule)]
        self._by_key = "secrets" in rules
        self._memory_key = os.urandom(32)
        self._clean_fields: set[str] = set()

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return self._list(value, self.value)
        if isinstance(value, dict):
            return self._object(value, self.value)
        if type(value) is int and abs(value) >= _SHORTEST_SECRET_NUMBER:
            redacted = self._plain(str(value))
            return value if redacted == str(value) else redacted
        return value

    def history(self, body: Any) -> Any:
        """The same as `value`, but quick for the messages and tools that it has met before."""
        remembered = remembering(self.value, self._memory_key)

        def member(value: Any) -> Any:
            if isinstance(value, list):
                return self._list(value, remembered)
            if isinstance(value, dict) and (value is body or value.keys() & MESSAGE_KEYS):
                return self._object(value, member)
            return remembered(value)

        return member(body)

    def text(self, text: str) -> str:
        """The same text if nothing is found. A JSON object or array stays valid JSON."""
        if (inner := _json_in(text)) is None:
            return self._plain(text)
        redacted = self.value(inner)
        if redacted == inner and not self.spans(text):  # a repeated key hides from the parser
            return text
        indent, compact = (2, None) if "\n" in text.strip() else (None, (",", ":"))
        return well_formed(
            json.dumps(redacted, ensure_ascii=False, indent=indent, separators=compact)
        )

    def leaves_alone(self, word: str) -> bool:
        """Whether a key or a name may stay as it is."""
        return self._key(word) == word

    def spans(self, text: str) -> list[Span]:
        """A colour code may stand inside a word, or be all that parts two. Both are read."""
        if "[" not in text or not _COLOUR.search(text):
            return self._spans(text)
        plain, places, shifts = _rewritten(text, _COLOUR, lambda code: "")
        found = [
            (
                start + shifts[bisect_right(places, start)],
                end + shifts[bisect_left(places, end)],
                what,
            )
            for start, end, what in self._spans(plain)
        ]
        found += self._spans(_COLOUR.sub(lambda code: "\n" * len(code[0]), text))
        return found + [span for find in self._patterns for span in find(text)]

    def _spans(self, text: str, levels: int = _ESCAPE_LEVELS) -> list[Span]:
        """Also behind JSON escapes, which cut-off arguments and quoted JSON are full of."""
        found = [span for find in self._finders for span in find(text)]
        if not (levels and _ESCAPE.search(text)):
            return found
        plain, places, shifts = _rewritten(text, _ESCAPE, _unescaped)
        inner = self._spans(plain, levels - 1)
        # A match that begins inside an escape, at the n of \n, is found again without it.
        found = [span for span in found if text[span[0] - 1 : span[0]] != "\\" or not inner]
        return found + [
            (
                start + shifts[bisect_left(places, start)],
                end + shifts[bisect_left(places, end)],
                what,
            )
            for start, end, what in inner
        ]

    def _plain(self, text: str) -> str:
        text = without(text, self.spans(text))
        for rewrite in self._rewriters:
            text = rewrite(text)
            if not isinstance(text, str):
                raise TypeError("a redaction rule must return text")
        return well_formed(text)

    def _key(self, key: str) -> str:
        """A rule that is too eager must not take apart the record around the text."""
        if key in _STRUCTURAL_KEYS or key in self._clean_fields:
            return key
        if not _FIELD_NAME.fullmatch(key):
            return self._plain(key)
        spans = self.spans(key)
        if not spans and len(key) < 64 and len(self._clean_fields) < _FIELDS_REMEMBERED:
            self._clean_fields.add(key)
        return without(key, spans)

    def _list(self, items: list[Any], redact: Callable[[Any], Any]) -> list[Any]:
        secret = secret_items(items) if self._by_key else {}
        return [
            self._plain(without(str(item), secret[at] + self.spans(str(item))))
            if at in secret
            else redact(item)
            for at, item in enumerate(items)
        ]

    def _object(self, members: dict[str, Any], redact: Callable[[Any], Any]) -> dict[str, Any]:
        secret = secret_members(members) if self._by_key else ()
        redacted: dict[str, Any] = {}
        for key, value in members.items():
            name = self._key(key)
            while name in redacted:
                name += f"~{len(redacted)}"
            redacted[name] = placeholder("secret") if key in secret else redact(value)
        return redacted


def placeholder(what: str) -> str:
    return f"[redacted:{what}]"


def without(text: str, spans: Iterable[Span]) -> str:
    parts, at = [], 0
    for start, end, what in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= at:
            parts += [text[at:start], placeholder(what)]
        at = max(at, end)
    return "".join([*parts, text[at:]])


def _json_in(text: str) -> Any:
    if not text[:64].lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text, parse_constant=str)  # unlike orjson, it keeps long integers
    except (ValueError, RecursionError):
        return None


@lru_cache(256)
def _unescaped(escape: str) -> str:
    return json.loads(f'"{escape}"')  # type: ignore[no-any-return]


def _rewritten(
    text: str, code: re.Pattern[str], meaning: Callable[[str], str]
) -> tuple[str, list[int], list[int]]:
    """The text with its codes replaced, where they stand in it, and how far each has moved it."""
    places, shifts = [], [0]

    def replace(match: re.Match[str]) -> str:
        meant = meaning(match[0])
        places.append(match.start() - shifts[-1])
        shifts.append(shifts[-1] + len(match[0]) - len(meant))
        return meant

    return code.sub(replace, text), places, shifts
