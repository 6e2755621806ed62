"""Runs SQL over the views `events`, `streams` and `turns`.

A table is read from the log, into temporary Parquet files, only when a statement turns out
to need it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import duckdb

from sselog.read.files import size_of
from sselog.read.filters import Filters
from sselog.read.rows import Turn
from sselog.read.scan import Logs, Progress
from sselog.read.select import select_turns
from sselog.read.sources import find_logs
from sselog.read.tables.columns import EVENTS, SCHEMAS, streams_table, turns_table
from sselog.read.tables.engine import Engine, QueryError
from sselog.read.tables.events import event_pieces, stored_files
from sselog.read.tables.parts import PartWriter
from sselog.read.tables.rebuild import rebuilt_turns

LARGE_LOG_BYTES = 2**29  # above this, not all turns are held in memory at once
_PACKED_BY = 20
_MISSING_TABLE = re.compile(r'Table with name "?([^\s"]+)"? does not exist')
_ASKS_FOR_TABLES = re.compile(r"\bshow\s+(all\s+)?tables\b|information_schema|\bduckdb_", re.I)
_ABOUT_EXTENSIONS = ("LOAD", "UPDATE_EXTENSIONS")
_WITHOUT_ROWS = ("CREATE", "DROP", "ALTER", "SET", "VARIABLE_SET", "ATTACH", "DETACH", "COPY")


class Database:
    def __init__(
        self, engine: Engine, logs: Logs, filters: Filters, progress: Progress | None = None
    ) -> None:
        self._engine, self._logs, self._filters, self._progress = engine, logs, filters, progress
        self._absent = set(SCHEMAS)
        engine.db.execute("create schema stored")

    def results(self, sql: str) -> Iterator[duckdb.DuckDBPyRelation]:
        """One for each statement that gives rows. Fetch them before asking for the next."""
        statements = self._engine.db.extract_statements(sql)
        if not statements:
            raise QueryError("the query is empty")
        if any(statement.type.name in _ABOUT_EXTENSIONS for statement in statements):
            raise QueryError("extensions cannot be installed or loaded; json and parquet are in")
        if _ASKS_FOR_TABLES.search(sql):
            self._load(set(SCHEMAS))
        for statement in statements:
            result = self._run(statement)
            if result is not None and statement.type.name not in _WITHOUT_ROWS:
                yield result

    def _run(self, statement: duckdb.Statement) -> duckdb.DuckDBPyRelation | None:
        while True:
            try:
                return self._engine.db.sql(statement)
            except duckdb.CatalogException as error:
                if not (missing := _MISSING_TABLE.search(str(error))):
                    raise
            if missing[1].lower() not in self._absent:
                raise QueryError(f"there is no table {missing[1]}; there are {', '.join(SCHEMAS)}")
            self._load({missing[1].lower()})

    def _load(self, names: set[str]) -> None:
        find_logs(self._logs.paths)  # to say so if there is none
        self._logs.keep_piped_input()
        if "events" in names:
            self._show("events", self._event_files(self._filters))
        if names - {"events"}:
            turns, streams = (PartWriter(self._engine.new_path, by_day=False) for _ in range(2))
            for some in self._turns():
                turns.add(turns_table(some))
                streams.add(streams_table(some))
            self._show("turns", [part.path for part in turns.close()])
            self._show("streams", [part.path for part in streams.close()])

    def _show(self, name: str, files: list[Path]) -> None:
        self._engine.view(f"stored.{name}", files, SCHEMAS[name])
        columns = ", ".join(SCHEMAS[name].names)
        self._engine.db.execute(
            f"create view if not exists {name} as select {columns} from stored.{name}"
        )
        self._absent.discard(name)

    def _event_files(self, filters: Filters) -> list[Path]:
        return self._all_events if filters == Filters() else self._stage(filters)

    @cached_property
    def _all_events(self) -> list[Path]:
        return self._stage(Filters())

    def _stage(self, filters: Filters) -> list[Path]:
        writer = PartWriter(self._engine.new_path, by_day=False)
        for piece in event_pieces(self._logs, filters, self._progress):
            writer.add(piece)
        return [part.path for part in writer.close()]

    def _turns(self) -> Iterable[list[Turn]]:
        filters = self._filters
        is_narrow = replace(filters, since=None, until=None, pid=None, cwd=None) != Filters()
        if is_narrow or _unpacked_size(self._logs) <= LARGE_LOG_BYTES:
            return [select_turns(self._logs, filters)]

        def is_wanted(turn: Turn) -> bool:
            is_in_time = filters.admits_time(turn.time)
            return is_in_time and filters.admits_origin(turn.sid, turn.pid, turn.cwd)

        self._engine.view("stored.all_events", self._all_events, EVENTS)
        rebuilt = rebuilt_turns(
            self._engine, "stored.all_events", self._progress, files_in_order=True
        )
        return (list(filter(is_wanted, some)) for some in rebuilt)


def _unpacked_size(logs: Logs) -> int:
    """An estimate."""
    return sum(
        size_of(path) * (_PACKED_BY if path.suffix in (".gz", ".bz2", ".xz", ".zst") else 1)
        for path in stored_files(logs)
    )
