"""Which records pass the filters."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import translate

from sselog.read.files.needles import Prefilter, event_needle, id_needle
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.record import Record
from sselog.read.turns.grep import Grep


class RecordFilter:
    """Applies filters to records in their order. `--grep` needs that, and keeps state."""

    def __init__(self, filters: Filters) -> None:
        self._filters, self._passes_all = filters, filters == Filters()
        self._grep = Grep(filters.grep) if filters.grep else None
        self.admits_event = re.compile("|".join(map(translate, filters.events))).match
        self._is_in_turn = None
        if filters.turn:
            assert filters.turn.find_records, "the filters were not prepared"
            self._is_in_turn = filters.turn.find_records()

    def __call__(self, records: Iterable[Record]) -> Iterator[Record]:
        return (found for record in records for found in self.feed(record))

    def feed(self, record: Record) -> list[Record]:
        """Return the record if it passes, after any earlier deltas in which its match starts."""
        filters = self._filters
        if self._passes_all:
            return [record]
        if not filters.admits_origin(record.sid, record.pid, record.cwd):
            return []
        if self._is_in_turn and not self._is_in_turn(record):
            return []
        return [
            found
            for found in (self._grep.feed(record) if self._grep else (record,))
            if filters.hash in (None, found.user_msg_hash)
            and self.admits_event(found.event)
            and filters.admits_time(found.time)
        ]


def matching_records(logs: Logs, filters: Filters) -> Iterator[Record]:
    """Yield the records that pass the filters, oldest first."""
    return RecordFilter(filters)(logs.records(prefilter_for(filters), filters.since, merged=True))


def prefilter_for(filters: Filters) -> Prefilter:
    """Return a prefilter for the narrowest filter. `--grep` must see what precedes a match."""
    if filters.grep is None and filters.hash:
        return Prefilter([id_needle(filters.hash)])
    if filters.sid:
        return Prefilter([id_needle(filters.sid)])
    globs = () if filters.grep else filters.events
    return Prefilter(map(event_needle, globs))
