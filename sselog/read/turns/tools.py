"""Each use of a tool in a turn, and the totals of `turns --by tool`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_objects
from sselog.protocol.requests import new_messages, tool_results
from sselog.read.record import Record
from sselog.read.turns.logged_times import LoggedTimes
from sselog.read.turns.model import Turn, ms_between
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tool_clock import ToolClock
from sselog.read.turns.totals import Key, key_of, median_of, p95_of
from sselog.read.turns.transcript import ToolCall, TranscriptBuilder


class ToolUse(NamedTuple):
    """A tool call that the program was asked to run."""

    turn: Turn
    call: ToolCall
    agent: str | None
    asked_by: StreamDraft | None  # None if only the program's log calls show it
    duration_ms: float | None  # None without a result
    is_timed_by_logs: bool  # else it is the pause until the next request

    @property
    def result_bytes(self) -> int | None:
        result = self.call.result
        if result is None:
            return None
        hidden = fmt.HIDDEN_MARKER.fullmatch(result)
        return int(hidden[1]) if hidden else len(result.encode())


class ToolUseReader:
    """Finds a turn's tool calls and how long each took. Feed it the turn's records, in order."""

    def __init__(self, turn: BuiltTurn) -> None:
        self._turn, self._transcript, self._logged = turn, TranscriptBuilder(turn), LoggedTimes()
        self._results: dict[str, set[str | None]] = {}  # by stream: the tools that it answers

    def add(self, record: Record, stream: str | None) -> None:
        self._transcript.add(record, stream)
        self._logged.add(record, stream)
        if stream and record.event == fmt.STREAM_START:
            results = tool_results(new_messages(as_objects(record.payload.get("messages"))))
            self._results[stream] = {each.call_id or each.name for each in results}

    def finish(self) -> list[ToolUse]:
        row, steps = self._turn.row, self._transcript.finish().steps
        agents = {name: each for name, each in self._transcript.branches.items() if each.name}
        clock = ToolClock(self._logged.tools.values(), self._turn.calls, agents, self._results)
        uses = []
        for step in steps:
            if step.kind == "tool_call" and step.call and not step.retried:
                times, is_logged = clock.times_of(step.call, step.stream, step.branch, row.time)
                duration = None if step.call.result is None else ms_between(*times)
                uses.append(ToolUse(row, step.call, step.agent, step.stream, duration, is_logged))
        return uses


@dataclass(kw_only=True)
class ToolTotal:
    """The figures of one group of tool calls."""

    key: Key
    turns: int
    calls: int
    errors: int
    duration_ms: float
    median_ms: float | None
    p95_ms: float | None
    result_bytes: int

    def figures(self) -> Json:
        return {name: value for name, value in vars(self).items() if name != "key"}


def tool_totals(uses: Iterable[ToolUse], by: Sequence[str]) -> list[ToolTotal]:
    """Return the groups in order of first use. With no grouping, that is one for all."""
    groups: defaultdict[Key, list[ToolUse]] = defaultdict(list)
    for use in uses:
        model = use.asked_by.row.model if use.asked_by else use.turn.model
        own = {"tool": use.call.name, "agent": use.agent, "model": model}
        groups[tuple(own.get(name) or key_of(use.turn, name) for name in by)].append(use)
    return [_total(key, members) for key, members in groups.items()]


def _total(key: Key, uses: list[ToolUse]) -> ToolTotal:
    durations = [use.duration_ms for use in uses if use.duration_ms is not None]
    return ToolTotal(
        key=key,
        turns=len({id(use.turn) for use in uses}),
        calls=len(uses),
        errors=sum(use.call.is_error for use in uses),
        duration_ms=round(sum(durations), 3),
        median_ms=median_of(durations),
        p95_ms=p95_of(durations),
        result_bytes=sum(use.result_bytes or 0 for use in uses),
    )
