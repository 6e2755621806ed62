"""What the tests of the tables share."""

import json
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import sselog
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.membership import prepare
from sselog.read.tables.columns import SCHEMAS
from sselog.read.tables.destination import Destination
from sselog.read.tables.engine import open_engine
from sselog.read.tables.export import Export
from sselog.read.tables.query import Database
from sselog.read.tables.results import json_rows


def frozen(value):
    return tuple(value) if isinstance(value, list) else value


def bag(table):
    """A table's rows, in no order."""
    return Counter(tuple(map(frozen, row.values())) for row in table.to_pylist())


def tables_of(path, **filters):
    return {name: bag(sselog.to_arrow(path, name, **filters)) for name in SCHEMAS}


def exported(folder):
    def table(name):
        files = map(pq.ParquetFile, Path(folder, name).glob("day=*/*.parquet"))
        return pa.concat_tables([SCHEMAS[name].empty_table(), *(file.read() for file in files)])

    return {name: bag(table(name)) for name in SCHEMAS}


def export(path, folder="out", name="host", *, sees_all=True):
    Path(folder).mkdir(exist_ok=True)
    with Logs(path) as logs, open_engine() as engine:
        return Export(engine, Destination(Path(folder), name, sees_all=sees_all)).run(logs)


def sql(path, query, **filters):
    with Logs(path) as logs, open_engine() as engine:
        results = Database(engine, logs, prepare(logs, Filters.of(filters))).results(query)
        return [json.loads(row) for result in results for row in json_rows(result)]


def views_of(path, **filters):
    with Logs(path) as logs, open_engine() as engine:
        results = Database(engine, logs, prepare(logs, Filters.of(filters))).results(
            ";".join(f"from {name}" for name in SCHEMAS)
        )
        return {name: bag(r.to_arrow_table()) for name, r in zip(SCHEMAS, results, strict=True)}
