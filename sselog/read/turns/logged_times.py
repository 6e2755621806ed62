"""Works out when an agent spoke and ran tools, from the times of its own log calls."""

from dataclasses import dataclass, field
from datetime import datetime

from sselog import format as fmt
from sselog.read.record import Record
from sselog.read.turns.logged import LoggedEvents, is_speech

STALL_MS = 1000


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
    """An agent's runs of speech and of tools. Feed it one turn's records, in order."""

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
