"""Where a turn's time went: into answers, each with its wait and its stalls, and into tools.

An answer is a tapped stream or, in a turn without one, a run of logged speech. A tool runs from
its logged call to its logged result. If only the result is logged, it has run since whatever
came before. If neither is, it fills the pause between a model's call and the next request.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_objects
from sselog.protocol.requests import tool_results
from sselog.read.record import Record
from sselog.read.turns.logged import LoggedEvents, is_speech
from sselog.read.turns.model import COMPLETE, Stream, Turn, is_from_a_model, ms_between
from sselog.read.turns.transcript import Transcript

STALL_MS = 1000

Phase = Json  # times are milliseconds since the turn began


@dataclass(slots=True)
class _Activity:
    """The times of the events of one stream, or of one run of speech."""

    first: datetime | None = None
    last: datetime | None = None
    stalls: list[tuple[datetime, datetime]] = field(default_factory=list)

    def add(self, time: datetime) -> None:
        if self.last is None:
            self.first = self.last = time
        elif time > self.last:
            if (time - self.last).total_seconds() * 1000 >= STALL_MS:
                self.stalls.append((self.last, time))
            self.last = time


@dataclass(slots=True)
class _ToolRun:
    id: str | None
    name: str
    start: datetime
    end: datetime | None = None


class PhaseBuilder:
    """Feed it one turn's records, in order."""

    def __init__(self) -> None:
        self._streams: defaultdict[str, _Activity] = defaultdict(_Activity)
        self._carry_results: set[str] = set()  # streams whose request told the model of a result
        self._speech: list[tuple[datetime, _Activity]] = []  # each with the start of its wait
        self._is_speaking = False
        self._logged = LoggedEvents()
        self._tools: dict[str, _ToolRun] = {}
        self._running = 0  # tools
        self._idle_since: datetime | None = None

    def add(self, record: Record, stream: str | None) -> None:
        event, time = record.event, record.time
        if event == fmt.USER_MESSAGE or (stream and event == fmt.STREAM_END):
            self._idle_since, self._is_speaking = time, False
        elif stream is None:
            if event.startswith("turn."):
                self._add_logged(record)
        elif event == fmt.STREAM_START:
            if tool_results(as_objects(record.payload.get("messages"))[-1:]):
                self._carry_results.add(stream)
        elif not event.startswith(fmt.RESERVED_PREFIX):
            self._streams[stream].add(time)

    def finish(self, said: Transcript, streams: dict[str, Stream]) -> list[Phase]:
        turn = said.turn
        answers = {name: self._of_stream(turn, name, row) for name, row in streams.items()}
        phases = list(answers.values())
        if all(phase["first"] is None for phase in phases):
            phases += [_of_speech(turn, *each) for each in self._speech]
        names = {call.id: call.name for call in said.tool_calls if call.id}
        tools = [_of_tool(turn, run, names) for run in self._tools.values()]
        models = [name for name, row in streams.items() if is_from_a_model(row)]
        for earlier, later in pairwise(sorted(models, key=lambda name: streams[name].time)):
            start, end = answers[earlier]["end"], answers[later]["start"]
            called = "tool" in (streams[earlier].stop_reason or "") or later in self._carry_results
            if (
                called
                and streams[earlier].outcome == COMPLETE
                and start < end
                and not any(tool["start"] < end and start < tool["end"] for tool in tools)
            ):
                phases.append({"kind": "tool", "name": None, "start": start, "end": end})
        return sorted(phases + tools, key=lambda phase: phase["start"])

    def _add_logged(self, record: Record) -> None:
        time = record.time
        if is_speech(record.event):
            self._speak(time)
            return
        _, pieces = self._logged.feed(record.event, record.payload)
        has_result = any(piece.kind == "result" for piece in pieces)
        for piece in pieces:
            if piece.kind == "call":
                start = (self._idle_since or time) if has_result else time
                if not (has_result or self._is_speaking or self._running):
                    self._speak(time)  # the call is the answer that was waited for
                self._tools[piece.call] = _ToolRun(piece.call_id, piece.text, start)
                self._running, self._is_speaking = self._running + 1, False
            elif piece.kind == "result" and (run := self._tools.get(piece.call)) and not run.end:
                run.end = self._idle_since = time
                self._running, self._is_speaking = self._running - 1, False

    def _speak(self, time: datetime) -> None:
        if not self._is_speaking:
            self._speech.append((self._idle_since or time, _Activity()))
        self._speech[-1][1].add(time)
        self._idle_since, self._is_speaking = time, True

    def _of_stream(self, turn: Turn, name: str, row: Stream) -> Phase:
        began = (row.time - turn.time).total_seconds() * 1000  # below 0 if served before the prompt
        wait = row.first_token_ms
        if wait is None and not row.dialect:
            wait = row.first_event_ms
        first = None if wait is None else max(0, round(began + wait))
        return {
            "kind": "served" if row.direction == "served" else "stream",
            "name": row.model,
            "start": max(0, round(began)),
            "first": first,
            "end": max(first or 0, round(began + (row.duration_ms or 0))),
            "stalls": [] if first is None else _stalls(turn, self._streams[name], first),
            "outcome": row.outcome,
            "attempt": row.attempt,
        }


def _of_speech(turn: Turn, asked: datetime, speech: _Activity) -> Phase:
    first = _offset(turn, speech.first or asked)
    return {
        "kind": "speech",
        "name": turn.model,
        "start": min(first, _offset(turn, asked)),
        "first": first,
        "end": _offset(turn, speech.last or asked),
        "stalls": _stalls(turn, speech, first),
    }


def _of_tool(turn: Turn, run: _ToolRun, names: dict[str, str]) -> Phase:
    """A call without a result has no known length."""
    name = names.get(run.id or "", run.name)  # the model's name for it says more than "exec"
    start, end = _offset(turn, run.start), _offset(turn, run.end or run.start)
    return {"kind": "tool", "name": name, "start": min(start, end), "end": end}


def _stalls(turn: Turn, activity: _Activity, first_token: int) -> list[tuple[int, int]]:
    """A pause before the first token is part of the wait."""
    pauses = ((_offset(turn, start), _offset(turn, end)) for start, end in activity.stalls)
    return [(start, end) for start, end in pauses if (start + end) / 2 > first_token]


def _offset(turn: Turn, time: datetime) -> int:
    return round(ms_between(turn.time, time))
