"""One recorded stream, as a response that can be given again."""

import base64
from collections.abc import Callable
from typing import Any, NamedTuple

from blake3 import blake3

from sselog import format as fmt
from sselog.large_json import write_json
from sselog.protocol.dialects.base import as_count, as_object, as_text
from sselog.protocol.endpoints import OTHER, SPEECH, TRANSCRIPTION
from sselog.protocol.framings import aws_frame_of, is_aws_events, is_json_lines
from sselog.protocol.http import EVENT_STREAM, REPLAYED, Request, public_headers
from sselog.protocol.sse import encode_block, parse_block
from sselog.protocol.vectors import ECHOED_TEXTS, with_vectors
from sselog.read.record import Record
from sselog.read.recorded import RecordedStream

_REDACTED = (
    "it was stored redacted, or without its text. Record it again with no `redact` rule but "
    '"credentials", no identifiers, and content="full"'
)
_NO_VECTORS = (
    'its vectors were not stored, as with requests="none" or an earlier release. '
    "Record it again with the default settings"
)
_DAMAGED = "a vector or a sound in it is damaged, or was cut by max_event_bytes. Record it again"
_NO_MEDIA = (
    'its images or sounds were left out of the log. Record it again with requests="full", '
    "and a max_event_bytes that holds them"
)
_UNKNOWN_ENDPOINT = (
    "sselog does not store what an unknown endpoint answers, since that may be a credential. "
    'To send this call to its provider, give replay on_miss="live"'
)
_UNSEEN_REQUEST = (
    "sselog did not see its request's body, as when that is a file or a generator. "
    "Send it as bytes, and record it again"
)
_CUT = "part of it was cut by max_event_bytes. Raise that setting, and record it again"


class Chunk(NamedTuple):
    """One block of a response."""

    at: float  # seconds after the request
    content: bytes


class Recording:
    """One recorded response. If it cannot be given again faithfully, `refusal` says why."""

    def __init__(self, stream: RecordedStream) -> None:
        start, summary = stream.start, stream.summary
        self.name = f"stream {start.stream} (session {start.sid}, turn {start.turn_id})"
        self.began = (start.time, start.data_count or 0)
        self.start, self.request = start, stream.request
        self.was_served = stream.request.get("direction") == "served"
        self.fingerprint = as_text(stream.request.get("fingerprint"))
        self.streamed = stream.request.get("streamed") is not False  # as its request asked
        self.is_too_large = as_object(stream.request.get("request")).get("omitted") == "too_large"
        self.sent = Request(as_text(stream.request.get("method")), stream.request["url"], (), b"")
        self.refusal = _why_not(stream)
        self.used = False
        self.is_retried = False
        self.status = as_count(summary.get("status"))
        self.duration = _seconds(summary.get("duration_ms"))
        # How it stopped: with a transport's error, or where its reader left, or else cleanly.
        failed = summary.get("ending") == "failed" and summary.get("outcome") == "error"
        self.failure = (as_text(summary.get("error")) or "ReadError") if failed else None
        self.was_abandoned = summary.get("outcome") == "abandoned"
        self.chunks: list[Chunk] = []
        self._stream, self._summary = stream, summary

    def prepare_for(self, request: Request) -> None:
        """Make the chunks that answer this request, or else set `refusal`."""
        try:
            chunks = _chunks(self._stream, request)
        except ValueError:
            self.refusal = _DAMAGED
            return
        chunks.append(Chunk(self.duration, as_text(self._summary.get("error_body")).encode()))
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
        headers[REPLAYED] = "true"  # so that a log of this run does not bill it again
        if (self.status or 0) >= 400:
            # The SDKs obey these, so they retry just where they did, and without the wait.
            headers |= {"x-should-retry": str(self.is_retried).lower(), "retry-after-ms": "1"}
            headers |= {"retry-after": "0"} if "retry-after" in headers else {}
        return headers


def _seconds(milliseconds: object) -> float:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) else 0


