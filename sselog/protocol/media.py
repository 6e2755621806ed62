"""Keeps images, sound and uploaded files out of the log."""

import re
from typing import Any

from sselog.format import hidden_marker

FILE = "[sselog left out a file]"

_MEDIA_KEYS = frozenset({
    "audio", "audio_data", "b64_json", "bytesBase64Encoded", "image", "image_base64", "images",
    "ref_audio", "svg", "url",
})  # fmt: skip
_DATA_URL = re.compile(r"data:[\w/+.-]*;base64,")
_BOUNDARY = re.compile(r'multipart/form-data;.*?boundary="?([^";]+)', re.IGNORECASE)
_FIELD_NAME = re.compile(rb'\bname="([^"]*)"')
_DEEPEST = 12


def without_media(value: Any, key: str = "", depth: int = 0) -> Any:
    """Return a request or a response with the size of each image or sound in its place."""
    if isinstance(value, str):
        is_media = (key in _MEDIA_KEYS and value != FILE) or _DATA_URL.match(value)
        return hidden_marker(len(value)) if is_media and value else value
    if depth >= _DEEPEST:
        return value
    if isinstance(value, dict):
        return {name: without_media(item, name, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [without_media(item, key, depth + 1) for item in value]
    return value


def is_a_form(content_type: str) -> bool:
    return _BOUNDARY.match(content_type) is not None


def fields_of_form(content: bytes, content_type: str) -> dict[str, Any]:
    """Return the fields of a multipart form. Its files can be large, so they are never copied."""
    named = _BOUNDARY.match(content_type)
    boundary = b"--" + (named[1].encode() if named else b"")
    fields: dict[str, Any] = {}
    start = content.find(boundary)
    while start >= 0 and (end := content.find(b"\r\n" + boundary, start)) >= 0:
        blank_line = content.find(b"\r\n\r\n", start, end)
        head = content[start : max(start, blank_line)]
        if name := _FIELD_NAME.search(head):
            text = FILE
            if b"filename=" not in head:
                text = content[blank_line + 4 : end].decode("utf-8", "replace")
            key = name[1].decode("utf-8", "replace")
            fields[key] = [*fields.get(key, ()), text] if key.endswith("[]") else text
        start = end + 2
    if "stream" in fields:
        fields["stream"] = fields["stream"].lower() == "true"
    return fields
