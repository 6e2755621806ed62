"""How one stream went: its counts, its timings and its outcome."""

from typing import Any, Literal

from sselog.format import CUT_MARKER, cut_marker, parse_json
from sselog.protocol.answer import ClientCalls, StreamedToolCall
from sselog.protocol.dialects import DIALECTS, Interpreter
from sselog.protocol.dialects.base import DECLINED, Piece, Usage, as_object, as_text, describe_error
from sselog.protocol.dialects.bedrock import counts_in, usage_of
from sselog.protocol.dialects.gemini import BLOCKED
from sselog.protocol.dialects.openai_responses import INCOMPLETE
from sselog.protocol.dialects.stop_reasons import OUTCOMES, UNKNOWN
from sselog.protocol.dialects.tasks import Speech
from sselog.protocol.endpoints import OTHER, SPEECH, WITHOUT_A_PROMPT, model_of
from sselog.protocol.estimates import filled_in, input_tokens_of, output_tokens_of
from sselog.protocol.http import Request
from sselog.protocol.sse import parse_block

# How the bytes stopped: the sender finished or broke off, the receiver left, or something failed.
Ending = Literal["eof", "broke off", "left", "failed"]

_DIALECTS = {dialect.name: dialect for dialect in DIALECTS}
_TOKENS = ("text", "reasoning", "refusal", "arguments")
# Measuring a long request takes time, and Anthropic reports its input in its first event.
_NEEDS_NO_INPUT_ESTIMATE = (*WITHOUT_A_PROMPT, "anthropic-messages")
_ERROR_BODY_KEPT = 64 * 2**10
_ERROR_TEXT_KEPT = 2000


