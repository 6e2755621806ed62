"""An embedded DuckDB that downloads nothing, and a private folder for it to work in."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from sselog.errors import QueryError

THREADS = min(4, os.cpu_count() or 1)
DEFAULT_MEMORY = 2**30
_MEMORY_PER_THREAD = 2**27


class Engine:
    """A connection, and the folder for its files."""

    def __init__(self, folder: Path, memory: int) -> None:
        self._folder, self._numbers = folder, count()
        nowhere = str(folder / "extensions")
        self.db = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "custom_extension_repository": nowhere,
                "temp_directory": str(folder / "spill"),
                "memory_limit": f"{memory} bytes",
                "threads": max(1, min(THREADS, memory // _MEMORY_PER_THREAD)),
            }
        )
        self.db.execute("""
            set TimeZone = 'UTC';
            set python_enable_replacements = false;
            set enable_progress_bar = false;
            set enable_external_file_cache = false;
            set lock_configuration = true;
        """)

    def new_path(self) -> Path:
        """Names sort in the order that they were given out."""
        return self._folder / f"{next(self._numbers):09}.parquet"

    def view(self, name: str, files: Iterable[Path], schema: pa.Schema) -> None:
        """Make a view of these Parquet files' rows, with `filename` and `file_row_number`."""
        if listed := ", ".join(map(_path_literal, files)):
            options = "filename = true, file_row_number = true, hive_partitioning = false"
            source = f"read_parquet([{listed}], {options})"
        else:
            empty = f"_{next(self._numbers)}"
            self.db.from_arrow(schema.empty_table()).create(empty)
            source = f"(select *, '' as filename, 0 as file_row_number from {empty})"
        columns = ", ".join([*schema.names, "filename", "file_row_number"])
        self.db.execute(f"create or replace view {name} as select {columns} from {source}")

    def number(self, query: str) -> int:
        return int(self.db.execute(query).fetchall()[0][0] or 0)


@contextmanager
def open_engine(memory: int = DEFAULT_MEMORY) -> Iterator[Engine]:
    with tempfile.TemporaryDirectory(prefix="sselog-") as folder:
        engine = Engine(Path(folder), memory)
        try:
            yield engine
        except (duckdb.Error, pa.ArrowException) as error:
            raise QueryError(_explained(str(error))) from None
        finally:
            engine.db.close()


def rows_of(result: duckdb.DuckDBPyRelation, at_once: int) -> Iterator[Any]:
    """Yield a result's rows as tuples. Until then, the connection can run nothing else."""
    try:
        with result.to_arrow_reader(at_once) as reader:
            for batch in reader:
                yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
    except OSError as error:  # Arrow's word for whatever went wrong in DuckDB
        raise QueryError(_explained(str(error))) from None


def _explained(message: str) -> str:
    if "Out of Memory" in message:
        return message.partition("\n")[0] + "; allow more with --memory"
    # What follows repeats the query, with a caret under it.
    cause = " ".join(message.partition("\n\nLINE ")[0].split())
    if "Malformed JSON" in cause:
        return f"{cause[:300]}; not all data is JSON, so write try(data ->> '$.key')"
    return cause


def _path_literal(path: Path) -> str:
    """Quote a path for DuckDB, which would take it for a glob."""
    exact = "".join(f"[{each}]" if each in "*?[" else each for each in str(path))
    return "'" + exact.replace("'", "''") + "'"
