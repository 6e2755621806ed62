"""The last records of a log, found without reading the rest of it."""

import heapq
import os
from collections import deque
from collections.abc import Iterable, Iterator
from io import BufferedReader
from itertools import chain
from operator import attrgetter
from pathlib import Path

from sselog.read.blocks import line_blocks
from sselog.read.decoding import CHUNK_BYTES, chunks_between, is_plain, line_start
from sselog.read.files import Snapshot, open_rotated, snapshot
from sselog.read.filters import Filters, RecordFilter
from sselog.read.lines import parsed_lines
from sselog.read.record import Record
from sselog.read.scan import Logs
from sselog.read.sources import Log


def last_records(logs: Logs, filters: Filters, count: int) -> list[Record]:
    """The last `count` that pass the filters, oldest first."""
    found = []
    for log in logs.logs:
        with snapshot(logs.stored(log)) as files:
            found.append(Backlog(logs, log, files, filters).last(count))
    return last_by_time(found, count)


def last_by_time(each_log: Iterable[Iterable[Record]], count: int | None) -> list[Record]:
    return list(deque(heapq.merge(*each_log, key=attrgetter("time")), maxlen=count))


class Backlog:
    """What one log held at one moment. With `end`, its active file counts only that far."""

    def __init__(
        self, logs: Logs, log: Log, files: Snapshot, filters: Filters, end: int | None = None
    ) -> None:
        self._logs, self._log, self._files = logs, log, files
        self._filters, self._end = filters, end

    def last(self, count: int) -> list[Record]:
        found: list[Record] = []
        if active := self._files.active:
            found = self._last_in(self._log.path, active, count, self._end)
        for sibling in reversed(self._files.rotated):
            if len(found) < count and (file := open_rotated(sibling)):
                with file:
                    found[:0] = self._last_in(Path(file.name), file, count - len(found), None)
        return found

    def everything(self) -> Iterator[Record]:
        return RecordFilter(self._filters)(chain.from_iterable(self._each_file()))

    def _each_file(self) -> Iterator[Iterator[Record]]:
        for sibling in self._files.rotated:
            if file := open_rotated(sibling):
                with file:
                    yield self._whole(Path(file.name), file)
        if active := self._files.active:
            path, end = self._log.path, self._end
            yield self._whole(path, active) if end is None else self._part(path, active, 0, end)

    def _last_in(
        self, path: Path, file: BufferedReader, count: int, end: int | None
    ) -> list[Record]:
        if not (file.seekable() and is_plain(file)):
            return list(deque(RecordFilter(self._filters)(self._whole(path, file)), maxlen=count))
        end = os.fstat(file.fileno()).st_size if end is None else end
        if not self._logs.check_start(self._log, path, file, end):
            return []
        # Each try reads eight times as much as the last, so all of them together stay linear.
        window = CHUNK_BYTES + 512 * count
        while True:
            start = line_start(file, max(0, end - window))
            passing = RecordFilter(self._filters)(self._part(path, file, start, end))
            found = deque(passing, maxlen=count)
            if len(found) == count or start == 0:
                return list(found)
            window *= 8

    def _whole(self, path: Path, file: BufferedReader) -> Iterator[Record]:
        return self._logs.file_records(self._log, path, file, self._filters.sieve())

    def _part(self, path: Path, file: BufferedReader, start: int, end: int) -> Iterator[Record]:
        blocks = line_blocks(chunks_between(file, start, end))
        return self._logs.records_in(path, parsed_lines(blocks, self._filters.sieve()))
