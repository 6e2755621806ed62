"""Files that an earlier release exported. They lack the columns that have been added since."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sselog.read.tables.engine import Engine

# What an added column holds in rows from before it. All others are null there.
_BEFORE_IT = {"streamed": True}


def missing_columns(path: Path, schema: pa.Schema) -> tuple[str, ...]:
    present = pq.read_schema(path).names
    return tuple(name for name in schema.names if name not in present)


def completed_groups(path: Path, schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield a file's row groups, with all of today's columns."""
    with pq.ParquetFile(path) as file:
        for number in range(file.num_row_groups):
            yield completed_group(file, number, schema)


def completed_group(file: pq.ParquetFile, number: int, schema: pa.Schema) -> pa.Table:
    present = file.schema_arrow.names
    group = file.read_row_group(number, [name for name in schema.names if name in present])
    for field in schema:
        if field.name not in present:
            value = pa.scalar(_BEFORE_IT.get(field.name), field.type)
            group = group.append_column(field, pa.repeat(value, group.num_rows))
    return group.select(schema.names).cast(schema)


def completed_view(engine: Engine, name: str, files: list[Path], schema: pa.Schema) -> None:
    """Make a view of files that any release has written. A column that one lacks is null."""
    by_lack: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list, {(): []})
    for path in files:
        by_lack[missing_columns(path, schema)].append(path)
    for number, (lacking, paths) in enumerate(by_lack.items()):
        theirs = pa.schema([field for field in schema if field.name not in lacking])
        engine.view(f"{name}_{number}", paths, theirs)
    union = " union all by name ".join(f"from {name}_{number}" for number in range(len(by_lack)))
    engine.db.execute(f"create or replace view {name} as {union}")
