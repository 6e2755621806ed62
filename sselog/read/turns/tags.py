"""Collects a turn's tags. The first value that a key has stays, unless `sselog.tags` gives one."""

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object
from sselog.read.record import Record


def note_tags(tags: dict[str, str], record: Record, payload: Json) -> None:
    """For a turn's prompt, a `sselog.stream_start` or a `sselog.tags`, with its payload."""
    if record.event == fmt.TAGS:
        tags |= fmt.tags_in(as_object(payload.get("tags")))
        return
    keys = as_object(payload.get("context")) if record.event == fmt.STREAM_START else payload
    tags |= fmt.tags_in(keys) | tags
