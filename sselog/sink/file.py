"""Appends batches of lines to a file that other processes share.

Under the file's lock, an append does this:

1. If the path now names another file, or none, it reopens the path.
2. If someone else wrote last and left a torn line, it starts with a newline.
3. If the file is full, it renames the file and starts again.
4. It writes the parts of requests that these lines need and this file lacks.
5. It writes. After a partial write it finishes the line if nothing has followed it, and
   otherwise writes that line again, whole. Nothing is ever truncated: `tail -f` would replay.

Beside a busy thread every system call costs a 5 ms wait for the GIL, so the usual batch makes
only five: a check of the descriptor, lock, stat, write, unlock.
"""

import errno
import math
import os
import re
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from sselog.logfiles import next_rotated_path
from sselog.settings import STDOUT, Settings
from sselog.sink.descriptor import Descriptor, read, write
from sselog.sink.locking import lock, open_private, sole_writer, unlock
from sselog.sink.threads import sleep

_NEWLINE = re.compile(b"\n")
_FILES_WITHIN_RETENTION = 4
FD_ALIASES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


class Sender(Protocol):
    """Whose lines an output writes."""

    def lines_before(self, size: int) -> bytes:
        """What has to be in the file before so many bytes of the lines."""

    def note_new_file(self) -> None:
        """What was written earlier can no longer be counted on."""

    def note_rotation(self) -> None: ...


class Output:
    """Standard output, a pipe or a device: it is never rotated, and others may write to it."""

    def __init__(self, opener: Callable[[], Descriptor], sender: Sender) -> None:
        self._sender = sender
        self._opener, self._file = opener, opener()
        self._begun = 0  # bytes of the first line that an earlier append wrote

    def append(self, lines: memoryview, lock_timeout: float | None = None) -> int:
        """Writes some of the lines, and returns the size of those that are now whole."""
        if not self._file.is_ours():
            self._find_again()
        with sole_writer(self._file, lock_timeout) as fd:
            whole = self._write(fd, lines, len(lines))[0]
            while self._begun:  # another process's line must not come in the middle of this one
                try:
                    whole += self._write(fd, lines[whole:], len(lines) - whole)[0]
                except OSError:
                    if not whole:
                        raise
                    break  # count the whole lines; the next append meets the fault again
        return whole

    def sync(self) -> None:
        pass

    def after_fork(self) -> None:
        self._begun = 0

    def close(self) -> None:
        self._file.close()

    def _find_again(self) -> None:
        """Descriptor 1 may by now be a file of the host's own."""
        try:
            found = self._opener()
        except OSError as error:
            raise BrokenPipeError(
                errno.EPIPE, f"the program closed it ({error.strerror})"
            ) from None
        if not os.path.samestat(found.identity, self._file.identity):
            found.close()
            raise BrokenPipeError(errno.EPIPE, "the program closed it")
        self._file = found

    def _write_before(self, fd: int, end: int) -> int:
        written = 0
        try:
            before = memoryview(self._sender.lines_before(end))
            while written < len(before):
                written += _write_some(fd, before[written:])
        except BaseException:
            self._sender.note_new_file()
            raise
        return written

    def _write(self, fd: int, lines: memoryview, end: int) -> tuple[int, int]:
        """Returns the size of the lines that are now whole, and by how much the file has grown."""
        if self._begun:  # nothing may come in the middle of that line
            end = _first_line(lines)
        before = 0 if self._begun else self._write_before(fd, end)
        sent = _write_some(fd, lines[self._begun : end])
        whole = end if self._begun + sent == end else _whole_lines(lines, self._begun + sent)
        self._begun += sent - whole
        return whole, before + sent


