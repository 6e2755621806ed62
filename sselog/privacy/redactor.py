"""Applies redaction rules to text and to JSON values, JSON inside strings included."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any

from sselog.format import well_formed
from sselog.privacy.rules import BUILT_IN, Span, identifier_rule, is_secret_key, pattern_rule

_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')
_FIELD_NAME = re.compile("[a-z][a-z_]*")
_STRUCTURAL_KEYS = frozenset({
    "arguments", "data", "delta", "event", "id", "message", "name", "payload", "reasoning",
    "refusal", "result", "text", "tool_calls", "type",
})  # fmt: skip
_ESCAPE_LEVELS = 3
_SHORTEST_SECRET_NUMBER = 1000


class Redactor:
    """Raises if a user's rule does. Its caller then leaves the content out."""

    def __init__(self, rules: Iterable[Any], identifiers: Iterable[str] = ()) -> None:
        rules = list(rules)
        self._finders = [BUILT_IN[rule] for rule in rules if isinstance(rule, str)]
        self._finders += [pattern_rule(rule) for rule in rules if isinstance(rule, re.Pattern)]
        if identifiers := list(identifiers):
            self._finders.append(identifier_rule(identifiers))
        self._rewriters: list[Callable[[str], str]] = [rule for rule in rules if callable(rule)]
        self._by_key = "secrets" in rules

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return self._object(value)
        if type(value) is int and abs(value) >= _SHORTEST_SECRET_NUMBER:
            redacted = self._plain(str(value))
            return value if redacted == str(value) else redacted
        return value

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

    def spans(self, text: str, levels: int = _ESCAPE_LEVELS) -> list[Span]:
        """Also behind JSON escapes, which cut-off arguments and quoted JSON are full of."""
        found = [span for find in self._finders for span in find(text)]
        if not (levels and _ESCAPE.search(text)):
            return found
        plain, position_of = _unescaped(text)
        inner = self.spans(plain, levels - 1)
        # A match that begins inside an escape, at the n of \n, is found again without it.
        found = [span for span in found if text[span[0] - 1 : span[0]] != "\\" or not inner]
        return found + [(position_of(start), position_of(end), what) for start, end, what in inner]

    def _plain(self, text: str) -> str:
        text = without(text, self.spans(text))
        for rewrite in self._rewriters:
            text = rewrite(text)
            if not isinstance(text, str):
                raise TypeError("a redaction rule must return text")
        return well_formed(text)

    def _key(self, key: str) -> str:
        """A rule that is too eager must not take apart the record around the text."""
        if key in _STRUCTURAL_KEYS:
            return key
        return without(key, self.spans(key)) if _FIELD_NAME.fullmatch(key) else self._plain(key)

    def _object(self, members: dict[str, Any]) -> dict[str, Any]:
        redacted: dict[str, Any] = {}
        for key, value in members.items():
            name = self._key(key)
            while name in redacted:
                name += f"~{len(redacted)}"
            secret = self._by_key and is_secret_key(key) and value not in (None, True, False, "")
            redacted[name] = placeholder("secret") if secret else self.value(value)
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


def _unescaped(text: str) -> tuple[str, Callable[[int], int]]:
    """The text without its escapes, and the way back from a position in it."""
    places, shifts = [], [0]

    def decode(escape: re.Match[str]) -> str:
        places.append(escape.start() - shifts[-1])
        shifts.append(shifts[-1] + len(escape[0]) - 1)
        return json.loads(f'"{escape[0]}"')  # type: ignore[no-any-return]

    return _ESCAPE.sub(decode, text), lambda at: at + shifts[bisect_left(places, at)]
