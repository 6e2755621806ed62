"""Selects turns: first their rows, and then for those who need more, their records.

A filter selects whole turns: `since` and `until` by a turn's start, the others by any of its
records. Sessions are read whole, because a row can depend on its session's earlier turns.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from datetime import datetime
from typing import Generic, NamedTuple, Protocol, TypeVar

from sselog.errors import UnknownIdError
from sselog.format import STREAM_END
from sselog.read.files.prefilter import Prefilter, WithoutDeltas
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.record import OWN_EVENTS, Record, is_delta
from sselog.read.turns.build import BuiltTurn, TurnBuilder
from sselog.read.turns.ids import find_id
from sselog.read.turns.locate import Locator, TurnKey
from sselog.read.turns.matching import RecordFilter, matching_records
from sselog.read.turns.model import Turn
from sselog.read.turns.transcript import Transcript, TranscriptBuilder

T_co = TypeVar("T_co", covariant=True)


class Selection(NamedTuple):
    """Some turns, oldest first, and how far back the files were read for them."""

    turns: list[BuiltTurn]
    since: datetime | None


class TurnReader(Protocol[T_co]):
    """Makes something of all the records of one turn."""

    def add(self, record: Record, stream: str | None) -> None: ...

    def finish(self) -> T_co: ...


def select(logs: Logs, filters: Filters, sids: Set[str] = frozenset()) -> Selection:
    """The filters' ids are whole. With `sids`, it looks only among those sessions."""
    logs.keep_piped_input()
    if filters.sid:
        sids = {filters.sid}
    elif filters.hash:  # a hash covers its session's id, so its first record tells the session
        first = next(matching_records(logs, Filters(hash=filters.hash, since=filters.since)), None)
        if first is None:
            return Selection([], None)
        sids = {first.sid}
    ids, since, further = set(sids), filters.since, 1
    while True:
        turns = [
            each for each in _build(logs, filters, ids, since) if not sids or each.key.sid in sids
        ]
        # A served stream can begin in one session and go on in another.
        strays = {stray for turn in turns for stray in turn.stray_streams()} - ids
        if sids and strays:
            ids |= strays
        elif any(turn.lacks_past for turn in turns) and (skipped := logs.skipped_times(since)):
            since, further = skipped[:further][-1], further * 4
        else:
            return Selection(turns, since)


def select_turns(logs: Logs, filters: Filters) -> list[Turn]:
    return [turn.row for turn in select(logs, filters).turns]


def select_by_id(logs: Logs, filters: Filters, given: str) -> Selection:
    """The turns of a hash, a session or a flow, whose id may be shortened."""
    short, _, turn_id = given.rpartition("__turn_")
    of_flow = find_id(logs, short, filters.since, "session") if short else None
    whole = of_flow or (find_id(logs, given, filters.since, "hash", "session") if given else None)
    if whole is None:
        where = "the log" if filters.since is None else "that part of the log"
        raise UnknownIdError(f"no hash or session in {where} starts or ends with {given!r}")
    digest = whole.text if whole.kind == "hash" else filters.hash
    if filters.sid not in (None, whole.sid) or filters.hash not in (None, digest):
        return Selection([], None)
    turns, since = select(logs, replace(filters, sid=whole.sid, hash=digest))
    return Selection([each for each in turns if not of_flow or each.key.turn_id == turn_id], since)


def transcripts(logs: Logs, selection: Selection) -> list[Transcript]:
    """In the selection's order."""
    found = dict(read_turns(logs, selection, TranscriptBuilder))
    return [found[turn.key] for turn in selection.turns]


def read_turns(
    logs: Logs, selection: Selection, new_reader: Callable[[BuiltTurn], TurnReader[T_co]]
) -> Iterator[tuple[TurnKey, T_co]]:
    """Gives each turn's records to a reader, and lets go of that as soon as the turn is whole."""
    waiting = {turn.key: _Awaited(turn, new_reader(turn)) for turn in selection.turns}
    by_stream: defaultdict[str | None, list[TurnKey]] = defaultdict(list)
    for turn in selection.turns:
        for name in turn.streams:
            by_stream[name].append(turn.key)
    prefilter = Prefilter({key.sid for key in waiting}, deltas_of=filter(None, by_stream))
    locator = Locator()
    for record in logs.records(prefilter, selection.since) if waiting else ():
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


def _build(logs: Logs, filters: Filters, ids: Set[str], since: datetime | None) -> list[BuiltTurn]:
    """One pass over the records that hold any of these ids, or without ids over all."""
    if filters.grep or not all(glob.startswith(OWN_EVENTS) for glob in filters.events):
        records = logs.records(Prefilter(ids), since)
    else:
        prefilter = WithoutDeltas(ids)
        records = prefilter.completed(logs.records(prefilter, since))
    builder, matches = TurnBuilder(), set[TurnKey]()
    timeless = RecordFilter(replace(filters, since=None, until=None))
    for record in records:
        key = builder.add(record)
        if timeless.feed(record):
            matches.add(key)
    return [
        turn
        for turn in builder.finish()
        if turn.key in matches and filters.admits_time(turn.row.time)
    ]
