"""Selects turns: first their rows, and then for those who need more, their records.

A filter selects whole turns: `since` and `until` by a turn's start, those in a `TurnFilter` by its
row, and the others by any of its records.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple, TypeVar

import orjson

from sselog.errors import UnknownIdError
from sselog.format import parse_turn_ref, well_formed
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index import text
from sselog.read.index.extents import AMONG, as_list
from sselog.read.index.ids import find_id
from sselog.read.index.reading import read_turns
from sselog.read.index.rows import microseconds, time_at, turn_from
from sselog.read.index.sync import Index, index_of
from sselog.read.matching import RecordFilter
from sselog.read.pricing.charges import ReadersPrices
from sselog.read.record import Record
from sselog.read.turns.draft import is_bookkeeping
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.model import Turn
from sselog.read.turns.transcript import Transcript, TranscriptBuilder

T = TypeVar("T")

HOST = "(select host from runs where runs.sid = turns.sid and runs.run in (turns.run, ''))"
_NEWEST_FIRST = "time desc, place_of(file_id) desc, start desc, id desc"


class Condition(NamedTuple):
    """A `where` clause on `turns`, with its parameters."""

    sql: str
    values: list[Any]

    def and_(self, sql: str, *values: Any) -> "Condition":
        return Condition(f"{self.sql} and {sql}", [*self.values, *values])


def select_turns(
    logs: Logs, filters: Filters, sids: Collection[str] = (), *, last: int | None = None
) -> list[Turn]:
    """Return them oldest first, or only the `last` so many. The filters' ids are whole."""
    # Only the records can tell whether one of them has both the text and the name.
    needs_records = bool(filters.grep and filters.events)
    question = partial(
        _select, filters, in_scope(filters, sids), last=None if needs_records else last
    )
    turns = index_of(logs).ask(question, filters.since)
    if needs_records:
        passes = dict(read_turns(logs, turns, lambda turn: _AnyRecordPasses(filters)))
        turns = [turn for turn in turns if passes.get(turn._key)]
    return turns if last is None else turns[max(0, len(turns) - last) :]


def select_by_id(logs: Logs, filters: Filters, given: str) -> list[Turn]:
    """Return the turns of a hash, a session, a flow or a `turn_ref`. An id may be shortened."""
    if named := parse_turn_ref(given):
        return _select_one(logs, filters, *named)
    short, _, turn_id = given.rpartition("__turn_")
    if short and (session := find_id(logs, short, filters.since, "session")):
        return _select_one(logs, filters, session.sid, None, turn_id)
    whole = find_id(logs, given, filters.since, "hash", "session") if given else None
    if whole is None:
        where = "the log" if filters.since is None else "that part of the log"
        raise UnknownIdError(f"no hash or session in {where} starts or ends with {given!r}")
    if whole.kind == "session":
        return select_turns(logs, filters, [whole.sid])
    if filters.hash not in (None, whole.text):
        return []
    return select_turns(logs, replace(filters, hash=whole.text))


def _select_one(
    logs: Logs, filters: Filters, sid: str, run: str | None, turn_id: str
) -> list[Turn]:
    turns = select_turns(logs, filters, [sid])
    return [turn for turn in turns if turn.turn_id == turn_id and run in (None, turn.run)]


def select_by_keys(logs: Logs, keys: list[TurnKey], earliest: int) -> list[Turn]:
    """Return the turns with these keys. The first began at `earliest`, in microseconds."""
    is_wanted = """(sid, run, turn_id) in (
        select json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]')
        from json_each(?)
    )"""
    condition = Condition(is_wanted, [as_list(map(tuple, keys))])
    return index_of(logs).ask(partial(_select, Filters(), condition), time_at(earliest))


def words_around(logs: Logs, wanted: str) -> dict[TurnKey, list[str]]:
    """Return the first match of `--grep` in each turn, without reading the turns' rows."""

    def look(index: Index) -> dict[TurnKey, list[str]]:
        query = f"select id, sid, run, turn_id from turns where id {AMONG}"
        with text.searching(index, wanted, "true", [], most=1) as matches:
            found = index.db.execute(query, [as_list(matches)])
            return {TurnKey(*key): matches[turn_id] for turn_id, *key in found}

    return index_of(logs).ask(look)


def turns_at_work(logs: Logs, filters: Filters) -> list[Turn]:
    """Return all the turns that have a record in the filters' session, from their `since` on."""
    condition = in_scope(Filters(sid=filters.sid))
    if filters.since:
        condition = condition.and_("last >= ?", microseconds(filters.since))
    return index_of(logs).ask(partial(_select, Filters(), condition), filters.since)


