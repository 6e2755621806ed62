"""Groups a turn's streams into calls: one request to a model, with its retries.

A stream retries an earlier one that sent the same request and failed, whatever came between them.
Where the log has no fingerprints, only an SDK's retries are known, and the model has to stand for
the request.
"""

from collections import defaultdict
from collections.abc import Iterable

from sselog.read.turns.model import COMPLETE, Stream
from sselog.read.turns.streams import UNKNOWN_REQUEST, RequestKey, StreamDraft

Call = list[StreamDraft]  # its attempts, in order

_ANSWERED = (COMPLETE, "length", "refused")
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
        if stream.row.outcome not in _ANSWERED:
            unanswered[stream.request].append(call)
    return calls


def _take(unanswered: list[Call], stream: StreamDraft) -> Call | None:
    """The latest of these calls that the stream can be a retry of."""
    latest_first = range(len(unanswered))[::-1][:_MOST_CANDIDATES]
    attempt = stream.row.attempt
    if attempt > 1:
        earlier = [at for at in latest_first if unanswered[at][-1].row.attempt < attempt]
        fitting = [at for at in earlier if _had_failed(unanswered[at][-1], stream)]
        fitting = fitting or earlier  # the SDK's word counts, even if an end is lost
    else:  # An SDK counts only its own retries. A request that the program sends again is a first.
        fitting = [
            at
            for at in latest_first
            if unanswered[at][-1].request.fingerprint and _had_failed(unanswered[at][-1], stream)
        ]
    return unanswered.pop(fitting[0]) if fitting else None


def _had_failed(earlier: StreamDraft, stream: StreamDraft) -> bool:
    """By the time that the stream began."""
    if earlier.error_at is not None and earlier.error_at < (stream.start_at or 0):
        return True  # though its response may have been closed later
    return earlier.streams_begun <= stream.number and _is_failure(earlier.row)


def _is_failure(row: Stream) -> bool:
    if row.outcome == "abandoned":  # an answer that had begun may have been left on purpose
        return not row.events or (bool(row.dialect) and row.first_token_ms is None)
    return row.outcome in ("error", "truncated")
