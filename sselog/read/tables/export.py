"""Brings an export up to date with a log.

The export is its own memory. Nothing else is kept, so nothing else can be out of date, whatever
has happened to the log's files or to an earlier export.

1. The log's events are compared with those exported for the same days. The rest are new.
2. Each run with new events has its turns and streams rebuilt, from the exported and the new
   events together, so a turn stays whole when retention has deleted its beginning.
3. Rows that differ from the rebuilt ones are replaced, and missing ones added.
4. The new events are added last. After a crash they are still new, and the steps repeat.

The tables of text are optional, so they may have missed any run. All the log's runs are rebuilt.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sselog.format import SESSION_START
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.tables.columns import (
    ALL_SCHEMAS,
    SCHEMAS,
    TEXT_SCHEMAS,
    streams_table,
    turns_table,
)
from sselog.read.tables.destination import Destination
from sselog.read.tables.engine import Engine
from sselog.read.tables.events import event_pieces
from sselog.read.tables.older_exports import completed_groups, completed_view, missing_columns
from sselog.read.tables.parts import Part, PartFile, row_count, write_parts
from sselog.read.tables.records import records_for_turns
from sselog.read.tables.text_tables import text_pieces
from sselog.read.turns.build import build_turns
from sselog.read.turns.reading import read_turns_in
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.transcript import TranscriptBuilder

RowNumbers = NDArray[np.int64]

LONGEST_PAUSE_DAYS = 7  # how far back the search for a run's earlier events goes on in vain

_RUN = "hash(sid, run, pid)"  # in a Codex-style log, the pid has to stand in for the run
_TURN = "hash(sid, run, pid, turn_id)"
# Equal rows are numbered, since a log without `data_count` can have equal records.
_NUMBERED = """
    create or replace table {side}_keys as
    select *, row_number() over (partition by t, digest order by filename, file_row_number) as nth
    from (
        select t, hash({columns}) as digest, filename, file_row_number from {side} where {scope}
    )
"""
# A served stream can begin in one run and go on in another, and then changes both.
_CHANGED_RUNS = f"""
    create or replace table changed as
    select {_RUN} as id, min(t)::date as since, bool_or(event = '{SESSION_START}') as whole
    from logged
    where id in (
        select {_RUN} from added union
        select {_RUN} from logged where stream in (select stream from added)
    )
    group by id;
    create or replace table logged_turns as
    select distinct {_TURN} as id from logged where {_RUN} in (select id from changed)
"""
# Of a run's other turns, only the agent's own reports count: they can hold running totals.
_NEEDED_EVENTS = f"""
    create or replace view of_runs as
    from known where {_RUN} in (select id from changed) and (
        {_TURN} in (from logged_turns) or run is null or turn_id is null
        or starts_with(event, 'turn.') and not ends_with(event, 'delta')
    );
    create or replace table their_streams as select distinct stream from of_runs;
    create or replace view needed as
    from of_runs where stream is null union all from known semi join their_streams using (stream)
"""
# Turns that have left the log altogether stay as they are. Some logs do not number theirs.
_STILL_LOGGED = f"""
    {_TURN} in (from logged_turns) or hash(sid, run, pid, null::varchar) in (from logged_turns)
