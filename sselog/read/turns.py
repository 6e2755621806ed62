"""Builds one row per turn.

An answer can be in a turn three times: in the stream that the agent received, in its own log
calls, and in the stream that it served. Each figure comes from the first of these that has it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, TypeVar

from sselog import format as fmt
from sselog.protocol.dialects.base import as_count
from sselog.read.content import is_prompt, prompt_of
from sselog.read.places import Place, TurnKey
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
from sselog.read.tally import RunningTotal, Tally

T = TypeVar("T")

_NOT_BOOKKEEPING = (fmt.STREAM_START, fmt.STREAM_END)
_ABOUT_THE_SESSION = (fmt.SHUTDOWN, "turn.session_configured")


def is_bookkeeping(event: str) -> bool:
    """Such a record makes no turn, and no turn longer."""
    if event.startswith(fmt.RESERVED_PREFIX):
        return event not in _NOT_BOOKKEEPING
    return event in _ABOUT_THE_SESSION


def is_from_a_model(stream: Stream) -> bool:
    return stream.direction != "served" and bool(stream.dialect or stream.model)


class TurnDraft:
    def __init__(self, key: TurnKey, opening: Record, logged: Tally, streamed: Tally) -> None:
        self.key, self.opening = key, opening
        self.earliest = self.latest = opening.time  # of its records of any kind
        self.streams: list[StreamDraft] = []
        self._logged, self._streamed = logged, streamed  # `turn.*` events, by where they were
        self._times: tuple[datetime, datetime] | None = None  # of its first and last log call
        self._prompt: str | None = None
        self._hash = opening.user_msg_hash
        self._dropped = 0

    def add(self, record: Record, *, in_stream: bool) -> None:
        event, time = record.event, record.time
        if time > self.latest:
            self.latest = time
        elif time < self.earliest:
            self.earliest = time
        if event == fmt.USER_MESSAGE and is_prompt(record, turn_has_one=self._prompt is not None):
            self._prompt, self._hash = prompt_of(record), record.user_msg_hash
            self._logged.ending = self._streamed.ending = None
            in_stream = False
        elif event.startswith("turn."):
            (self._streamed if in_stream else self._logged).add(record)
        elif event == fmt.DROPPED:
            self._dropped += as_count(record.payload.get("count")) or 0
        if not (in_stream or is_bookkeeping(event)):
            first, last = self._times or (time, time)
            self._times = (first, time) if time >= last else (min(first, time), last)

    def finish(self) -> Turn | None:
        """None if there was nothing but bookkeeping."""
        streams = sorted((draft.finish() for draft in self.streams), key=lambda row: row.time)
        times = [*(self._times or ()), *(draft.last for draft in self.streams)]
        if not times:
            return None
        start = times[0]
        if streams and self._prompt is None:
            start = min(start, streams[0].time)
        models = [stream for stream in streams if is_from_a_model(stream)]
        served = [stream for stream in streams if stream.direction == "served"]
        answering = models or served or streams
        naming: list[Stream | Tally] = [*models[::-1], self._logged, self._streamed, *answering]
        outcome, error = self._outcome(answering, served)
        first_token_ms, max_gap_ms = self._timing(start, models, answering)
        charges = _charges(models) or self._logged.charges or self._streamed.charges
        charges = charges or _charges(answering)
        tokens: dict[str, Any] = {
            key: known_sum([charge.usage.get(key) for charge in charges]) for key in TOKEN_KEYS
        }
        return Turn(
            time=start,
            sid=self.key.sid,
            run=self.opening.run,
            turn_id=self.key.turn_id,
            user_msg_hash=self._hash,
            pid=self.opening.pid,
            cwd=self.opening.cwd,
            ver=self.opening.ver,
            prompt=self._prompt,
            model=_first(each.model for each in naming),
            outcome=outcome,
            error=error,
            stop_reason=answering[-1].stop_reason if answering else None,
            retries=sum(stream.attempt > 1 for stream in streams),
            dropped=self._dropped,
            first_token_ms=first_token_ms,
            max_gap_ms=max_gap_ms,
            duration_ms=ms_between(start, max(times)),
            streams=streams,
            charges=charges,
            **tokens,
        )

    def _outcome(self, answering: list[Stream], served: list[Stream]) -> tuple[str, str | None]:
        """The agent's word counts first, then the last attempt, then what it served of that."""
        running = [stream for stream in answering if stream.outcome == UNFINISHED]
        deciding = running[:1] + answering[-1:] + served[-1:]
        failed = next((stream for stream in deciding if stream.outcome != COMPLETE), None)
        outcome = failed.outcome if failed else COMPLETE if deciding else UNFINISHED
        outcome = self._logged.ending or self._streamed.ending or outcome
        error = (failed.error if failed else None) or self._logged.error or self._streamed.error
        return outcome, None if outcome == COMPLETE else error

    def _timing(
        self, start: datetime, models: list[Stream], answering: list[Stream]
    ) -> tuple[float | None, float | None]:
        """The time to the first token, and the longest stall."""
        if all(stream.first_token_ms is None for stream in models):
            for tally in (self._logged, self._streamed):
                if tally.first_token:
                    return ms_between(start, tally.first_token), tally.max_gap_ms
        first = _first(stream.first_token_ms for stream in answering)
        return first, known_max(stream.max_gap_ms for stream in answering)


class TurnBuilder:
    """Feed it records. It needs a tapped stream's content only if that stream has no end."""

    def __init__(self) -> None:
        self.streams: dict[str, StreamDraft] = {}
        self._turns: dict[TurnKey, TurnDraft] = {}
        self._totals: defaultdict[object, RunningTotal] = defaultdict(RunningTotal)

    def add(self, record: Record, place: Place) -> None:
        key, stream = place
        if (turn := self._turns.get(key)) is None:
            tallies = [Tally(self._totals[key.sid, key.run, source]) for source in (0, 1)]
            turn = self._turns[key] = TurnDraft(key, record, *tallies)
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


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)
