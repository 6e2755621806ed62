"""Collects a turn's tags. The first value that a key has stays, unless `sselog.tags` gives one.

A log without text keeps some numbers and words all over it. Its only tags are in `sselog.tags`.
"""

import re

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object
from sselog.read.record import Record
from sselog.tags import MAX_TAGS, tags_in

_RENAMED = re.compile(r"\*\d+")


def note_tags(tags: dict[str, str], record: Record, payload: Json) -> None:
    """Add the tags of a prompt, a `sselog.stream_start` or a `sselog.tags` to a turn's."""
    if record.event == fmt.TAGS:
        tags |= tags_in(as_object(payload.get("tags")))
    elif not may_move(record, payload):
        add_missing(tags, tags_shown(record, payload))


def add_missing(tags: dict[str, str], more: dict[str, str]) -> None:
    for key, value in more.items():
        if len(tags) < MAX_TAGS:
            tags.setdefault(key, value)


def may_move(record: Record, payload: Json) -> bool:
    """Whether it starts a stream that can end in a later turn: a served one, or an iterator's."""
    is_untapped = payload.get("direction") == "served" or payload.get("method", "") is None
    return record.event == fmt.STREAM_START and is_untapped


def tags_shown(record: Record, payload: Json) -> dict[str, str]:
    """Return the tags that a prompt or a `sselog.stream_start` shows in its own keys."""
    is_start = record.event == fmt.STREAM_START
    tags = tags_in(_of_start(payload) if is_start else _of_prompt(record, payload))
    return tags and {
        key: value
        for key, value in tags.items()
        if (key, value) != ("sid", record.sid) and not _RENAMED.fullmatch(key)
    }


def _of_start(payload: Json) -> Json:
    if payload.get("privacy") == "none":
        return {}
    context = as_object(payload.get("context"))
    if not (payload.get("params") and (payload.get("model") or payload.get("messages"))):
        return context
    params = as_object(payload["params"])
    sent = {"user": params.get("user")} | as_object(params.get("metadata"))
    return sent | tags_in(context)


def _of_prompt(record: Record, payload: Json) -> Json:
    if fmt.HIDDEN_MARKER.search(record.line + (record.ctx or "")):
        message = payload.get("message") if payload else record.data
        is_readable = type(message) is str and message and not fmt.HIDDEN_MARKER.fullmatch(message)
        if not is_readable:
            return {}
    if record.ctx:  # logged with `sse=`
        return as_object(fmt.parse_json(record.ctx))
    if '"payload"' in record.line:
        return record.payload if "payload" in payload else payload  # an empty one comes wrapped
    return {} if record.run else payload | {"type": None}  # other loggers' keys can be flat
