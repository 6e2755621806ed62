"""One recorded stream, as a response that can be given again."""

from typing import NamedTuple

import orjson
from blake3 import blake3

from sselog import format as fmt
from sselog.protocol.dialects.base import as_count, as_object, as_text
from sselog.protocol.framings import is_aws_events, is_json_lines
from sselog.protocol.http import EVENT_STREAM, public_headers
from sselog.protocol.media import is_a_form
from sselog.protocol.sse import encode_block
from sselog.read.record import Record
from sselog.read.recorded import RecordedStream


class Chunk(NamedTuple):
    """One block of a response."""

    at: float  # seconds after the request
    content: bytes


class Recording:
    """`refusal` says why, if it cannot be given faithfully."""

    def __init__(self, stream: RecordedStream) -> None:
        start, summary = stream.start, stream.summary
        self.name = f"stream {start.stream} (session {start.sid}, turn {start.turn_id})"
        self.began = (start.time, start.data_count or 0)
        self.start, self.request = start, stream.request
        self.fingerprint = as_text(stream.request.get("fingerprint"))
        self.streamed = stream.request.get("streamed") is not False  # as its request asked
        self.is_too_large = as_object(stream.request.get("request")).get("omitted") == "too_large"
        self.refusal = _why_not(stream)
        self.used = False
        self.is_retried = False
        self.status = as_count(summary.get("status"))
        self.duration = _seconds(summary.get("duration_ms"))
        # How it stopped: with a transport's error, or where its reader left, or else cleanly.
        failed = summary.get("ending") == "failed" and summary.get("outcome") == "error"
        self.failure = (as_text(summary.get("error")) or "ReadError") if failed else None
        self.was_abandoned = summary.get("outcome") == "abandoned"
        self._summary = summary
        chunks = [] if self.refusal else _chunks(stream)
        chunks.append(Chunk(self.duration, as_text(summary.get("error_body")).encode()))
        self.chunks = [each for each in chunks if each.content]

    @property
    def headers(self) -> dict[str, str]:
        summary = self._summary
        is_whole = isinstance(summary.get("error_body"), str) or summary.get("streamed") is False
        headers = {"content-type": "application/json" if is_whole else EVENT_STREAM}
        headers |= public_headers(
            (name, value)
            for name, value in as_object(summary.get("headers")).items()
            if isinstance(value, str) and (name + value).isascii() and value.isprintable()
        )
        if (self.status or 0) >= 400:
            # The SDKs obey these, so they retry just where they did, and without the wait.
            headers |= {"x-should-retry": str(self.is_retried).lower(), "retry-after-ms": "1"}
            headers |= {"retry-after": "0"} if "retry-after" in headers else {}
        return headers


def _seconds(milliseconds: object) -> float:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) else 0


def _why_not(stream: RecordedStream) -> str | None:
    summary, digest = stream.summary, blake3()
    if stream.request.get("privacy"):
        return "it was stored redacted, or without its text"
    if stream.end is None:
        return "its end is not in the log"
    if any(
        "vectors" in each.payload and fmt.HIDDEN_MARKER.search(each.line) for each in stream.body
    ):
        return 'its vectors were not stored; record with requests="full"'
    if summary.get("body_left_out"):
        return "its media, or an answer that sselog cannot read, were not stored"
    if is_a_form(as_text(as_object(stream.request.get("headers")).get("content-type"))):
        return "the files that it uploaded were not stored"
    if is_aws_events(_headers_of(stream)):
        return "it came in AWS's binary frames"
    texts = [
        each.payload.get("text")
        for each in stream.blocks
        if each.event in (fmt.CONTROL, fmt.PARTIAL)
    ]
    if summary.get("truncated") or any(
        fmt.CUT_MARKER.search(as_text(text)[-64:]) for text in (*texts, summary.get("error_body"))
    ):
        return "part of it was cut by max_event_bytes, or could not be read"
    for event in stream.events + stream.body:
        digest.update(fmt.digested(event.event, event.line).encode())
    if stream.has_gap or digest.hexdigest() != summary.get("digest"):
        return "its records have gaps, or were changed"
    return None


def _chunks(stream: RecordedStream) -> list[Chunk]:
    """Times are kept relative to the first event, whose delay the summary has from the request."""
    if stream.body:
        return [Chunk(_seconds(stream.summary.get("duration_ms")), _block(stream.body[0]))]
    events = stream.events
    anchor = events[0].time if events else stream.start.time
    offset = _seconds(stream.summary.get("first_event_ms"))
    write = _json_line if is_json_lines(_headers_of(stream)) else _block
    return [
        Chunk(offset + (each.time - anchor).total_seconds(), write(each)) for each in stream.blocks
    ]


def _headers_of(stream: RecordedStream) -> dict[str, str]:
    given = as_object(stream.summary.get("headers"))
    return {name: as_text(value) for name, value in given.items()}


def _json_line(record: Record) -> bytes:
    is_event = not record.event.startswith(fmt.RESERVED_PREFIX)
    return f"{fmt.data_of(record.line)}\n".encode() if is_event else _block(record)


def _block(record: Record) -> bytes:
    if record.event == fmt.RESPONSE:
        body = record.payload.get("body")
        return body.encode() if isinstance(body, str) else orjson.dumps(body)
    if record.event == fmt.PARTIAL:
        return as_text(record.payload.get("text")).encode()
    if record.event == fmt.CONTROL:
        return encode_block(None, as_text(record.payload.get("text")))
    return encode_block(fmt.data_of(record.line), record.wire)
