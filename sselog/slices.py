"""Cuts a piece out of a log, so that it can be read and replayed by itself."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sselog import format as fmt
from sselog.pruning.actions import Pruner
from sselog.pruning.stores import find_stores
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.reading import records_named
from sselog.read.record import Record
from sselog.read.requests.part_tally import PartTally
from sselog.read.requests.rebuild import parts_for
from sselog.read.turns.locate import Locator, turn_rated_by
from sselog.read.turns.model import Turn
from sselog.read.verify import Verifier
from sselog.replaying.library import refusals_in
from sselog.replaying.new_log import copy_as_new_log, refuse_if_taken
from sselog.sink.parts import part_records

_LONGEST_RECORD = 4 * 2**20  # of those that hold parts
_RECORDS_AT_ONCE = 50_000  # The log is searched once for what so many lack.


class Slice:
    """Makes a selection of records whole, by adding the parts that their requests name.

    Those parts may have been stored by another session.
    """

    def __init__(self, logs: Logs) -> None:
        self._logs, self._tally = logs, PartTally()

    def lines_for(self, records: Iterable[Record]) -> Iterator[bytes]:
        """Yield the stored lines, after any that hold the parts which they lack."""
        remaining = iter(records)
        while batch := list(islice(remaining, _RECORDS_AT_ONCE)):
            lacking = {name for record in batch for name in self._tally.lacked_by(record)}
            if parts := parts_for(self._logs, lacking, since=batch[0].time):
                self._tally.stored |= parts.keys()
                first, cap = batch[0], _LONGEST_RECORD
                is_codex_style = first.run is None
                added = part_records(
                    parts, first.t, first.ver or "", cap, codex=is_codex_style, may_cut=False
                )
                yield from added.splitlines()
            yield from (record.raw for record in batch)


class Extracted(NamedTuple):
    masked: int  # credentials
    flaws: list[str]  # what the new log lacks, because the old one did


def extract(logs: Logs, turns: list[Turn], target: Path, *, whole_session: bool) -> Extracted:
    """Write these turns as a new log with no credential in it."""
    refuse_if_taken(target)
    records = _records_of(logs, turns, whole_session)
    with tempfile.TemporaryDirectory(prefix="sselog-") as folder:
        draft = Path(folder, "extract.jsonl")
        with open(draft, "wb") as file:
            file.writelines(line + b"\n" for line in Slice(logs).lines_for(records))
        pruner = Pruner(find_stores(draft), _LONGEST_RECORD, dry_run=False)
        masked = sum("kind" in change for change in pruner.mask_secrets())
        with Logs(draft) as piece:
            flaws = [each.message for each in Verifier(piece, Filters()).findings()]
            flaws += refusals_in(piece)
        copy_as_new_log(draft, target)
    return Extracted(masked, flaws)


def _records_of(logs: Logs, turns: list[Turn], whole_session: bool) -> Iterator[Record]:
    keys, locator = {turn._key for turn in turns}, Locator()
    for sid in dict.fromkeys(turn.sid for turn in turns):
        name = sid if whole_session or len(turns) > 1 else _narrowest_name(turns[0])
        for record in records_named(logs, name, lambda each: True, deltas=True):
            key, _ = locator.locate(record)
            is_wanted = whole_session or (key in keys and record.event != fmt.SESSION_END)
            if record.sid == sid and is_wanted:
                yield record
        if not whole_session:
            yield from _feedback_on(turns, logs, sid)


def _feedback_on(turns: list[Turn], logs: Logs, sid: str) -> Iterator[Record]:
    """Yield the feedback on these turns that was stored apart from them, as a run of its own."""
    keys, locator = {turn._key for turn in turns}, Locator()
    by_hash = {turn.user_msg_hash: turn._key for turn in turns}
    for record in records_named(logs, sid, lambda each: each.event == fmt.FEEDBACK):
        is_apart = record.sid == sid and locator.locate(record)[0] not in keys
        if is_apart and turn_rated_by(record, by_hash) in keys:
            yield record


def _narrowest_name(turn: Turn) -> str:
    """Return the id by which the index finds the turn's records, with the fewest others.

    A Codex-style turn has no run, so its session must be read from the start.
    """
    return turn.user_msg_hash if turn.user_msg_hash and turn.run else turn.sid
