"""Groups a turn's streams into calls: one request to a model, with its retries.

A stream retries an earlier one that sent the same request and failed, whatever came between them.
Where the log has no fingerprints, only a retry whose `attempt` says so is known, and the model has
to stand for the request.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sselog.read.turns.model import ANSWERED, Stream
from sselog.read.turns.streams import UNKNOWN_REQUEST, RequestKey, StreamDraft

Call = list[StreamDraft]  # its attempts, in order

_MOST_CANDIDATES = 64


def calls_of(oldest_first: Sequence[StreamDraft]) -> list[Call]:
    if all(stream.row.outcome in ANSWERED for stream in oldest_first):
        return [[stream] for stream in oldest_first]
    retry_of: dict[StreamDraft, StreamDraft] = {}
    # An SDK numbers its own retries, so they are certain and choose first. A request that the
    # program sends again is a first attempt.
    for by_sdk in (True, False):
        unanswered: defaultdict[RequestKey, list[StreamDraft]] = defaultdict(list)
        last_sent: dict[object, RequestKey] = {}
        for stream in oldest_first:
            if (stream.row.attempt > 1) == by_sdk:
                same, unknown = unanswered[stream.request], unanswered[UNKNOWN_REQUEST]
                if by_sdk and not same:  # on a new WebSocket, Codex spells out the history
                    same = unanswered[last_sent.get(stream.conversation, stream.request)]
                if earlier := _take(same, stream) or _take(unknown, stream):
                    retry_of[earlier] = stream
            last_sent[stream.conversation] = stream.request
            if stream.ending.row.outcome not in ANSWERED and stream not in retry_of:
                unanswered[stream.request].append(stream)
    retries = set(retry_of.values())
    return [list(_attempts(first, retry_of)) for first in oldest_first if first not in retries]


def _attempts(
    stream: StreamDraft | None, retry_of: dict[StreamDraft, StreamDraft]
) -> Iterator[StreamDraft]:
    while stream:
        yield stream
        stream = retry_of.get(stream)


def _take(unanswered: list[StreamDraft], stream: StreamDraft) -> StreamDraft | None:
    """The latest of these that the stream can be a retry of."""
    latest = {at: unanswered[at] for at in range(len(unanswered))[-_MOST_CANDIDATES:]}
    if (attempt := stream.row.attempt) > 1:
        lower = [at for at, each in latest.items() if each.row.attempt < attempt]
        # The SDK's word counts even where the log shows no failure, as when an end is lost.
        fitting = [at for at in lower if _had_failed(latest[at], stream)] or lower
    else:
        known = (at for at, each in latest.items() if each.request.fingerprint)
        fitting = [at for at in known if _had_failed(latest[at], stream)]
    return unanswered.pop(fitting[-1]) if fitting else None


def _had_failed(earlier: StreamDraft, stream: StreamDraft) -> bool:
    """By the time that the stream began."""
    if earlier.error_at is not None and earlier.error_at < (stream.start_at or 0):
        return True  # though its response may have been closed later
    return earlier.streams_begun <= stream.number and is_failure(earlier.row)


def is_failure(row: Stream) -> bool:
    if row.outcome == "abandoned":  # an answer that had begun may have been left on purpose
        return not row.events or (bool(row.dialect) and row.first_token_ms is None)
    return row.outcome in ("error", "truncated")
