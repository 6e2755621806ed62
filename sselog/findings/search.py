"""Runs every kind of finding over some turns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Unpack

from sselog.findings.finding import Finding, Incident, Merger
from sselog.findings.gather import gather
from sselog.findings.kinds import (
    cache_miss,
    failures,
    large_result,
    loop,
    quota,
    retries,
    slow_tool,
    stall,
    tool_errors,
    unused_tools,
)
from sselog.findings.ledger import Ledger
from sselog.findings.traffic import Traffic
from sselog.read.api import opened
from sselog.read.files.discover import Paths
from sselog.read.files.scan import Logs
from sselog.read.filters import FilterKeywords
from sselog.read.index.select import select_by_id, select_turns
from sselog.read.turns.model import Turn

_TURNS_AT_ONCE = 5000  # This bounds the memory, but a session is never split.
_LEAST_DOLLARS = 0.001


class Kind(NamedTuple):
    """One kind of finding."""

    name: str
    find: Callable[[Traffic], Iterable[Incident]]
    looks_for: str
    is_only_about_money: bool = False  # so it is no finding where it cost next to nothing


# Where two kinds claim the same dollar, the earlier one gets it.
KINDS = (
    Kind("retries", retries.find, "retries"),
    Kind("failures", failures.find, "failed calls"),
    Kind("loop", loop.find, "loops"),
    Kind("cache_miss", cache_miss.find, "cache misses", is_only_about_money=True),
    Kind("large_result", large_result.find, "large results", is_only_about_money=True),
    Kind("unused_tools", unused_tools.find, "unused tools", is_only_about_money=True),
    Kind("stall", stall.find, "stalls"),
    Kind("slow_tool", slow_tool.find, "slow tools"),
    Kind("tool_errors", tool_errors.find, "failing tools"),
    Kind("quota", quota.find, "rate limits"),
)


@dataclass
class Search:
    """The findings, and how much was looked at."""

    findings: list[Finding]
    turns: int
    calls: int
    tool_calls: int
    calls_without_request: int


def why(
    path: Paths = None, id: str | None = None, **filters: Unpack[FilterKeywords]
) -> list[Finding]:
    """Return what cost money or time in the selected turns, the dearest first.

    `id` is that of a session or a turn, as `sselog show` takes it.
    """
    with opened(path, filters) as (logs, whole):
        turns = select_turns(logs, whole) if id is None else select_by_id(logs, whole, id)
        return search(logs, turns).findings


def search(logs: Logs, turns: list[Turn]) -> Search:
    merger, seen = Merger(), Counter[str]()
    for batch in _in_batches(turns):
        traffic, ledger = gather(logs, batch), Ledger()
        for kind in KINDS:
            for incident in kind.find(traffic):
                merger.add(kind.name, incident, ledger.dollars_for(incident.claims))
        seen["calls"] += len(traffic.calls)
        seen["tool_calls"] += sum(map(len, traffic.tool_uses))
        seen["without_request"] += sum(not call[-1].body for call in traffic.calls)
    findings = [finding for finding in merger.finish() if not _is_negligible(finding)]
    return Search(findings, len(turns), seen["calls"], seen["tool_calls"], seen["without_request"])


def _is_negligible(finding: Finding) -> bool:
    kind = next(kind for kind in KINDS if kind.name == finding.kind)
    is_cheap = finding.dollars is not None and finding.dollars < _LEAST_DOLLARS
    return is_cheap and kind.is_only_about_money


def _in_batches(turns: list[Turn]) -> Iterator[list[Turn]]:
    sessions: defaultdict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        sessions[turn.sid].append(turn)
    batch: list[Turn] = []
    for of_session in sessions.values():
        batch += of_session
        if len(batch) >= _TURNS_AT_ONCE:
            yield batch
            batch = []
    if batch:
        yield batch
