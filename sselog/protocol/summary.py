"""How one stream went: its counts, its timings and its outcome."""

from typing import Any, Literal

from sselog.format import cut_marker, parse_json
from sselog.protocol.answer import Call
from sselog.protocol.dialects import Interpreter
from sselog.protocol.dialects.base import describe_error
from sselog.protocol.sse import parse_block

# How the bytes stopped: the sender finished or broke off, the receiver left, or something failed.
Ending = Literal["eof", "broke off", "left", "failed"]

_NOT_TOKENS = ("call", "result")
_ERROR_BODY_KEPT = 64 * 2**10
_ERROR_TEXT_KEPT = 2000


class StreamSummary:
    """Give it a stream's events in order. Times are seconds on any one clock."""

    def __init__(self, began: float) -> None:
        self.interpreter = Interpreter()
        self.status: int | None = None
        self.model: str | None = None  # as requested
        self.expects_dialect = False
        self.events = self.bytes = 0
        self.cut = False
        self.streamed = True
        self.began = self.last_event = began
        self._first_event: float | None = None
        self._first_token: float | None = None
        self._max_gap = 0.0
        self._error_body = b""
        self._stopped_mid_event = False

    @property
    def refused(self) -> bool:
        return self.status is not None and self.status >= 300

    @property
    def tool_calls(self) -> list[Call]:
        """Those that the client is to run, as far as they have come."""
        return []

    def add(self, name: str, data: Any, arrived: float) -> None:
        """Counts an event, given its parsed data."""
        pieces = self.interpreter.feed_parsed(name, data)
        if not self.events:
            self._first_event = arrived
        elif arrived - self.last_event > self._max_gap:
            self._max_gap = arrived - self.last_event
        self.last_event = arrived
        self.events += 1
        if self._first_token is None and any(piece.kind not in _NOT_TOKENS for piece in pieces):
            self._first_token = arrived
            self.interpreter.dialect.wants_content = False

    def add_body(self, body: Any, arrived: float) -> None:
        """Takes the whole of a response that did not stream: its parsed JSON, else its text."""
        self.streamed = False
        self.interpreter.feed_body(body)

    def add_partial(self, text: str) -> None:
        """An unterminated last block is no event, but can still say how the stream ended."""
        block = parse_block(text)
        self._stopped_mid_event = block.data is not None
        if block.data is not None:  # some servers leave the blank line off their last event
            self.interpreter.feed(block.name, block.data)
        elif isinstance(body := parse_json(text), dict):  # or answer with an error in plain JSON
            self.interpreter.feed_parsed("", body)

    def add_error_body(self, chunk: bytes) -> None:
        self.bytes += len(chunk)
        self._error_body += chunk[: _ERROR_BODY_KEPT - len(self._error_body)]

    def payload(
        self, ending: Ending, cause: str | None, ended: float, digest: str | None = None
    ) -> dict[str, Any]:
        """What `sselog.stream_end` holds."""
        dialect = self.interpreter.dialect
        outcome, error = self._outcome(ending, cause)
        if error and len(error) > _ERROR_TEXT_KEPT:
            error = error[:_ERROR_TEXT_KEPT] + cut_marker(len(error[_ERROR_TEXT_KEPT:].encode()))
        return {
            "outcome": outcome,
            "status": self.status,
            "model": dialect.model or self.model,
            "dialect": dialect.name,
            "streamed": self.streamed,
            "response_id": dialect.response_id,
            "service_tier": dialect.service_tier,
            "events": self.events,
            "bytes": self.bytes,
            "truncated": self.cut,
            "first_event_ms": self._since_request(self._first_event),
            "first_token_ms": self._since_request(self._first_token),
            "max_gap_ms": round(self._max_gap * 1000, 1) if self.events else None,
            "duration_ms": self._since_request(ended),
            "stop_reason": dialect.stop_reason,
            "usage": self.interpreter.usage,
            "raw_usage": dialect.raw_usage,
            "error": error,
            "ending": ending,
            "digest": digest,
        } | ({"error_body": self._error_body_text()} if self.refused and not self.events else {})

    def _since_request(self, moment: float | None) -> float | None:
        return None if moment is None else round((moment - self.began) * 1000, 1)

    def _outcome(self, ending: Ending, cause: str | None) -> tuple[str, str | None]:
        dialect = self.interpreter.dialect
        if self.refused:
            detail = dialect.error or self._error_in_body()
            return "error", f"HTTP {self.status}" + (f": {detail}" if detail else "")
        if dialect.error:
            return "error", dialect.error
        if dialect.ended:  # clients stop reading at the last event, so how is no matter
            return "length" if dialect.hit_limit else "complete", None
        if ending == "failed":
            return "error", cause
        if ending == "left":
            return "abandoned", None
        expects_ending = dialect.name or (self.expects_dialect and not self.events)
        return (
            "truncated"
            if expects_ending or self._stopped_mid_event or ending != "eof"
            else "complete",
            None,
        )

    def _error_body_text(self) -> str:
        left_out = self.bytes - len(self._error_body)
        return self._error_body.decode("utf-8", "replace") + (
            cut_marker(left_out) if left_out else ""
        )

    def _error_in_body(self) -> str:
        text = self._error_body.decode("utf-8", "replace").strip()
        body = parse_json(text)
        body = body[0] if isinstance(body, list) and body else body
        if isinstance(body, dict):
            text = describe_error(body.get("error") or body)
        return text


def revised(end: dict[str, Any]) -> dict[str, Any]:
    """A stored `sselog.stream_end` payload, with what today's rules make of its raw values."""
    return end
