"""Appends batches of lines to a file that other processes share.

Under the file's lock, an append does this:

1. If the path now names another file, or none, it reopens the path.
2. If someone else wrote last and left a torn line, it starts with a newline.
3. If the file is full, it renames the file and starts again.
4. It writes. After a partial write it finishes the line if nothing has followed it, and
   otherwise writes that line again, whole. Nothing is ever truncated: `tail -f` would replay.

Beside a busy thread every system call costs a 5 ms wait for the GIL, so the usual batch makes
only four: lock, stat, write, unlock.
"""

import os
import select
import stat
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from sselog.logfiles import next_rotated_path
from sselog.settings import STDOUT, Settings
from sselog.sink.locking import lock, open_private, unlock

_FD_ALIASES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


class Output:
    """Standard output, a pipe or a device: no locks and no rotation."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._begun = 0  # bytes of the first line that an earlier append wrote

    def append(self, lines: list[bytes], lock_timeout: float | None = None) -> tuple[int, int]:
        """Writes some of the lines. Returns how many are now whole, and their size."""
        return self._write(lines)[:2]

    def after_fork(self) -> None:
        self._begun = 0

    def close(self) -> None:
        if self._fd >= 0:
            fd, self._fd = self._fd, -1
            os.close(fd)

    def _write(self, lines: list[bytes]) -> tuple[int, int, int]:
        data = b"".join(lines)
        try:
            sent = os.write(self._fd, memoryview(data)[self._begun :])
        except BlockingIOError:  # the host made its stdout non-blocking
            select.select([], [self._fd], [], 0.1)
            sent = 0
        reached = self._begun + sent
        if reached == len(data):
            self._begun = 0
            return len(lines), reached, sent
        ends = [0, *accumulate(map(len, lines))]
        whole = bisect_right(ends, reached) - 1
        self._begun = reached - ends[whole]
        return whole, ends[whole], sent


class LogFile(Output):
    def __init__(self, path: Path, settings: Settings, on_rotate: Callable[[], None]) -> None:
        super().__init__(-1)
        self.path = path
        self._end = -1  # where our last write ended
        self._limit = settings.rotate_bytes
        self._syncs = settings.durability == "fsync"
        self._on_rotate = on_rotate
        self._open()

    def append(self, lines: list[bytes], lock_timeout: float | None = None) -> tuple[int, int]:
        size = self._lock_current(lock_timeout)
        try:
            if size != self._end:
                size += self._mend_tail(size)
                if self._begun:
                    # Only its newline was missing, so writing it again would repeat it.
                    complete, self._begun = self._begun == len(lines[0]) - 1, 0
                    if complete and size > self._end >= 0:
                        return 1, len(lines[0])
            lines = self._those_that_fit(lines, size)
            if not lines:
                return 0, 0
            count, length, sent = self._write(lines)
            self._end = size + sent
            return count, length
        finally:
            unlock(self._fd)

    def sync(self) -> None:
        if self._syncs:
            os.fsync(self._fd)

    def after_fork(self) -> None:
        super().after_fork()
        self.close()  # the parent's lock would otherwise be ours too

    def _open(self) -> None:
        self.close()
        self._fd = open_private(self.path)
        self._identity = os.fstat(self._fd)
        self._end = -1
        if self._syncs:
            sync_folder(self.path.parent)

    def _lock_current(self, timeout: float | None) -> int:
        """Locks the file that is at the path now, and returns its size."""
        if self._fd < 0:
            self._open()
        while True:
            lock(self._fd, timeout)
            try:
                found = os.stat(self.path)
                if os.path.samestat(found, self._identity):
                    return found.st_size
            except OSError:
                pass  # if there is a lasting cause, opening names it
            unlock(self._fd)
            self._open()

    def _mend_tail(self, size: int) -> int:
        if size == 0:
            return 0
        if hasattr(os, "pread"):
            last = os.pread(self._fd, 1, size - 1)
        else:
            os.lseek(self._fd, size - 1, os.SEEK_SET)
            last = os.read(self._fd, 1)
        return 0 if last in (b"\n", b"") else os.write(self._fd, b"\n")

    def _those_that_fit(self, lines: list[bytes], size: int) -> list[bytes]:
        if self._limit is None or size + sum(map(len, lines)) <= self._limit:
            return lines
        fitting = bisect_right(list(accumulate(map(len, lines))), self._limit - size)
        if fitting or size == 0 or self._begun:
            return lines[: fitting or 1]
        try:
            os.rename(self.path, next_rotated_path(self.path))
        except OSError:  # a read-only folder, or a reader on Windows: a large file loses nothing
            return lines
        self._on_rotate()
        return []


def open_output(settings: Settings, on_rotate: Callable[[], None]) -> Output:
    path = settings.path
    if path == STDOUT:
        return Output(os.dup(1))
    if str(path).startswith(_FD_ALIASES):
        return Output(os.open(path, os.O_WRONLY | os.O_APPEND))
    if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
        return Output(open_private(path))
    return LogFile(Path(os.path.realpath(path)), settings, on_rotate)


def sync_folder(folder: Path) -> None:
    """Makes a new name durable, where the system can."""
    try:
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)
    except OSError:
        pass
