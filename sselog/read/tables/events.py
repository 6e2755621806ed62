"""The `events` table, in pieces of a few megabytes or whole."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from sselog.read.blocks import Block, file_blocks
from sselog.read.files import open_rotated, size_of, snapshot
from sselog.read.filters import Filters, RecordFilter
from sselog.read.lines import parsed_lines
from sselog.read.record import Record
from sselog.read.scan import MOST_MERGED_LOGS, Logs, Progress, name_of
from sselog.read.sources import Log, siblings
from sselog.read.tables.bulk import parse_in_bulk
from sselog.read.tables.columns import EVENTS, TIME, records_table

THREADS = min(4, os.cpu_count() or 1)
PIECE_BYTES = 2**21

T = TypeVar("T")


def events_table(logs: Logs, filters: Filters) -> pa.Table:
    """In the order of `sselog.read`."""
    if _needs_records(filters):
        return _joined(event_pieces(logs, filters))
    scan = _Scan(logs, filters, None)
    tables = [_joined(scan.pieces(log)) for log in logs.logs]
    if not 1 < len(tables) <= MOST_MERGED_LOGS:
        return _joined(tables)
    # A stable sort by each log's latest time so far is a merge that keeps each log's own order.
    latest = [pc.cumulative_max(each["t"].cast(pa.int64()).combine_chunks()) for each in tables]
    return _joined(tables).take(pc.sort_indices(pa.concat_arrays(latest)))


def event_pieces(
    logs: Logs, filters: Filters, progress: Progress | None = None
) -> Iterator[pa.Table]:
    """Each log's records keep their order."""
    if _needs_records(filters):
        records = RecordFilter(filters)(logs.records_by_time(filters.sieve()))
        yield from map(records_table, _grouped(records, lambda record: len(record.raw)))
    else:
        scan = _Scan(logs, filters, progress)
        for log in logs.logs:
            yield from scan.pieces(log)


def stored_files(logs: Logs) -> list[Path]:
    rotated = [sibling.path for log in logs.logs for sibling in siblings(log)]
    return rotated + [logs.stored(log).path for log in logs.logs if not log.only]


class _Scan:
    def __init__(self, logs: Logs, filters: Filters, progress: Progress | None) -> None:
        logs.keep_piped_input()
        self._logs, self._filters, self._progress = logs, filters, progress
        self._done, self._total = 0, sum(map(size_of, stored_files(logs)))

    def pieces(self, log: Log) -> Iterator[pa.Table]:
        with snapshot(self._logs.stored(log)) as files:
            for file in filter(None, map(open_rotated, files.rotated)):
                with file:
                    yield from self._file_pieces(log, Path(file.name), file)
            if files.active:
                yield from self._file_pieces(log, log.path, files.active)

    def _file_pieces(self, log: Log, path: Path, file: BufferedReader) -> Iterator[pa.Table]:
        if not self._logs.check_start(log, path, file, os.fstat(file.fileno()).st_size):
            return
        file.seek(0)
        damaged, before = 0, self._done
        for blocks, table in _parsed_ahead(file_blocks(file, name_of(path))):
            if table is None:
                table, problems = _parse_apart(blocks)
                damaged += problems
            self._done = before + file.tell()
            if self._progress and self._total:
                self._progress(self._done, self._total)
            yield self._within_times(table)
        if damaged:
            self._logs.damaged[path] = max(damaged, self._logs.damaged[path])

    def _within_times(self, table: pa.Table) -> pa.Table:
        if since := self._filters.since:
            table = table.filter(pc.greater_equal(table["t"], pa.scalar(since, TIME)))
        if until := self._filters.until:
            table = table.filter(pc.less(table["t"], pa.scalar(until, TIME)))
        return table


def _needs_records(filters: Filters) -> bool:
    return replace(filters, since=None, until=None) != Filters()


def _parsed_ahead(blocks: Iterable[Block]) -> Iterator[tuple[list[Block], pa.Table | None]]:
    """Arrow parses without the GIL, so some threads can be ahead of the caller."""
    waiting: deque[Future[tuple[list[Block], pa.Table | None]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for group in _grouped(blocks, lambda block: len(block.text)):
            waiting.append(pool.submit(_parse_together, group))
            if len(waiting) > 2 * THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _parse_together(blocks: list[Block]) -> tuple[list[Block], pa.Table | None]:
    if any(block.problem for block in blocks):
        return blocks, None
    return blocks, parse_in_bulk(b"".join([block.text for block in blocks]))


def _parse_apart(blocks: list[Block]) -> tuple[pa.Table, int]:
    """Also counts the damaged lines. One of those slows only the blocks next to it."""
    tables, damaged = [], 0
    for group in _grouped(blocks, lambda block: 16 * len(block.text)):
        if (table := _parse_together(group)[1]) is None:
            records: list[Record] = []
            for line in parsed_lines(group):
                records += line.records
                damaged += line.problem is not None
            table = records_table(records)
        tables.append(table)
    return _joined(tables).combine_chunks(), damaged


def _grouped(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    group, held = [], 0
    for item in items:
        group.append(item)
        if (held := held + size(item)) >= PIECE_BYTES:
            yield group
            group, held = [], 0
    if group:
        yield group


def _joined(tables: Iterable[pa.Table]) -> pa.Table:
    return pa.concat_tables([each for each in tables if each.num_rows] or [EVENTS.empty_table()])
