"""The end of some logs: their last records, and those that are written from now on."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from sselog.errors import SettingError, UnreadableLogError
from sselog.read.files.blocks import is_plain
from sselog.read.files.decode import line_start
from sselog.read.files.discover import Log, Snapshot, find_logs, take_snapshot
from sselog.read.files.follow import Watch
from sselog.read.files.scan import LogFile, Logs, by_time, files_of, parsed_lines
from sselog.read.filters import Filters
from sselog.read.index.select import turns_at_work
from sselog.read.live_turns import LiveTurns
from sselog.read.matching import RecordFilter, prefilter_for
from sselog.read.membership import with_turns
from sselog.read.record import Record

POLL_SECONDS = 0.05
_DISCOVERY_SECONDS = 1.0


def last_records(logs: Logs, filters: Filters, count: int) -> list[Record]:
    """Return the last `count` records that pass the filters, oldest first."""
    return _last(logs, logs.walk(filters.since, newest_first=True), filters, count)


def _last(
    logs: Logs, each_log: Iterable[Iterable[LogFile]], filters: Filters, count: int
) -> list[Record]:
    def passing(records: Iterable[Record]) -> Iterator[Record]:
        return RecordFilter(filters)(records)

    # A filter on turns reads the log when it is first made. Do that before this pass has begun.
    passing(())
    prefilter = prefilter_for(filters)
    found = [logs.last_records_in(files, count, prefilter, passing) for files in each_log]
    return list(deque(by_time(found), maxlen=count))


class Follower:
    """Starts from the moment it is made, with the `last` records before that; None is all."""

    def __init__(self, logs: Logs, filters: Filters, last: int | None) -> None:
        self._watches: dict[Path, Watch] = {}
        wanted = filters.turn
        if wanted and wanted.needs_a_finished_turn:
            raise SettingError(
                "cannot follow by outcome, failure or score, which come when a turn is over; "
                "follow the event sselog.stream_end instead"
            )
        self._logs, self._matching = logs, RecordFilter(replace(filters, turn=None))
        self._live = wanted and LiveTurns(wanted, ())
        # Any event may tell a turn's tags or its model.
        self._prefilter = prefilter_for(Filters(sid=filters.sid) if wanted else filters)
        self._discovered = time.monotonic()
        self._piped = logs.is_piped
        if self._piped and len(logs.logs) > 1:
            raise UnreadableLogError("piped input cannot be followed together with other logs")
        self.ended = False  # only piped input ends
        self._past: Iterable[Record] = ()
        if self._piped:
            return
        try:
            self._past = self._start_watching(filters, last)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        for watch in self._watches.values():
            watch.close()

    __del__ = close

    def poll(self) -> Iterator[Record]:
        """Yield the records that have come by now. Read it to its end before asking again."""
        if self._piped:
            yield from self._passing(self._logs.records())
            self.ended = True
            return
        past, self._past = self._past, ()
        yield from past
        self._discover()
        # What was waited for may turn out to be a folder.
        paths = [path for path in self._watches if not os.path.isdir(path)]
        yield from self._passing(by_time(map(self._new_records, paths)))

    def _start_watching(self, filters: Filters, last: int | None) -> Iterable[Record]:
        """Note where each log ends, and return the wanted records from before that."""
        logs, matching = self._logs, self._matching
        past = [self._watch(log, filters, newest_first=last is not None) for log in logs.logs]
        if filters.turn:
            turns = turns_at_work(logs, filters)
            self._live = LiveTurns(filters.turn, turns)
            filters = with_turns(filters, filters.turn, lambda: turns)
        if last is not None:
            return _last(logs, past, filters, last)
        if filters.turn:
            matching = RecordFilter(filters)
        return matching(by_time(logs.records_in(files, self._prefilter) for files in past))

    def _passing(self, records: Iterable[Record]) -> Iterator[Record]:
        return self._matching(self._live(records) if self._live else records)

    def _watch(self, log: Log, filters: Filters, *, newest_first: bool) -> Iterator[LogFile]:
        """Start to watch a log, and return its files as they are now."""
        taken = take_snapshot(log)
        active = taken.active
        size = os.fstat(active.fileno()).st_size if active else 0
        end = line_start(active, size) if active and is_plain(active) else None
        self._watches[log.path] = Watch(log, taken, size if end is None else end)
        if active and end is None and log.named:
            raise UnreadableLogError(
                f"cannot follow {log.path}: only plain UTF-8, one record to a line, can grow"
            )
        return files_of(log, taken, filters.since, newest_first=newest_first, end=end)

    def _discover(self) -> None:
        if time.monotonic() - self._discovered < _DISCOVERY_SECONDS:
            return
        self._discovered = time.monotonic()
        for log in find_logs(self._logs.paths, must_exist=False):
            if log.path not in self._watches:
                self._watches[log.path] = Watch(log, Snapshot([], None), 0)

    def _new_records(self, path: Path) -> Iterator[Record]:
        for line in parsed_lines(self._watches[path].new_blocks(), self._prefilter):
            if line.problem and path not in self._logs.not_logs:
                self._logs.damaged[path] += 1
            yield from line.records
