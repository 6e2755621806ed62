"""Finds the records of a stored log that are in the turns which a `TurnFilter` admits.

A record does not tell its turn's tags, outcome or models, so the turns are built first. For a log
that is being followed, see `live_turns`.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cache
from operator import itemgetter

from sselog import format as fmt
from sselog.protocol.dialects.base import as_text
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.ids import resolve
from sselog.read.index.select import turns_at_work
from sselog.read.record import Record
from sselog.read.turn_filter import TurnFilter
from sselog.read.turns.model import Turn, stream_ids

# Names a turn by what each of its records says. Codex-style turns can share one.
Stamp = tuple[str, str | int | None, str | None]


def prepare(logs: Logs, filters: Filters) -> Filters:
    """Return the filters with whole ids, and ready to select records as well as turns."""
    filters = resolve(logs, filters)
    if filters.turn is None:
        return filters
    return with_turns(filters, filters.turn, lambda: turns_at_work(logs, filters))


def with_turns(filters: Filters, wanted: TurnFilter, turns: Callable[[], list[Turn]]) -> Filters:
    """Return filters that admit the records of the wanted turns. `turns` is called on first use."""

    @cache
    def find_records() -> Callable[[Record], bool]:
        index = TurnIndex(turns())
        chosen = {id(turn) for turn in index.turns if wanted.admits(turn)}
        return lambda record: id(index.owner_of(record)) in chosen

    return replace(filters, turn=replace(wanted, find_records=find_records))


def stamp_of(each: Record | Turn) -> Stamp:
    return each.sid, each.run or each.pid, each.turn_id


def stamps_of_turn(turn: Turn) -> list[Stamp]:
    """Return the stamps that a turn's records can have. Codex-style ones may lack its number."""
    return [stamp_of(turn), *([] if turn.run else [(turn.sid, turn.pid, None)])]


class TurnIndex:
    """Finds a record's turn among these, which are oldest first, without the records before it."""

    def __init__(self, turns: list[Turn]) -> None:
        self.turns = turns
        self._by_stream = {name: turn for turn in turns for name in stream_ids(turn)}
        self._by_stamp: defaultdict[Stamp, list[tuple[datetime, Turn]]] = defaultdict(list)
        self._by_name = {turn.turn_ref: turn for turn in turns}
        self._by_name |= {turn.user_msg_hash: turn for turn in turns if turn.prompt is not None}
        for turn in turns:
            for stamp in stamps_of_turn(turn):
                self._by_stamp[stamp].append((turn.time, turn))

    def owner_of(self, record: Record) -> Turn | None:
        """Return the turn that a record counts in. A whole stream counts in the turn it ends in."""
        return (
            self._by_stream.get(record.stream or "")
            or self.rated_by(record)
            or self.place_of(record)
        )

    def rated_by(self, record: Record) -> Turn | None:
        """Return the turn that a record names, if it is feedback."""
        if record.event != fmt.FEEDBACK:
            return None
        names = (as_text(record.payload.get(key)) for key in ("turn", "user_msg_hash"))
        return next(filter(None, map(self._by_name.get, names)), None)

    def place_of(self, record: Record) -> Turn | None:
        """Return the turn that a record is stamped with. If several share it, its time decides."""
        found = self._by_stamp.get(stamp_of(record))
        if not found:
            return None
        return found[max(0, bisect_right(found, record.time, key=itemgetter(0)) - 1)][1]
