"""Builds one row per turn.

An answer can be in a turn three times: in the stream that the agent received, in its own log
calls, and in the stream that it served. Each figure comes from the first of these that has it.
"""

from collections import defaultdict
from collections.abc import Container
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_count
from sselog.read.pricing.charges import Charge, ReadersPrices
from sselog.read.record import Record, is_delta
from sselog.read.turns.agent_reports import ENDINGS, AgentReports, RunningTotal
from sselog.read.turns.calls import Call, calls_of
from sselog.read.turns.content import Prompts, prompt_and_keys
from sselog.read.turns.locate import Locator, RunKey, TurnKey
from sselog.read.turns.logged import is_of_a_tool, is_speech
from sselog.read.turns.metering import turn_charges
from sselog.read.turns.model import (
    MAIN,
    SIDE,
    SUB_AGENT,
    Stream,
    Turn,
    is_a_warm_up,
    is_from_a_model,
    ms_between,
    token_sums,
)
from sselog.read.turns.outcomes import answering_calls, deciding_stream, has_failed, turn_outcome
from sselog.read.turns.purposes import assign_purposes
from sselog.read.turns.repeats import mark_repeats
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tags import add_missing, may_move, note_tags, tags_shown
from sselog.read.turns.timing import first_token_and_stall, wait_of

_origin = attrgetter("run", "pid", "cwd", "ver")  # a row has those of its turn's first record
_NOT_BOOKKEEPING = (fmt.STREAM_START, fmt.STREAM_END)
_CONFIGURED = "turn.session_configured"
_FIRST_OF_A_RUN = (fmt.SESSION_START, _CONFIGURED)
_UNINTERPRETED_BYTES = 8 * 2**20
_FEEDBACK = "turn.feedback"
_NO_REPORTS = AgentReports(RunningTotal())  # most turns have none, and share this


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
    side_prompts: list[int]  # the places, among its prompts, of those that were only a call's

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
        self._runs: dict[RunKey, _Run] = {}
        self._latest_runs: dict[str, _Run] = {}
        self._uninterpreted: set[StreamDraft] = set()
        self._uninterpreted_bytes = 0
        self._prices = ReadersPrices()

    def add(self, record: Record) -> TurnKey:
        """Returns the turn that the record is in."""
        key, stream = self._locator.locate(record)
        if (turn := self._turns.get(key)) is None:
            turn = self._turns[key] = _TurnDraft(key, record, self._run_of(key))
        start = record.payload if record.event == fmt.STREAM_START else None
        turn.add(record, stream, start)
        if stream is not None:
            if (draft := self._streams.get(stream)) is None:
                draft = StreamDraft(record, key, len(self._streams), self._prices)
                self._streams[stream], draft.name = draft, stream
            draft.add(record, key, start)
            if start is not None and may_move(record, start):
                draft.tags = tags_shown(record, start)
            draft.streams_begun = len(self._streams)
            turn.streams[stream] = draft
            if not record.event.startswith(fmt.RESERVED_PREFIX):
                self._limit_uninterpreted(draft, len(record.raw) + len(record.line))
        return key

    def finish(self, wanted: Container[TurnKey] | None = None) -> list[BuiltTurn]:
        """Oldest first."""
        for stream in self._streams.values():
            stream.finish()
        mark_repeats(self._streams.values())
        self._number_turns()
        drafts = (draft for key, draft in self._turns.items() if wanted is None or key in wanted)
        built = filter(None, (draft.finish(self._prices) for draft in drafts))
        return sorted(built, key=lambda turn: turn.row.time)

    def _run_of(self, key: TurnKey) -> "_Run":
        if (run := self._runs.get(key[:2])) is None:
            run = _Run(self._latest_runs.get(key.sid))
            self._runs[key[:2]] = self._latest_runs[key.sid] = run
        return run

    def _number_turns(self) -> None:
        if len(self._runs) == len(self._latest_runs):
            return
        sessions: defaultdict[str, list[TurnKey]] = defaultdict(list)
        for key, turn in self._turns.items():
            if turn.prompts:
                sessions[key.sid].append(key)
        for keys in sessions.values():
            if len({key.turn_id for key in keys}) < len(keys):
                turns = sorted(map(self._turns.__getitem__, keys), key=lambda t: t.prompts[0].time)
                for place, turn in enumerate(turns, 1):
                    turn.place = place

    def _limit_uninterpreted(self, stream: StreamDraft, added_bytes: int) -> None:
        self._uninterpreted.add(stream)
        self._uninterpreted_bytes += added_bytes
        if self._uninterpreted_bytes > _UNINTERPRETED_BYTES:
            self._uninterpreted_bytes = 0
            while self._uninterpreted:
                self._uninterpreted.pop().interpret_events()


