"""Finds a person's own words, and the folder, among the texts that an agent sends."""

import re
from collections.abc import Iterable

from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text
from sselog.protocol.requests import ATTACHMENT, new_messages

_MEDIA = frozenset({"document", "file", "image", "image_url", "input_file", "input_image"})


def texts_in(message: Json) -> list[str]:
    content = message.get("content", message.get("parts"))
    texts = [as_text(content), *(as_text(part.get("text")) for part in as_objects(content))]
    return [text for text in texts if text.strip()]


def unanswered(messages: list[Json]) -> Json:
    """The last message in the user's role, unless the model has answered it."""
    return next((m for m in reversed(new_messages(messages)) if m.get("role") == "user"), {})


def typed_in(message: Json, injected: tuple[str, ...]) -> list[str]:
    """Its texts, without those that start as the agent's own do."""
    return [text for text in texts_in(message) if not text.lstrip().startswith(injected)]


def attachment_in(message: Json) -> str | None:
    """What stands for a prompt with no words."""
    kinds = (as_text(part.get("type")) for part in as_objects(message.get("content")))
    return None if _MEDIA.isdisjoint(kinds) else ATTACHMENT


def system_of(body: Json, messages: list[Json]) -> list[Json]:
    """The instructions as messages, wherever the dialect has them."""
    found = [{"content": body.get(key)} for key in ("system", "instructions")]
    found.append(as_object(body.get("systemInstruction")))
    return found + [each for each in messages if each.get("role") in ("system", "developer")]


def folder_in(messages: Iterable[Json], pattern: re.Pattern[str]) -> str | None:
    """The last that is named, since a session can be resumed elsewhere."""
    found = [match for each in messages for match in map(pattern.search, texts_in(each)) if match]
    return found[-1][1] if found else None
