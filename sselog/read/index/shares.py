"""Totals for `turns --by`.

Reading a year of rows and pricing them takes seconds. So the index keeps each turn's share in a
total, with a note of the prices that it was worked out with.
"""

import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import orjson

from sselog.format import well_formed
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.database import filled
from sselog.read.index.rows import turn_from
from sselog.read.index.select import HOST, Condition, in_scope, read_older_files, select_turns
from sselog.read.index.sync import Index, index_of
from sselog.read.pricing.charges import ReadersPrices
from sselog.read.turns.totals import (
    OF_A_TURN,
    QUARTER_HOUR,
    Key,
    Share,
    Total,
    total_of,
    totals,
    whole_share,
)

_LARGEST_INTEGER = 2**63 - 1
_VALUE_OF_A_TAG = "(select value from json_each(tags) where key = ?)"


class Grouped(NamedTuple):
    """The totals of each group of turns, and of all of them together."""

    groups: list[Total]
    overall: list[Total]  # one, unless there is no turn


def grouped(logs: Logs, filters: Filters, by: Sequence[str], *, with_overall: bool) -> Grouped:
    """Sum up the selected turns, from the stored shares where the question allows that."""
    if "host" in by:  # Only a session's first record names it.
        read_back = partial(read_older_files, condition=in_scope(filters), lack=f"{HOST} is null")
        index_of(logs).ask(read_back, filters.since)
    is_of_whole_turns = all(name in OF_A_TURN or name.startswith("tag:") for name in by)
    in_sql = Filters(sid=filters.sid, since=filters.since, until=filters.until)
    if not (is_of_whole_turns and filters == in_sql):
        turns = select_turns(logs, filters)
        return Grouped(totals(turns, by), totals(turns, ()) if with_overall else [])
    shares = index_of(logs).ask(partial(_shares_by_key, in_scope(filters), by), filters.since)
    overall = [share for group in shares.values() for share in group] if with_overall else []
    groups = [total_of(key, group) for key, group in shares.items()]
    return Grouped(groups, [total_of((), overall)] if overall else [])


def _shares_by_key(condition: Condition, by: Sequence[str], index: Index) -> dict[Key, list[Any]]:
    """Return the turns' shares as plain tuples, under the key of each one's group."""
    read_older_files(index, condition)
    facts, makers, tags = [], [], []
    for name in by:
        fact, make_key = OF_A_TURN.get(name, (_VALUE_OF_A_TAG, None))
        facts.append(f"time / {QUARTER_HOUR * 10**6}" if fact == "quarter_hour" else fact)
        makers.append(make_key)
        tags += [] if make_key else [well_formed(name.removeprefix("tag:"))]

    @cache
    def key_for(values: tuple[Any, ...]) -> Key:
        return tuple(
            make(each) if make else each for make, each in zip(makers, values, strict=True)
        )

    query = f"""
        select {", ".join([*facts, *Share._fields])} from shares where {condition.sql}
        order by time, id
    """
    found: defaultdict[Key, list[Any]] = defaultdict(list)
    pricing = index.db, condition, ReadersPrices()
    with filled(index.db, partial(_are_priced, *pricing), partial(_price_new_turns, *pricing)):
        for row in index.db.execute(query, [*tags, *condition.values]):
            found[key_for(row[: len(by)])].append(row[len(by) :])
    return found


def _are_priced(db: sqlite3.Connection, condition: Condition, prices: ReadersPrices) -> bool:
    counts = f"""
        select (select count(*) from turns where {condition.sql})
            = (select count(*) from shares where priced_with = ? and {condition.sql})
    """
    values = [*condition.values, signature_of_prices(prices), *condition.values]
    return bool(db.execute(counts, values).fetchone()[0])


def _price_new_turns(db: sqlite3.Connection, condition: Condition, prices: ReadersPrices) -> None:
    priced_with = signature_of_prices(prices)
    unpriced = f"""
        select id, time, {HOST}, row from turns join rows using (id)
        where {condition.sql} and id not in (select id from shares where priced_with = ?)
    """
    insert = f"replace into shares values ({', '.join('?' * (8 + len(Share._fields)))})"
    rows = []
    for turn_id, time, host, row in db.execute(unpriced, [*condition.values, priced_with]):
        turn = turn_from(row, prices)
        facts = turn.sid, host, turn.cwd, turn.ver, orjson.dumps(turn.tags).decode()
        rows.append((turn_id, priced_with, time, *facts, *map(_storable, whole_share(turn))))
    db.executemany(insert, rows)


def _storable(value: Any) -> Any:
    """Return a value that SQLite takes. Its integers have only 64 bits."""
    return float(value) if isinstance(value, int) and value > _LARGEST_INTEGER else value


def signature_of_prices(prices: ReadersPrices) -> int:
    """Return a number that changes with the user's prices, and when genai-prices is upgraded."""
    library = find_spec("genai_prices")
    installed = os.stat(library.origin).st_ctime_ns if library and library.origin else None
    return zlib.crc32(repr((prices.prices, installed)).encode())
