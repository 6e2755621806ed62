"""What the commands that run DuckDB share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from sselog.errors import SettingError

if TYPE_CHECKING:
    from sselog.read.scan import Progress
    from sselog.read.tables.engine import Engine

Memory = Annotated[
    str, typer.Option(metavar="SIZE", help="What DuckDB may hold before it spills to TMPDIR.")
]
DEFAULT_MEMORY = "1G"
_LEAST_MEMORY = "128M"


@contextmanager
def running_engine(memory: str) -> Iterator["Engine"]:
    from sselog.read.tables.extra import require
    from sselog.units import parse_size

    try:
        if not parse_size(_LEAST_MEMORY) <= (size := parse_size(memory)) < 2**60:
            raise ValueError(f"expected a size from {_LEAST_MEMORY} up")
    except ValueError as error:
        raise SettingError(f"bad --memory: {error}, got {memory!r}") from None
    require("duckdb", "pyarrow", "numpy")
    from sselog.read.tables.engine import open_engine

    # The engine's folder holds a copy of the log, so it has to go also when we are told to stop.
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    with open_engine(size) as engine, _interrupted_by_signals(engine):
        yield engine


@contextmanager
def _interrupted_by_signals(engine: "Engine") -> Iterator[None]:
    """Python handles a signal only once DuckDB has returned, so a thread has to make it return."""
    import socket
    import threading

    def watch() -> None:
        while heard.recv(1):
            engine.db.interrupt()

    told, heard = socket.socketpair()
    told.setblocking(False)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    before = signal.set_wakeup_fd(told.fileno())
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        told.close()
        watcher.join()
        heard.close()


def progress_bar() -> "Progress | None":
    from sselog.cli._terminal import PROGRESS

    return PROGRESS if sys.stderr.isatty() else None
