"""Selects turns: first their rows, and then for those who need more, their records.

A filter selects whole turns: `since` and `until` by a turn's start, tags, outcome and model by its
row, and the others by any of its records. A row can depend on its session's earlier turns,
so sessions are read whole, unless a hash names a turn that turns out not to.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import Generic, NamedTuple, Protocol, TypeVar

from sselog.errors import UnknownIdError
from sselog.format import FEEDBACK, STREAM_END, parse_turn_ref
from sselog.read.files.prefilter import Growing, Prefilter, WithoutDeltas, flow_needle, id_needle
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.record import Record, is_delta
from sselog.read.turn_filter import FAILURES, TurnFilter
from sselog.read.turns.build import TurnBuilder
from sselog.read.turns.draft import is_bookkeeping
from sselog.read.turns.ids import HASH_DIGITS, find_id
from sselog.read.turns.locate import Locator, TurnKey
from sselog.read.turns.matching import RecordFilter
from sselog.read.turns.model import Turn
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.transcript import Transcript, TranscriptBuilder

T_co = TypeVar("T_co", covariant=True)

_KEPT_BYTES = 8 * 2**20


class Selection(NamedTuple):
    """Some turns, oldest first, and how far back the files were read for them."""

    turns: list[BuiltTurn]
    since: datetime | None
    records: list[Record] | None = None  # all of theirs, if they were few enough to keep


class TurnReader(Protocol[T_co]):
    """Makes something of all the records of one turn."""

    def add(self, record: Record, stream: str | None) -> None: ...

    def finish(self) -> T_co: ...


def select(logs: Logs, filters: Filters, sids: Set[str] = frozenset()) -> Selection:
    """The filters' ids are whole. With `sids`, it looks only among those sessions."""
    logs.keep_piped_input()
    wanted, filters = filters.turn, replace(filters, turn=None)
    if filters.hash:
        found = _select_by_hash(logs, filters, filters.hash)
    else:
        found = _select_in_sessions(logs, filters, {filters.sid} if filters.sid else sids)
    if wanted is None:
        return found
    return found._replace(turns=[each for each in found.turns if admits(wanted, each.row)])


def admits(wanted: TurnFilter, turn: Turn) -> bool:
    return (
        wanted.admits_tags(turn.tags)
        and wanted.admits_outcome(turn.outcome)
        and wanted.admits_models(models_of(turn))
        and (not wanted.failed or any(getattr(turn, FAILURES[kind]) for kind in wanted.failed))
        and (wanted.score is None or wanted.score.holds_for(turn.score))
    )


def models_of(turn: Turn) -> Iterator[str | None]:
    yield turn.model
    yield from (each.model for each in turn.charges)
    yield from (each.model for each in turn.streams if each.direction != "served")


def turns_at_work(logs: Logs, filters: Filters) -> list[Turn]:
    """At least all the turns that have a record in the filters' session and time."""
    sids = {filters.sid} if filters.sid else set()
    return [turn.row for turn in _select_in_sessions(logs, Filters(), sids, filters.since).turns]


def select_turns(logs: Logs, filters: Filters) -> list[Turn]:
    return [turn.row for turn in select(logs, filters).turns]


def select_by_id(logs: Logs, filters: Filters, given: str) -> Selection:
    """The turns of a hash, a session or a flow, whose id may be shortened."""
    if named := parse_turn_ref(given):
        found = select(logs, replace(filters, sid=filters.sid or named[0]))
        return found._replace(turns=[each for each in found.turns if each.key == named])
    may_be_a_whole_hash = len(given) == HASH_DIGITS and filters.hash in (None, given)
    if may_be_a_whole_hash and (found := select(logs, replace(filters, hash=given))).turns:
        return found
    short, _, turn_id = given.rpartition("__turn_")
    of_flow = find_id(logs, short, filters.since, "session") if short else None
    whole = of_flow or (find_id(logs, given, filters.since, "hash", "session") if given else None)
    if whole is None:
        where = "the log" if filters.since is None else "that part of the log"
        raise UnknownIdError(f"no hash or session in {where} starts or ends with {given!r}")
    digest = whole.text if whole.kind == "hash" else filters.hash
    if filters.sid not in (None, whole.sid) or filters.hash not in (None, digest):
        return Selection([], None)
    found = select(logs, replace(filters, sid=whole.sid, hash=digest))
    return found._replace(
        turns=[each for each in found.turns if not of_flow or each.key.turn_id == turn_id]
    )


