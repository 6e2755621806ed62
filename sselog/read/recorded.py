"""Whole streams, as their records tell them: for replay, and for comparing two sides."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sselog import format as fmt
from sselog.protocol.dialects.base import Json
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.matching import RecordFilter
from sselog.read.record import Record

_BLOCKS = (fmt.CONTROL, fmt.PARTIAL, fmt.RESPONSE)


@dataclass
class RecordedStream:
    """All the records of one stream."""

    start: Record
    request: Json  # the start's payload
    blocks: list[Record] = field(default_factory=list)  # of any kind, or one whole body
    vectors: list[Record] = field(default_factory=list)
    end: Record | None = None
    summary: Json = field(default_factory=dict)  # the end's payload
    has_gap: bool = False

    @property
    def events(self) -> list[Record]:
        return [each for each in self.blocks if not each.event.startswith(fmt.RESERVED_PREFIX)]

    @property
    def body(self) -> list[Record]:
        """The record of a response that came whole, if there is one."""
        return [each for each in self.blocks if each.event == fmt.RESPONSE]

    def add(self, record: Record) -> None:
        if record.event == fmt.STREAM_END:
            self.end, self.summary = record, record.payload
        elif record.event == fmt.VECTORS:
            self.vectors.append(record)
        elif record.event in _BLOCKS or not record.event.startswith(fmt.RESERVED_PREFIX):
            self.blocks.append(record)


def recorded_streams(logs: Logs, filters: Filters) -> Iterator[RecordedStream]:
    """Yield each stream whose start passes the filters, as it ends. Unfinished ones come last."""
    selects = RecordFilter(filters)
    running: dict[str, RecordedStream] = {}
    # Control blocks are in no digest, so only the counts can show that one is missing.
    next_counts: dict[tuple[str | None, str | None], int] = {}
    for record in logs.records(since=filters.since, merged=True):
        turn = (record.run, record.flow_id)
        if record.event == fmt.STREAM_START and record.stream and selects.feed(record):
            running[record.stream] = RecordedStream(record, record.payload)
        elif next_counts.get(turn, record.data_count) != record.data_count:
            for each in running.values():
                each.has_gap |= (each.start.run, each.start.flow_id) == turn
        if running and record.data_count is not None:
            next_counts[turn] = record.data_count + 1
        if record.stream is None or record.stream not in running:
            continue
        running[record.stream].add(record)
        if record.event == fmt.STREAM_END:
            yield running.pop(record.stream)
            if not running:
                next_counts.clear()
    yield from running.values()
