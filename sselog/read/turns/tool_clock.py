"""Works out when a turn's calls ended and when its tools ran."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from sselog.read.turns.branches import Branch
from sselog.read.turns.calls import Call
from sselog.read.turns.logged_times import ToolRun
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.transcript import ToolCall

Times = tuple[datetime, datetime]


class ToolClock:
    """Gives each tool call its start and its end.

    A tool ran when the agent logged it, or else from the end of the call that asked for it to the
    next request.
    """

    def __init__(
        self, logged: Iterable[ToolRun], calls: list[Call], branches: dict[str, Branch],
        results: dict[str, set[str | None]],
    ) -> None:  # fmt: skip
        self._runs = defaultdict[str, deque[Times]](deque)  # by the call's id, or the tool's name
        for run in logged:
            self._runs[run.id or run.name].append((run.start, run.end or run.start))
        self._requests: defaultdict[object, list[StreamDraft]] = defaultdict(list)
        for first in sorted((call[0] for call in calls), key=lambda each: each.number):
            self._requests[first.conversation].append(first)
            for tool in results.get(first.name, ()):
                self._requests[branches.get(first.name), tool].append(first)

    def times_of(
        self, call: ToolCall, asker: StreamDraft | None, branch: Branch | None, default: datetime
    ) -> tuple[Times, bool]:
        """Return the start and the end of a tool's run, and whether those were logged."""
        if runs := self._runs.get(call.id or "") or self._runs.get(call.name):
            return runs.popleft(), True
        if asker is None:
            return (default, default), False
        start = end_of(asker.ending)
        for key in (asker.conversation, (branch, call.id), (branch, call.name)):
            later = self._requests.get(key, [])
            at = bisect_right(later, asker.number, key=lambda each: each.number)
            if at < len(later):
                return (start, later[at].row.time), False
        return (start, start), False


def end_of(stream: StreamDraft) -> datetime:
    return after(stream.row.time, stream.row.duration_ms)


def after(start: datetime, milliseconds: float | None) -> datetime:
    with suppress(OverflowError):
        return start + timedelta(milliseconds=milliseconds or 0)
    return start
