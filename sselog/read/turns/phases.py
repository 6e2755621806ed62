"""Where a turn's time went: into answers, each with its wait and its stalls, and into tools.

An answer is a tapped stream or, in a turn without one, a run of logged speech. A tool runs from
its logged call to its logged result. If only the result is logged, it has run since whatever
came before. If neither is, it fills the pause between a model's call and the next request.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_objects
from sselog.protocol.requests import new_messages, tool_results
from sselog.read.record import Record
from sselog.read.turns.logged import LoggedEvents, is_speech
from sselog.read.turns.model import COMPLETE, MAIN, SIDE, Stream, Turn, ms_between
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.transcript import Transcript, TranscriptBuilder

STALL_MS = 1000
_USES = ("streaming", "waiting", "retries", "tools")

Phase = Json  # times are milliseconds since the turn began


@dataclass(slots=True)
class Activity:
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
class ToolRun:
    """A tool call that the agent logged."""

    id: str | None
    name: str
    start: datetime
    end: datetime | None = None


class LoggedTimes:
    """When the agent spoke and ran tools, by its log calls. Feed it one turn's records."""

    def __init__(self) -> None:
        self.speech: list[tuple[datetime, Activity]] = []  # each with the start of its wait
        self.tools: dict[str, ToolRun] = {}
        self._logged = LoggedEvents()
        self._is_speaking = False
        self._running = 0  # tools
        self._idle_since: datetime | None = None

    def add(self, record: Record, stream: str | None) -> None:
        event = record.event
        if event == fmt.USER_MESSAGE or (stream and event == fmt.STREAM_END):
            self._idle_since, self._is_speaking = record.time, False
        elif stream is None and event.startswith("turn."):
            self._add_logged(record)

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
                self.tools[piece.call] = ToolRun(piece.call_id, piece.text, start)
                self._running, self._is_speaking = self._running + 1, False
            elif piece.kind == "result" and (run := self.tools.get(piece.call)) and not run.end:
                run.end = self._idle_since = time
                self._running, self._is_speaking = self._running - 1, False

    def _speak(self, time: datetime) -> None:
        if not self._is_speaking:
            self.speech.append((self._idle_since or time, Activity()))
        self.speech[-1][1].add(time)
        self._idle_since, self._is_speaking = time, True


class PhaseBuilder:
    """Feed it one turn's records, in order."""

    def __init__(self) -> None:
        self._logged = LoggedTimes()
        self._streams: defaultdict[str, Activity] = defaultdict(Activity)
        self._carry_results: set[str] = set()  # streams whose request told the model of a result

    def add(self, record: Record, stream: str | None) -> None:
        event = record.event
        self._logged.add(record, stream)
        if stream and event == fmt.STREAM_START:
            if tool_results(new_messages(as_objects(record.payload.get("messages")))):
                self._carry_results.add(stream)
        elif stream and event != fmt.USER_MESSAGE and not event.startswith(fmt.RESERVED_PREFIX):
            self._streams[stream].add(record.time)

    def finish(self, said: Transcript, built: BuiltTurn) -> list[Phase]:
        turn = said.turn
        streams = {
            name: each.row
            for name, each in built.streams.items()
            if each.turn == built.key and (each.resumes or not each.original)
        }
        answers = {name: self._of_stream(turn, name, row) for name, row in streams.items()}
        phases = list(answers.values())
        for call in built.calls:
            for attempt in call[:-1]:
                answers[attempt.name]["retried"] = answers[call[-1].name]["start"]
        if all(phase["first"] is None or "purpose" in phase for phase in phases):
            phases += [_of_speech(turn, *each) for each in self._logged.speech]
        names = {call.id: call.name for call in said.tool_calls if call.id}
        tools = [_of_tool(turn, run, names) for run in self._logged.tools.values()]
        models = [name for name, row in streams.items() if row.purpose == MAIN]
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

    def _of_stream(self, turn: Turn, name: str, row: Stream) -> Phase:
        began = (row.time - turn.time).total_seconds() * 1000  # below 0 if served before the prompt
        wait = row.first_token_ms
        if wait is None and not row.dialect:
            wait = row.first_event_ms
        first = None if wait is None else max(0, round(began + wait))
        return {
            "stream": name,
            "kind": "served" if row.direction == "served" else "stream",
            "name": row.model,
            "start": max(0, round(began)),
            "first": first,
            "end": max(first or 0, round(began + (row.duration_ms or 0))),
            "stalls": [] if first is None else _stalls(turn, self._streams[name], first),
            "outcome": row.outcome,
            "attempt": row.attempt,
        } | ({} if row.purpose in (None, MAIN) else {"purpose": row.purpose, "agent": row.agent})


class TimedTranscriptBuilder(TranscriptBuilder):
    """Its transcript also says where the time went."""

    def __init__(self, turn: BuiltTurn, *, served: bool = False) -> None:
        super().__init__(turn, served=served)
        self._phases = PhaseBuilder()

    def add(self, record: Record, stream: str | None) -> None:
        super().add(record, stream)
        self._phases.add(record, stream)

    def finish(self) -> Transcript:
        said = super().finish()
        said.time_ms = _split(self._phases.finish(said, self._turn), round(said.turn.duration_ms))
        return said


def _split(phases: list[Phase], length: int) -> dict[str, int]:
    """Each moment counts once, for the first of `_USES` that is going on."""
    has_own = any(each["kind"] in ("stream", "speech") and "purpose" not in each for each in phases)
    spans = [("other", 0, length)]
    for phase in phases:
        start, end = phase["start"], phase["end"]
        if phase.get("purpose") == SIDE or (phase["kind"] == "served" and has_own):
            continue
        if phase["kind"] == "tool" or "purpose" in phase:
            spans.append(("tools", start, end))
        elif "retried" in phase:
            spans.append(("retries", start, phase["retried"]))
        else:
            first = end if phase["first"] is None else phase["first"]
            spans += [("waiting", start, first), ("streaming", first, end)]
    edges = [(min(at, length), use, step) for use, *ends in spans if ends[0] < ends[1]
             for at, step in zip(ends, (1, -1), strict=True)]  # fmt: skip
    going_on = Counter[str]()
    split = dict.fromkeys(("retries", "waiting", "streaming", "tools", "other"), 0)
    for (at, use, step), (until, _, _) in pairwise(sorted(edges)):
        going_on[use] += step
        split[next((each for each in _USES if going_on[each] > 0), "other")] += until - at
    return split


def _of_speech(turn: Turn, asked: datetime, speech: Activity) -> Phase:
    first = _offset(turn, speech.first or asked)
    return {
        "kind": "speech",
        "name": turn.model,
        "start": min(first, _offset(turn, asked)),
        "first": first,
        "end": _offset(turn, speech.last or asked),
        "stalls": _stalls(turn, speech, first),
    }


def _of_tool(turn: Turn, run: ToolRun, names: dict[str, str]) -> Phase:
    """A call without a result has no known length."""
    name = names.get(run.id or "", run.name)  # the model's name for it says more than "exec"
    start, end = _offset(turn, run.start), _offset(turn, run.end or run.start)
    return {"kind": "tool", "name": name, "start": min(start, end), "end": end}


def _stalls(turn: Turn, activity: Activity, first_token: int) -> list[tuple[int, int]]:
    """A pause before the first token is part of the wait."""
    pauses = ((_offset(turn, start), _offset(turn, end)) for start, end in activity.stalls)
    return [(start, end) for start, end in pauses if (start + end) / 2 > first_token]


def _offset(turn: Turn, time: datetime) -> int:
    return round(ms_between(turn.time, time))
