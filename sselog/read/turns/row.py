"""Judges a whole turn, and gives its row.

An answer can be in a turn three times: in the stream that the program received, in its own log
calls, and in the stream that it served. Each figure comes from the first of these that has it.
"""

from datetime import datetime
from typing import NamedTuple

from sselog.format import MAIN, PLACED_BY, SIDE, SUB_AGENT
from sselog.read.pricing.charges import Charge, ReadersPrices
from sselog.read.turns.agent_reports import AgentReports
from sselog.read.turns.calls import Call, calls_of, find_fallbacks, has_failed
from sselog.read.turns.draft import TurnDraft
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.metering import turn_charges
from sselog.read.turns.model import (
    Stream,
    Turn,
    is_a_warm_up,
    is_from_a_model,
    ms_between,
    token_sums,
)
from sselog.read.turns.outcomes import (
    answering_calls,
    deciding_stream,
    first_token_and_stall,
    turn_outcome,
    wait_of,
)
from sselog.read.turns.persons_words import persons_words_in
from sselog.read.turns.purposes import assign_purposes
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tags import add_missing


class BuiltTurn(NamedTuple):
    """A turn's row, and what is needed to read the turn again."""

    key: TurnKey
    row: Turn
    calls: list[Call]
    streams: dict[str, StreamDraft]  # all with a record in it; some go on into another turn
    records: int  # how many it has that are not deltas
    lacks_past: bool  # its row could change with records from before those that were read
    uses_session: bool  # its row depends on the earlier turns of its session
    prompts: list[str | None]  # what to show for each user message; None if it was replaced
    prompted_at: datetime | None


def build_turn(draft: TurnDraft, prices: ReadersPrices) -> BuiltTurn | None:
    """Judge a turn's calls and make its row. Bookkeeping and warm-ups alone give None."""
    own = [stream for stream in draft.streams.values() if stream.turn == draft.key]
    own.sort(key=lambda stream: (stream.row.time, stream.number))
    prompts = _prompts_to_show(draft, own)
    prompt = prompts[-1] if prompts else None
    calls = calls_of([stream for stream in own if not stream.original])
    _judge_calls(calls, own, prompt)
    if not draft.times and all(is_a_warm_up(stream.row) for stream in own):
        return None
    for stream in own:
        add_missing(draft.tags, stream.tags or {})
    answering = answering_calls(calls)
    charges, reports_used = turn_charges(own, answering, *draft.reports)
    row = _row(draft, own, calls, answering, charges, prices)
    row.prompt = prompt
    lacks_past, uses_session = _dependence_on_the_past(draft, own, reports_used)
    prompted_at = draft.prompts.all[0].time if draft.prompts.all else None
    return BuiltTurn(
        draft.key, row, calls, draft.streams, draft.records, lacks_past, uses_session, prompts,
        prompted_at,
    )  # fmt: skip


def _prompts_to_show(draft: TurnDraft, streams: list[StreamDraft]) -> list[str | None]:
    """Return a text for each of the turn's prompts, or None for one that was replaced."""
    prompts = draft.prompts.all
    texts = [None if prompt.is_replaced else prompt.text for prompt in prompts]
    is_a_web_request = any(each.row.placed_by in ("request", "logged") for each in streams)
    if is_a_web_request and draft.prompts.last_is_from_a_request:
        texts[-1] = persons_words_in(streams, prompts[-1].text) or texts[-1]
    return texts


def _judge_calls(calls: list[Call], streams: list[StreamDraft], prompt: str | None) -> None:
    """Mark the fallbacks and the failed calls, and give every stream its purpose."""
    to_models = [call for call in calls if is_from_a_model(call[-1].ending.row)]
    find_fallbacks(to_models)
    assign_purposes(to_models, prompt)
    for call in to_models:
        call[-1].ending.row._is_failed_call = has_failed(call)
    for stream in streams:
        if stream.original:
            first = stream.original.row
            stream.row.purpose, stream.row.agent = first.purpose, first.agent


