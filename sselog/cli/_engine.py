"""What the commands that run DuckDB share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from sselog.cli._signals import StopSignals
from sselog.errors import SettingError
from sselog.units import parse_size

if TYPE_CHECKING:
    from sselog.read.tables.engine import Engine

Memory = Annotated[
    str, typer.Option(metavar="SIZE", help="What DuckDB may hold before it spills to TMPDIR.")
]
DEFAULT_MEMORY = "1G"
_LEAST_MEMORY = "128M"


@contextmanager
def running_engine(memory: str) -> Iterator["Engine"]:
    from sselog.read.tables.extra import require

    try:
        if not parse_size(_LEAST_MEMORY) <= (size := parse_size(memory)) < 2**60:
            raise ValueError(f"expected a size from {_LEAST_MEMORY} up")
    except ValueError as error:
        raise SettingError(f"bad --memory: {error}, got {memory!r}") from None
    require("duckdb", "pyarrow", "numpy")
    from sselog.read.tables.engine import open_engine

    # The engine's folder holds a copy of the log, so it has to go also when we are told to stop.
    with StopSignals() as stop, open_engine(size) as engine, stop.interrupting(engine.db.interrupt):
        yield engine
