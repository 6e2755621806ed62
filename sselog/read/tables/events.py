"""The `events` table, in pieces of a few megabytes or whole."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from sselog.read.files.blocks import LineBlock
from sselog.read.files.scan import MOST_MERGED_LOGS, LogFile, Logs, parsed_lines
from sselog.read.filters import Filters
from sselog.read.tables.bulk import parse_in_bulk
from sselog.read.tables.columns import EVENTS, TIME, records_table
from sselog.read.turns.matching import matching_records

THREADS = min(4, os.cpu_count() or 1)
PIECE_BYTES = 2**21

T = TypeVar("T")


def events_table(logs: Logs, filters: Filters) -> pa.Table:
    """In the order of `sselog.read`."""
    tables = [_joined(pieces) for pieces in _pieces_by_log(logs, filters)]
    if not 1 < len(tables) <= MOST_MERGED_LOGS:
        return _joined(tables)
    # A stable sort by each log's latest time so far is a merge that keeps each log's own order.
    latest = [pc.cumulative_max(each["t"].cast(pa.int64()).combine_chunks()) for each in tables]
    return _joined(tables).take(pc.sort_indices(pa.concat_arrays(latest)))


def event_pieces(logs: Logs, filters: Filters) -> Iterator[pa.Table]:
    """Each log's records keep their order."""
    return chain.from_iterable(_pieces_by_log(logs, filters))


def _pieces_by_log(logs: Logs, filters: Filters) -> list[Iterator[pa.Table]]:
    """Arrow can apply only the filters of time. Under any other, the logs come as one."""
    if replace(filters, since=None, until=None) != Filters():
        groups = grouped(matching_records(logs, filters), lambda record: len(record.raw))
        return [map(records_table, groups)]
    logs.keep_piped_input()
    return [_pieces(logs, files, filters) for files in logs.walk(filters.since)]


def _pieces(logs: Logs, files: Iterable[LogFile], filters: Filters) -> Iterator[pa.Table]:
    for source in filter(logs.is_a_log, files):
        damaged = 0
        for blocks, table in _parsed_ahead(logs.blocks(source)):
            if table is None:
                table, problems = _parse_apart(blocks)
                logs.note_damage(source.path, damaged := damaged + problems)
            if filters.since:
                table = table.filter(pc.greater_equal(table["t"], pa.scalar(filters.since, TIME)))
            if filters.until:
                table = table.filter(pc.less(table["t"], pa.scalar(filters.until, TIME)))
            yield table


def _parsed_ahead(blocks: Iterable[LineBlock]) -> Iterator[tuple[list[LineBlock], pa.Table | None]]:
    """Arrow parses without the GIL, so some threads can be ahead of the caller."""
    waiting: deque[Future[tuple[list[LineBlock], pa.Table | None]]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for group in grouped(blocks, lambda block: len(block.text)):
            waiting.append(pool.submit(_parse_together, group))
            if len(waiting) > 2 * THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _parse_together(blocks: list[LineBlock]) -> tuple[list[LineBlock], pa.Table | None]:
    if any(block.problem for block in blocks):
        return blocks, None
    return blocks, parse_in_bulk(b"".join([block.text for block in blocks]))


def _parse_apart(blocks: list[LineBlock]) -> tuple[pa.Table, int]:
    """Also counts the damaged lines. One of those slows only the blocks next to it."""
    tables, damaged = [], 0
    for group in grouped(blocks, lambda block: 16 * len(block.text)):
        if (table := _parse_together(group)[1]) is None:
            lines = list(parsed_lines(group))
            damaged += sum(line.problem is not None for line in lines)
            table = records_table([record for line in lines for record in line.records])
        tables.append(table)
    return _joined(tables).combine_chunks(), damaged


def grouped(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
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
