"""The sink on its own, for lines that a program renders itself."""

import os
import threading
from typing import Any, Self

from sselog.notices import Notices
from sselog.settings import Settings
from sselog.sink.writer import Owner, Writer


class AsyncFileSink:
    """Appends lines to a shared, rotating file from a background thread.

    It takes the Recorder's settings, and is a structlog logger::

        sink = AsyncFileSink("app.jsonl")
        structlog.configure(processors=[..., JSONLRenderer()], logger_factory=lambda *_: sink)
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        self._settings = Settings.load(path=path, **settings)
        self._turns = _Turns()
        self._notices = Notices()
        self._refused = 0
        self._writer = Writer(self._settings, self._turns)
        self._writer.start()

    @property
    def dropped(self) -> int:
        """How many lines were lost, to a full queue or a closed sink."""
        return self._refused + self._writer.lost

    def write(self, line: str | bytes) -> bool:
        """Queues one line, adding its newline if it has none. False if it was dropped."""
        data = line.encode("utf-8", "replace") if isinstance(line, str) else bytes(line)
        data = data if data.endswith(b"\n") else data + b"\n"
        size, count = len(data), data.count(b"\n")
        with self._turns.lock:
            backlog = self._writer.backlog
            full = backlog.size >= backlog.limit and self._settings.overflow == "drop"
            if full or self._writer.closed:
                self._refused += 1
                self._notices.sparingly("drop", f"dropping lines meant for {self._settings.path}")
                return False
            backlog.accepted += size
            backlog.lines += count
            backlog.buffer.write(data)
        self._writer.attend()
        return True

    msg = debug = info = warning = warn = error = exception = critical = fatal = write

    def flush(self, timeout: float | None = None) -> bool:
        """Waits until what is queued is in the file. False if `timeout` came first."""
        return self._writer.flush(timeout)

    def close(self, timeout: float | None = None) -> bool:
        return self._writer.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Turns(Owner):
    def __init__(self) -> None:
        self.after_fork()

    def after_fork(self) -> None:
        self.lock = threading.RLock()
