"""What the commands that run DuckDB share."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer

from sselog.errors import SettingError
from sselog.units import parse_size

if TYPE_CHECKING:
    from sselog.read.tables.engine import Engine

Memory = Annotated[
    str, typer.Option(metavar="SIZE", help="What DuckDB may hold before it spills to TMPDIR.")
]
DEFAULT_MEMORY = "1G"
_LEAST_MEMORY = "128M"
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_AGAIN_SECONDS = 0.05


class StopSignals:
    """Ends a command quietly on Ctrl-C, SIGTERM or SIGHUP, once it has cleaned up.

    The block exits with 128 plus the signal's number, whatever else was raised. DuckDB and Arrow
    turn a handler's exception into one of their own, or swallow it.
    """

    def __init__(self) -> None:
        self._received: int | None = None
        self._may_raise = False  # never during set-up or clean-up
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (getattr(signal, name) for name in _STOP_SIGNALS if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:
                self._before[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_if_told()
        for number, handler in self._before.items():
            signal.signal(number, handler)

    @contextmanager
    def interrupting(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Python handles a signal only once native code returns, so a thread makes it return."""

        def watch() -> None:
            if heard.recv(1):
                # An interrupt that comes just before a query starts is lost.
                while not over.wait(_AGAIN_SECONDS):
                    interrupt()

        (told, heard), over = socket.socketpair(), threading.Event()
        told.setblocking(False)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        before = signal.set_wakeup_fd(told.fileno())
        try:
            self._may_raise = True
            self._exit_if_told()
            yield
        finally:
            self._may_raise = False
            signal.set_wakeup_fd(before)
            over.set()
            told.close()
            watcher.join()
            heard.close()

    def _handle(self, number: int, _: object) -> None:
        self._received = self._received or number
        if self._may_raise:
            self._exit_if_told()

    def _exit_if_told(self) -> None:
        if self._received:
            self._may_raise = False
            raise SystemExit(128 + self._received)


@contextmanager
def running_engine(memory: str) -> Iterator["Engine"]:
    from sselog.read.tables import require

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
