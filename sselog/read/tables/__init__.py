"""A log as flat tables: `events`, `streams`, `turns`, `answers` and `tool_calls`.

Paths, filters and damaged lines are handled as in `sselog.read`. The libraries of the `query`
extra are loaded only when a table is asked for.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal, Unpack

from sselog.errors import MissingExtraError, SettingError
from sselog.read.api import opened
from sselog.read.files.discover import Paths
from sselog.read.files.scan import Logs
from sselog.read.filters import FilterKeywords, Filters

if TYPE_CHECKING:
    import pandas
    import pyarrow

__all__ = ["to_arrow", "to_pandas"]

TableName = Literal["events", "streams", "turns", "answers", "tool_calls"]


def to_arrow(
    path: Paths = None, table: TableName = "events", **filters: Unpack[FilterKeywords]
) -> "pyarrow.Table":
    """Return a table of the selected records, streams, turns or tool calls, oldest first."""
    require("pyarrow", "numpy")
    with opened(path, filters) as (logs, whole):
        return _load(logs, table, whole)


def to_pandas(
    path: Paths = None, table: TableName = "events", **filters: Unpack[FilterKeywords]
) -> "pandas.DataFrame":
    """Return the table of `to_arrow` as a DataFrame.

    `t` is in UTC, integers are nullable and `tags` are dicts.
    """
    require("pandas", "pyarrow", "numpy")
    import pandas
    import pyarrow

    with opened(path, filters) as (logs, whole):
        found = _load(logs, table, whole)
    types = {pyarrow.int64(): pandas.Int64Dtype()}
    if pandas.__version__.startswith("2."):  # or each string would become a Python object
        types[pyarrow.large_string()] = pandas.StringDtype("pyarrow")
    return found.to_pandas(types_mapper=types.get, maps_as_pydicts="strict")


def require(*libraries: str) -> None:
    if missing := [name for name in libraries if find_spec(name) is None]:
        remedy = 'in sselog\'s source folder, run: pip install ".[query]"'
        raise MissingExtraError(f"this needs {' and '.join(missing)}; {remedy}")


def _load(logs: Logs, table: str, filters: Filters) -> "pyarrow.Table":
    import pyarrow

    from sselog.read.index.select import select_turns, transcripts
    from sselog.read.tables.columns import ALL_SCHEMAS, TEXT_SCHEMAS, streams_table, turns_table
    from sselog.read.tables.events import events_table
    from sselog.read.tables.text_tables import text_pieces

    if not isinstance(table, str) or table not in ALL_SCHEMAS:
        raise SettingError(f"bad table: expected one of {', '.join(ALL_SCHEMAS)}, got {table!r}")
    if table == "events":
        return events_table(logs, filters)
    if table in TEXT_SCHEMAS:
        pieces = text_pieces(table, transcripts(logs, select_turns(logs, filters)))
        return pyarrow.concat_tables(list(pieces) or [TEXT_SCHEMAS[table].empty_table()])
    turns = select_turns(logs, filters)
    return turns_table(turns) if table == "turns" else streams_table(turns)
