"""The sink on its own, for lines that a program renders itself."""

import os
from typing import Any, Self

from sselog.notices import Notices
from sselog.settings import Settings
from sselog.sink.inbox import EVENT
from sselog.sink.writer import Writer


class AsyncFileSink:
    """Appends lines to a shared, rotating file from a background thread.

    It takes the Recorder's settings, and is a structlog logger::

        sink = AsyncFileSink("app.jsonl")
        structlog.configure(processors=[..., JSONLRenderer()], logger_factory=lambda *_: sink)
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        self._settings = Settings.load(path=path, **settings)
        self._notices = Notices()
        self._refused = 0
        self._writer = Writer(self._settings, self._notices)
        self._writer.start()

    @property
    def dropped(self) -> int:
        """How many lines were lost, to a full queue or a closed sink."""
        return self._refused + self._writer.lost

    def write(self, line: str | bytes) -> bool:
        """Queues one line, adding its newline if it has none. False if it was dropped."""
        writer = self._writer
        if writer.closed or not writer.sink.has_room():
            self._refused += 1
            self._notices.sparingly("drop", f"dropping lines meant for {self._settings.path}")
            return False
        data = line.encode("utf-8", "replace") if isinstance(line, str) else bytes(line)
        data = data if data.endswith(b"\n") else data + b"\n"
        return writer.inbox.put(EVENT, len(data), writer.sink.put, data)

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
