"""Why an attempt at a call failed, for retries and failures alike."""

from typing import NamedTuple

from sselog.findings.finding import quoted
from sselog.read.turns.content import is_hidden
from sselog.read.turns.endings import reason_of
from sselog.read.turns.model import Stream


class Fault(NamedTuple):
    """A cause, what it means, and what to do about it."""

    cause: str
    words: str
    advice: str


_FAULTS = {
    fault.cause: fault
    for fault in (
        Fault("rate_limit", "a rate limit", "Send fewer calls at once, or ask for a higher limit."),
        Fault("overloaded", "an overloaded provider", "Fall back to another model or region."),
        Fault(
            "server_error", "the provider's error", "Retry, and then fall back to another model."
        ),
        Fault("auth", "a refused key", "Check the key, its permissions and the account's credit."),
        Fault("too_long", "too long a request", "Trim or compact the history before it is full."),
        Fault("bad_request", "a bad request", "Correct the request. No retry will help."),
        Fault("timeout", "a timeout", "Stream long answers, or raise the client's timeout."),
        Fault(
            "connection", "a failed connection", "Check the base URL, the proxy and the network."
        ),
        Fault("truncated", "a stream that broke off", "Retry a stream that lacks its last event."),
        Fault("refused", "a refusal", "Reword the prompt, and handle a refusal in the program."),
        Fault("length", "the token limit", "Raise the limit on output, or ask for less."),
        Fault(
            "abandoned", "a client that gave up", "Check the client's timeout, and what cancels."
        ),
        Fault("error", "an error", "Read the provider's message in the example."),
    )
}
_BY_STATUS = {
    401: "auth", 402: "auth", 403: "auth", 408: "timeout", 413: "too_long", 429: "rate_limit",
    503: "overloaded", 504: "timeout", 529: "overloaded",
}  # fmt: skip
# An error inside a stream comes with the status 200, so only its words are left.
_BY_WORDS = {
    "too_long": ("context_length", "context length", "context window", "prompt is too long"),
    "rate_limit": ("rate_limit", "rate limit"),
    "overloaded": ("overloaded",),
    "timeout": ("timeout", "timed out"),
    "server_error": ("server_error", "api_error"),
    "connection": ("connect", "protocolerror", "readerror"),
}


def fault_of(stream: Stream) -> Fault:
    return _FAULTS[_cause_of(stream)]


def _cause_of(stream: Stream) -> str:
    status, error = stream.status or 0, (stream.error or "").lower()
    if stream.outcome != "error" and stream.outcome in _FAULTS:
        return stream.outcome
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if status >= 500:
        return "server_error"
    named = (cause for cause, words in _BY_WORDS.items() if any(each in error for each in words))
    cause = next(named, "error")
    return "bad_request" if status >= 400 and cause != "too_long" else cause


def ending_of(stream: Stream) -> str:
    """Return a clause on how it ended, in the provider's words if the log has them."""
    reason = reason_of(stream)
    if reason and not is_hidden(reason):
        return f"ended with {quoted(reason)}"
    if (stream.status or 0) >= 300:
        return f"ended with HTTP {stream.status}"
    if stream.outcome == "length" and stream.usage and stream.usage["output_tokens"]:
        return f"was cut off at {stream.usage['output_tokens']:,} tokens"
    return f"stopped after {stream.events or 0:,} events"
