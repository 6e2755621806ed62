"""Finds and removes what is older, or more, than a log may keep.

A rotated file that is too old as a whole is deleted. One that only begins too long ago loses its
old records. Files are in order of time, so the first record of each shows whether it has any.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path

from sselog.errors import SselogError
from sselog.format import REQUEST_PARTS, STREAM_START
from sselog.logfiles import rotated_files
from sselog.sink.erase import Erasure
from sselog.sink.rewrite import lines_of, own_files, reading

_TIME = re.compile(rb'"t"\s*:\s*"(\d{4}-[^"]{5,40})"')
_HOLDS_PARTS = re.compile(f'"(?:{STREAM_START}|{REQUEST_PARTS})"'.encode())
_EVENT_NAME_WITHIN = 64  # bytes of the start of a line that sselog wrote
_MOST_LINES_WITHOUT_TIME = 100


def files_to_delete(log: Path, cutoff: float | None, max_bytes: int | None) -> list[Path]:
    """Return the rotated files that ended before the cutoff, or that make the log too large."""
    files = [(rotated.path, rotated.path.stat()) for rotated in rotated_files(log)]
    total = sum(found.st_size for _, found in files) + (log.stat().st_size if log.exists() else 0)
    chosen = []
    for path, found in files:
        is_too_old = cutoff is not None and found.st_mtime < cutoff
        is_too_much = max_bytes is not None and total > max_bytes
        if is_too_old or is_too_much:
            chosen.append(path)
            total -= found.st_size
    return chosen


def files_begun_before(log: Path, cutoff: float) -> Iterator[Path]:
    """Yield the files that hold records from before the cutoff. The active one can be the last."""
    for path in own_files(log):
        began = first_time_in(path)
        if began is None:
            continue
        if began >= cutoff:
            return
        yield path


def first_time_in(path: Path) -> float | None:
    """Return the time of the file's first record, or None if its lines do not tell."""
    with suppress(FileNotFoundError, SselogError), reading(path) as file:
        for line in islice(lines_of(file, path), _MOST_LINES_WITHOUT_TIME):
            time = _time_of(line)
            if time is not None:
                return time
    return None


class Expiry:
    """An edit that drops the records from before a cutoff.

    It runs inside the host program, so it parses only the lines that hold parts of requests.
    A line that has no time is as old as the one before it.
    """

    def __init__(self, cutoff: float, max_event_bytes: int) -> None:
        self.erased = 0
        self._cutoff = cutoff
        self._is_old = True
        self._parts = Erasure(lambda _: self._is_old, max_event_bytes)

    @property
    def has_changed(self) -> bool:
        return self.erased > 0

    def edited(self, line: bytes) -> bytes:
        time = _time_of(line)
        if time is not None:
            self._is_old = time < self._cutoff
        if _HOLDS_PARTS.search(line, 0, _EVENT_NAME_WITHIN):
            line = self._parts.edited(line)
        if self._is_old:
            self.erased += 1
            return b""
        return line


def _time_of(line: bytes) -> float | None:
    found = _TIME.search(line)
    try:
        return datetime.fromisoformat(found[1].decode()).timestamp() if found else None
    except (ValueError, OverflowError, OSError):
        return None
