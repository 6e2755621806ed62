"""Builds one row per turn.

An answer can be in a turn three times: in the stream that the agent received, in its own log
calls, and in the stream that it served. Each figure comes from the first of these that has it.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_count, as_text, describe_error
from sselog.read.content import is_prompt
from sselog.read.logged import is_speech, is_speech_delta
from sselog.read.places import Place, RunKey, TurnKey
from sselog.read.record import Record
from sselog.read.rows import (
    COMPLETE,
    TOKEN_KEYS,
    UNFINISHED,
    Charge,
    Stream,
    Turn,
    known_max,
    known_sum,
    ms_between,
)
from sselog.read.streams import StreamDraft
from sselog.read.tokens import TOKEN_COUNT, RunningTotal, reported_usage

ENDINGS = {fmt.TURN_COMPLETED: COMPLETE, fmt.TURN_ABORTED: "aborted"}

_ABOUT_THE_SESSION = (fmt.SHUTDOWN, "turn.session_configured")


def is_bookkeeping(record: Record) -> bool:
    """Such a record makes no turn, and no turn longer."""
    if record.event.startswith(fmt.RESERVED_PREFIX):
        return record.event not in (fmt.STREAM_START, fmt.STREAM_END)
    return record.event in _ABOUT_THE_SESSION


def is_from_a_model(stream: Stream) -> bool:
    return stream.direction != "served" and bool(stream.dialect or stream.model)


class _Run:
    """What a turn inherits from the earlier ones of its run."""

    def __init__(self) -> None:
        self.tokens = RunningTotal()
        self.model: str | None = None


class TurnDraft:
    def __init__(self, key: TurnKey, record: Record, run: _Run) -> None:
        self.key, self._run = key, run
        self.opening = replace(record, line="", raw=b"")  # its first record, without the data
        self.span = (record.time, record.time)  # of its records of any kind
        self.streams: list[StreamDraft] = []
        self._start: datetime | None = None
        self._end = record.time
        self._prompt: str | None = None
        self._hash = record.user_msg_hash
        self._ending: str | None = None
        self._served_ending: str | None = None
        self._error: str | None = None
        self._model: str | None = None
        self._dropped = 0
        self._counted: list[Charge] = []  # by turn.token_count
        self._summed_up: list[Charge] = []  # by the turn's ending
        self._first_token: datetime | None = None
        self._last_delta: datetime | None = None
        self._max_gap: float | None = None

    def add(self, record: Record, *, in_stream: bool) -> None:
        event, time = record.event, record.time
        if is_speech_delta(event) and not in_stream:  # the bulk of such a log: its data can wait
            if self._last_delta:
                self._max_gap = max(self._max_gap or 0.0, ms_between(self._last_delta, time))
            self._first_token, self._last_delta = self._first_token or time, time
        elif is_prompt(record, turn_has_one=self._prompt is not None):
            self._prompt, self._hash = fmt.message_of(record.data), record.user_msg_hash
            self._ending = self._last_delta = None
        elif event == fmt.DROPPED:
            self._dropped += as_count(record.payload.get("count")) or 0
        elif in_stream:
            self._served_ending = ENDINGS.get(event, self._served_ending)
            return
        elif event.startswith("turn."):
            self._add_logged(record, record.payload)
        if not is_bookkeeping(record):
            self._start, self._end = min(self._start or time, time), max(self._end, time)

    def _add_logged(self, record: Record, payload: Json) -> None:
        event = record.event
        self._last_delta = None  # a pause for a tool is no stall
        if model := as_text(payload.get("model")):
            self._model = self._run.model = model
        if is_speech(event):
            self._first_token = self._first_token or record.time
        elif event == TOKEN_COUNT:
            self._model = self._model or self._run.model
            if usage := self._run.tokens.added_by(payload):
                self._counted.append(Charge(self._model, None, record.time, usage))
        elif event in ENDINGS:
            self._ending = ENDINGS[event]
            if usage := reported_usage(payload):
                self._summed_up.append(Charge(self._model, None, record.time, usage))
        elif event.endswith("error"):
            self._error = describe_error(payload.get("error") or payload)

    def finish(self) -> Turn | None:
        """None if there was nothing but bookkeeping."""
        streams = sorted((draft.finish() for draft in self.streams), key=lambda row: row.time)
        start = self._start
        if streams and self._prompt is None:
            start = min(start or streams[0].time, streams[0].time)
        if start is None:
            return None
        models = [stream for stream in streams if is_from_a_model(stream)]
        served = [stream for stream in streams if stream.direction == "served"]
        answering = models or served or streams
        outcome, error = self._outcome(answering, served)
        logged = [each._replace(model=each.model or self._model) for each in self._counted]
        charges = _charges(models) or logged or self._summed_up or _charges(answering)
        tokens: dict[str, Any] = {
            key: known_sum(charge.usage.get(key) for charge in charges) for key in TOKEN_KEYS
        }
        timed = models or ([] if self._first_token else answering)
        firsts = [stream.first_token_ms for stream in timed if stream.first_token_ms is not None]
        if self._first_token:
            firsts.append(ms_between(start, self._first_token))
        return Turn(
            time=start,
            sid=self.key.sid,
            run=self.opening.run,
            turn_id=self.key.turn_id,
            pid=self.opening.pid,
            cwd=self.opening.cwd,
            ver=self.opening.ver,
            user_msg_hash=self._hash,
            prompt=self._prompt,
            model=_last([self._model, *(stream.model for stream in answering)]),
            outcome=outcome,
            error=error,
            stop_reason=answering[-1].stop_reason if answering else None,
            retries=sum(stream.attempt > 1 for stream in streams),
            dropped=self._dropped,
            first_token_ms=firsts[0] if firsts else None,
            max_gap_ms=known_max(stream.max_gap_ms for stream in timed) if timed else self._max_gap,
            duration_ms=ms_between(start, max([self._end, *(each.last for each in self.streams)])),
            streams=streams,
            _charges=charges,
            **tokens,
        )

    def _outcome(self, answering: list[Stream], served: list[Stream]) -> tuple[str, str | None]:
        """The agent's word counts first, then the last attempt, then what it served of that."""
        running = [stream for stream in answering if stream.outcome == UNFINISHED]
        deciding = running[:1] + answering[-1:] + served[-1:]
        failed = next((stream for stream in deciding if stream.outcome != COMPLETE), None)
        outcome = failed.outcome if failed else COMPLETE if deciding else UNFINISHED
        outcome = self._ending or self._served_ending or outcome
        error = (failed and failed.error) or self._error
        return outcome, None if outcome == COMPLETE else error


