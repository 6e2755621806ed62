"""Every turn as a line of JSON, for the live page. They are kept, since pricing takes long."""

import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from sselog.read.files.scan import Logs
from sselog.read.index.database import writing
from sselog.read.index.rows import turn_from
from sselog.read.index.select import Condition, read_their_past
from sselog.read.index.shares import signature_of
from sselog.read.index.sync import GROUPS_AT_ONCE, Index, index_of
from sselog.read.pricing.charges import ReadersPrices
from sselog.read.turns.model import Turn

# A number that changes with the index and the prices, and the id of the row that was built last.
Mark = tuple[int, int]


class Listing(NamedTuple):
    """Some turns. One that has gone on since an earlier listing is there again."""

    rows: bytearray  # with commas between them
    mark: Mark | None
    is_all: bool
    turns: int  # how many there are in all


def listing(
    logs: Logs, as_json: Callable[[Turn], str], *, after: Mark | None, last: int | None
) -> Listing:
    """Return the `last` few at once, or those built `after` a mark, or else all."""

    def look(index: Index) -> Listing:
        db, prices = index.db, ReadersPrices()
        priced_with = signature_of(prices)
        edition = db.execute("pragma application_id").fetchone()[0] ^ priced_with
        is_all = not (last or (after and after[0] == edition))
        if last:
            condition = _latest(index, last)
        else:
            condition = Condition("id > ?", [0 if is_all or not after else after[1]])
        latest_id = db.execute("select coalesce(max(id), 0) from turns").fetchone()[0]
        _list_new_turns(db, condition, as_json, prices, priced_with)
        count = db.execute("select count(*) from turns").fetchone()[0]
        return Listing(_rows(db, condition), None if last else (edition, latest_id), is_all, count)

    return index_of(logs).ask(look, datetime.now(UTC) if last else None)


def _latest(index: Index, last: int) -> Condition:
    index.read_back_to_a_turn()
    condition = Condition("id in (select id from turns order by time desc limit ?)", [last])
    read_their_past(index, condition)
    return condition


def _list_new_turns(
    db: sqlite3.Connection,
    condition: Condition,
    as_json: Callable[[Turn], str],
    prices: ReadersPrices,
    priced_with: int,
) -> None:
    unlisted = f"""
        select id from turns left join listed using (id)
        where {condition.sql} and priced_with is not ?
    """
    ids = [turn_id for (turn_id,) in db.execute(unlisted, [*condition.values, priced_with])]
    for at in range(0, len(ids), GROUPS_AT_ONCE):
        with writing(db):
            for turn_id in ids[at : at + GROUPS_AT_ONCE]:
                for (row,) in db.execute("select row from rows where id = ?", [turn_id]):
                    values = turn_id, priced_with, as_json(turn_from(row, prices))
                    db.execute("replace into listed values (?, ?, ?)", values)


def _rows(db: sqlite3.Connection, condition: Condition) -> bytearray:
    query = f"""
        select cast(iif(place is null, json, json_set(json, '$.place', place)) as blob)
        from turns join listed using (id) where {condition.sql}
    """
    rows = bytearray()
    for (row,) in db.execute(query, condition.values):
        rows += b"," + row if rows else row
    return rows
