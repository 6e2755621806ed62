"""Groups a turn's streams into calls: one request to a model, with its retries.

A stream retries an earlier one that sent the same request and did not complete, whatever came
between them. Where the log has no fingerprints, the model has to stand for the request.
"""

from collections import defaultdict
from collections.abc import Iterable

from sselog.read.turns.model import COMPLETE
from sselog.read.turns.streams import UNKNOWN_REQUEST, RequestKey, StreamDraft

Call = list[StreamDraft]  # its attempts, in order

_BROKEN = ("error", "truncated", "abandoned")
_MOST_CANDIDATES = 64


def calls_of(oldest_first: Iterable[StreamDraft]) -> list[Call]:
    calls: list[Call] = []
    unanswered: defaultdict[RequestKey, list[Call]] = defaultdict(list)
    for stream in oldest_first:
        call = _take(unanswered[stream.request], stream) or _take(
            unanswered[UNKNOWN_REQUEST], stream
        )
        if call is None:
            calls.append(call := [])
        call.append(stream)
        if stream.row.outcome != COMPLETE:
            unanswered[stream.request].append(call)
    return calls


def _take(unanswered: list[Call], stream: StreamDraft) -> Call | None:
    """The latest of these calls that the stream can be a retry of."""
    for at in reversed(range(len(unanswered))[-_MOST_CANDIDATES:]):
        if _is_retry(stream, unanswered[at][-1]):
            return unanswered.pop(at)
    return None


def _is_retry(stream: StreamDraft, earlier: StreamDraft) -> bool:
    if stream.row.attempt > 1:
        return earlier.row.attempt < stream.row.attempt
    # An SDK counts only its own retries. When the program sends a request again, that is a first.
    had_failed = earlier.row.outcome in _BROKEN and earlier.streams_begun <= stream.number
    return had_failed and bool(earlier.request.fingerprint)
