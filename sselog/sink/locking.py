"""Opening and locking files in a way that other processes respect, on POSIX and Windows.

The system frees a lock when its holder dies. A lock belongs to the open file, which a forked
child shares, so it is always given up explicitly, never by closing.
"""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sselog.sink.descriptor import Descriptor
from sselog.sink.threads import Lock, sleep

_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
# It lies far past any real content, because Windows locks keep readers out too.
_LOCKED_BYTE = 2**40

if sys.platform == "win32":
    import _winapi
    import msvcrt

    _SHARE_READ_WRITE_DELETE, _OPEN_ALWAYS = 7, 4

    def _open(path: Path) -> int:
        access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
        handle = _winapi.CreateFile(
            str(path), access, _SHARE_READ_WRITE_DELETE, 0, _OPEN_ALWAYS, 0, 0
        )
        return msvcrt.open_osfhandle(handle, os.O_APPEND | os.O_NOINHERIT)

    def _acquire(fd: int, *, wait: bool) -> bool:
        os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def _release(fd: int) -> None:
        os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(fd, msvcrt.LK_UNLCK, 1)

    def _acquire_for_process(fd: int, *, wait: bool) -> bool:
        return True  # Windows has no lock for a pipe or a console

    def _release_for_process(fd: int) -> None:
        pass

else:
    import fcntl

    def _open(path: Path) -> int:
        return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)

    def _acquire(fd: int, *, wait: bool) -> bool:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def _release(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)

    def _acquire_for_process(fd: int, *, wait: bool) -> bool:
        try:
            fcntl.lockf(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), 1, _LOCKED_BYTE)
        except OSError as error:
            # Any other error means that this output has no locks, and it is written without.
            return error.errno not in (errno.EAGAIN, errno.EACCES, errno.EDEADLK)
        return True

    def _release_for_process(fd: int) -> None:
        with suppress(OSError):
            fcntl.lockf(fd, fcntl.LOCK_UN, 1, _LOCKED_BYTE)


def open_private(path: Path) -> Descriptor:
    """Opens for appending. A new file is 0600, and each new folder above it 0700."""
    try:
        return Descriptor(_open(path))
    except FileNotFoundError:
        for folder in reversed(path.parents):
            if not folder.is_dir():
                folder.mkdir(0o700, exist_ok=True)
        return Descriptor(_open(path))


def lock(file: Descriptor, timeout: float | None = None) -> int:
    """Returns the file's descriptor, which was still ours when the lock came."""
    deadline = time.monotonic() + (timeout or 0)
    try:
        while not _acquire(fd := file.fileno(), wait=False):
            if timeout is None:
                _acquire(fd, wait=True)
            elif time.monotonic() >= deadline:
                raise TimeoutError(errno.ETIMEDOUT, "another process holds its lock")
            if timeout is not None or sys.platform == "win32":
                sleep(0.002)
    except OSError as error:
        if error.errno not in _NO_LOCKS_HERE:  # there, appending unlocked beats not at all
            raise
    return fd


def unlock(fd: int) -> None:
    try:
        _release(fd)
    except OSError:
        pass


@contextmanager
def locked(path: Path, timeout: float | None = None) -> Iterator[int]:
    """The file that is at `path` now, locked, although others may be renaming it."""
    while True:
        with open_private(path) as file:
            fd = lock(file, timeout)
            try:
                if is_at(path, fd):
                    yield fd
                    return
            finally:
                if file.is_ours():
                    unlock(fd)


_thread_locks: dict[tuple[int, int, int], Any] = {}  # by process, device and inode


@contextmanager
def sole_writer(output: Descriptor, timeout: float | None = None) -> Iterator[int]:
    """Keep other recorders from writing to an output that they share, such as stdout.

    Processes that inherit stdout share one open file, so `flock` would take them for one holder.
    A POSIX record lock belongs to the process instead, and a second lock keeps its threads apart.
    """
    deadline = time.monotonic() + (timeout or 0)
    key = (os.getpid(), output.identity.st_dev, output.identity.st_ino)
    among_threads = _thread_locks.setdefault(key, Lock())
    if not among_threads.acquire(timeout=-1 if timeout is None else timeout):
        raise TimeoutError(errno.ETIMEDOUT, "another recorder is writing to it")
    try:
        fd = output.fileno()
        while not _acquire_for_process(fd, wait=timeout is None):
            if timeout is not None and time.monotonic() >= deadline:
                raise TimeoutError(errno.ETIMEDOUT, "another process is writing to it")
            sleep(0.002)
        try:
            yield fd
        finally:
            _release_for_process(fd)
    finally:
        among_threads.release()


def is_at(path: Path, fd: int) -> bool:
    try:
        return os.path.samestat(os.stat(path), os.fstat(fd))
    except FileNotFoundError:
        return False