def _row(
    draft: TurnDraft,
    own: list[StreamDraft],
    calls: list[Call],
    answering: list[Call],
    charges: list[Charge],
    prices: ReadersPrices,
) -> Turn:
    streams = [stream.row for stream in own]
    attempts = [stream.row for call in answering for stream in call]
    deciding = deciding_stream(answering)
    outcome, error = turn_outcome(deciding, streams, draft.reports, draft.crash)
    if draft.was_interrupted:
        outcome, error = "aborted", None
    start, end = _start_and_end(draft, own)
    duration_ms, wait_ms = ms_between(start, end), wait_of(start, answering, draft.reports)
    first_token_ms, max_gap_ms = first_token_and_stall(start, attempts, draft.reports)
    run, pid, cwd, ver = draft.origin
    return Turn(
        time=start,
        sid=draft.key.sid,
        run=run,
        pid=pid,
        cwd=cwd,
        ver=ver,
        turn_id=draft.key.turn_id,
        user_msg_hash=draft.prompts.all[-1].hash if draft.prompts.all else draft.first_hash,
        prompt=None,
        placed_by=_placed_by(draft, streams),
        model=_model(draft, deciding, attempts, streams),
        outcome=outcome,
        error=error,
        stop_reason=deciding.stop_reason if deciding else None,
        retries=sum(len(call) - 1 + (call[0].row.attempt > 1) for call in calls),
        failed_calls=sum(stream._is_failed_call for stream in streams),
        failed_tools=len(draft.failed_tools),
        failed_agents=_count_failed_agents(calls),
        dropped=draft.dropped,
        first_token_ms=first_token_ms,
        max_gap_ms=max_gap_ms,
        duration_ms=duration_ms,
        wait_ms=wait_ms and min(wait_ms, duration_ms),  # They are taken on two clocks.
        tags=draft.tags,
        streams=streams,
        charges=charges,
        _key=draft.key,
        _prices=prices,
        **token_sums(charges),
    )


def _start_and_end(draft: TurnDraft, streams: list[StreamDraft]) -> tuple[datetime, datetime]:
    """Return when the turn's work began and ended, without what nobody waited for."""
    logged = draft.times or ()
    awaited = [each for each in streams if not _is_or_looks_like_a_warm_up(each)]
    if not (awaited or logged):
        awaited = streams
    # A served stream can begin long before its prompt, but a side call is part of the work.
    working = [each for each in awaited if each.row.purpose == SIDE or not draft.prompts.all]
    start = min([*logged[:1], *(each.row.time for each in working)])
    # A coding agent can make its side calls at any time while it waits for the next prompt.
    timely = [each for each in awaited if not _is_a_coding_agents_side_call(each.row)]
    return start, max([*logged, *(each.last for each in timely or awaited)])


def _is_a_coding_agents_side_call(stream: Stream) -> bool:
    return stream.placed_by == "agent" and stream.purpose == SIDE


def _is_or_looks_like_a_warm_up(stream: StreamDraft) -> bool:
    """Go by the writer's evidence, or in an older log by the stream's figures."""
    return bool(stream.question and stream.question.is_a_warm_up) or is_a_warm_up(stream.row)


def _placed_by(draft: TurnDraft, streams: list[Stream]) -> str | None:
    """Return the weakest of its calls' rules. An older log does not say which they were."""
    rules = [each.placed_by for each in streams if each.placed_by in PLACED_BY]
    if any(not prompt.is_from_a_request for prompt in draft.prompts.all):
        rules = [rule for rule in rules if rule == "guess"] or ["logged"]
    return max(rules, key=PLACED_BY.index, default=None)


def _model(
    draft: TurnDraft, deciding: Stream | None, attempts: list[Stream], streams: list[Stream]
) -> str | None:
    """Return the model that gave the answer, or else any that the turn names."""
    sources: list[Stream | AgentReports] = [*draft.reports, *attempts, *streams]
    if deciding and deciding.purpose in (MAIN, SUB_AGENT):
        sources = [deciding, *reversed(attempts), *sources]
    return next((each.model for each in sources if each.model is not None), None)


def _count_failed_agents(calls: list[Call]) -> int:
    """Count the sub-agents whose last call has failed."""
    last_calls = {call[0].agent.id: call for call in calls if call[0].agent}
    return sum(map(has_failed, last_calls.values()))


def _dependence_on_the_past(
    draft: TurnDraft, streams: list[StreamDraft], reports_used: tuple[AgentReports, ...]
) -> tuple[bool, bool]:
    """Return `lacks_past` and `uses_session` for `BuiltTurn`.

    The index builds most turns from their own records alone. These say when that is not enough.
    """
    uses_session = (
        not draft.is_numbered
        or any(reports.uses_session for reports in reports_used)
        or any(_may_repeat_another_turn(stream, draft) for stream in streams)
    )
    needs_its_run = not draft.is_numbered or any(each.lacks_earlier for each in reports_used)
    lacks_past = (
        draft.lacks_start
        or not all(stream.started for stream in streams)
        or (needs_its_run and not draft.run.is_seen_from_start)
        or (uses_session and draft.run.logged.lacks_earlier_run)
    )
    return lacks_past, uses_session


def _may_repeat_another_turn(stream: StreamDraft, draft: TurnDraft) -> bool:
    """Return whether the stream's answer may also be in another turn of its session."""
    if not stream.row.purpose:
        return False
    # A copy that began after its original was over may be of the next turn's answer instead.
    original = stream.original
    if original and (stream.method or stream.number < original.streams_begun):
        return False
    if stream.method is None:
        return not draft.prompts.all or draft.prompts.last_is_from_a_request
    return stream.method == "GET"
