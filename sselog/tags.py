"""Which keys can be a turn's tags. Writers and readers share it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sselog.credentials import find, is_secret_key
from sselog.format import HIDDEN_MARKER

MAX_TAGS = 64  # of a turn
MAX_TAG_LENGTH = 256
# Keys of a user message, and of structlog's context, that have another meaning.
_NO_TAGS = frozenset({"event", "level", "message", "source", "sse", "timestamp", "turn_id"})


def tags_in(keys: Mapping[Any, Any]) -> dict[str, str]:
    """Return, as text, those of some keys that hold short text, a number or a boolean."""
    tags = {}
    for key, value in keys.items():
        if isinstance(value, str | int | float) and type(key) is str and key not in _NO_TAGS:
            text = tag_text(value)
            fits = 0 < len(text) <= MAX_TAG_LENGTH and len(key) <= MAX_TAG_LENGTH
            if fits and not (HIDDEN_MARKER.fullmatch(text) or is_credential(key, text)):
                tags[key] = text
    return tags


def tag_text(value: object) -> str:
    """Tags compare as text, so that 42 and "42" are one user."""
    return str(value).lower() if isinstance(value, bool) else str(value)


@lru_cache(4096)
def is_credential(key: str, text: str) -> bool:
    """Tags go where content does not, so anything at all under a secret's name counts."""
    return is_secret_key(key) or bool(find(f'"{key}": "{text}"'))
