"""Writes a table of any size to Parquet files, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

_GROUP_BYTES = 2**24  # of a row group, which is what readers hold at once
_FILE_BYTES = 2**30  # before compression
_MOST_OPEN = 8


class Part(NamedTuple):
    """One Parquet file of a table."""

    day: date | None
    path: Path


class PartFile:
    """Gathers rows into row groups."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.size = 0
        self._writer = pq.ParquetWriter(
            path, schema, compression="zstd", write_statistics=["t", "sid", "run"]
        )
        self._held: list[pa.Table] = []
        self._written = 0

    def add(self, table: pa.Table) -> None:
        if table.num_rows:
            self._held.append(table)
            self.size += table.nbytes
        if self.size - self._written >= _GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._writer.close()

    def _flush(self) -> None:
        if self._held:
            self._writer.write_table(pa.concat_tables(self._held))
        self._held, self._written = [], self.size


def write_parts(
    tables: Iterable[pa.Table], new_path: Callable[[], Path], *, by_day: bool
) -> list[Part]:
    """Rows keep their order. With `by_day`, each file has those of one day in UTC."""
    parts: list[Part] = []
    files: dict[date | None, PartFile] = {}  # the open ones, the most recently used last
    for table in tables:
        for day, rows in _days_of(table) if by_day else [(None, table)]:
            if (file := files.pop(day, None)) is None:
                if len(files) == _MOST_OPEN:
                    files.pop(next(iter(files))).close()
                parts.append(Part(day, new_path()))
                file = PartFile(parts[-1].path, table.schema)
            file.add(rows)
            if file.size < _FILE_BYTES:
                files[day] = file
            else:
                file.close()
    for file in files.values():
        file.close()
    return parts


def _days_of(table: pa.Table) -> Iterator[tuple[date | None, pa.Table]]:
    days = table["t"].cast(pa.timestamp("us")).cast(pa.date32())
    distinct = pc.unique(days)
    for day in distinct:
        yield day.as_py(), table if len(distinct) == 1 else table.filter(pc.equal(days, day))


def row_count(path: Path) -> int:
    return int(pq.read_metadata(path).num_rows)
