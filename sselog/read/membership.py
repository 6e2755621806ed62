"""Which records are in the turns that a `TurnFilter` admits.

A record does not tell its turn's tags, outcome or models. So a stored log has its turns built
first, and a log that is followed has a turn's records held until the turn is known to pass.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from operator import itemgetter

from sselog import format as fmt
from sselog.protocol.dialects.base import as_text
from sselog.read.bounded import BoundedDict
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.ids import resolve
from sselog.read.index.select import turns_at_work
from sselog.read.record import Record
from sselog.read.turn_filter import TurnFilter, models_of
from sselog.read.turns.agent_reports import AgentReports, RunningTotal
from sselog.read.turns.model import Turn, stream_ids
from sselog.read.turns.prompts import Prompts
from sselog.read.turns.tags import add_missing, may_move, note_tags, tags_shown

# Names a turn by what each of its records says. Codex-style turns can share one.
Stamp = tuple[str, str | int | None, str | None]

_HELD_BYTES = 16 * 2**20


def prepare(logs: Logs, filters: Filters) -> Filters:
    """The filters with whole ids, and ready to select records as well as turns."""
    filters = resolve(logs, filters)
    if (wanted := filters.turn) is None:
        return filters
    return with_turns(filters, wanted, lambda: turns_at_work(logs, filters))


def with_turns(filters: Filters, wanted: TurnFilter, turns: Callable[[], list[Turn]]) -> Filters:
    @cache
    def find_records() -> Callable[[Record], bool]:
        index = TurnIndex(turns())
        chosen = {id(turn) for turn in index.turns if wanted.admits(turn)}
        return lambda record: id(index.owner_of(record)) in chosen

    return replace(filters, turn=replace(wanted, find_records=find_records))


def stamp_of(each: Record | Turn) -> Stamp:
    return each.sid, each.run or each.pid, each.turn_id


def _stamps_of(turn: Turn) -> list[Stamp]:
    """Codex-style records may not number their turn."""
    return [stamp_of(turn), *([] if turn.run else [(turn.sid, turn.pid, None)])]


class TurnIndex:
    """Finds a record's turn among these, which are oldest first, without the records before it."""

    def __init__(self, turns: list[Turn]) -> None:
        self.turns = turns
        self._by_stream = {name: turn for turn in turns for name in stream_ids(turn)}
        self._by_stamp: defaultdict[Stamp, list[tuple[datetime, Turn]]] = defaultdict(list)
        self._by_name = {turn.turn_ref: turn for turn in turns}
        self._by_name |= {turn.user_msg_hash: turn for turn in turns if turn.prompt is not None}
        for turn in turns:
            for stamp in _stamps_of(turn):
                self._by_stamp[stamp].append((turn.time, turn))

    def owner_of(self, record: Record) -> Turn | None:
        """All of a stream belongs to the turn that it ends in."""
        return (
            self._by_stream.get(record.stream or "")
            or self.rated_by(record)
            or self.place_of(record)
        )

    def rated_by(self, record: Record) -> Turn | None:
        """Return the turn that a record names, if it is feedback."""
        if record.event != fmt.FEEDBACK:
            return None
        names = (as_text(record.payload.get(key)) for key in ("turn", "user_msg_hash"))
        return next(filter(None, map(self._by_name.get, names)), None)

    def place_of(self, record: Record) -> Turn | None:
        """The turn that it is stamped with."""
        if not (found := self._by_stamp.get(stamp_of(record))):
            return None
        return found[max(0, bisect_right(found, record.time, key=itemgetter(0)) - 1)][1]


@dataclass(slots=True)
class _SoFar:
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
            for stamp in _stamps_of(turn):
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
        """Some streams start, and send pings, before their prompt is logged."""
        if not (stream := record.stream):
            return False
        is_start = record.event == fmt.STREAM_START and may_move(record, record.payload)
        if waits := is_start or (stream in self._held and record.event == fmt.CONTROL):
            self._hold(stream, record)
        return waits

    def _note(self, record: Record, stamp: Stamp) -> None:
        event = record.event
        if record.run is None and event == fmt.USER_MESSAGE and not record.data_count:
            self._turns.pop(stamp, None)
            self._take(stamp)
        if (turn := self._turns.get(stamp)) is None:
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
        if (run := self._runs.get(stamp[:2])) is None:
            run = self._runs[stamp[:2]] = RunningTotal()
        return run

    def _released(self, stamp: Stamp) -> list[Record]:
        turn, wanted = self._turns.get(stamp) or _SoFar(), self._wanted
        if wanted.admits_tags(turn.tags) and wanted.admits_models(turn.models):
            return self._take(stamp)
        if wanted.rules_out(turn.tags):
            self._take(stamp)
        return []

    def _hold(self, key: Stamp | str, record: Record) -> None:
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
