"""What spans need beyond a transcript: which call said what, and when each tool ran."""

from bisect import bisect_right
from collections import defaultdict, deque
from contextlib import suppress
from datetime import datetime, timedelta

from sselog.protocol.answer import Answer
from sselog.read.turns.branches import Branch
from sselog.read.turns.build import BuiltTurn
from sselog.read.turns.calls import Call
from sselog.read.turns.phases import PhaseBuilder
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.transcript import Step, ToolCall, TranscriptBuilder, _Part, _Placed

Times = tuple[datetime, datetime]


class Said(TranscriptBuilder):
    """Once finished, it also tells the stream of each step."""

    def __init__(self, turn: BuiltTurn) -> None:
        super().__init__(turn)
        self._streams: dict[int, str | None] = {}

    def stream_of(self, step: Step) -> StreamDraft | None:
        return self._turn.streams.get(self._streams.get(id(step)) or "")

    def agents_by_stream(self, steps: list[Step]) -> dict[str, Branch]:
        agents = (step.branch for step in steps if step.kind == "agent" and step.branch)
        owners = {id(row): agent for agent in agents for row in agent.streams}
        rows = ((name, id(stream.row)) for name, stream in self._turn.streams.items())
        return {name: owners[row] for name, row in rows if row in owners}

    def answers_by_stream(self) -> dict[str | None, list[Answer]]:
        found = defaultdict(list)
        for part in self._parts.values():
            found[part.stream].append(part.answer)
        return found

    def _steps_of(self, placed: dict[int, _Part], retried: set[StreamDraft]) -> list[_Placed]:
        steps = super()._steps_of(placed, retried)
        self._streams |= {id(step): placed[key[0]].stream for key, step in steps}
        return steps


class LoggedTimes(PhaseBuilder):
    """Of what the agent logged itself."""

    def tools(self) -> dict[str, deque[Times]]:
        """By the call's id, or else the tool's name."""
        found = defaultdict[str, deque[Times]](deque)
        for run in self._tools.values():
            found[run.id or run.name].append((run.start, run.end or run.start))
        return found

    def speech(self) -> list[Times]:
        return [(asked, said.last or asked) for asked, said in self._speech]


class ToolClock:
    """A tool ran when the agent logged it, or else from the call for it to the next request."""

    def __init__(
        self, logged: LoggedTimes, calls: list[Call], branches: dict[str, Branch],
        results: dict[str, set[str | None]],
    ) -> None:  # fmt: skip
        self._runs = logged.tools()
        self._requests: defaultdict[object, list[StreamDraft]] = defaultdict(list)
        for first in sorted((call[0] for call in calls), key=lambda each: each.number):
            self._requests[first.conversation].append(first)
            for tool in results.get(first.name, ()):
                self._requests[branches.get(first.name), tool].append(first)

    def times_of(
        self, call: ToolCall, asker: StreamDraft | None, branch: Branch | None, default: datetime
    ) -> tuple[Times, bool]:
        """And whether they were logged."""
        if runs := self._runs.get(call.id or "") or self._runs.get(call.name):
            return runs.popleft(), True
        if asker is None:
            return (default, default), False
        start = end_of(asker.ending)
        for key in (asker.conversation, (branch, call.id), (branch, call.name)):
            later = self._requests.get(key, [])
            if (at := bisect_right(later, asker.number, key=lambda each: each.number)) < len(later):
                return (start, later[at].row.time), False
        return (start, start), False


def end_of(stream: StreamDraft) -> datetime:
    return after(stream.row.time, stream.row.duration_ms)


def after(start: datetime, milliseconds: float | None) -> datetime:
    with suppress(OverflowError):
        return start + timedelta(milliseconds=milliseconds or 0)
    return start
