"""The `events` table, in pieces of a few megabytes or whole."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import pyarrow as pa

from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.matching import matching_records
from sselog.read.tables.columns import EVENTS, records_table

PIECE_BYTES = 2**21

T = TypeVar("T")


def events_table(logs: Logs, filters: Filters) -> pa.Table:
    return pa.concat_tables([EVENTS.empty_table(), *event_pieces(logs, filters)])


def event_pieces(logs: Logs, filters: Filters) -> Iterator[pa.Table]:
    """Yield them in the order of `sselog.read`."""
    records = matching_records(logs, filters)
    return map(records_table, grouped(records, lambda record: len(record.raw)))


def grouped(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    group, held = [], 0
    for item in items:
        group.append(item)
        held += size(item)
        if held >= PIECE_BYTES:
            yield group
            group, held = [], 0
    if group:
        yield group
