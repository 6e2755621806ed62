"""Runs SQL over views of a log's tables.

A table is read from the log, into temporary Parquet files, only when a statement turns out
to need it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

import duckdb
import pyarrow as pa

from sselog.errors import QueryError
from sselog.read.files.discover import find_logs
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.reading import read_turns
from sselog.read.index.select import select_turns
from sselog.read.tables.columns import ALL_SCHEMAS, TEXT_SCHEMAS, streams_table, turns_table
from sselog.read.tables.engine import Engine
from sselog.read.tables.events import event_pieces
from sselog.read.tables.parts import write_parts
from sselog.read.tables.text_tables import text_pieces
from sselog.read.turns.model import Turn
from sselog.read.turns.transcript import TranscriptBuilder

_MISSING_TABLE = re.compile(r'Table with name "?([^\s"]+)"? does not exist')
_ASKS_FOR_TABLES = re.compile(r"\bshow\s+(all\s+)?tables\b|information_schema|\bduckdb_", re.I)
_ABOUT_EXTENSIONS = ("LOAD", "UPDATE_EXTENSIONS")
_WITHOUT_ROWS = ("CREATE", "DROP", "ALTER", "SET", "VARIABLE_SET", "ATTACH", "DETACH", "COPY")


class Database:
    """The views of some logs."""

    def __init__(self, engine: Engine, logs: Logs, filters: Filters) -> None:
        self._engine, self._logs, self._filters = engine, logs, filters
        self._absent = set(ALL_SCHEMAS)
        engine.db.execute("create schema stored")

    def results(self, sql: str) -> Iterator[duckdb.DuckDBPyRelation]:
        """Yield the result of each statement that gives rows. Fetch one before taking the next."""
        statements = self._engine.db.extract_statements(sql)
        if not statements:
            raise QueryError("the query is empty")
        if any(statement.type.name in _ABOUT_EXTENSIONS for statement in statements):
            raise QueryError("extensions cannot be installed or loaded; json and parquet are in")
        if _ASKS_FOR_TABLES.search(sql):
            self._load(set(ALL_SCHEMAS))
        for statement in statements:
            result = self._run(statement)
            if result is not None and statement.type.name not in _WITHOUT_ROWS:
                yield result

    def _run(self, statement: duckdb.Statement) -> duckdb.DuckDBPyRelation | None:
        while True:
            try:
                return self._engine.db.sql(statement)
            except duckdb.CatalogException as error:
                missing = _MISSING_TABLE.search(str(error))
                if not missing:
                    raise
            if missing[1].lower() not in self._absent:
                raise QueryError(
                    f"there is no table {missing[1]}; there are {', '.join(ALL_SCHEMAS)}"
                )
            self._load({missing[1].lower()})

    def _load(self, names: set[str]) -> None:
        find_logs(self._logs.paths)  # to say so if there is none
        self._logs.keep_piped_input()
        if "events" in names:
            self._show("events", event_pieces(self._logs, self._filters))
        for name in names & TEXT_SCHEMAS.keys():
            found = read_turns(self._logs, self._turns, TranscriptBuilder)
            self._show(name, text_pieces(name, (transcript for _, transcript in found)))
        if names & {"turns", "streams"}:
            self._show("turns", [turns_table(self._turns)])
            self._show("streams", [streams_table(self._turns)])

    @cached_property
    def _turns(self) -> list[Turn]:
        return select_turns(self._logs, self._filters)

    def _show(self, name: str, pieces: Iterable[pa.Table]) -> None:
        parts = write_parts(pieces, self._engine.new_path, by_day=False)
        self._engine.view(f"stored.{name}", [part.path for part in parts], ALL_SCHEMAS[name])
        columns = ", ".join(ALL_SCHEMAS[name].names)
        self._engine.db.execute(
            f"create view if not exists {name} as select {columns} from stored.{name}"
        )
        self._absent.discard(name)