def transcripts(logs: Logs, selection: Selection) -> list[Transcript]:
    """In the selection's order."""
    found = dict(read_turns(logs, selection, TranscriptBuilder))
    return [found[turn.key] for turn in selection.turns]


def read_turns(
    logs: Logs, selection: Selection, new_reader: Callable[[BuiltTurn], TurnReader[T_co]]
) -> Iterator[tuple[TurnKey, T_co]]:
    """Gives each turn's records to a reader, and lets go of that as soon as the turn is whole."""
    turns = selection.turns
    prefilter = Prefilter(
        (id_needle(turn.key.sid) for turn in turns),
        (name for turn in turns for name in turn.streams),
    )
    records = (selection.records or logs.records(prefilter, selection.since)) if turns else ()
    return read_turns_in(records, turns, new_reader)


def read_turns_in(
    records: Iterable[Record],
    turns: list[BuiltTurn],
    new_reader: Callable[[BuiltTurn], TurnReader[T_co]],
) -> Iterator[tuple[TurnKey, T_co]]:
    waiting = {turn.key: _Awaited(turn, new_reader(turn)) for turn in turns}
    by_stream: defaultdict[str | None, list[TurnKey]] = defaultdict(list)
    for turn in turns:
        for name in turn.streams:
            by_stream[name].append(turn.key)
    locator = Locator()
    for record in records:
        key, stream = locator.locate(record)
        if awaited := waiting.get(key):
            awaited.add(record, stream)
        if is_delta(record):
            continue
        ended = stream if record.event == STREAM_END else None
        for each in (key, *by_stream.get(ended, ())):
            if (awaited := waiting.get(each)) and awaited.is_whole_after(ended):
                yield each, waiting.pop(each).reader.finish()
        if not waiting:
            return
    for key, awaited in waiting.items():
        yield key, awaited.reader.finish()


class _Awaited(Generic[T_co]):
    """A turn is whole once its streams have ended, and its records other than deltas have come."""

    def __init__(self, turn: BuiltTurn, reader: TurnReader[T_co]) -> None:
        self.reader, self._turn = reader, turn
        self._records, self._streams = turn.records, set[str | None](turn.streams)

    def add(self, record: Record, stream: str | None) -> None:
        if stream is None or stream in self._turn.streams:  # the log may have grown since the row
            self._records -= not is_delta(record)
            self.reader.add(record, stream)

    def is_whole_after(self, ended_stream: str | None) -> bool:
        self._streams.discard(ended_stream)
        return self._records <= 0 and not self._streams


def _select_by_hash(logs: Logs, filters: Filters, digest: str) -> Selection:
    """Tries the hash's turn by itself first, because its session may be all the log."""
    prefilter, streams = Growing([id_needle(digest)]), set[str]()
    found = logs.records(prefilter, filters.since)
    of_hash = (each for each in found if each.user_msg_hash == digest)
    if (first := next((each for each in of_hash if filters.sid in (None, each.sid)), None)) is None:
        escaped = find_id(logs, digest, filters.since, "hash")  # which `Growing` can pass over
        return _select_in_sessions(logs, filters, {escaped.sid}) if escaped else Selection([], None)
    prefilter.add([flow_needle(first.flow_id or "")])
    found = (
        chain([first], found) if first.data_count == 0 else logs.records(prefilter, filters.since)
    )
    while first.run and first.flow_id and (records := _of_turn(found, first, streams)):
        turns = _build(records, filters)
        drafts = (draft for turn in turns for draft in turn.streams.values())
        partial = {
            each.row.id for each in drafts if each.row.id and not (each.started and each.ended)
        }
        if strays := partial - streams:
            streams |= strays
            prefilter.add(map(id_needle, strays))
            found = logs.records(prefilter, filters.since)
            continue
        flows = {(each.run, each.flow_id) for each in records if each.user_msg_hash == digest}
        if len(flows) == len(turns) == 1 and not (turns[0].lacks_past or turns[0].uses_session):
            return Selection(turns, filters.since, records)
        break
    return _select_in_sessions(logs, filters, {first.sid})  # a hash covers its session's id


