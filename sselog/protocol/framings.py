"""Rewrites other streams as SSE, so that the rest of sselog knows one framing only, and back."""

import base64
import struct
import sys
import zlib
from collections.abc import Mapping
from typing import Any, Protocol

import orjson

from sselog.format import parse_json
from sselog.protocol.dialects.base import as_object, as_text

AWS_EVENTS = "application/vnd.amazon.eventstream"
AWS_DECODER = "botocore.eventstream"
_AWS_STRING = 7  # the type of a header's value
_AWS_OVERHEAD = 16  # the bytes of a frame's lengths and checksums
_JSON_LINES = ("application/x-ndjson", "application/stream+json")  # Ollama's, and Cohere's


class CannotDecodeError(ValueError):
    """The stream cannot be rewritten as SSE. The message says why."""


class Framing(Protocol):
    damage: str | None  # why the rest of the stream cannot be read

    def as_sse(self, chunk: bytes) -> bytes:
        """Return the SSE that says the same as the next chunk."""


def framing_of(headers: Mapping[str, str]) -> Framing | None:
    if is_json_lines(headers):
        return JsonLines()
    return AwsEvents() if is_aws_events(headers) else None


def is_json_lines(headers: Mapping[str, str]) -> bool:
    return headers.get("content-type", "").lower().startswith(_JSON_LINES)


def is_aws_events(headers: Mapping[str, str]) -> bool:
    return headers.get("content-type", "").lower().startswith(AWS_EVENTS)


class JsonLines:
    """Each line becomes an event. Nothing is held, so the size limits of SSE apply."""

    def __init__(self) -> None:
        self.damage: str | None = None
        self._is_in_a_line = False

    def as_sse(self, chunk: bytes) -> bytes:
        parts = []
        for line in chunk.splitlines(keepends=True):
            text = line.rstrip(b"\r\n")
            if text:
                parts.append(text if self._is_in_a_line else b"data: " + text)
                self._is_in_a_line = True
            if self._is_in_a_line and len(text) < len(line):
                parts.append(b"\n\n")
                self._is_in_a_line = False
        return b"".join(parts)


class AwsEvents:
    """Bedrock's binary frames. The tap has imported the decoder, since the writer must not."""

    def __init__(self) -> None:
        self._buffer: Any = None
        self.damage: str | None = None

    def as_sse(self, chunk: bytes) -> bytes:
        """Return the chunk's whole frames as SSE. After a damaged frame, the next call raises."""
        if self.damage:
            raise CannotDecodeError(self.damage)
        if self._buffer is None:
            if sys.modules.get(AWS_DECODER) is None:
                raise CannotDecodeError("an AWS event stream needs botocore")
            self._buffer = sys.modules[AWS_DECODER].EventStreamBuffer()
        self._buffer.add_data(chunk)
        events = []
        try:
            for frame in self._buffer:
                events.append(_event_in(frame.headers, frame.payload))
        except Exception as error:  # botocore's own errors, and those of struct and base64
            self.damage = f"an AWS frame is damaged ({type(error).__name__})"
        return b"".join(events)


def _event_in(headers: dict[str, Any], payload: bytes) -> bytes:
    name = as_text(headers.get(":event-type"))
    if headers.get(":message-type") != "event":
        body = as_object(parse_json(payload))
        name = "error"
        payload = orjson.dumps({
            "type": headers.get(":exception-type") or headers.get(":error-code"),
            "message": body.get("message") or body.get("Message") or headers.get(":error-message"),
        })  # fmt: skip
    elif name == "chunk":  # one of the model's own events, which names itself
        name, payload = "", base64.b64decode(as_object(parse_json(payload))["bytes"])
    field = f"event: {name}\n".encode() if name.isidentifier() else b""
    return b"%sdata: %s\n\n" % (field, b"\ndata: ".join(payload.splitlines()))


def aws_frame_of(name: str, data: str) -> bytes:
    """Return a frame that `AwsEvents` would rewrite as this event."""
    if name == "error":
        error = as_object(parse_json(data))
        headers = {":message-type": "exception", ":exception-type": as_text(error.get("type"))}
        return _aws_frame(headers, orjson.dumps({"message": error.get("message")}))
    payload = data.encode()
    if not name:
        payload = orjson.dumps({"bytes": base64.b64encode(payload).decode()})
    return _aws_frame({":message-type": "event", ":event-type": name or "chunk"}, payload)


def _aws_frame(headers: dict[str, str], payload: bytes) -> bytes:
    """Build a frame: two lengths, their checksum, the headers, the payload and a checksum."""
    head = b""
    for name, value in (headers | {":content-type": "application/json"}).items():
        text = value.encode()
        head += bytes([len(name)]) + name.encode()
        head += struct.pack(">BH", _AWS_STRING, len(text)) + text
    lengths = struct.pack(">II", _AWS_OVERHEAD + len(head) + len(payload), len(head))
    return _with_checksum(_with_checksum(lengths) + head + payload)


def _with_checksum(content: bytes) -> bytes:
    return content + struct.pack(">I", zlib.crc32(content))
