"""Compresses rotated files and applies retention, in the background of a program that records."""

import errno
import os
import time
from contextlib import suppress
from pathlib import Path

from sselog.errors import SselogError
from sselog.logfiles import next_rotated_path, rotated_files
from sselog.notices import Notices
from sselog.settings import Settings
from sselog.sink import retention, rewrite
from sselog.sink.locking import locked, open_private
from sselog.sink.threads import Worker

_LONGEST_PAUSE = 3600.0  # between two checks
# Records go in batches, during the last hundredth of their time. So none outlives `retention_age`,
# and yet a file is not rewritten each time that one more record comes of age.
_LAST_STRETCH = 0.01


class Archivist:
    """Does that work on a thread of its own, whenever there may be some."""

    def __init__(self, log: Path, settings: Settings) -> None:
        self._log, self._settings = log, settings
        self._notices = Notices()
        self._age = settings.retention_age
        self._stretch = (self._age or 0) * _LAST_STRETCH
        self._pause = min(self._stretch / 4, _LONGEST_PAUSE) if self._age else _LONGEST_PAUSE
        self.after_fork()
        # An earlier process may have left work. Listing the folder takes a descriptor that cannot
        # be guarded, so it is done here, before a daemon can close them all.
        with suppress(OSError):
            if self._has_work():
                self._due = 0.0

    def after_fork(self) -> None:
        self._worker = Worker()
        self._due = time.monotonic() + self._pause

    def note_rotation(self) -> None:
        self._due = 0.0
        self.poll()

    def poll(self) -> None:
        if time.monotonic() >= self._due and self._worker.jobs < 2:
            self._due = time.monotonic() + self._pause
            self._worker.submit(self._run, optional=True)  # else the next process will do it

    def wait(self, seconds: float, *, cooperative: bool) -> None:
        self._worker.wait(seconds, cooperative=cooperative)

    def _run(self) -> None:
        try:
            has_work = self._has_work()
            while has_work:
                with rewrite.archive_lock(self._log, timeout=0):
                    self._work()
                has_work = bool(self._uncompressed())  # another process may have rotated meanwhile
        except (TimeoutError, FileNotFoundError):  # another process is at it
            self._due = min(self._due, time.monotonic() + 1)
        except OSError as error:
            if error.errno == errno.EBADF:  # the host has closed its descriptors
                self._due = 0.0
                return
            self._notices.sparingly("archive", f"cannot tidy the files of {self._log}: {error}")

    def _has_work(self) -> bool:
        if self._uncompressed() or self._to_delete(self._settings.retention_bytes):
            return True
        return bool(self._with_old_records()) or self._has_old_undated_lines()

    def _work(self) -> None:
        """Age comes first, since a short program may not live to see the end of this."""
        try:
            if self._age:
                self._remove_old_records(self._age)
            for plain in self._uncompressed():
                rewrite.compress(self._log, plain)
        finally:  # on a full disk, this is the way out
            for path in self._to_delete(self._settings.retention_bytes):
                rewrite.delete(path)

    def _remove_old_records(self, age: float) -> None:
        for path in self._to_delete(max_bytes=None):
            rewrite.delete(path)
        if self._log in self._with_old_records() or self._has_old_undated_lines():
            self._rotate()
        cutoff = time.time() - age + self._stretch
        for path in self._with_old_records():
            if path == self._log:
                continue
            try:
                expiry = retention.Expiry(cutoff, self._settings.max_event_bytes)
                rewrite.rewrite_closed(self._log, path, expiry)
            except SselogError as error:  # it still goes as a whole, when its end is old enough
                self._notices.sparingly("archive", str(error))

    def _rotate(self) -> None:
        """Rewriting the active file would make `tail -F` and log shippers send all of it again."""
        with locked(self._log, rewrite.LOCK_TIMEOUT):
            os.rename(self._log, next_rotated_path(self._log))
        open_private(self._log).close()

    def _uncompressed(self) -> list[Path]:
        if not self._settings.compress:
            return []
        paths = [rotated.path for rotated in rotated_files(self._log)]
        return [path for path in paths if path.suffix != ".gz"]

    def _to_delete(self, max_bytes: int | None) -> list[Path]:
        if not (self._age or max_bytes):
            return []
        cutoff = time.time() - self._age if self._age else None
        return retention.files_to_delete(self._log, cutoff, max_bytes)

    def _with_old_records(self) -> list[Path]:
        """Return the files with a record that might come of age before the next check."""
        if not self._age:
            return []
        cutoff = time.time() - self._age + 2 * self._pause
        return list(retention.files_begun_before(self._log, cutoff))

    def _has_old_undated_lines(self) -> bool:
        """Lines that a program rendered itself may have no time, so they go by their file's."""
        if not (self._age and self._log.exists() and self._log.stat().st_size):
            return False
        if retention.first_time_in(self._log) is not None:
            return False
        earlier = rotated_files(self._log)
        return not earlier or time.time() - earlier[-1].at.timestamp() > self._stretch
