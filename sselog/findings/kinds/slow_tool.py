"""A tool took 30 seconds or more. One that waits for a sub-agent or asks the person is left out.

Unless the program logs its tools, the time is the pause before the next request. That is an
estimate: it also holds any wait for approval, and tools that were asked for together share it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from sselog.findings.finding import Incident, excerpt
from sselog.findings.traffic import Traffic
from sselog.format import SUB_AGENT
from sselog.read.turns.tool_clock import after, end_of
from sselog.read.turns.tools import ToolUse
from sselog.units import format_duration

_LEAST_SECONDS = 30
_ASKS_THE_PERSON = re.compile(r"ask_?(user|human)|question|user_?input|plan_?mode", re.IGNORECASE)


def find(traffic: Traffic) -> Iterator[Incident]:
    together: defaultdict[object, list[ToolUse]] = defaultdict(list)
    for uses in traffic.tool_uses:
        for use in uses:
            if (use.duration_ms or 0) >= _LEAST_SECONDS * 1000:
                together[id(use) if use.is_timed_by_logs else use.asked_by].append(use)
    for uses in together.values():
        if any(_ASKS_THE_PERSON.search(use.call.name) or _awaits_an_agent(use) for use in uses):
            continue
        first, name = uses[0], " or ".join(sorted({use.call.name for use in uses}))
        seconds = (first.duration_ms or 0) / 1000
        arguments = excerpt(first.call.arguments_raw) or "it had no arguments."
        doubt = "" if first.is_timed_by_logs else ", with any wait for approval"
        yield Incident(
            turn=first.turn,
            cause=name,
            headline=f"The tool {name} was slow",
            evidence=f"One call took {format_duration(seconds)}{doubt}: {arguments}",
            advice="Give it a time limit or less to do, or run it in the background.",
            seconds=seconds,
            estimated=not first.is_timed_by_logs,
        )


def _awaits_an_agent(use: ToolUse) -> bool:
    """Return whether another sub-agent was at work while the tool ran."""
    if use.asked_by is None:
        return False
    start = end_of(use.asked_by)
    end = after(start, use.duration_ms)
    return any(
        stream.time < end and after(stream.time, stream.duration_ms) > start
        for stream in use.turn.streams
        if stream.purpose == SUB_AGENT and stream.agent != use.agent
    )
