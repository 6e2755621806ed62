"""Builds the summary of one stream from its records, which may come in any order."""

from datetime import datetime, timedelta
from typing import Any, cast

from sselog import format as fmt
from sselog.protocol.dialects import Interpreter
from sselog.protocol.dialects.base import Json, Usage, as_count, as_object, as_text
from sselog.read.places import TurnKey
from sselog.read.record import Record
from sselog.read.rows import TOKEN_KEYS, Stream, ms_between


class StreamDraft:
    """A stream belongs to the turn of its last record: a served one starts before its prompt."""

    def __init__(self, record: Record, turn: TurnKey) -> None:
        self.row = Stream(time=record.time, id=record.stream)
        self.turn = turn
        self.last = record.time
        self.started = self.ended = False
        self._events: _Events | None = None

    def add(self, record: Record, turn: TurnKey) -> None:
        if record.event == fmt.STREAM_START:
            self._start(record.time, record.payload)
        elif self.ended:
            return
        elif record.event == fmt.STREAM_END:
            self.turn, self.last = turn, record.time
            self._end(record.time, record.payload)
        else:
            if record.time >= self.last:
                self.turn, self.last = turn, record.time
            if not record.event.startswith(fmt.RESERVED_PREFIX):
                self._events = self._events or _Events()
                self._events.add(record)

    def finish(self) -> Stream:
        if self._events and not self.ended:
            self._events.describe(self.row)
        return self.row

    def _start(self, time: datetime, payload: Json) -> None:
        row, self.started = self.row, True
        row.time = time
        row.direction = as_text(payload.get("direction")) or None
        row.url = as_text(payload.get("url")) or None
        row.model = row.model or as_text(payload.get("model")) or None
        row.attempt = as_count(payload.get("attempt")) or 1

    def _end(self, time: datetime, payload: Json) -> None:
        row, get = self.row, payload.get
        self.ended, self._events = True, None
        row.outcome = as_text(get("outcome")) or "unknown"
        row.model = as_text(get("model")) or row.model
        row.dialect = as_text(get("dialect")) or None
        row.error = as_text(get("error")) or None
        row.stop_reason = as_text(get("stop_reason")) or None
        row.status = as_count(get("status"))
        row.events, row.bytes = as_count(get("events")), as_count(get("bytes"))
        row.truncated = get("truncated") is True
        row.first_event_ms = _milliseconds(get("first_event_ms"))
        row.first_token_ms = _milliseconds(get("first_token_ms"))
        row.max_gap_ms = _milliseconds(get("max_gap_ms"))
        row.duration_ms = _milliseconds(get("duration_ms"))
        row.usage = usage_in(as_object(get("usage")))
        if not self.started:
            try:
                row.time = time - timedelta(milliseconds=row.duration_ms or 0)
            except OverflowError:
                row.time = time


class _Events:
    """What the events of a stream without an end record say about it."""

    def __init__(self) -> None:
        self._interpreter = Interpreter()
        self._times: list[datetime] = []
        self._first_token: datetime | None = None

    def add(self, record: Record) -> None:
        self._times.append(record.time)
        if self._interpreter.feed_parsed(record.event, record.data) and not self._first_token:
            self._first_token = record.time

    def describe(self, row: Stream) -> None:
        dialect, times = self._interpreter.dialect, sorted(self._times)
        row.time = min(row.time, times[0])
        row.dialect, row.model = dialect.name, dialect.model or row.model
        row.error, row.stop_reason = dialect.error, dialect.stop_reason
        row.usage, row.events = self._interpreter.usage, len(times)
        row.first_event_ms = ms_between(row.time, times[0])
        row.first_token_ms = ms_between(row.time, self._first_token) if self._first_token else None
        row.max_gap_ms = max(map(ms_between, times, times[1:]), default=None)
        row.duration_ms = ms_between(row.time, times[-1])


def usage_in(counts: Json) -> Usage | None:
    usage = {key: as_count(counts.get(key)) for key in TOKEN_KEYS}
    return cast(Usage, usage) if any(count is not None for count in usage.values()) else None


def _milliseconds(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and value >= 0 else None
