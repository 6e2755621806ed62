"""A call was answered only after failed attempts, which took a second or more, or were billed.

It costs the time from the first attempt to the last, and what the failed ones were billed. A call
that was never answered counts under failures.
"""

from collections.abc import Iterator

from sselog.findings.faults import ending_of, fault_of
from sselog.findings.finding import Incident
from sselog.findings.ledger import Whole
from sselog.findings.traffic import Traffic
from sselog.units import counted, format_duration

_LEAST_SECONDS = 1


def find(traffic: Traffic) -> Iterator[Incident]:
    for *failed, last in traffic.calls:
        if not failed or last.draft.ending.row._is_failed_call:
            continue
        first = failed[0].stream
        seconds = (last.stream.time - first.time).total_seconds()
        was_billed = any(each.tokens("input") or each.stream._billing.estimate for each in failed)
        if seconds < _LEAST_SECONDS and not was_billed:
            continue
        fault = fault_of(first)
        yield Incident(
            turn=last.turn,
            cause=fault.cause,
            headline=f"Calls were sent again because of {fault.words}",
            evidence=f"One lost {format_duration(seconds)} to "
            f"{counted(len(failed), 'failed attempt')}. The first {ending_of(first)}.",
            advice=fault.advice,
            claims=[Whole(each) for each in failed],
            seconds=seconds,
            estimated=any(each.stream._billing.estimate for each in failed),
        )
