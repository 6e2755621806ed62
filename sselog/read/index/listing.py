"""Lists every turn as a line of JSON, for the live page.

The index keeps these lines in the table `listed`, because pricing a turn takes long.
"""

import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from sselog.read.files.scan import Logs
from sselog.read.index.database import filled, writing
from sselog.read.index.rows import turn_from
from sselog.read.index.select import Condition, read_older_files
from sselog.read.index.shares import signature_of_prices
from sselog.read.index.sync import GROUPS_AT_ONCE, Index, index_of
from sselog.read.pricing.charges import ReadersPrices
from sselog.read.turns.model import Turn

# A number that changes with the index and the prices, and the id of the row that was built last.
Mark = tuple[int, int]


class Listing(NamedTuple):
    """The answer to one request for turns. A turn that has gone on is listed again."""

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
        edition = db.execute("pragma application_id").fetchone()[0] ^ signature_of_prices(prices)
        is_all = False
        if last:
            condition = _latest(index, last)
        elif after and after[0] == edition:
            condition = Condition("id > ?", [after[1]])
        else:
            condition, is_all = Condition("true", []), True

        unlisted = partial(_unlisted_ids, db, condition, prices)
        store = partial(_store_lines, db, as_json, prices)
        ids = unlisted()
        for at in range(0, len(ids), GROUPS_AT_ONCE):  # Others can write between these batches.
            with writing(db):
                store(ids[at : at + GROUPS_AT_ONCE])

        # The rows, their count and the mark all come from one state of the index.
        with filled(db, lambda: not unlisted(), lambda: store(unlisted())):
            latest_id = db.execute("select coalesce(max(id), 0) from turns").fetchone()[0]
            count = db.execute("select count(*) from turns").fetchone()[0]
            mark = None if last else (edition, latest_id)
            return Listing(_rows(db, condition), mark, is_all, count)

    return index_of(logs).ask(look, datetime.now(UTC) if last else None)


def _latest(index: Index, last: int) -> Condition:
    index.read_back_to_a_turn()
    condition = Condition("id in (select id from turns order by time desc limit ?)", [last])
    read_older_files(index, condition)
    return condition


def _unlisted_ids(db: sqlite3.Connection, condition: Condition, prices: ReadersPrices) -> list[int]:
    """Return the turns that have no line yet, or one that was made with other prices."""
    query = f"""
        select id from turns left join listed using (id)
        where {condition.sql} and priced_with is not ?
    """
    return [
        turn_id
        for (turn_id,) in db.execute(query, [*condition.values, signature_of_prices(prices)])
    ]


def _store_lines(
    db: sqlite3.Connection, as_json: Callable[[Turn], str], prices: ReadersPrices, ids: list[int]
) -> None:
    priced_with = signature_of_prices(prices)
    for turn_id in ids:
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
