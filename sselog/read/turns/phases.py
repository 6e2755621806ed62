"""Where a turn's time went: into answers, each with its wait and its stalls, and into tools.

An answer is a tapped stream or, in a turn without one, a run of logged speech. A tool runs from
its logged call to its logged result. If only the result is logged, it has run since whatever
came before. If neither is, it fills the pause between a model's call and the next request.
"""

from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise

from sselog import format as fmt
from sselog.format import MAIN, SIDE
from sselog.protocol.dialects.base import Json, as_objects
from sselog.protocol.requests import new_messages, tool_results
from sselog.read.record import Record
from sselog.read.turns.logged_times import Activity, LoggedTimes, ToolRun
from sselog.read.turns.model import COMPLETE, Stream, Turn, ms_between
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.transcript import Transcript, TranscriptBuilder

_USES = ("streaming", "waiting", "retries", "tools")

Phase = Json  # times are milliseconds since the turn began


class PhaseBuilder:
    """Builds the phases of a turn's timeline. Feed it the turn's records, in order."""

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

    def finish(self, transcript: Transcript, built: BuiltTurn) -> list[Phase]:
        turn = transcript.turn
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
        names = {call.id: call.name for call in transcript.tool_calls if call.id}
        tools = [_of_tool(turn, run, names) for run in self._logged.tools.values()]
        phases += self._unlogged_tools(streams, answers, tools)
        return sorted(phases + tools, key=lambda phase: phase["start"])

    def _unlogged_tools(
        self, streams: dict[str, Stream], answers: dict[str, Phase], logged: list[Phase]
    ) -> list[Phase]:
        """Return a phase for each pause after a tool call in which no logged tool ran."""
        phases: list[Phase] = []
        models = [name for name, row in streams.items() if row.purpose == MAIN]
        for earlier, later in pairwise(sorted(models, key=lambda name: streams[name].time)):
            start, end = answers[earlier]["end"], answers[later]["start"]
            called = "tool" in (streams[earlier].stop_reason or "") or later in self._carry_results
            if not called or streams[earlier].outcome != COMPLETE:
                continue
            is_logged = any(tool["start"] < end and start < tool["end"] for tool in logged)
            if start < end and not is_logged:
                phases.append({"kind": "tool", "name": None, "start": start, "end": end})
        return phases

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
    """Builds a transcript that also says where the time went."""

    def __init__(self, turn: BuiltTurn, *, served: bool = False) -> None:
        super().__init__(turn, served=served)
        self._phases = PhaseBuilder()

    def add(self, record: Record, stream: str | None) -> None:
        super().add(record, stream)
        self._phases.add(record, stream)

    def finish(self) -> Transcript:
        transcript = super().finish()
        transcript.time_ms = _time_by_use(
            self._phases.finish(transcript, self._turn), round(transcript.turn.duration_ms)
        )
        return transcript


def _time_by_use(phases: list[Phase], length: int) -> dict[str, int]:
    """Divide a turn's time among its uses. A moment counts once, for the first of `_USES`."""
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
    """Return the phase of a logged tool. One without a result has no length."""
    name = names.get(run.id or "", run.name)  # the model's name for it says more than "exec"
    start, end = _offset(turn, run.start), _offset(turn, run.end or run.start)
    return {"kind": "tool", "name": name, "start": min(start, end), "end": end}


def _stalls(turn: Turn, activity: Activity, first_token: int) -> list[tuple[int, int]]:
    """Return the long pauses after the first token. Those before it are part of the wait."""
    pauses = ((_offset(turn, start), _offset(turn, end)) for start, end in activity.stalls)
    return [(start, end) for start, end in pauses if (start + end) / 2 > first_token]


def _offset(turn: Turn, time: datetime) -> int:
    return round(ms_between(turn.time, time))
