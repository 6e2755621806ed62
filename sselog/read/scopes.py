"""Which records the rows of some turns are built from, and how to find them quickly."""

from collections.abc import Iterable
from datetime import datetime

from sselog.format import flow_id
from sselog.read.places import TurnKey
from sselog.read.record import Record
from sselog.read.rows import Turn
from sselog.read.sieves import Sieve, every_line, holding, outline
from sselog.read.tally import TOKEN_COUNT
from sselog.read.turns import TurnDraft


class TooNarrowError(Exception):
    """A scope has turned out to miss records that its turns need."""


class Marks:
    """The turns that some records are in."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.named: set[TurnKey] = set()
        # A Codex-style record does not say which run it is in, but its time does.
        self.unnamed: dict[tuple[str, int | None, str | None], set[datetime]] = {}
        self.have_flow_ids = True  # so that a search for those finds all their records
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        sid, run, turn_id = record.sid, record.run, record.turn_id
        if run is not None and turn_id is not None:
            self.named.add(TurnKey(sid, run, turn_id))
            self.have_flow_ids &= record.flow_id == flow_id(sid, turn_id)
        else:
            self.unnamed.setdefault((sid, record.pid, turn_id), set()).add(record.time)
            self.have_flow_ids = False

    def sessions(self) -> set[str]:
        return {key[0] for key in (*self.named, *self.unnamed)}

    def flow_ids(self) -> set[str]:
        return {flow_id(turn.sid, turn.turn_id) for turn in self.named}

    def include(self, draft: TurnDraft, row: Turn) -> bool:
        keys = [(row.sid, row.pid, turn_id) for turn_id in (row.turn_id, None)]
        times = (time for key in keys for time in self.unnamed.get(key, ()))
        return draft.key in self.named or any(draft.earliest <= t <= draft.latest for t in times)


class Scope:
    """The whole log."""

    def __init__(self, sieve: Sieve = every_line) -> None:
        self.sieve = sieve

    def outline(self, block: bytes) -> Iterable[bytes]:
        """The sieve for when the content of streams is not wanted."""
        return outline(block if self.sieve is every_line else b"".join(self.sieve(block)))

    def admits(self, record: Record) -> bool:
        return True


class SessionScope(Scope):
    def __init__(self, sids: set[str]) -> None:
        super().__init__(holding(sids))
        self._sids = sids

    def admits(self, record: Record) -> bool:
        return record.sid in self._sids


class TurnScope(Scope):
    def __init__(self, marks: Marks) -> None:
        super().__init__(holding(marks.flow_ids()))
        self._marks = marks

    def admits(self, record: Record) -> bool:
        admitted = (record.sid, record.run, record.turn_id) in self._marks.named
        # A running total of tokens means nothing without those of the earlier turns.
        if not self._marks.have_flow_ids or (admitted and record.event == TOKEN_COUNT):
            raise TooNarrowError
        return admitted


class HashScope(TurnScope):
    """Marks a hash's turns as it meets them. That saves a pass, if they begin with the hash."""

    def __init__(self, digest: str, marks: Marks) -> None:
        super().__init__(marks)
        self.sieve = self._sift
        self._digest = digest
        self._of_hash = self._of_either = holding([digest])

    def admits(self, record: Record) -> bool:
        if record.user_msg_hash == self._digest and not super().admits(record):
            if record.data_count != 0:
                raise TooNarrowError
            self._marks.add(record)
            self._of_either = holding([self._digest, *self._marks.flow_ids()])
        return super().admits(record)

    def outline(self, block: bytes) -> Iterable[bytes]:
        return self._sift(block)  # any record can be the one with the hash

    def _sift(self, block: bytes) -> Iterable[bytes]:
        # A block with the hash may open a turn, whose other records it then has to give too.
        found = list(self._of_either(block))
        return every_line(block) if found and any(self._of_hash(block)) else found