"""


@dataclass
class Changes:
    """Rows, by table. A turn that has gone on since the last export is in both."""

    written: Counter[str] = field(default_factory=Counter)
    removed: Counter[str] = field(default_factory=Counter)


class Export:
    """One run of an export."""

    def __init__(self, engine: Engine, destination: Destination) -> None:
        self._engine, self._destination = engine, destination
        self._changes = Changes()

    def run(self, logs: Logs, *, text: bool = False) -> Changes:
        for table in ALL_SCHEMAS if text else SCHEMAS:
            self._add_new_columns(table)
        added = logged = self._staged(event_pieces(logs, Filters()))
        if exported := self._destination.parts("events", {part.day for part in logged}):
            self._compare("events", logged, exported)
            added = list(self._new_parts("events", logged))
        if added:
            self._update_summaries(logged, added)
        if text and logged:
            self._update_text(logged, added)
        for part in added:
            self._destination.add("events", part)
            self._changes.written["events"] += row_count(part.path)
        return self._changes

    def _add_new_columns(self, table: str) -> None:
        """Add today's columns to this host's files, since engines expect one schema.

        Another host may be writing its own. The newest file is done last, so it tells whether any
        is left to do.
        """
        schema, newest_first = ALL_SCHEMAS[table], self._destination.own_files(table)
        newest = next(newest_first, None)
        if newest and missing_columns(newest, schema):
            for path in [*newest_first, newest]:
                if missing_columns(path, schema):
                    completed = self._written(table, completed_groups(path, schema))
                    self._destination.replace(path, completed)
                    completed.unlink()

    def _update_summaries(self, logged: list[Part], added: list[Part]) -> None:
        first, built = self._rebuilt_turns(logged, added, changed=added)
        turns = [turn.row for turn in built]
        self._update("streams", [streams_table(turns)], first)
        self._update("turns", [turns_table(turns)], first)

    def _update_text(self, logged: list[Part], added: list[Part]) -> None:
        first, turns = self._rebuilt_turns(logged, added, changed=logged)
        for table in TEXT_SCHEMAS:
            records = records_for_turns(self._engine, "needed", deltas=True)
            found = read_turns_in(records, turns, TranscriptBuilder)
            self._update(table, text_pieces(table, (each for _, each in found)), first)

    def _update(self, table: str, pieces: Iterable[pa.Table], first: date) -> None:
        rebuilt = self._staged(pieces)
        since = min([first, *(part.day for part in rebuilt if part.day)])
        self._replace_rows(table, rebuilt, self._parts_from(table, since))

    def _rebuilt_turns(
        self, logged: list[Part], added: list[Part], changed: list[Part]
    ) -> tuple[date, list[BuiltTurn]]:
        """Build the turns of the runs that have changed. Return their first day, and them."""
        self._view("logged", "events", logged)
        self._view("added", "events", changed)
        self._engine.db.execute(_CHANGED_RUNS)
        first = self._first_day()
        self._view("known", "events", self._parts_from("events", first) + added)
        self._engine.db.execute(_NEEDED_EVENTS)
        return first, build_turns(records_for_turns(self._engine, "needed"))

    def _first_day(self) -> date:
        """Return the day on which the earliest of the changed runs began."""
        db = self._engine.db
        first: date = db.execute("select min(since) from changed").fetchall()[0][0]
        for day in reversed([day for day in self._destination.days("events") if day < first]):
            are_whole = not self._engine.number("select count(*) from changed where not whole")
            if are_whole or (first - day).days > LONGEST_PAUSE_DAYS:
                break
            self._view("earlier", "events", self._destination.parts("events", [day]))
            theirs = f"from earlier where {_RUN} in (select id from changed where not whole)"
            if self._engine.number(f"select count(*) {theirs}"):
                first = day
                begun = f"select {_RUN} {theirs} and event = '{SESSION_START}'"
                db.execute(f"update changed set whole = true where id in ({begun})")
        return first

    def _replace_rows(self, table: str, rebuilt: list[Part], exported: list[Part]) -> None:
        self._compare(table, rebuilt, exported, _STILL_LOGGED)
        fresh = list(self._new_parts(table, rebuilt))
        self._changes.written[table] += sum(row_count(part.path) for part in fresh)
        outdated = self._files_in("only_theirs")
        stale = [part for part in exported if str(part.path) in outdated]
        # A day's new rows go into its last rewritten file: one rename swaps old for new.
        last = {part.day: part for part in stale}
        for part in sorted(stale, key=lambda part: part in last.values()):
            gone = self._rows_in("only_theirs", part)
            joining = [each for each in fresh if each.day == part.day and last[part.day] == part]
            pieces = [_picked(table, part, gone, keep=False)]
            pieces += [completed_groups(each.path, ALL_SCHEMAS[table]) for each in joining]
            self._destination.replace(part.path, self._written(table, *pieces))
            self._changes.removed[table] += len(gone)
        for part in fresh:
            if part.day not in last:
                self._destination.add(table, part)

    def _compare(
        self, table: str, ours: list[Part], theirs: list[Part], scope: str = "true"
    ) -> None:
        """Lists the rows that only one side has, in `only_ours` and `only_theirs`."""
        db, columns = self._engine.db, ", ".join(ALL_SCHEMAS[table].names)
        for side, parts in {"ours": ours, "theirs": theirs}.items():
            self._view(side, table, parts)
            of_our_sessions = "sid in (select sid from ours)" if side == "theirs" else "true"
            within = of_our_sessions if table == "events" else scope
            db.execute(_NUMBERED.format(side=side, columns=columns, scope=within))
        for side, other in (("ours", "theirs"), ("theirs", "ours")):
            db.execute(f"""
                create or replace table only_{side} as select filename, file_row_number
                from {side}_keys anti join {other}_keys using (t, digest, nth) order by filename
            """)

    def _new_parts(self, table: str, ours: list[Part]) -> Iterator[Part]:
        with_new_rows = self._files_in("only_ours")
        for part in ours:
            if str(part.path) in with_new_rows:
                rows = self._rows_in("only_ours", part)
                if len(rows) < row_count(part.path):
                    part = Part(part.day, self._written(table, _picked(table, part, rows)))
                yield part

    def _files_in(self, listing: str) -> set[str]:
        found = self._engine.db.execute(f"select distinct filename from {listing}").fetchall()
        return {str(Path(name)) for (name,) in found}

    def _rows_in(self, listing: str, part: Part) -> RowNumbers:
        query = f"select file_row_number from {listing} where filename = ?"
        found = self._engine.db.execute(query, [str(part.path)]).fetchnumpy()
        return np.asarray(found["file_row_number"], np.int64)

    def _staged(self, tables: Iterable[pa.Table]) -> list[Part]:
        return write_parts(tables, self._engine.new_path, by_day=True)

    def _written(self, table: str, *sources: Iterable[pa.Table]) -> Path:
        path = self._engine.new_path()
        file = PartFile(path, ALL_SCHEMAS[table])
        for source in sources:
            for piece in source:
                file.add(piece)
        file.close()
        return path

    def _parts_from(self, table: str, first: date) -> list[Part]:
        days = [day for day in self._destination.days(table) if day >= first]
        return self._destination.parts(table, days)

    def _view(self, name: str, table: str, parts: list[Part]) -> None:
        completed_view(self._engine, name, [part.path for part in parts], ALL_SCHEMAS[table])


def _picked(table: str, part: Part, rows: RowNumbers, *, keep: bool = True) -> Iterator[pa.Table]:
    """Yield these rows of a file, or without `keep` all but these."""
    is_wanted = np.full(row_count(part.path), not keep)
    is_wanted[rows] = keep
    for group in completed_groups(part.path, ALL_SCHEMAS[table]):
        yield group.filter(is_wanted[: group.num_rows])
        is_wanted = is_wanted[group.num_rows :]
