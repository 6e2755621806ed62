"""Writes a table of any size to Parquet files, in bounded memory."""

from collections.abc import Callable, Iterator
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
    day: date | None
    path: Path


class PartFile:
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


class PartWriter:
    """Rows keep their order. With `by_day`, each file has those of one day in UTC."""

    def __init__(self, new_path: Callable[[], Path], *, by_day: bool) -> None:
        self._new_path, self._by_day = new_path, by_day
        self._parts: list[Part] = []
        self._open: dict[date | None, PartFile] = {}  # the most recently used last

    def add(self, table: pa.Table) -> None:
        if not self._by_day:
            self._add(None, table)
            return
        days = table["t"].cast(pa.timestamp("us")).cast(pa.date32())
        distinct = pc.unique(days)
        for day in distinct:
            rows = table if len(distinct) == 1 else table.filter(pc.equal(days, day))
            self._add(day.as_py(), rows)

    def close(self) -> list[Part]:
        while self._open:
            self._open.popitem()[1].close()
        return self._parts

    def _add(self, day: date | None, table: pa.Table) -> None:
        if (file := self._open.pop(day, None)) is None:
            if len(self._open) == _MOST_OPEN:
                self._open.pop(next(iter(self._open))).close()
            self._parts.append(Part(day, self._new_path()))
            file = PartFile(self._parts[-1].path, table.schema)
        file.add(table)
        if file.size < _FILE_BYTES:
            self._open[day] = file
        else:
            file.close()


def row_groups(path: Path, schema: pa.Schema) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for number in range(file.num_row_groups):
            yield file.read_row_group(number, schema.names).cast(schema)


def row_count(path: Path) -> int:
    return int(pq.read_metadata(path).num_rows)
