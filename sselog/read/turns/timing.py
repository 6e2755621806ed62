"""How long a turn's user waited, by its streams or else by the agent's own reports."""

from datetime import datetime

from sselog.read.turns.agent_reports import AgentReports
from sselog.read.turns.calls import Call
from sselog.read.turns.model import MAIN, SIDE, Stream, known_max, ms_between


def first_token_and_stall(
    start: datetime, attempts: list[Stream], logged: AgentReports, streamed: AgentReports
) -> tuple[float | None, float | None]:
    if all(each.first_token_ms is None or each.purpose in (None, SIDE) for each in attempts):
        for reports in (logged, streamed):
            if reports.first_token:
                return ms_between(start, reports.first_token), reports.max_gap_ms
    firsts = (each.first_token_ms for each in attempts if each.first_token_ms is not None)
    return next(firsts, None), known_max(each.max_gap_ms for each in attempts)


def wait_of(
    start: datetime, answering: list[Call], logged: AgentReports, streamed: AgentReports
) -> float | None:
    """A conversation's answer is its last call: those before it asked for tools.

    A brief one beside a longer one is taken for a step towards that.
    """
    last_calls = list({call[-1].conversation: call[-1] for call in answering}.values())
    last_calls = [each for each in last_calls if not each.is_brief] or last_calls
    answers = [each if each.first_text_ms is not None else each.ending for each in last_calls]
    waits = [
        (each.row.time - start).total_seconds() * 1000 + each.first_text_ms
        for each in answers
        if each.first_text_ms is not None
    ]
    said = logged.first_text or streamed.first_text
    if said and not (waits and answers[0].row.purpose == MAIN):
        return ms_between(start, said)
    return round(max(0.0, min(waits)), 3) if waits else None
