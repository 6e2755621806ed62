"""The first pass: counts the turns that the filters select, and chooses the latest of them.

A log can hold more turns than memory, so they are counted in a temporary SQLite database. It
gets ids and times, and no logged text.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from math import inf
from typing import NamedTuple

from sselog import format as fmt
from sselog.errors import SselogError
from sselog.read.filters import Filters, RecordFilter
from sselog.read.places import Places, Recent, TurnKey
from sselog.read.record import Record, is_stream_content
from sselog.read.scan import Logs
from sselog.read.sieves import every_line, outline
from sselog.read.turns import is_bookkeeping

TURNS_IN_MEMORY = 20_000

_CREATE = """create table turns (
    sid, run, turn_id, first_t, start, records, matches, primary key (sid, run, turn_id))"""
_MERGE = """insert into turns values (?, ?, ?, ?, ?, ?, ?) on conflict (sid, run, turn_id)
    do update set start = min(start, excluded.start), records = records + excluded.records,
    matches = max(matches, excluded.matches)"""
_SELECTED = "from turns where matches and start >= ? and start < ?"
_LATEST = f"""select rowid, first_t, records, sid, run, turn_id {_SELECTED}
    order by start desc, rowid desc limit ?"""


class Census(NamedTuple):
    chosen: dict[TurnKey, int]  # in the log's order, each with its records besides stream content
    first_t: str  # of the first of those records in the log
    earlier: int  # turns that were selected too, but are too many
    endless: set[str]  # streams with no end in the log


@dataclass(slots=True)
class _Seen:
    first_t: str
    start: float = inf  # stays so if there is only bookkeeping, which makes no turn
    records: int = 0
    matches: bool = False


def take_census(logs: Logs, filters: Filters, most: int) -> Census:
    since = filters.since.timestamp() if filters.since else -inf
    until = filters.until.timestamp() if filters.until else inf
    try:
        with closing(sqlite3.connect("")) as database:
            database.execute(_CREATE)
            endless = _Counter(database).count(logs, filters)
            (total,) = database.execute(f"select count(*) {_SELECTED}", (since, until)).fetchone()
            rows = sorted(database.execute(_LATEST, (since, until, most)))
    except sqlite3.Error as error:
        raise SselogError(f"cannot count the turns in a temporary file: {error}") from None
    chosen = {TurnKey(*key): records for _, _, records, *key in rows}
    return Census(chosen, rows[0][1] if rows else "", total - len(rows), endless)


class _Counter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._turns: dict[TurnKey, _Seen] = {}
        self._open_streams: Recent[str, tuple[TurnKey, float]] = Recent()
        self._current = _Seen("")

    def count(self, logs: Logs, filters: Filters) -> set[str]:
        """Fills the table, and returns the streams that never end."""
        # The filter takes one record at a time, so what it gives is of the current turn.
        for _ in RecordFilter(replace(filters, since=None, until=None))(self._read(logs, filters)):
            self._current.matches = True
        for key, began in self._open_streams.values():
            seen = self._turns.setdefault(key, _Seen(""))
            seen.start = min(seen.start, began)
        self._store()
        return set(self._open_streams)

    def _read(self, logs: Logs, filters: Filters) -> Iterator[Record]:
        places = Places()
        for record in logs.records(every_line if filters.events or filters.grep else outline):
            if filters.sid not in (None, record.sid):
                continue
            key, stream = places.of(record)
            if (seen := self._turns.get(key)) is None:
                if len(self._turns) >= TURNS_IN_MEMORY:
                    self._store()
                seen = self._turns[key] = _Seen(record.t)
            seen.records += not is_stream_content(record)
            if (began := self._start_told_by(record, key, stream)) is not None:
                seen.start = min(seen.start, began)
            self._current = seen
            yield record

    def _start_told_by(self, record: Record, key: TurnKey, stream: str | None) -> float | None:
        """A stream counts for the turn that it ends in, as a served one starts before that."""
        time = record.time.timestamp()
        if stream is None:
            return None if is_bookkeeping(record.event) else time
        earlier_key, began = self._open_streams.pop(stream, (key, time))
        began = began if earlier_key == key else time
        if record.event == fmt.STREAM_END:
            return began
        self._open_streams[stream] = (key, began)
        return None

    def _store(self) -> None:
        rows = (
            (*key, seen.first_t, seen.start, seen.records, seen.matches)
            for key, seen in self._turns.items()
        )
        self._database.executemany(_MERGE, rows)
        self._turns.clear()
