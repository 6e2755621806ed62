"""The lines that wait for the disk, and their writing in whole batches."""

import time
from math import inf

from sselog.errors import UnwritableLogError
from sselog.notices import Notices
from sselog.settings import Settings
from sselog.sink.archive import Archivist
from sselog.sink.file import LogFile, open_output
from sselog.sink.parts import PartKeeper

_LEAST_RESERVE = 256 * 2**10
_RETRY_AFTER = 0.1


class Sink:
    """One thread at a time may `put`, and one may `write`. The two share no lock."""

    def __init__(self, settings: Settings, notices: Notices) -> None:
        self._settings, self._notices = settings, notices
        self._limit = inf if settings.overflow == "block" else settings.max_queue_bytes
        self._reserve = max(settings.max_queue_bytes // 4, _LEAST_RESERVE)
        self._reset()
        try:
            self._output = open_output(settings, self)
        except OSError as error:
            elsewhere = error.filename not in (None, str(settings.path))
            where = f" ({error.filename})" if elsewhere else ""
            message = f"cannot write the log {settings.path}: {error.strerror}{where}"
            raise UnwritableLogError(message) from error
        path = self._output.path if isinstance(self._output, LogFile) else None
        self.archivist = Archivist(path, settings) if path else None

    def _reset(self) -> None:
        self.accepted = self.released = 0  # bytes, ever
        self.written = self.discarded = 0  # lines
        self.failure: str | None = None
        self.busy_since = inf
        self._buffer, self._batch, self._start = bytearray(), bytearray(), 0
        self._retry_at = 0.0
        self.parts = PartKeeper(self._settings)

    @property
    def size(self) -> int:
        """Bytes that are not yet in the file."""
        return self.accepted - self.released

    @property
    def count(self) -> int:
        return self._batch.count(b"\n", self._start) + self._buffer.count(b"\n")

    def has_room(self) -> bool:
        return self.accepted - self.released < self._limit

    def has_room_in_reserve(self) -> bool:
        return self.size < self._limit + self._reserve

    def has_plenty_of_room(self) -> bool:
        return self.size <= self._limit * 0.75

    def put(self, line: bytes) -> None:
        self._buffer += line
        self.accepted += len(line)

    def write(self, lock_timeout: float | None = None) -> None:
        """Writes what has been put. After a failure it keeps the lines, and waits a while."""
        if self.accepted == self.released or time.monotonic() < self._retry_at:
            return
        goal = self.accepted
        try:
            while self.released < goal:
                if self._start == len(self._batch):
                    self._start, self._batch, self._buffer = 0, self._buffer, bytearray()
                self.busy_since = time.monotonic()
                self._write_some(lock_timeout)
                self.failure = None
            self._start, self._batch = 0, self._batch[self._start :]
        except Exception as error:  # the thread must outlive any fault
            self._note_failure(error)
        finally:
            self.busy_since = inf

    def after_fork(self) -> None:
        self._output.after_fork()
        if self.archivist:
            self.archivist.after_fork()
        self._reset()

    def close(self) -> None:
        self._output.close()

    def lines_before(self, size: int) -> bytes:
        lines = self.parts.lacking(self.released + size)
        self.written += lines.count(b"\n")
        return lines

    def note_new_file(self) -> None:
        self.parts.forget()

    def note_rotation(self) -> None:
        if self.archivist:
            self.archivist.note_rotation()

    def _write_some(self, lock_timeout: float | None) -> None:
        size = self._output.append(memoryview(self._batch)[self._start :], lock_timeout)
        try:
            if size:
                self._output.sync()
        finally:  # written once, even if the sync failed
            self.written += self._batch.count(b"\n", self._start, self._start + size)
            self._release(size)

    def _release(self, size: int) -> None:
        self._start += size
        self.parts.release(self.released + size)
        self.released += size

    def _note_failure(self, error: Exception) -> None:
        self._notices.faults += self.failure is None
        self.failure = str(error) or type(error).__name__
        if isinstance(error, BrokenPipeError):  # the reader has gone for good
            self.discarded += self._batch.count(b"\n", self._start)
            self._release(len(self._batch) - self._start)
            remedy = "Records are being dropped."
        else:
            self._retry_at = time.monotonic() + _RETRY_AFTER
            remedy = "Records stay queued, and writing is retried."
        self._notices.sparingly("write", f"cannot write {self._settings.path}: {error}. {remedy}")