def last_turn(logs: Logs) -> list[Turn]:
    """Return the turn that began last, if there is one. It reads no more files than that takes."""
    latest = Condition(f"id = (select id from turns order by {_NEWEST_FIRST})", [])

    def look(index: Index) -> list[Turn]:
        index.read_back_to_a_turn()
        index.skips_files = bool(index.unread)
        return _select(Filters(), latest, index)

    return index_of(logs).ask(look, datetime.now(UTC))


def ended_runs(logs: Logs, since: datetime | None, sids: Collection[str]) -> dict[Any, datetime]:
    """Return when each run ended, by its session and its id."""
    query = f"select sid, run, ended from runs where ended is not null and (? or sid {AMONG})"

    def look(index: Index) -> dict[Any, datetime]:
        found = index.db.execute(query, (not sids, as_list(sids)))
        return {(sid, run): time_at(ended) for sid, run, ended in found}

    return index_of(logs).ask(look, since)


def transcripts(logs: Logs, turns: list[Turn]) -> list[Transcript]:
    return in_order(turns, read_turns(logs, turns, TranscriptBuilder))


def in_order(turns: list[Turn], read: Iterator[tuple[Any, T]]) -> list[T]:
    """Put what `read_turns` gave in the turns' order. One that was erased meanwhile is left out."""
    found = dict(read)
    return [found[turn._key] for turn in turns if turn._key in found]


def in_scope(filters: Filters, sids: Collection[str] = ()) -> Condition:
    """Return the part of the filters that the table's own indexes can apply."""
    condition = Condition("true", [])
    if filters.since:
        condition = condition.and_("time >= ?", microseconds(filters.since))
    if filters.until:
        condition = condition.and_("time < ?", microseconds(filters.until))
    if sids:
        condition = condition.and_(f"sid {AMONG}", as_list(map(well_formed, sids)))
    if filters.sid:
        condition = condition.and_(f"sid {AMONG}", as_list([well_formed(filters.sid)]))
    if filters.hash:
        with_hash = "group_id in (select group_id from names where name = ?)"
        condition = condition.and_(with_hash, filters.hash)
    return condition


def read_older_files(index: Index, condition: Condition, lack: str = "lacks_past") -> None:
    """Read older files, for as long as one of these turns began in them or depends on them.

    `lack` is that test, in SQL.
    """
    query, further = f"select 1 from turns where {lack} and {condition.sql}", 1
    while index.unread and index.db.execute(query, condition.values).fetchone():
        index.update(index.unread[:further][-1].ended())
        further *= 4


def _select(
    filters: Filters, condition: Condition, index: Index, last: int | None = None
) -> list[Turn]:
    read_older_files(index, condition)
    if not filters.grep:
        return _turns_where(filters, condition, index, last, matches={})
    with text.searching(index, filters.grep, *condition) as matches:
        matching = Condition(f"id {AMONG}", [as_list(matches)])
        return _turns_where(filters, matching, index, last, matches)


def _turns_where(
    filters: Filters, condition: Condition, index: Index, last: int | None, matches: text.Matches
) -> list[Turn]:
    query = f"""
        select id, origins, row, place, {HOST} from turns join rows using (id)
        where {condition.sql} order by {_NEWEST_FIRST}
    """
    passes, prices, turns = _test_of_origins(filters), ReadersPrices(), list[Turn]()
    with closing(index.db.execute(query, condition.values)) as rows:
        for turn_id, origins, row, place, host in rows:
            if len(turns) == last:
                break
            if not passes(origins):
                continue
            turn = turn_from(row, prices)
            turn._host, turn._matches = host, matches.get(turn_id, [])
            # A turn's place in its session is only right if no file was skipped.
            turn._place = None if index.skips_files else place
            if filters.turn is None or filters.turn.admits(turn):
                turns.append(turn)
    return turns[::-1]


def _test_of_origins(filters: Filters) -> Callable[[bytes], bool]:
    """Return the test of whether a turn has a record that passes the filters on records."""
    if not (filters.hash or filters.events or filters.cwd) and filters.pid is None:
        return lambda origins: True

    def is_wanted(event: str) -> bool:
        if filters.events:
            return any(fnmatchcase(event, glob) for glob in filters.events)
        # A session's end counts as of its last turn, though the session may have moved since.
        return not (filters.cwd and is_bookkeeping(event))

    return lambda origins: any(
        filters.hash in (None, digest)
        and filters.admits_origin(filters.sid or "", pid, cwd)
        and any(map(is_wanted, events))
        for pid, cwd, digest, events in orjson.loads(origins)
    )


class _AnyRecordPasses:
    """A reader of one turn, which finds out whether any of its records passes the filters."""

    def __init__(self, filters: Filters) -> None:
        self._filter = RecordFilter(replace(filters, since=None, until=None, turn=None))
        self._has_passed = False

    def add(self, record: Record, stream: str | None) -> None:
        self._has_passed = self._has_passed or bool(self._filter.feed(record))

    def finish(self) -> bool:
        return self._has_passed
