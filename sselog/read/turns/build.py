"""Builds one row per turn.

An answer can be in a turn three times: in the stream that the agent received, in its own log
calls, and in the stream that it served. Each figure comes from the first of these that has it.
"""

from collections import defaultdict
from collections.abc import Container, Iterable
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from sselog import format as fmt
from sselog.protocol.dialects.base import as_count
from sselog.read.record import Record, is_delta
from sselog.read.turns.agent_reports import AgentReports, RunningTotal
from sselog.read.turns.calls import Call, calls_of
from sselog.read.turns.charges import Charge, ReadersPrices
from sselog.read.turns.content import Prompts, prompt_of
from sselog.read.turns.locate import Locator, RunKey, TurnKey
from sselog.read.turns.model import (
    COMPLETE,
    UNFINISHED,
    Stream,
    Turn,
    charge_of,
    is_from_a_model,
    known_max,
    ms_between,
    token_sums,
)
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tags import note_tags

T = TypeVar("T")

_ORIGIN = ("run", "pid", "cwd", "ver")  # a row has those of its turn's first record
_NOT_BOOKKEEPING = (fmt.STREAM_START, fmt.STREAM_END)
_CONFIGURED = "turn.session_configured"
_FIRST_OF_A_RUN = (fmt.SESSION_START, _CONFIGURED)
_UNINTERPRETED_BYTES = 8 * 2**20


def is_bookkeeping(event: str) -> bool:
    """Such a record makes no turn, and no turn longer."""
    if event.startswith(fmt.RESERVED_PREFIX):
        return event not in _NOT_BOOKKEEPING
    return event in (fmt.SHUTDOWN, _CONFIGURED)


class BuiltTurn(NamedTuple):
    """A turn's row, and what is needed to read the turn again."""

    key: TurnKey
    row: Turn
    calls: list[Call]
    streams: dict[str, StreamDraft]  # all with a record in it; some go on into another turn
    records: int  # how many it has that are not deltas
    lacks_past: bool  # its row could change with records from before those that were read
    uses_session: bool  # its row depends on the earlier turns of its session

    def stray_streams(self) -> list[str]:
        """The ids of those that may have their start or end in another session."""
        return [
            each.row.id
            for each in self.streams.values()
            if each.row.id
            and (not each.started or (each.row.direction == "served" and not each.ended))
        ]


class TurnBuilder:
    """Feed it records in order. It needs only the deltas of streams with an error or no end."""

    def __init__(self) -> None:
        self._locator = Locator()
        self._turns: dict[TurnKey, _TurnDraft] = {}
        self._streams: dict[str, StreamDraft] = {}
        self._runs: defaultdict[RunKey, _Run] = defaultdict(_Run)
        self._uninterpreted: set[StreamDraft] = set()
        self._uninterpreted_bytes = 0
        self._prices = ReadersPrices()

    def add(self, record: Record) -> TurnKey:
        """Returns the turn that the record is in."""
        key, stream = self._locator.locate(record)
        if (turn := self._turns.get(key)) is None:
            turn = self._turns[key] = _TurnDraft(key, record, self._runs[key.sid, key.run])
        turn.add(record, in_stream=stream is not None)
        if stream is not None:
            if (draft := self._streams.get(stream)) is None:
                draft = StreamDraft(record, key, len(self._streams), self._prices)
                self._streams[stream] = draft
            draft.add(record, key)
            draft.streams_begun = len(self._streams)
            turn.streams[stream] = draft
            self._limit_uninterpreted(draft, len(record.raw) + len(record.line))
        return key

    def finish(self, wanted: Container[TurnKey] | None = None) -> list[BuiltTurn]:
        """Oldest first."""
        for stream in self._streams.values():
            stream.finish()
        drafts = (draft for key, draft in self._turns.items() if wanted is None or key in wanted)
        built = filter(None, (draft.finish(self._prices) for draft in drafts))
        return sorted(built, key=lambda turn: turn.row.time)

    def _limit_uninterpreted(self, stream: StreamDraft, added_bytes: int) -> None:
        self._uninterpreted.add(stream)
        self._uninterpreted_bytes += added_bytes
        if self._uninterpreted_bytes > _UNINTERPRETED_BYTES:
            self._uninterpreted_bytes = 0
            while self._uninterpreted:
                self._uninterpreted.pop().interpret_events()


class _Run:
    def __init__(self) -> None:
        self.is_seen = self.is_seen_from_start = False
        self.logged, self.streamed = RunningTotal(), RunningTotal()