class _Run:
    def __init__(self, earlier: "_Run | None") -> None:
        self.is_seen = self.is_seen_from_start = False
        self.logged: RunningTotal = RunningTotal(earlier.logged if earlier else None)
        self.streamed: RunningTotal = RunningTotal(earlier.streamed if earlier else None)


class _Prompt(NamedTuple):
    text: str
    hash: str | None
    time: datetime
    call: int | None  # if it was taken from a request: how many of the turn's streams came before


class _TurnDraft:
    def __init__(self, key: TurnKey, opening: Record, run: _Run) -> None:
        self.streams: dict[str, StreamDraft] = {}
        self._key, self._run = key, run
        self._origin = _origin(opening)
        if opening.data_count is None:  # a turn opens with its prompt, or follows another
            opens = run.is_seen or opening.event in (fmt.USER_MESSAGE, *_FIRST_OF_A_RUN)
        else:
            opens = opening.data_count == 0
        self._lacks_start, run.is_seen = not opens, True
        self._is_numbered = opening.turn_id is not None  # else its id counts the run's prompts
        if not opening.data_count and (opening.turn_id == "0" or opening.event in _FIRST_OF_A_RUN):
            run.is_seen_from_start = True
        # `turn.*` events, by where they were.
        self._logged = self._streamed = _NO_REPORTS
        self._times: tuple[datetime, datetime] | None = None  # of its first and last log call
        self._prompts = Prompts()
        self.prompts: list[_Prompt] = []
        self.place: int | None = None
        self._tags: dict[str, str] = {}
        self._hash = opening.user_msg_hash
        self._records = self._dropped = 0

    def add(self, record: Record, stream: str | None, start: Json | None) -> None:
        event, time, in_stream = record.event, record.time, stream is not None
        self._records += not is_delta(record)
        if self._prompts.is_prompt(record):
            self._add_prompt(record)
            in_stream = False
        elif start is not None or event == fmt.TAGS:
            note_tags(self._tags, record, start or record.payload)
        elif event.startswith("turn."):
            if self._logged is _NO_REPORTS:
                self._logged = AgentReports(self._run.logged)
                self._streamed = AgentReports(self._run.streamed)
            (self._streamed if in_stream else self._logged).add(record)
        elif event == fmt.DROPPED:
            self._dropped += as_count(record.payload.get("count")) or 0
        if not (in_stream or is_bookkeeping(event) or self._is_afterthought(event)):
            first, last = self._times or (time, time)
            self._times = (first, time) if time >= last else (min(first, time), last)

    def _add_prompt(self, record: Record) -> None:
        text, payload = prompt_and_keys(record)
        call = len(self.streams) if payload.get("source") == "request" else None
        if call is None and self.prompts and self.prompts[-1].text != text:
            for stream in self.streams.values():  # what they sent was not the prompt after all
                if stream.declared == MAIN and not stream.row.streamed:
                    stream.declared = None
        self.prompts.append(_Prompt(text, record.user_msg_hash, record.time, call))
        self._logged.ending = self._streamed.ending = None
        note_tags(self._tags, record, payload)

    def _is_afterthought(self, event: str) -> bool:
        """What is said about a turn, or logged after its end, does not make it longer."""
        if event.startswith(_FEEDBACK):
            return bool(self._times or self.streams)
        has_ended = self._logged.ending and event not in ENDINGS
        return bool(has_ended and not (is_speech(event) or is_of_a_tool(event)))

    def finish(self, prices: ReadersPrices) -> BuiltTurn | None:
        """None if there was nothing but bookkeeping and warm-ups."""
        own = [stream for stream in self.streams.values() if stream.turn == self._key]
        if not (own or self._times):
            return None
        own.sort(key=lambda stream: (stream.row.time, stream.number))
        calls = calls_of([stream for stream in own if not stream.original])
        to_models = [call for call in calls if is_from_a_model(call[-1].ending.row)]
        assign_purposes(to_models, self.prompts[-1].text if self.prompts else None)
        for stream in own:
            if stream.tags:
                add_missing(self._tags, stream.tags)
            if first := stream.original:
                stream.row.purpose, stream.row.agent = first.row.purpose, first.row.agent
        if not (self.prompts or self._times) and all(is_a_warm_up(each.row) for each in own):
            return None
        side_prompts = self._side_prompts()
        real = [each for at, each in enumerate(self.prompts) if at not in side_prompts]
        answering = answering_calls(calls)
        charges, used = turn_charges(own, answering, self._logged, self._streamed)
        row = self._row(own, calls, answering, real[-1] if real else None, charges, prices)
        for end in (call[-1].ending.row for call in to_models):
            end._is_failed_call = has_failed(end)
            row.failed_calls += end._is_failed_call
        leans = any(reports.lacks_earlier for reports in used) or not self._is_numbered
        uses_session = (
            any(reports.uses_session for reports in used)
            or not self._is_numbered
            or any(self._may_repeat_another_turn(stream) for stream in own)
        )
        lacks_past = (
            self._lacks_start
            or (leans and not self._run.is_seen_from_start)
            or (uses_session and self._run.logged.lacks_earlier_run)
            or not all(stream.started for stream in own)
        )
        return BuiltTurn(
            self._key, row, calls, self.streams, self._records, lacks_past, uses_session,
            side_prompts,
        )  # fmt: skip

    def _may_repeat_another_turn(self, stream: StreamDraft) -> bool:
        if not stream.row.purpose:
            return False
        # A copy that began after its original was over may be of the next turn's answer instead.
        if (first := stream.original) and (stream.method or stream.number < first.streams_begun):
            return False
        if stream.method is None:
            return not self.prompts or self.prompts[-1].call is not None
        return stream.method == "GET"

    def _side_prompts(self) -> list[int]:
        """Those taken from a side call's request, or from one whose prompt was then logged."""
        if len(prompts := self.prompts) < 2:
            return []
        purposes = [stream.row.purpose for stream in self.streams.values()]
        found = [
            at
            for at, (each, following) in enumerate(zip(prompts, [*prompts[1:], None], strict=True))
            if each.call is not None
            and (
                purposes[each.call : each.call + 1] == [SIDE]
                or (following and following.call is None and following.text == each.text)
            )
        ]
        return found if len(found) < len(prompts) else found[:-1]

    def _row(
        self,
        own: list[StreamDraft],
        calls: list[Call],
        answering: list[Call],
        prompt: _Prompt | None,
        charges: list[Charge],
        prices: ReadersPrices,
    ) -> Turn:
        times = [*(self._times or ()), *(stream.last for stream in own)]
        streams = [stream.row for stream in own]
        # A served stream can begin long before its prompt, but a side call is part of the work.
        ahead = [each.time for each in streams if prompt is None or each.purpose == SIDE]
        start = min([times[0], *ahead])
        attempts = [stream.row for call in answering for stream in call]
        deciding = deciding_stream(answering)
        naming: list[Stream | AgentReports] = [self._logged, self._streamed, *attempts, *streams]
        if deciding and deciding.purpose in (MAIN, SUB_AGENT):
            naming[:0] = [deciding, *attempts[::-1]]
        reports = (self._logged, self._streamed)
        outcome, error = turn_outcome(deciding, streams, *reports)
        first_token_ms, max_gap_ms = first_token_and_stall(start, attempts, *reports)
        duration_ms, wait_ms = ms_between(start, max(times)), wait_of(start, answering, *reports)
        run, pid, cwd, ver = self._origin
        return Turn(
            time=start,
            sid=self._key.sid,
            run=run,
            pid=pid,
            cwd=cwd,
            ver=ver,
            turn_id=self._key.turn_id,
            user_msg_hash=prompt.hash if prompt else self._hash,
            prompt=prompt.text if prompt else None,
            model=next((each.model for each in naming if each.model is not None), None),
            outcome=outcome,
            error=error,
            stop_reason=deciding.stop_reason if deciding else None,
            retries=sum(len(call) - 1 + (call[0].row.attempt > 1) for call in calls),
            dropped=self._dropped,
            first_token_ms=first_token_ms,
            max_gap_ms=max_gap_ms,
            duration_ms=duration_ms,
            wait_ms=wait_ms and min(wait_ms, duration_ms),  # they are taken on two clocks
            tags=self._tags,
            streams=streams,
            charges=charges,
            _place=self.place,
            _own=prices,
            **token_sums(charges),
        )
