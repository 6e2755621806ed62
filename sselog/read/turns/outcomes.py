"""What the person got: which calls speak for a turn, how it ended, and how long they waited."""

from datetime import datetime
from typing import NamedTuple

from sselog.format import MAIN, SIDE, SUB_AGENT
from sselog.read.turns.agent_reports import AgentReports
from sselog.read.turns.calls import Call
from sselog.read.turns.model import COMPLETE, UNFINISHED, Stream, known_max, ms_between

# From the best to the worst.
_OUTCOMES = (
    COMPLETE, "unknown", "length", "abandoned", "aborted", "refused", "truncated", "error",
    UNFINISHED,
)  # fmt: skip
# From the nearest to the person's answer to the furthest. The two in the middle are no model's.
_NEARNESS = (MAIN, SUB_AGENT, "served", "received", SIDE)


class Reports(NamedTuple):
    """The program's own `turn.*` events, by where they were."""

    logged: AgentReports
    streamed: AgentReports


def answering_calls(calls: list[Call]) -> list[Call]:
    """Return the main calls, or the nearest thing to them that the turn has."""

    def distance(call: Call) -> int:
        row = call[-1].row
        direction = "served" if row.direction == "served" else "received"
        return _NEARNESS.index(row.purpose or direction)

    nearest = min(map(distance, calls), default=0)
    return [call for call in calls if distance(call) == nearest]


def deciding_stream(answering: list[Call]) -> Stream | None:
    """Return the last attempt of the worst call that was not replaced. The latest wins a tie.

    Among streams that are no model's, an earlier one counts only while it is still running.
    """
    if not answering:
        return None
    *earlier, last = (call[-1] for call in answering)
    rows = [last.ending.row]
    for stream in reversed(earlier):
        row = stream.ending.row
        was_replaced = stream.fallback or row.outcome == "aborted"
        if row.outcome == UNFINISHED or (row.purpose and not was_replaced):
            rows.append(row)
    return max(rows, key=_badness)


def _badness(row: Stream) -> int:
    return _OUTCOMES.index(row.outcome if row.outcome in _OUTCOMES else "error")


def turn_outcome(
    deciding: Stream | None, streams: list[Stream], reports: Reports, crash: str | None
) -> tuple[str, str | None]:
    """Return the turn's outcome and its error. `crash` is how the web request failed, if it did.

    The program's word counts first, then its calls, and then what it served.
    """
    failed = _what_went_wrong(deciding, streams)
    outcome = reports.logged.ending or reports.streamed.ending
    if outcome is None:
        outcome = (failed or deciding).outcome if deciding else UNFINISHED
    nothing_else_explains_it = outcome == COMPLETE or deciding is None
    if crash and nothing_else_explains_it:
        return "error", crash
    if outcome == COMPLETE:
        return outcome, None
    if failed and failed.error:
        return outcome, failed.error
    return outcome, reports.logged.error or reports.streamed.error


def _what_went_wrong(deciding: Stream | None, streams: list[Stream]) -> Stream | None:
    """Return the stream that keeps the turn from being complete, if there is one."""
    if deciding is None or deciding.outcome != COMPLETE:
        return deciding
    running = [each for each in streams if (each.purpose, each.outcome) == (SUB_AGENT, UNFINISHED)]
    served = [each for each in streams if each.direction == "served"]
    return next((each for each in running + served[-1:] if each.outcome != COMPLETE), None)


def first_token_and_stall(
    start: datetime, attempts: list[Stream], reports: Reports
) -> tuple[float | None, float | None]:
    """Return the time to the first token and the longest pause after it, in milliseconds.

    They come from the answering streams, or else from the program's own events.
    """
    firsts = [each for each in attempts if each.first_token_ms is not None]
    if all(each.purpose in (None, SIDE) for each in firsts):
        for report in reports:
            if report.first_token:
                return ms_between(start, report.first_token), report.max_gap_ms
    stall = known_max(each.max_gap_ms for each in attempts)
    return firsts[0].first_token_ms if firsts else None, stall


def wait_of(start: datetime, answering: list[Call], reports: Reports) -> float | None:
    """Return the time to the answer's first text. A conversation's answer is its last call."""
    last_calls = {call[-1].conversation: call[-1] for call in answering}.values()
    answers = [each if each.first_text_ms is not None else each.ending for each in last_calls]
    waits = [
        (each.row.time - start).total_seconds() * 1000 + each.first_text_ms
        for each in answers
        if each.first_text_ms is not None
    ]
    said_at = reports.logged.first_text or reports.streamed.first_text
    a_main_call_spoke = bool(waits) and answers[0].row.purpose == MAIN
    if said_at and not a_main_call_spoke:
        return ms_between(start, said_at)
    return round(max(0.0, min(waits)), 3) if waits else None