class TurnBuilder:
    """Feed it records. It needs a tapped stream's content only if that stream has no end."""

    def __init__(self) -> None:
        self.streams: dict[str, StreamDraft] = {}
        self._turns: dict[TurnKey, TurnDraft] = {}
        self._runs: dict[RunKey, _Run] = {}

    def add(self, record: Record, place: Place) -> None:
        key, stream = place
        if (turn := self._turns.get(key)) is None:
            run = self._runs.setdefault((key.sid, key.run), _Run())
            turn = self._turns[key] = TurnDraft(key, record, run)
        turn.span = (min(turn.span[0], record.time), max(turn.span[1], record.time))
        turn.add(record, in_stream=stream is not None)
        if stream is not None:
            if (draft := self.streams.get(stream)) is None:
                draft = self.streams[stream] = StreamDraft(record, key)
            draft.add(record, key)

    def finish(self) -> Iterator[tuple[TurnDraft, Turn]]:
        for stream in self.streams.values():
            self._turns[stream.turn].streams.append(stream)
        for draft in self._turns.values():
            if row := draft.finish():
                yield draft, row


def _charges(streams: list[Stream]) -> list[Charge]:
    return [Charge(each.model, each.url, each.time, each.usage) for each in streams if each.usage]


def _last(values: list[str | None]) -> str | None:
    return next(filter(None, reversed(values)), None)
