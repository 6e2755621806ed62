"""Logged texts and values, cut to size and in the forms that the page's script draws."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

from sselog.protocol.dialects.base import Json
from sselog.protocol.request_parts import Path
from sselog.read.requests.rebuild import path_text

Text = str | list[str | int]
Field = tuple[str, Text]  # a path, and what is there

_LABEL_CHARACTERS = 200
_DEEPEST_PATH = 8
_MOST_FIELDS = 200
_READS_AS_ANOTHER_TYPE = re.compile(r"true|false|null|-?\d+(\.\d+)?|\s*")


def script_json(value: Any) -> str:
    """Return JSON for a script element. It has no `<`, so no text can end that element."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def label(value: Any) -> Any:
    """Return a value, cut to the length of a label if it is a text."""
    is_long = isinstance(value, str) and len(value) > _LABEL_CHARACTERS
    return value[:_LABEL_CHARACTERS] + "…" if is_long else value


def known(figures: Json) -> Json:
    """Return the figures that are not None, with long texts cut."""
    return {key: label(value) for key, value in figures.items() if value is not None}


def ends(text: str, most: int) -> Text:
    """Return a text, or for a long one its start, the count of what is left out, and its end."""
    if len(text) <= most:
        return text
    end = most // 4
    return [text[: most - end], len(text) - most, text[len(text) - end :]]


def fields(value: Any, most: int) -> list[Field]:
    """Return a JSON value as paths with unescaped texts. What is short and plain stays JSON."""
    found = list(_leaves(value, ()))
    if len(found) > _MOST_FIELDS:
        found = [((), orjson.dumps(value).decode())]
    return [(label(path_text(path)[1:]), ends(text, most)) for path, text in found]


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str) and not _READS_AS_ANOTHER_TYPE.fullmatch(value):
        yield path, value
        return
    text = orjson.dumps(value).decode()
    is_plain = path and len(text) <= _LABEL_CHARACTERS and "\\" not in text
    if is_plain or len(path) == _DEEPEST_PATH or not (value and isinstance(value, dict | list)):
        yield path, text
        return
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(inner, (*path, step))
