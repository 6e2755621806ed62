"""Builds the rows of the groups that have changed, and stores them."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import orjson

from sselog.read.index.extents import AMONG, Extents, Start, as_list
from sselog.read.index.lines import WithoutDeltas
from sselog.read.index.rows import microseconds, stored_form
from sselog.read.turns.build import TurnBuilder
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.row import BuiltTurn

_Origin = tuple[int | None, str | None, str | None]  # a record's pid, cwd and hash

# Each run counts its turns from 1. Where a session's ids repeat, they are numbered by their time.
_NUMBER_ANEW = """
    update turns set place = numbered.place
    from (
        select id, row_number() over (order by prompted, place_of(file_id), start) as place
        from turns where sid = :sid and prompted is not null
    ) as numbered
    where turns.id = numbered.id and turns.place is not numbered.place and (
        select count(distinct turn_id) < count(*) from turns
        where sid = :sid and prompted is not null
    )
"""
_HAS_SEVERAL_RUNS = """
    select (select min(run) from turns where sid = :sid)
        < (select max(run) from turns where sid = :sid)
"""


def rebuild(db: sqlite3.Connection, extents: Extents) -> None:
    """Replace the rows of these groups. The caller has begun a transaction.

    If a session turns out to need building as a whole, its other groups are marked as stale.
    """
    builder, skipping = TurnBuilder(), WithoutDeltas()
    # The filters ask whether a turn has one record that passes them all.
    origins: defaultdict[TurnKey, defaultdict[_Origin, set[str]]]
    origins = defaultdict(lambda: defaultdict(set))
    last: dict[TurnKey, datetime] = {}
    for record in extents.records(skipping):
        key = builder.add(record)
        events = origins[key][record.pid, record.cwd, record.user_msg_hash]
        events.add(record.event)
        events.update(skipping.events_left_out.pop(record.stream, ()))
        last[key] = max(record.time, last.get(key, record.time))
    turns = builder.finish()

    ids = [as_list(extents.ids_by_key.values())]
    for table in ("rows", "shares", "listed", "texts"):
        db.execute(
            f"delete from {table} where id in (select id from turns where group_id {AMONG})", ids
        )
    db.execute(f"delete from turns where group_id {AMONG}", ids)
    db.execute(f"update groups set is_stale = false where id {AMONG}", ids)
    for turn in turns:
        key = turn.key
        group_id = extents.ids_by_key.get(key) or extents.ids_by_key[key.sid, "", ""]
        seen = orjson.dumps([[*origin, sorted(events)] for origin, events in origins[key].items()])
        _store(db, turn, group_id, extents.starts[group_id], last[key], seen)
    _note_whole_sessions(db, turns, extents)
    for sid in {turn.key.sid for turn in turns}:
        if db.execute(_HAS_SEVERAL_RUNS, {"sid": sid}).fetchone()[0]:
            db.execute(_NUMBER_ANEW, {"sid": sid})


def _store(
    db: sqlite3.Connection,
    turn: BuiltTurn,
    group_id: int,
    start: Start,
    last: datetime,
    origins: bytes,
) -> None:
    prompted = turn.prompted_at and microseconds(turn.prompted_at)
    times = microseconds(turn.row.time), *start, microseconds(last), prompted
    turn_id = db.execute(
        "insert into turns values (null, ?, ?, ?, ?, ?, ?, ?, ?, ?, null, ?, ?)",
        (group_id, *turn.key, *times, turn.lacks_past, origins),
    ).lastrowid
    db.execute("insert into rows values (?, ?)", (turn_id, stored_form(turn.row)))


def _note_whole_sessions(db: sqlite3.Connection, turns: Iterable[BuiltTurn], read: Extents) -> None:
    for sid in {turn.key.sid for turn in turns if _depends_on_other_turns(turn)}:
        db.execute("insert or ignore into whole_sessions values (?)", [sid])
        groups = db.execute("select id, sid, run, turn_id from groups where sid = ?", [sid])
        unread = [(row[0],) for row in groups if row[1:] not in read.ids_by_key]
        db.executemany("update groups set is_stale = true where id = ?", unread)


def _depends_on_other_turns(turn: BuiltTurn) -> bool:
    return turn.uses_session or any(stream._copy for stream in turn.row.streams)