class StreamSummary:
    """Give it a stream's events in order. Times are seconds on any one clock."""

    def __init__(self, began: float) -> None:
        self.interpreter = Interpreter()
        self.status: int | None = None
        self.model: str | None = None  # as requested
        self.input_estimate: int | None = None  # in tokens, from the request
        self.request_units: dict[str, int] = {}  # what is billed by, if nothing is reported
        self.expected: str | None = None  # the dialect of the request's path
        self.headers: dict[str, str] = {}  # of the response
        self.is_opaque = False  # its body is only counted, and ends with its bytes
        self.lacks_media = False  # an image or a sound was left out of what is stored
        self.is_a_poll = self.was_billed_earlier = self.may_be_billed_unread = False
        self.blind_spot: str | None = None  # why sselog itself did not see all of the response
        self.events = self.bytes = 0
        self.cut = False
        self.streamed = True
        self.text_is_json = False  # as far as its first piece shows
        self.began = self.last_event = began
        self._first_event: float | None = None
        self._first_token: float | None = None
        self._first_text: float | None = None
        self._max_gap = 0.0
        self._error_body = b""
        self._stopped_mid_event = False
        self._is_no_json = self._is_a_models_answer = False
        self._calls = ClientCalls()

    @property
    def _is_rejected(self) -> bool:
        return self.status is not None and self.status >= 300

    def note_request(self, request: Request, *, is_served: bool) -> None:
        self.model, self.expected = model_of(request.path, request.body), request.dialect
        if is_served:
            return
        self.is_a_poll, self._is_a_models_answer = request.is_a_poll, request.is_model_call
        self.may_be_billed_unread = request.may_be_billed_unread
        if request.dialect == SPEECH:
            self.request_units = {"characters": len(as_text(as_object(request.body).get("input")))}
        elif request.is_model_call and request.dialect not in _NEEDS_NO_INPUT_ESTIMATE:
            self.input_estimate = input_tokens_of(request.body)

    @property
    def tool_calls(self) -> list[StreamedToolCall]:
        """Those that the client is to run, as far as they have come."""
        return list(self._calls.calls.values())

    def add(self, name: str, data: Any, arrived: float) -> None:
        """Counts an event, given its parsed data."""
        pieces = self.interpreter.feed_parsed(name, data)
        if not self.events:
            self._first_event = arrived
        elif arrived - self.last_event > self._max_gap:
            self._max_gap = arrived - self.last_event
        self.last_event = arrived
        self.events += 1
        if pieces:
            self._take(pieces, arrived)
        elif _is_cut_past_reading(data):
            self.blind_spot = "an event was larger than max_event_bytes"

    def add_body(self, body: Any, arrived: float) -> None:
        """Takes the whole of a response that did not stream: its parsed JSON, else its text."""
        self.streamed, self.last_event = False, arrived
        if _is_cut_past_reading(body):
            self.blind_spot = "the response was too large"
            return
        self._take(self.interpreter.feed_body(body, self.expected), arrived)
        # Only a background response has its usage first in the answer to a poll.
        given = as_object(body)
        is_stored = given.get("object") == "response" and not given.get("background")
        self.was_billed_earlier = self.is_a_poll and is_stored
        if not isinstance(body, dict | list):
            self._stopped_mid_event = True
            self._is_no_json = as_text(body).lstrip()[:1] not in ("", "{", "[")

    def add_control(self, text: str) -> None:
        """Takes a block without data. llama.cpp reports a failure in a field named `error`."""
        for line in text.split("\n"):
            if line.startswith("error:"):
                said = line.removeprefix("error:").strip()
                self.interpreter.feed("error", said)

    def add_partial(self, text: str) -> None:
        """An unterminated last block is no event, but can still say how the stream ended."""
        block = parse_block(text)
        self._stopped_mid_event = block.data is not None
        if block.data is not None:  # some servers leave the blank line off their last event
            self.interpreter.feed(block.name, block.data)
        elif isinstance(body := parse_json(text), dict):  # or answer with an error in plain JSON
            self.interpreter.feed_parsed("", body)
        else:
            self.add_control(text)
            self.interpreter.feed_lines(text)

    def add_error_body(self, chunk: bytes) -> None:
        self.bytes += len(chunk)
        self._error_body += chunk[: _ERROR_BODY_KEPT - len(self._error_body)]

    def payload(
        self, ending: Ending, cause: str | None, ended: float, digest: str | None = None
    ) -> dict[str, Any]:
        """What `sselog.stream_end` holds."""
        self._settle(ending)
        dialect = self.interpreter.dialect
        outcome, error = self._outcome(ending, cause)
        if outcome == "complete" and self._is_a_models_answer and dialect.name is None:
            outcome, error = UNKNOWN, "the answer is in no format that sselog knows"
        if error and len(error) > _ERROR_TEXT_KEPT:
            error = error[:_ERROR_TEXT_KEPT] + cut_marker(len(error[_ERROR_TEXT_KEPT:].encode()))
        return {
            "outcome": outcome,
            "status": self.status,
            "model": dialect.model or self.model,
            "dialect": dialect.name or (OTHER if self.may_be_billed_unread else None),
            "streamed": self.streamed,
            "response_id": dialect.response_id,
            "service_tier": dialect.service_tier,
            "events": self.events,
            "bytes": self.bytes,
            "truncated": self.cut,
            "first_event_ms": self._since_request(self._first_event),
            "first_token_ms": self._since_request(self._first_token),
            "first_text_ms": self._since_request(self._first_text),
            "max_gap_ms": round(self._max_gap * 1000, 1) if self.events else None,
            "duration_ms": self._since_request(ended),
            "stop_reason": dialect.stop_reason,
            "usage": self._usage(),
            "raw_usage": self._raw_usage(),
            "error": error,
            "ending": ending,
            "digest": digest,
        } | self._rare_keys()

    def _settle(self, ending: Ending) -> None:
        """Take what the request and the response's headers say, now that the body is over."""
        if self.is_opaque and self.expected == SPEECH:
            self.interpreter.dialect = Speech()
        dialect = self.interpreter.dialect
        dialect.ended |= self.is_opaque and ending == "eof"
        if self.was_billed_earlier:
            dialect.raw_usage = None
        elif dialect.name and self.request_units:
            dialect.raw_usage = dialect.raw_usage or self.request_units
        elif not dialect.raw_usage:
            dialect.raw_usage = counts_in(self.headers) or None

    def _usage(self) -> Usage | None:
        in_headers = counts_in(self.headers)
        if in_headers and self.interpreter.dialect.raw_usage == in_headers:
            return usage_of({"outputTokens": 0} | in_headers)
        return self.interpreter.usage

    def _rare_keys(self) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        if self.was_billed_earlier:
            return {"billed_earlier": True}
        if self._is_rejected and not self.events:
            keys["error_body"] = self._error_body_text()
        if self.text_is_json:
            keys["text_is_json"] = True
        if choices := self.interpreter.dialect.unfinished_choices:
            keys["unfinished_choices"] = dict(choices)
        if self.lacks_media or self.is_opaque:
            keys["body_left_out"] = True
        if estimate := self._estimate():
            keys["estimated_usage"] = estimate
        return keys

    def _estimate(self) -> Usage | None:
        """A provider bills for an answer that it has begun, whether or not it gives the count."""
        dialect = self.interpreter.dialect
        was_cut_off = self.events and not (dialect.ended or dialect.error)
        has_begun = dialect.deltas or was_cut_off
        if not (dialect.counts_tokens and has_begun) or self._is_rejected:
            return None
        written = output_tokens_of(dialect.answer_size, dialect.deltas)
        has_ended = dialect.ended or dialect.stop_reason is not None
        return filled_in(self._usage(), self.input_estimate, written, has_ended=has_ended)

    def _take(self, pieces: list[Piece], arrived: float) -> None:
        self._calls.add(pieces)
        for piece in pieces:
            if piece.kind != "result":
                self.interpreter.dialect.measure(piece.text)
        if self._first_token is None and any(
            piece.kind in _TOKENS and not piece.by_provider for piece in pieces
        ):
            self._first_token = arrived
        if self._first_text is None and any(piece.kind in ("text", "refusal") for piece in pieces):
            self._first_text = arrived
            text = "".join(piece.text for piece in pieces if piece.kind == "text")
            self.text_is_json = text.lstrip().startswith(("{", "```json"))
            self.interpreter.dialect.wants_content = False

    def _raw_usage(self) -> dict[str, Any] | None:
        """Searches that are reported apart from it join it, under Anthropic's keys for them."""
        dialect = self.interpreter.dialect
        billed = {tool: count for tool, count in dialect.billed_tools.items() if count}
        if billed and dialect.raw_usage:
            return {"server_tool_use": billed} | dialect.raw_usage
        return dialect.raw_usage

    def _since_request(self, moment: float | None) -> float | None:
        return None if moment is None else round((moment - self.began) * 1000, 1)

    def _outcome(self, ending: Ending, cause: str | None) -> tuple[str, str | None]:
        dialect = self.interpreter.dialect
        if self._is_rejected:
            detail = dialect.error or self._error_in_body()
            return "error", f"HTTP {self.status}" + (f": {detail}" if detail else "")
        if dialect.error:
            return "error", dialect.error
        if dialect.ended:  # clients stop reading at the last event, so how is no matter
            if dialect.outcome != "complete":
                return dialect.outcome, dialect.why
            return ("refused", DECLINED) if dialect.declined else ("complete", None)
        if ending == "failed":
            return "error", cause
        if self._may_have_missed_the_end(ending):
            return UNKNOWN, f"sselog could not read how it ended: {self.blind_spot}"
        if ending == "left":
            return "abandoned", None
        if self._is_no_json:
            return "error", "the response is not JSON"
        expects_ending = dialect.name or (self.expected and not self.events)
        return (
            "truncated"
            if expects_ending or self._stopped_mid_event or ending != "eof"
            else "complete",
            None,
        )

    def _may_have_missed_the_end(self, ending: Ending) -> bool:
        """A stream that is no model's has no last event to miss: it ends with its bytes."""
        if self.blind_spot is None or ending == "broke off":
            return False
        return bool(self.expected or self.interpreter.dialect.name) or not self.events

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


