"""Compression and retention of rotated files.

One process at a time does this, under a lock file of its own, so that writers never wait for
it. A file is replaced only by renaming a finished, synced copy: a crash leaves at worst a
hidden temporary file, or both forms of one file, and the next run clears either up.
"""

import errno
import gzip
import io
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sselog.logfiles import compressed_path, rotated_files
from sselog.notices import Notices
from sselog.settings import Settings
from sselog.sink.descriptor import Descriptor
from sselog.sink.file import sync, sync_folder
from sselog.sink.locking import locked, open_private
from sselog.sink.threads import Worker

CHUNK = 4 * 2**20
_RETENTION_EVERY = 3600.0


def archive_lock(log: Path, timeout: float) -> AbstractContextManager[int]:
    return locked(log.with_name(f".{log.name}.lock"), timeout)


@contextmanager
def scratch_file(log: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """The one temporary file of whoever holds the archive lock."""
    path = log.with_name(f".{log.name}.tmp")
    path.unlink(missing_ok=True)
    try:
        with io.BufferedWriter(open_private(path)) as file:
            yield path, file
    finally:
        path.unlink(missing_ok=True)


def put_in_place(scratch: Path, file: BinaryIO, target: Path, like: os.stat_result) -> None:
    file.flush()
    sync(file.fileno())
    os.chmod(scratch, like.st_mode & 0o777)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # the owner's writers must still get in
        os.chown(scratch, like.st_uid, like.st_gid)
    os.replace(scratch, target)
    sync_folder(target.parent)


def gzip_into(file: BinaryIO) -> gzip.GzipFile:
    return gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=3)


def expired(log: Path, max_age: float | None, max_bytes: int | None) -> list[Path]:
    """The rotated files that retention deletes. The active file counts, but is never one."""
    files = [(rotated.path, rotated.path.stat()) for rotated in rotated_files(log)]
    total = sum(found.st_size for _, found in files) + (log.stat().st_size if log.exists() else 0)
    doomed = []
    for path, found in files:
        too_old = max_age is not None and time.time() - found.st_mtime > max_age
        if too_old or (max_bytes is not None and total > max_bytes):
            doomed.append(path)
            total -= found.st_size
    return doomed


def delete(rotated: Path) -> None:
    compressed_path(rotated).unlink(missing_ok=True)
    rotated.unlink(missing_ok=True)


def _compress(log: Path, plain: Path) -> None:
    found, target = plain.stat(), compressed_path(plain)
    with scratch_file(log) as (scratch, file):
        reading = os.open(plain, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        with Descriptor(reading) as source, gzip_into(file) as packed:
            shutil.copyfileobj(source, packed, CHUNK)
        put_in_place(scratch, file, target, found)
    os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))
    plain.unlink()


class Archivist:
    """Does that work on a thread of its own, whenever there may be some."""

    def __init__(self, log: Path, settings: Settings) -> None:
        self._log, self._settings = log, settings
        self._notices = Notices()
        self._retains = bool(settings.retention_age or settings.retention_bytes)
        self.after_fork()
        # An earlier process may have left work. Listing the folder takes a descriptor that cannot
        # be guarded, so it is done here, before a daemon can close them all.
        with suppress(OSError):
            if self._has_work():
                self._due = 0.0

    def after_fork(self) -> None:
        self._worker = Worker()
        self._due = time.monotonic() + _RETENTION_EVERY

    def note_rotation(self) -> None:
        self._due = 0.0
        self.poll()

    def poll(self) -> None:
        if time.monotonic() >= self._due and self._worker.jobs < 2:
            self._due = time.monotonic() + _RETENTION_EVERY
            self._worker.submit(self._run, optional=True)  # else the next process will do it

    def wait(self, seconds: float, *, cooperative: bool) -> None:
        self._worker.wait(seconds, cooperative=cooperative)

    def _run(self) -> None:
        try:
            while self._has_work():
                with archive_lock(self._log, timeout=0):
                    self._work()
        except (TimeoutError, FileNotFoundError):  # another process is at it
            self._due = min(self._due, time.monotonic() + 1)
        except OSError as error:
            if error.errno == errno.EBADF:  # the host has closed its descriptors
                self._due = 0.0
                return
            self._notices.sparingly("archive", f"cannot tidy the rotated files: {error}")

    def _has_work(self) -> bool:
        return bool(self._uncompressed() or self._expired())

    def _work(self) -> None:
        for plain in self._uncompressed():
            try:
                _compress(self._log, plain)
            except OSError:  # on a full disk, retention is the way out
                self._retain()
                raise
        self._retain()

    def _retain(self) -> None:
        for path in self._expired():
            delete(path)

    def _uncompressed(self) -> list[Path]:
        if not self._settings.compress:
            return []
        paths = [rotated.path for rotated in rotated_files(self._log)]
        return [path for path in paths if path.suffix != ".gz"]

    def _expired(self) -> list[Path]:
        limits = (self._settings.retention_age, self._settings.retention_bytes)
        return expired(self._log, *limits) if self._retains else []
