"""Ends a command quietly on Ctrl-C, SIGTERM or SIGHUP, once it has cleaned up."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_AGAIN_SECONDS = 0.05


class StopSignals:
    """After a signal, the block exits with 128 plus its number, whatever else was raised.

    DuckDB and Arrow turn a handler's exception into one of their own, or swallow it.
    """

    def __init__(self) -> None:
        self._received: int | None = None
        self._may_raise = False  # never during set-up or clean-up
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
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
