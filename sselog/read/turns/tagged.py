"""Gives a served stream's tags to the turn that it ends in, which only the whole log tells."""

from collections.abc import Container
from datetime import datetime

from sselog.format import STREAM_START
from sselog.read.record import Record
from sselog.read.turns.build import BuiltTurn, TurnBuilder
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.tags import add_missing, is_served_start, tags_shown


class TaggedTurnBuilder(TurnBuilder):
    """Its turns have all their tags."""

    def __init__(self) -> None:
        super().__init__()
        # By the stream's id. A Codex-style one has none, but it stays in its session.
        self._served: dict[str | tuple[str, datetime], dict[str, str]] = {}

    def add(self, record: Record) -> TurnKey:
        if record.event == STREAM_START and "served" in record.line:
            payload = record.payload
            if is_served_start(record, payload) and (tags := tags_shown(record, payload)):
                self._served[record.stream or (record.sid, record.time)] = tags
        return super().add(record)

    def finish(self, wanted: Container[TurnKey] | None = None) -> list[BuiltTurn]:
        turns = super().finish(wanted)
        for row in (turn.row for turn in turns) if self._served else ():
            for stream in row.streams:
                add_missing(row.tags, self._served.get(stream.id or (row.sid, stream.time), {}))
        return turns
