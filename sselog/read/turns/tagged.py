"""Gives the tags of a stream that may move to its last turn, which only the whole log tells."""

import re
from collections.abc import Container
from datetime import datetime

from sselog.format import STREAM_START
from sselog.read.record import Record
from sselog.read.turns.build import BuiltTurn, TurnBuilder
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.tags import add_missing, may_move, tags_shown

_MAY_MOVE = re.compile(r'"served"|"method": ?null')  # which spares most starts a second parse


class TaggedTurnBuilder(TurnBuilder):
    """Its turns have all their tags."""

    def __init__(self) -> None:
        super().__init__()
        # By the stream's id. A Codex-style one has none, but it stays in its session.
        self._moving: dict[str | tuple[str, datetime], dict[str, str]] = {}

    def add(self, record: Record) -> TurnKey:
        if record.event == STREAM_START and _MAY_MOVE.search(record.line):
            payload = record.payload
            if may_move(record, payload) and (tags := tags_shown(record, payload)):
                self._moving[record.stream or (record.sid, record.time)] = tags
        return super().add(record)

    def finish(self, wanted: Container[TurnKey] | None = None) -> list[BuiltTurn]:
        turns = super().finish(wanted)
        for row in (turn.row for turn in turns) if self._moving else ():
            for stream in row.streams:
                add_missing(row.tags, self._moving.get(stream.id or (row.sid, stream.time), {}))
        return turns
