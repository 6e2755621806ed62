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
import re
import select
import stat
from collections.abc import Callable
from pathlib import Path

from sselog.logfiles import next_rotated_path
from sselog.settings import STDOUT, Settings
from sselog.sink.locking import lock, open_private, unlock

_NEWLINE = re.compile(b"\n")
FD_ALIASES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


class Output:
    """Standard output, a pipe or a device: no locks and no rotation."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._begun = 0  # bytes of the first line that an earlier append wrote

    def append(self, lines: memoryview, lock_timeout: float | None = None) -> int:
        """Writes some of the lines, and returns the size of those that are now whole."""
        return self._write(lines, len(lines))[0]

    def after_fork(self) -> None:
        self._begun = 0

    def close(self) -> None:
        if self._fd >= 0:
            fd, self._fd = self._fd, -1
            os.close(fd)

    def _write(self, lines: memoryview, end: int) -> tuple[int, int]:
        try:
            sent = os.write(self._fd, lines[self._begun : end])
        except BlockingIOError:  # the host made its stdout non-blocking
            select.select([], [self._fd], [], 0.1)
            sent = 0
        whole = end if self._begun + sent == end else _whole_lines(lines, self._begun + sent)
        self._begun += sent - whole
        return whole, sent


class LogFile(Output):
    def __init__(self, path: Path, settings: Settings, on_rotate: Callable[[], None]) -> None:
        super().__init__(-1)
        self.path = path
        self._end = -1  # where our last write ended
        self._limit = settings.rotate_bytes
        self._syncs = settings.durability == "fsync"
        self._on_rotate = on_rotate
        self._open()

    def append(self, lines: memoryview, lock_timeout: float | None = None) -> int:
        size = self._lock_current(lock_timeout)
        try:
            if size != self._end:
                size += self._mend_tail(size)
                begun, self._begun = self._begun, 0
                if begun and lines[begun] == ord("\n") and size > self._end >= 0:
                    return begun + 1  # only its newline was missing, and that has come
            whole, sent = self._write(lines, end) if (end := self._fitting(lines, size)) else (0, 0)
            self._end = size + sent
            return whole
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

    def _fitting(self, lines: memoryview, size: int) -> int:
        """How many bytes to write to this file: none if it was full, and is now rotated."""
        if self._limit is None or size + len(lines) <= self._limit:
            return len(lines)
        fitting = _whole_lines(lines, max(self._limit - size + self._begun, 0))
        if fitting or size == 0 or self._begun:
            return fitting or _first_line(lines)
        try:
            os.rename(self.path, next_rotated_path(self.path))
        except OSError:  # a read-only folder, or a reader on Windows: a large file loses nothing
            return len(lines)
        self._on_rotate()
        return 0


def _whole_lines(lines: memoryview, within: int) -> int:
    return lines[:within].tobytes().rfind(b"\n") + 1


def _first_line(lines: memoryview) -> int:
    match = _NEWLINE.search(lines)
    return match.end() if match else len(lines)


def open_output(settings: Settings, on_rotate: Callable[[], None]) -> Output:
    path = settings.path
    if path == STDOUT:
        return Output(os.dup(1))
    if str(path).startswith(FD_ALIASES):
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