def _of_turn(records: Iterable[Record], first: Record, streams: Set[str]) -> list[Record]:
    """Those of its turn, of its hash and of these streams. Empty if they are too many to keep."""
    kept, room = [], _KEPT_BYTES
    for record in records:
        in_turn = record.flow_id == first.flow_id and (
            record.run == first.run or record.event == FEEDBACK
        )
        if in_turn or record.user_msg_hash == first.user_msg_hash or record.stream in streams:
            if (room := room - len(record.raw)) < 0:
                return []
            kept.append(record)
    return kept


def _select_in_sessions(
    logs: Logs, filters: Filters, sids: Set[str], since: datetime | None = None
) -> Selection:
    """Without `sids`, in all. It goes back in time only for the sessions that need it."""
    ids, since, further = set(sids), since or filters.since, 1
    settled: list[BuiltTurn] = []
    places: dict[tuple[str, datetime], int] = {}  # for turns that began in the same millisecond
    while True:
        turns = _build(_records_for_rows(logs, filters, ids, since), filters)
        turns = [each for each in turns if not sids or each.key.sid in sids]
        for turn in turns:
            places.setdefault((turn.key.sid, turn.row.time), len(places))
        # A served stream can begin in one session and go on in another.
        if sids and (strays := {stray for turn in turns for stray in turn.stray_streams()} - ids):
            ids |= strays
        elif any(turn.lacks_past for turn in turns) and (skipped := logs.skipped_times(since)):
            since, further = skipped[:further][-1], further * 4
            # The key of a turn that names no run depends on where reading starts.
            sids = {turn.key.sid for turn in turns if turn.lacks_past or turn.row.run is None}
            settled += [turn for turn in turns if turn.key.sid not in sids]
            ids = sids | {
                stray for turn in turns if turn.key.sid in sids for stray in turn.stray_streams()
            }
        else:
            if settled:
                turns += settled
                turns.sort(key=lambda turn: (turn.row.time, places[turn.key.sid, turn.row.time]))
            for turn in turns if logs.skipped_times(since) else ():
                turn.row._place = None  # `show` would count the skipped files' turns too
            return Selection(turns, since)


def _records_for_rows(
    logs: Logs, filters: Filters, ids: Set[str], since: datetime | None
) -> Iterator[Record]:
    """One pass over the records that hold any of these ids, or without ids over all."""
    needles = map(id_needle, ids)
    if filters.grep:
        return logs.records(Prefilter(needles), since)
    prefilter = WithoutDeltas(
        needles, RecordFilter(filters).admits_event if filters.events else None
    )
    return prefilter.completed(logs.records(prefilter, since))


def _build(records: Iterable[Record], filters: Filters) -> list[BuiltTurn]:
    builder, matches = TurnBuilder(), set[TurnKey]()
    timeless = RecordFilter(replace(filters, since=None, until=None))
    # A session's end counts as of its last turn, though the session may have moved since.
    skips_bookkeeping = filters.cwd and not (filters.events or filters.grep)
    for record in records:
        key = builder.add(record)
        if timeless.feed(record) and not (skips_bookkeeping and is_bookkeeping(record.event)):
            matches.add(key)
    return [turn for turn in builder.finish(matches) if filters.admits_time(turn.row.time)]
