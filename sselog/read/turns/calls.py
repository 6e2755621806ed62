"""Groups a turn's streams into calls, and finds the calls that stand in for failed ones.

This is the one place where retries and fallbacks are judged.

- A *retry* sends the same request as an earlier stream that failed, whatever came between them.
  Where the log has no fingerprints, only a retry whose `attempt` says so is known.
- A *fallback* asks the same as a failed call in another way, mostly of another model.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sselog.format import MAIN, SIDE
from sselog.read.turns.model import ANSWERED, Stream
from sselog.read.turns.streams import UNKNOWN_REQUEST, RequestKey, StreamDraft

Call = list[StreamDraft]  # its attempts, in order

_MOST_CANDIDATES = 64


def is_failure(row: Stream) -> bool:
    if row.outcome == "abandoned":  # An answer that had begun may have been left on purpose.
        return not row.events or (bool(row.dialect) and row.first_token_ms is None)
    return row.outcome in ("error", "truncated")


def has_failed(call: Call) -> bool:
    """Return whether the call gave no answer in the end."""
    last = call[-1].ending.row
    return last.outcome == "refused" or is_failure(last)


def calls_of(oldest_first: Sequence[StreamDraft]) -> list[Call]:
    """Group streams into calls, each with its attempts in order."""
    if all(stream.row.outcome in ANSWERED for stream in oldest_first):
        return [[stream] for stream in oldest_first]
    retry_of: dict[StreamDraft, StreamDraft] = {}
    # An SDK numbers its own retries, so they are certain and choose first. A request that the
    # program sends again is a first attempt.
    _find_retries(oldest_first, retry_of, by_sdk=True)
    _find_retries(oldest_first, retry_of, by_sdk=False)
    for stream in retry_of:
        stream.row._is_retried = True
    retries = set(retry_of.values())
    return [list(_attempts(first, retry_of)) for first in oldest_first if first not in retries]


def _find_retries(
    streams: Sequence[StreamDraft], retry_of: dict[StreamDraft, StreamDraft], *, by_sdk: bool
) -> None:
    """Add to `retry_of` the retries that an SDK made, or else those that the program made."""
    unanswered: defaultdict[RequestKey, list[StreamDraft]] = defaultdict(list)
    last_sent: dict[object, RequestKey] = {}
    for stream in streams:
        if (stream.row.attempt > 1) == by_sdk:
            same = unanswered[stream.request]
            if by_sdk and not same:  # On a new WebSocket, Codex spells out the history.
                same = unanswered[last_sent.get(stream.conversation, stream.request)]
            earlier = _take(same, stream) or _take(unanswered[UNKNOWN_REQUEST], stream)
            if earlier:
                retry_of[earlier] = stream
        last_sent[stream.conversation] = stream.request
        if stream.ending.row.outcome not in ANSWERED and stream not in retry_of:
            unanswered[stream.request].append(stream)


def _attempts(
    stream: StreamDraft | None, retry_of: dict[StreamDraft, StreamDraft]
) -> Iterator[StreamDraft]:
    while stream:
        yield stream
        stream = retry_of.get(stream)


def _take(unanswered: list[StreamDraft], stream: StreamDraft) -> StreamDraft | None:
    """Remove and return the latest of these that the stream can be a retry of."""
    latest = {at: unanswered[at] for at in range(len(unanswered))[-_MOST_CANDIDATES:]}
    if stream.row.attempt > 1:
        lower = [at for at, each in latest.items() if each.row.attempt < stream.row.attempt]
        # The SDK's word counts even where the log shows no failure, as when an end is lost.
        fitting = [at for at in lower if _had_failed(latest[at], stream)] or lower
    else:
        known = (at for at, each in latest.items() if each.request.fingerprint)
        fitting = [at for at in known if _had_failed(latest[at], stream)]
    return unanswered.pop(fitting[-1]) if fitting else None


def _had_failed(earlier: StreamDraft, stream: StreamDraft) -> bool:
    """Whether it had failed by the time that the stream began."""
    if earlier.error_at is not None and earlier.error_at < (stream.start_at or 0):
        return True  # Its response may have been closed later.
    return earlier.streams_begun <= stream.number and is_failure(earlier.row)


def find_fallbacks(calls: list[Call]) -> None:
    """Give the last attempt of each failed call its `fallback`, if it had one."""
    for at, call in enumerate(calls):
        if has_failed(call):
            following = calls[at + 1 : at + 1 + _MOST_CANDIDATES]
            stand_ins = (later[0] for later in following if _stands_in_for(call, later))
            call[-1].fallback = next(stand_ins, None)


def _stands_in_for(failed: Call, later: Call) -> bool:
    """Return whether the later call asks the same as the failed one, for the same agent."""
    last, first = failed[-1], later[0]
    began_afterwards = first.number >= last.streams_begun
    only_one_is_side_work = (first.declared == SIDE) != (last.declared == SIDE)
    if first.agent != last.agent or only_one_is_side_work or not began_afterwards:
        return False

    asked, asked_again, answer = last.question, first.question, later[-1]
    if asked is None or asked_again is None:  # Of streams that were handed over, little is known.
        return first.row.model != last.row.model and not answer.is_brief
    if first.conversation == last.conversation:
        return True
    if asked.whole_label is not None and asked.whole_label == asked_again.whole_label:
        return True

    both_send_the_prompt = first.declared == last.declared == MAIN
    if not (both_send_the_prompt or _are_equal(asked.prompt_label, asked_again.prompt_label)):
        return False
    if _are_equal(asked.instructions_label, asked_again.instructions_label):
        return True
    # Under other instructions, the same prompt can also be sent for a title or a check.
    if asked_again.has_tools and answer.has_text:
        return True
    return not (answer.is_brief or asked_again.asks_for_a_title)


def _are_equal(label: object, other: object) -> bool:
    """Compare two labels. Those that are unknown equal nothing."""
    return bool(label) and label == other


def superseded(calls: list[Call]) -> set[StreamDraft]:
    """Return the streams whose answers nobody got: those retried, replaced or asked for again."""
    found = {attempt for call in calls for attempt in call[:-1]}
    latest: dict[object, StreamDraft] = {}
    for call in calls:
        first, last = call[0], call[-1]
        if last.fallback:
            found.add(last)
        if first.question and first.question.asks_again and first.conversation in latest:
            found.add(latest[first.conversation])
        latest[first.conversation] = last
    return found
