"""A call gave no answer in the end, or one that was cut off at the token limit.

A failed call costs all its attempts. An answer that was cut off may still have been of use, so it
is only counted. A call that the person stopped is no failure.
"""

from collections.abc import Iterator

from sselog.findings.faults import ending_of, fault_of
from sselog.findings.finding import Incident, quoted
from sselog.findings.ledger import Whole
from sselog.findings.traffic import Request, Traffic
from sselog.format import SIDE
from sselog.read.turns.model import Stream, Turn


def find(traffic: Traffic) -> Iterator[Incident]:
    explained = set()
    for call in traffic.calls:
        last, turn = call[-1].draft.ending.row, call[-1].turn
        was_no_longer_needed = turn.outcome == "aborted" or last.purpose == SIDE
        was_stopped = last.outcome == "abandoned" and was_no_longer_needed
        if last._is_failed_call and not was_stopped:
            explained.add(turn._key)
            yield _of_a_failed_call(call, last)
        # A limit of a few tokens is set on purpose, for a probe or a label.
        elif last.outcome == "length" and last.purpose != SIDE and not call[-1].draft.is_brief:
            yield _incident(turn, last, "Answers were cut off by")
    for turn in traffic.turns:
        if turn.outcome == "error" and turn._key not in explained:
            yield _of_a_failed_turn(turn)


def _of_a_failed_call(call: list[Request], last: Stream) -> Incident:
    incident = _incident(call[-1].turn, last, "Calls failed because of")
    waited = (last.time - call[0].stream.time).total_seconds()
    incident.seconds = waited + (last.duration_ms or 0) / 1000
    incident.claims = [Whole(each) for each in call]
    incident.estimated = any(each.stream._billing.estimate for each in call)
    return incident


def _incident(turn: Turn, stream: Stream, opening: str) -> Incident:
    fault = fault_of(stream)
    return Incident(
        turn=turn,
        cause=fault.cause,
        headline=f"{opening} {fault.words}",
        evidence=f"A call to {stream.model or 'a model'} {ending_of(stream)}.",
        advice=fault.advice,
    )


def _of_a_failed_turn(turn: Turn) -> Incident:
    return Incident(
        turn=turn,
        cause="program",
        headline="Turns ended with an error, though no recorded call failed",
        evidence=f"One said {quoted(turn.error)}." if turn.error else "One gave no reason.",
        advice="Look in the program's own log, at the time of the example.",
    )
