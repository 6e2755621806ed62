"""Applies a `TurnFilter` to a log that is being followed.

A record does not tell its turn's tags or models. So a turn's records are held until the turn is
known to pass.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sselog import format as fmt
from sselog.protocol.dialects.base import as_text
from sselog.read.bounded import BoundedDict
from sselog.read.membership import Stamp, stamp_of, stamps_of_turn
from sselog.read.record import Record
from sselog.read.turn_filter import TurnFilter, models_of
from sselog.read.turns.agent_reports import AgentReports, RunningTotal
from sselog.read.turns.model import Turn
from sselog.read.turns.prompts import Prompts
from sselog.read.turns.tags import add_missing, may_move, note_tags, tags_shown

_HELD_BYTES = 16 * 2**20


@dataclass(slots=True)
class _SoFar:
    """What a turn has shown of its tags and its models so far."""

    tags: dict[str, str] = field(default_factory=dict)
    models: set[str | None] = field(default_factory=set)
    prompts: Prompts = field(default_factory=Prompts)
    reports: AgentReports | None = None


class LiveTurns:
    """Lets a turn's records pass, in their order, once it has shown the tags and a model."""

    def __init__(self, wanted: TurnFilter, earlier: Iterable[Turn]) -> None:
        self._wanted = wanted
        self._turns: BoundedDict[Stamp, _SoFar] = BoundedDict()
        self._runs: BoundedDict[object, RunningTotal] = BoundedDict()
        for turn in earlier:
            if turn.model and not turn.streams:
                self._run_of(stamp_of(turn)).model = turn.model
            for stamp in stamps_of_turn(turn):
                self._turns[stamp] = _SoFar(turn.tags, set(models_of(turn)))
        self._held: dict[Stamp | str, list[Record]] = {}  # by turn, or by stream
        self._held_bytes = 0

    def __call__(self, records: Iterable[Record]) -> Iterator[Record]:
        undecided: Stamp | None = None  # a `sselog.tags` right after a record overrules it
        for record in records:
            stamp = stamp_of(record)
            if undecided and not (record.event == fmt.TAGS and stamp == undecided):
                yield from self._released(undecided)
            undecided = None
            if self._waits_for_its_turn(record):
                continue
            self._note(record, stamp)
            if record.event in (fmt.USER_MESSAGE, fmt.STREAM_START):
                undecided = stamp
            else:
                yield from self._released(stamp)
        if undecided:
            yield from self._released(undecided)

    def _waits_for_its_turn(self, record: Record) -> bool:
        """Hold a stream's start and pings if its prompt may come later. Return whether it did."""
        stream = record.stream
        if not stream:
            return False
        is_start = record.event == fmt.STREAM_START and may_move(record, record.payload)
        waits = is_start or (stream in self._held and record.event == fmt.CONTROL)
        if waits:
            self._hold(stream, record)
        return waits

    def _note(self, record: Record, stamp: Stamp) -> None:
        event = record.event
        if record.run is None and event == fmt.USER_MESSAGE and not record.data_count:
            self._turns.pop(stamp, None)
            self._take(stamp)
        turn = self._turns.get(stamp)
        if turn is None:
            turn = self._turns[stamp] = _SoFar()
        for earlier in self._take(record.stream or ""):
            if earlier.event == fmt.STREAM_START:
                add_missing(turn.tags, tags_shown(earlier, earlier.payload))
            self._hold(stamp, earlier)
        if event == fmt.TAGS:
            note_tags(turn.tags, record, record.payload)
        elif turn.prompts.add(record) or event == fmt.STREAM_START:
            add_missing(turn.tags, tags_shown(record, record.payload))
        elif event.startswith("turn."):
            turn.reports = turn.reports or AgentReports(self._run_of(stamp))
            turn.reports.add(record)
            turn.models.add(turn.reports.model)
        if event in (fmt.STREAM_START, fmt.STREAM_END):
            turn.models.add(as_text(record.payload.get("model")))
        self._hold(stamp, record)

    def _run_of(self, stamp: Stamp) -> RunningTotal:
        run = self._runs.get(stamp[:2])
        if run is None:
            run = self._runs[stamp[:2]] = RunningTotal()
        return run

    def _released(self, stamp: Stamp) -> list[Record]:
        """Return a turn's held records if it passes by now, and drop them if it never can."""
        turn, wanted = self._turns.get(stamp) or _SoFar(), self._wanted
        if wanted.admits_tags(turn.tags) and wanted.admits_models(turn.models):
            return self._take(stamp)
        if wanted.rules_out(turn.tags):
            self._take(stamp)
        return []

    def _hold(self, key: Stamp | str, record: Record) -> None:
        """Hold a record. Once too much is held, the oldest turns' records are dropped."""
        self._held.setdefault(key, []).append(record)
        self._held_bytes += len(record.raw)
        if self._held_bytes > _HELD_BYTES:
            for oldest in list(self._held):
                if oldest != key and self._held_bytes > _HELD_BYTES // 2:
                    self._take(oldest)
            if self._held_bytes > _HELD_BYTES:
                self._take(key)
                self._held[key], self._held_bytes = [record], len(record.raw)

    def _take(self, key: Stamp | str) -> list[Record]:
        held = self._held.pop(key, [])
        self._held_bytes -= sum(len(each.raw) for each in held)
        return held