def _why_not(stream: RecordedStream) -> str | None:
    """Return the cause and the remedy, if the log lacks something that the client got."""
    summary = stream.summary
    if stream.request.get("privacy"):
        return _REDACTED
    if stream.end is None:
        return "its end is not in the log. Extract it again once it has ended, or record it again"
    if summary.get("body_left_out"):
        return _UNKNOWN_ENDPOINT if summary.get("dialect") == OTHER else _NO_MEDIA
    if not stream.request.get("fingerprint"):
        return _UNSEEN_REQUEST
    if summary.get("outcome") == "unknown" and summary.get("truncated"):
        return f"{as_text(summary.get('error'))}. See to that, and record it again"
    if _was_cut(stream):
        return _CUT
    if stream.has_gap or _digest_of(stream) != summary.get("digest"):
        return "its records have gaps, or were changed. `sselog verify` shows the gaps"
    return _NO_VECTORS if _lacks_vectors(stream) else None


def _was_cut(stream: RecordedStream) -> bool:
    own_blocks = [each for each in stream.blocks if each.event in (fmt.CONTROL, fmt.PARTIAL)]
    texts = [each.payload.get("text") for each in own_blocks] + [stream.summary.get("error_body")]
    has_a_marker = any(fmt.CUT_MARKER.search(as_text(text)[-64:]) for text in texts)
    return has_a_marker or bool(stream.summary.get("truncated"))


def _digest_of(stream: RecordedStream) -> str:
    digest = blake3()
    for event in stream.events + stream.body:
        digest.update(fmt.digested(event.event, event.line).encode())
    return digest.hexdigest()


def _lacks_vectors(stream: RecordedStream) -> bool:
    """Return whether an embedding's vectors are missing. An older log may have them inline."""
    return not stream.vectors and any(
        each.payload.get("vectors") and fmt.HIDDEN_MARKER.search(each.line) for each in stream.body
    )


def _chunks(stream: RecordedStream, request: Request) -> list[Chunk]:
    """Return a response's blocks with their times, which count from the first event's delay."""
    if stream.body:
        return [Chunk(_seconds(stream.summary.get("duration_ms")), _whole_body(stream, request))]
    events = stream.events
    anchor = events[0].time if events else stream.start.time
    offset = _seconds(stream.summary.get("first_event_ms"))
    write = _writer_for(_headers_of(stream))
    return [
        Chunk(offset + (each.time - anchor).total_seconds(), write(each)) for each in stream.blocks
    ]


def _whole_body(stream: RecordedStream, request: Request) -> bytes:
    body: Any = stream.body[0].payload.get("body")
    if stream.vectors:
        body = _embeddings(body, stream.vectors, request)
    is_json = "/json" in _headers_of(stream).get("content-type", "")
    if isinstance(body, dict) and not is_json:  # Subtitles and raw sound are stored in JSON.
        if request.dialect == TRANSCRIPTION:
            return as_text(body.get("text")).encode()
        if request.dialect == SPEECH:
            return base64.b64decode(as_text(body.get("audio")), validate=True)
    return body.encode() if isinstance(body, str) else write_json(body)


def _embeddings(stored: Any, records: list[Record], request: Request) -> Any:
    packed: list[str] = []
    for record in records:
        batch = record.payload.get("packed")
        packed += map(as_text, batch if isinstance(batch, list) else ())
    body = with_vectors(stored, packed)
    if as_object(body).get(ECHOED_TEXTS):  # The log lacks them, but the request has them.
        body[ECHOED_TEXTS] = as_object(request.body).get(ECHOED_TEXTS)
    return body


def _writer_for(headers: dict[str, str]) -> Callable[[Record], bytes]:
    if is_aws_events(headers):
        return _aws_frame
    return _json_line if is_json_lines(headers) else _block


def _headers_of(stream: RecordedStream) -> dict[str, str]:
    given = as_object(stream.summary.get("headers"))
    return {name: as_text(value) for name, value in given.items()}


def _json_line(record: Record) -> bytes:
    is_event = not record.event.startswith(fmt.RESERVED_PREFIX)
    return f"{fmt.data_of(record.line)}\n".encode() if is_event else _block(record)


def _aws_frame(record: Record) -> bytes:
    return aws_frame_of(parse_block(record.wire or "").name, fmt.data_of(record.line))


def _block(record: Record) -> bytes:
    if record.event == fmt.PARTIAL:
        return as_text(record.payload.get("text")).encode()
    if record.event == fmt.CONTROL:
        return encode_block(None, as_text(record.payload.get("text")))
    return encode_block(fmt.data_of(record.line), record.wire)