class _TurnDraft:
    def __init__(self, key: TurnKey, opening: Record, run: _Run) -> None:
        self.streams: dict[str, StreamDraft] = {}
        self._key, self._run = key, run
        self._origin: dict[str, Any] = {name: getattr(opening, name) for name in _ORIGIN}
        if opening.data_count is None:  # a turn opens with its prompt, or follows another
            opens = run.is_seen or opening.event in (fmt.USER_MESSAGE, *_FIRST_OF_A_RUN)
        else:
            opens = opening.data_count == 0
        self._lacks_start, run.is_seen = not opens, True
        self._is_numbered = opening.turn_id is not None  # else its id counts the run's prompts
        if not opening.data_count and (opening.turn_id == "0" or opening.event in _FIRST_OF_A_RUN):
            run.is_seen_from_start = True
        # `turn.*` events, by where they were.
        self._logged, self._streamed = AgentReports(run.logged), AgentReports(run.streamed)
        self._times: tuple[datetime, datetime] | None = None  # of its first and last log call
        self._prompts = Prompts()
        self._prompt: str | None = None
        self._tags: dict[str, str] = {}
        self._hash = opening.user_msg_hash
        self._records = self._dropped = 0

    def add(self, record: Record, *, in_stream: bool) -> None:
        event, time = record.event, record.time
        self._records += not is_delta(record)
        if self._prompts.is_prompt(record):
            self._prompt, self._hash = prompt_of(record), record.user_msg_hash
            self._logged.ending = self._streamed.ending = None
            in_stream = False
            note_tags(self._tags, record, record.payload)
        elif event in (fmt.STREAM_START, fmt.TAGS):
            note_tags(self._tags, record, record.payload)
        elif event.startswith("turn."):
            (self._streamed if in_stream else self._logged).add(record)
        elif event == fmt.DROPPED:
            self._dropped += as_count(record.payload.get("count")) or 0
        if not (in_stream or is_bookkeeping(event)):
            first, last = self._times or (time, time)
            self._times = (first, time) if time >= last else (min(first, time), last)

    def finish(self, prices: ReadersPrices) -> BuiltTurn | None:
        """None if there was nothing but bookkeeping."""
        own = [stream for stream in self.streams.values() if stream.turn == self._key]
        if not (own or self._times):
            return None
        times = [*(self._times or ()), *(stream.last for stream in own)]
        own.sort(key=lambda stream: (stream.row.time, stream.number))
        calls = calls_of(own)
        streams = [stream.row for stream in own]
        models = [stream for stream in streams if is_from_a_model(stream)]
        streams_tell_all = any(each.usage for each in models) and any(each.model for each in models)
        used = () if streams_tell_all else (self._logged, self._streamed)
        leans = any(reports.lacks_earlier for reports in used) or not self._is_numbered
        uses_session = any(reports.uses_session for reports in used) or not self._is_numbered
        lacks_past = (
            self._lacks_start
            or (leans and not self._run.is_seen_from_start)
            or not all(stream.started for stream in own)
        )
        row = self._row(streams, models, calls, times, prices)
        return BuiltTurn(
            self._key, row, calls, self.streams, self._records, lacks_past, uses_session
        )

    def _row(
        self,
        streams: list[Stream],
        models: list[Stream],
        calls: list[Call],
        times: list[datetime],
        prices: ReadersPrices,
    ) -> Turn:
        start = times[0]
        if streams and self._prompt is None:
            start = min(start, streams[0].time)
        served = [stream for stream in streams if stream.direction == "served"]
        answering = models or served or streams
        naming: list[Stream | AgentReports] = [
            *models[::-1],
            self._logged,
            self._streamed,
            *answering,
        ]
        outcome, error = self._outcome(answering, served)
        first_token_ms, max_gap_ms = self._timing(start, models, answering)
        charges = self._charges(models, answering)
        return Turn(
            time=start,
            sid=self._key.sid,
            turn_id=self._key.turn_id,
            user_msg_hash=self._hash,
            prompt=self._prompt,
            model=_first(each.model for each in naming),
            outcome=outcome,
            error=error,
            stop_reason=answering[-1].stop_reason if answering else None,
            retries=sum(len(call) - 1 + (call[0].row.attempt > 1) for call in calls),
            dropped=self._dropped,
            first_token_ms=first_token_ms,
            max_gap_ms=max_gap_ms,
            duration_ms=ms_between(start, max(times)),
            tags=self._tags,
            streams=streams,
            charges=charges,
            _own=prices,
            **self._origin,
            **token_sums(charges),
        )

    def _charges(self, models: list[Stream], answering: list[Stream]) -> list[Charge]:
        """From the first to report any usage. If none does, the calls that should have."""
        received = _charges_of(models)
        if any(charge.usage or charge.billing.raw_usage for charge in received):
            return received
        return self._logged.charges or self._streamed.charges or _charges_of(answering)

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
            for reports in (self._logged, self._streamed):
                if reports.first_token:
                    return ms_between(start, reports.first_token), reports.max_gap_ms
        first = _first(stream.first_token_ms for stream in answering)
        return first, known_max(stream.max_gap_ms for stream in answering)


def _charges_of(streams: list[Stream]) -> list[Charge]:
    return [charge for stream in streams if (charge := charge_of(stream))]


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)
