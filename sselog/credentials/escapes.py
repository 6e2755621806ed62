"""Reads a short piece of text without its escapes, and finds its places again in the original.

Any run of backslashes counts as one. So a text reads the same by itself, in JSON, and in JSON that
is inside a JSON string, as a tool's arguments are.
"""

import re
from functools import lru_cache

from sselog.credentials.rule import Span

_COLOUR_CODE = r"(?:\x1b|\\++(?:u001[bB]|x1[bB]|033))\[[0-9;]{0,32}+[A-Za-z]"
_JSON_ESCAPE = r"""\\++(?:u[0-9a-fA-F]{4}|["'/nrt])?"""
_URL_ESCAPE = r"%(?:25){0,2}[0-9a-fA-F]{2}"

JSON_ESCAPES = re.compile(f"{_COLOUR_CODE}|{_JSON_ESCAPE}")
JSON_AND_URL_ESCAPES = re.compile(f"{_COLOUR_CODE}|{_JSON_ESCAPE}|{_URL_ESCAPE}")

_WHITE_SPACE = {"n": "\n", "r": "\r", "t": "\t"}


def unescaped(text: str, escapes: re.Pattern[str]) -> str:
    return escapes.sub(lambda escape: _meaning(escape[0]), text)


def original_span(span: Span, text: str, escapes: re.Pattern[str]) -> Span:
    """Where a span of the unescaped text lies in `text`. It never parts an escape."""
    start, end = span
    for escape in escapes.finditer(text):
        if escape.start() >= end:
            break
        meant = len(_meaning(escape[0]))
        extra = len(escape[0]) - meant
        if escape.start() + meant <= start:
            start += extra
        end += extra
    return start, end


@lru_cache(512)
def _meaning(escape: str) -> str:
    """One character, or none for a terminal's colour code."""
    if "[" in escape:
        return ""
    if escape.startswith("%"):
        return chr(int(escape[-2:], 16))
    code = escape.lstrip("\\")
    if code.startswith("u"):
        return chr(int(code[1:], 16))
    return _WHITE_SPACE.get(code, code or "\\")
