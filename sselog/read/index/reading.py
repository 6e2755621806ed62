"""Reads the records of turns and sessions that have been selected."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from sselog.errors import UnreadableLogError
from sselog.read.files.scan import Logs
from sselog.read.index.extents import Extents
from sselog.read.index.files import OutOfDateError
from sselog.read.index.lines import WithoutDeltas
from sselog.read.index.sync import GROUPS_AT_ONCE, KEEPS_CHANGING, MOST_TRIES, Index, index_of
from sselog.read.record import Record
from sselog.read.turns.build import build_turns
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.model import Turn
from sselog.read.turns.reading import TurnReader, read_turns_in
from sselog.read.turns.row import BuiltTurn

T = TypeVar("T")


def built_turns(logs: Logs, turns: list[Turn]) -> list[BuiltTurn]:
    """Build these turns again, for what their rows leave out."""
    return [built for batch in _batches(turns) for built in _prepare(logs, batch)[1]]


def read_turns(
    logs: Logs,
    turns: list[Turn],
    new_reader: Callable[[BuiltTurn], TurnReader[T]],
    skipping: Callable[[list[BuiltTurn]], WithoutDeltas] | None = None,
) -> Iterator[tuple[TurnKey, T]]:
    """Give each turn's records to a reader. The results come as the turns end."""
    done = 0
    for batch in _batches(turns):
        waiting = {turn._key: turn for turn in batch}
        for _ in range(MOST_TRIES):
            extents, built = _prepare(logs, list(waiting.values()))
            try:
                records = extents.records(skipping(built) if skipping else None)
                for key, result in read_turns_in(records, built, new_reader):
                    del waiting[key]
                    done += 1
                    index_of(logs).show_progress(done, len(turns))
                    yield key, result
                break
            except OutOfDateError:  # A file has been rotated just now.
                continue
        else:
            raise UnreadableLogError(KEEPS_CHANGING)


def records_named(
    logs: Logs, name: str, wanted: Callable[[Record], object], *, deltas: bool = False
) -> list[Record]:
    """Return the wanted records of the turns that have this session, hash or stream."""

    def look(index: Index) -> list[Record]:
        groups = index.db.execute("select group_id from names where name = ?", [name])
        extents = index.extents_of([group_id for (group_id,) in groups])
        return list(filter(wanted, extents.records(None if deltas else WithoutDeltas())))

    return index_of(logs).ask(look)


def _batches(turns: list[Turn]) -> Iterator[list[Turn]]:
    return (turns[at : at + GROUPS_AT_ONCE] for at in range(0, len(turns), GROUPS_AT_ONCE))


def _prepare(logs: Logs, turns: list[Turn]) -> tuple[Extents, list[BuiltTurn]]:
    since = min((turn.time for turn in turns), default=datetime.now(UTC))
    return index_of(logs).ask(partial(_build_again, turns), since)


def _build_again(turns: list[Turn], index: Index) -> tuple[Extents, list[BuiltTurn]]:
    rows = {turn._key: turn for turn in turns}
    group_ids: set[int] = set()
    query = "select id from groups where sid = ? and run = ? and turn_id = ?"
    for key in {*rows, *((key.sid, "", "") for key in rows)}:
        group_ids.update(group_id for (group_id,) in index.db.execute(query, key))
    extents = index.extents_of(group_ids)
    built = {turn.key: turn for turn in build_turns(extents.records(WithoutDeltas()), rows)}
    for key, turn in built.items():
        turn.row._place, turn.row._host = rows[key]._place, rows[key]._host
    return extents, [built[key] for key in rows if key in built]
