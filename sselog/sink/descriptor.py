"""A file descriptor that is used only for as long as it is ours.

A host may close every descriptor, as python-daemon does, and then get the same numbers for files
of its own. So ours take high numbers, which the system hands out last, and each use checks that
the number still means the file that we opened.
"""

import errno
import io
import os
import stat
import sys
from collections.abc import Callable
from typing import Any

from sselog.sink.threads import original

_HIGH_NUMBERS = (512, 128)  # the second is for macOS, whose default limit is 256

close: Callable[[int], None] = original("os", "close")
read: Callable[[int, int], bytes] = original("os", "read")
write: Callable[[int, Any], int] = original("os", "write")


class Descriptor(io.RawIOBase):
    """Takes over `fd`. Once the host has closed it, every use raises `OSError`."""

    def __init__(self, fd: int) -> None:
        self.identity = os.fstat(fd)
        self._fd = _moved_up(fd)

    def is_ours(self) -> bool:
        try:
            return self._fd >= 0 and os.path.samestat(os.fstat(self._fd), self.identity)
        except OSError:
            return False

    def fileno(self) -> int:
        if not self.is_ours():
            raise OSError(errno.EBADF, "the program closed sselog's descriptor")
        return self._fd

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self.readall() if size < 0 else read(self.fileno(), size)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seekable(self) -> bool:
        return stat.S_ISREG(self.identity.st_mode)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return os.lseek(self.fileno(), offset, whence)

    def write(self, data: Any) -> int:
        return write(self.fileno(), data)

    def close(self) -> None:
        fd, self._fd = self._fd if self.is_ours() else -1, -1
        super().close()
        if fd >= 0:
            close(fd)


def _moved_up(fd: int) -> int:
    if sys.platform != "win32":
        import fcntl

        for least in _HIGH_NUMBERS:
            try:
                high = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, least)
            except OSError:
                continue
            close(fd)
            return high
    return fd
