"""Follows logs as they grow, and folders and globs as they gain logs."""

import heapq
import os
import time
from collections.abc import Iterable, Iterator
from operator import attrgetter
from pathlib import Path

from sselog.read.blocks import Block
from sselog.read.decoding import is_plain, line_start
from sselog.read.errors import UnreadableLogError
from sselog.read.files import Snapshot, take_snapshot
from sselog.read.filters import Filters, RecordFilter
from sselog.read.latest import Backlog, last_by_time
from sselog.read.lines import parsed_lines
from sselog.read.record import Record
from sselog.read.scan import Logs
from sselog.read.sources import Log, find_logs
from sselog.read.watch import Watch

POLL_SECONDS = 0.05
_DISCOVERY_SECONDS = 1.0


class Follower:
    """Starts from the moment it is made, with the `last` records before that; None is all."""

    def __init__(self, logs: Logs, filters: Filters, last: int | None) -> None:
        self._logs, self._filters, self._passing = logs, filters, RecordFilter(filters)
        self._watches: dict[Path, Watch] = {}
        self._discovered = time.monotonic()
        self._piped = logs.is_piped
        if self._piped and len(logs.logs) > 1:
            raise UnreadableLogError("piped input cannot be followed together with other logs")
        self.ended = False  # only piped input ends
        self._backlog: Iterable[Record] = ()
        if self._piped:
            return
        try:
            backlogs = [self._watch(log, last) for log in logs.logs]
        except BaseException:
            self.close()
            raise
        if last is None:
            self._backlog = heapq.merge(*backlogs, key=attrgetter("time"))
        else:
            self._backlog = last_by_time(backlogs, last)

    def close(self) -> None:
        for watch in self._watches.values():
            watch.close()

    __del__ = close

    def poll(self) -> Iterator[Record]:
        """The records that there are now. Read it to its end before asking again."""
        if self._piped:
            yield from self._passing(self._logs.records())
            self.ended = True
            return
        backlog, self._backlog = self._backlog, ()
        yield from backlog
        self._discover()
        each_log = [
            self._records(path, watch.new_blocks())
            for path, watch in self._watches.items()
            if not os.path.isdir(path)  # what was waited for may turn out to be a folder
        ]
        yield from self._passing(heapq.merge(*each_log, key=attrgetter("time")))

    def _watch(self, log: Log, last: int | None) -> Iterable[Record]:
        files = take_snapshot(log)
        active = files.active
        size = os.fstat(active.fileno()).st_size if active else 0
        end = line_start(active, size) if active and is_plain(active) else None
        self._watches[log.path] = Watch(log, files, size if end is None else end)
        if active and end is None and log.named:
            raise UnreadableLogError(
                f"cannot follow {log.path}: only plain UTF-8, one record to a line, can grow"
            )
        backlog = Backlog(self._logs, log, files, self._filters, end)
        return backlog.everything() if last is None else backlog.last(last)

    def _discover(self) -> None:
        if time.monotonic() - self._discovered < _DISCOVERY_SECONDS:
            return
        self._discovered = time.monotonic()
        for log in find_logs(self._logs.paths, must_exist=False):
            if log.path not in self._watches:
                self._watches[log.path] = Watch(log, Snapshot([], None), 0)

    def _records(self, path: Path, blocks: Iterator[Block]) -> Iterator[Record]:
        for line in parsed_lines(blocks, self._filters.sieve()):
            if line.problem and path not in self._logs.not_logs:
                self._logs.damaged[path] += 1
            yield from line.records