def _is_cut_past_reading(data: Any) -> bool:
    """Return whether a size limit has left JSON without its structure."""
    if isinstance(data, str):
        return CUT_MARKER.search(data[-64:]) is not None
    return isinstance(data, dict) and "sselog.cut" in data


def revised(end: dict[str, Any]) -> dict[str, Any]:
    """A stored `sselog.stream_end` payload, with what today's rules make of its raw values."""
    end = _with_doubtful_reason_judged(end)
    if "streamed" in end or (known := _DIALECTS.get(as_text(end.get("dialect")))) is None:
        return end
    dialect, end = known(), dict(end)
    dialect.model = as_text(end.get("model"))
    if (raw := as_object(end.get("raw_usage"))) and (usage := dialect.usage(raw)):
        counted = {key: count for key, count in usage.items() if count is not None}
        end["usage"] = as_object(end.get("usage")) | counted
    outcome, error = end.get("outcome"), as_text(end.get("error"))
    reason = error.removeprefix(INCOMPLETE) if error else as_text(end.get("stop_reason"))
    if outcome == "error" and error.startswith(BLOCKED):
        end["outcome"] = "refused"
    elif reason in OUTCOMES and (outcome == "complete" or error.startswith(INCOMPLETE)):
        dialect.stop(reason)
        end |= {"outcome": dialect.outcome, "error": dialect.error or dialect.why}
    return end


def _with_doubtful_reason_judged(end: dict[str, Any]) -> dict[str, Any]:
    """Older logs call a stream complete if their writer did not know its stop reason."""
    reason = as_text(end.get("stop_reason"))
    if not reason or end.get("outcome") != "complete":
        return end
    outcome = OUTCOMES.get(reason, UNKNOWN)
    if outcome == "error":
        return end | {"outcome": outcome, "error": reason}
    return end | {"outcome": outcome} if outcome == UNKNOWN else end
