"""Which of a turn's calls speak for it, and which of those decides its outcome."""

from sselog.read.turns.agent_reports import AgentReports
from sselog.read.turns.calls import Call, is_failure
from sselog.read.turns.model import COMPLETE, MAIN, SIDE, SUB_AGENT, UNFINISHED, Stream
from sselog.read.turns.streams import StreamDraft

# An outcome that is not here is as bad as an error.
_BADNESS = {
    COMPLETE: 0, "unknown": 1, "length": 2, "abandoned": 3, "refused": 4, "truncated": 5,
    UNFINISHED: 7,
}  # fmt: skip
_AS_AN_ERROR = 6
# From the answer, by purpose. Streams that are no model's go by whether they were served.
_DISTANCES = {MAIN: 0, SUB_AGENT: 1, True: 2, False: 3, SIDE: 4}
_MOST_FALLBACKS = 64


def turn_outcome(
    deciding: Stream | None, streams: list[Stream], logged: AgentReports, streamed: AgentReports
) -> tuple[str, str | None]:
    """With its error. The agent's word counts first, then its calls, then what it served."""
    failed = deciding if deciding and deciding.outcome != COMPLETE else None
    if deciding and not failed:
        running = [e for e in streams if e.purpose == SUB_AGENT and e.outcome == UNFINISHED]
        served = [stream for stream in streams if stream.direction == "served"]
        failed = next((e for e in running + served[-1:] if e.outcome != COMPLETE), None)
    outcome = failed.outcome if failed else COMPLETE if deciding else UNFINISHED
    outcome = logged.ending or streamed.ending or outcome
    error = (failed.error if failed else None) or logged.error or streamed.error
    return outcome, None if outcome == COMPLETE else error


def answering_calls(calls: list[Call]) -> list[Call]:
    """The main calls, or the nearest thing to them that the turn has."""

    def distance(call: Call) -> int:
        row = call[-1].row
        return _DISTANCES[row.purpose or row.direction == "served"]

    if len(calls) < 2:
        return calls
    least = min(map(distance, calls))
    return [call for call in calls if distance(call) == least]


def deciding_stream(answering: list[Call]) -> Stream | None:
    """The last attempt of the worst call. Among streams that are no model's, just the last."""
    ends = [call[-1].ending for call in answering]
    if all(each.row.outcome == COMPLETE for each in ends):
        return ends[-1].row if ends else None
    last = ends[-1]
    rows = [
        each.row
        for each in ends[:-1]
        if each.row.outcome == UNFINISHED or (each.row.purpose and not _fell_back(each, ends))
    ]
    return max([last.row, *rows[::-1]], key=lambda row: _BADNESS.get(row.outcome, _AS_AN_ERROR))


def _fell_back(failed: StreamDraft, ends: list[StreamDraft]) -> bool:
    """Whether the same was asked again afterwards, of another model or in another form."""
    later = (each for each in ends[-_MOST_FALLBACKS:] if each.number >= failed.streams_begun)
    return is_failure(failed.row) and any(_asks_again(each, failed) for each in later)


def _asks_again(later: StreamDraft, failed: StreamDraft) -> bool:
    if failed.question is not None and later.question == failed.question:
        return True
    # A title can be asked for with the same prompt, under other instructions, or as a tool call.
    could_be_a_title = later.is_brief and not (later.has_tools and later.has_text)
    is_an_answer = later.row.outcome == COMPLETE and not could_be_a_title
    same_prompt = failed.may_answer_prompt and later.may_answer_prompt
    is_known = not (failed.is_unexplained and later.request.model == failed.request.model)
    return is_an_answer and same_prompt and is_known


def has_failed(row: Stream) -> bool:
    return row.outcome == "refused" or is_failure(row)