class LogFile(Output):
    """A regular file."""

    _end: int  # where our last write ended

    def __init__(self, path: Path, settings: Settings, sender: Sender) -> None:
        self.path, self._name = path, str(path)
        self._limit = _largest_file(settings)
        self._syncs = settings.durability == "fsync"
        super().__init__(self._open, sender)

    def append(self, lines: memoryview, lock_timeout: float | None = None) -> int:
        fd, size = self._lock_current(lock_timeout)
        try:
            if size < self._end:  # logrotate's copytruncate
                self._sender.note_new_file()
            if size != self._end:
                size += _mend_tail(fd, size)
                begun, self._begun = self._begun, 0
                if begun and lines[begun] == ord("\n") and size > self._end >= 0:
                    return begun + 1  # only its newline was missing, and that has come
            end = self._fitting(lines, size)
            whole, sent = self._write(fd, lines, end) if end else (0, 0)
            self._end = size + sent
            return whole
        finally:
            unlock(fd)

    def sync(self) -> None:
        if self._syncs:
            sync(self._file.fileno())

    def after_fork(self) -> None:
        super().after_fork()
        self.close()  # the parent's lock would otherwise be ours too

    def _open(self) -> Descriptor:
        file = open_private(self.path)
        self._end = -1
        self._sender.note_new_file()
        if self._syncs:
            sync_folder(self.path.parent)
        return file

    def _lock_current(self, timeout: float | None) -> tuple[int, int]:
        """Locks the file that is at the path now, and returns its descriptor and size."""
        while True:
            try:
                fd = lock(self._file, timeout)
            except OSError as error:
                if error.errno != errno.EBADF or self._file.is_ours():
                    raise
            else:
                try:
                    found = os.stat(self._name)
                    if os.path.samestat(found, self._file.identity):
                        return fd, found.st_size
                except OSError:
                    pass  # if there is a lasting cause, opening names it
                unlock(fd)
            self._file.close()
            self._file = self._open()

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
        self._sender.note_rotation()
        return 0


def _largest_file(settings: Settings) -> int | None:
    """Retention by size deletes whole files, so each must be a small part of what may be kept."""
    share = math.ceil((settings.retention_bytes or 0) / _FILES_WITHIN_RETENTION)
    return min(filter(None, (settings.rotate_bytes, share)), default=None)


def _write_some(fd: int, lines: memoryview) -> int:
    try:
        return write(fd, lines)
    except BlockingIOError:  # the host made its stdout non-blocking
        sleep(0.005)
        return 0


def _mend_tail(fd: int, size: int) -> int:
    if size == 0:
        return 0
    os.lseek(fd, size - 1, os.SEEK_SET)
    return 0 if read(fd, 1) in (b"\n", b"") else write(fd, b"\n")


def _whole_lines(lines: memoryview, within: int) -> int:
    return lines[:within].tobytes().rfind(b"\n") + 1


def _first_line(lines: memoryview) -> int:
    match = _NEWLINE.search(lines)
    return match.end() if match else len(lines)


def open_output(settings: Settings, sender: Sender) -> Output:
    path = settings.path
    if path == STDOUT:
        return Output(lambda: Descriptor(os.dup(1)), sender)
    if str(path).startswith(FD_ALIASES):
        return Output(lambda: Descriptor(os.open(path, os.O_WRONLY | os.O_APPEND)), sender)
    if os.path.exists(path) and not stat.S_ISREG(os.stat(path).st_mode):
        return Output(lambda: open_private(path), sender)
    return LogFile(Path(os.path.realpath(path)), settings, sender)


def sync(fd: int) -> None:
    """On macOS `fsync` stops at the drive's cache, and some file systems know nothing better."""
    full = getattr(sys.modules.get("fcntl"), "F_FULLFSYNC", None)
    try:
        if full is not None:
            sys.modules["fcntl"].fcntl(fd, full)
            return
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY):
            raise
    os.fsync(fd)


def sync_folder(folder: Path) -> None:
    """Makes a new name durable, where the system can."""
    try:
        with Descriptor(os.open(folder, os.O_RDONLY)) as opened:
            sync(opened.fileno())
    except OSError:
        pass
