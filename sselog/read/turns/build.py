"""Builds one row for each turn, from records in their order.

locate    which turn and stream a record is in
streams   one stream's row; `repeats` finds an answer that was seen twice
draft     what a turn's records have said so far
row       the judgements that need the whole turn: `calls`, `purposes`, `outcomes`, `metering`
"""

from collections import defaultdict
from collections.abc import Container, Iterable

from sselog import format as fmt
from sselog.protocol.dialects.base import Json
from sselog.read.pricing.charges import ReadersPrices
from sselog.read.record import Record
from sselog.read.turns.draft import RunDraft, TurnDraft, feedback_in
from sselog.read.turns.locate import Locator, RunKey, TurnKey, turn_rated_by
from sselog.read.turns.model import Feedback
from sselog.read.turns.repeats import mark_repeats
from sselog.read.turns.row import BuiltTurn, build_turn
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tags import may_move, tags_shown

_UNINTERPRETED_BYTES = 8 * 2**20


class TurnBuilder:
    """Builds turns from records, which it must get in the log's order.

    It needs the deltas only of streams that have an error or no end.
    """

    def __init__(self) -> None:
        self._locator = Locator()
        self._turns: dict[TurnKey, TurnDraft] = {}
        self._streams: dict[str, StreamDraft] = {}
        self._runs: dict[RunKey, RunDraft] = {}
        self._latest_runs: dict[str, RunDraft] = {}
        self._turns_by_hash: dict[str | None, TurnKey] = {}
        self._feedback: defaultdict[TurnKey, list[Feedback]] = defaultdict(list)
        self._uninterpreted: set[StreamDraft] = set()
        self._uninterpreted_bytes = 0
        self._prices = ReadersPrices()

    def add(self, record: Record) -> TurnKey:
        """Return the turn that the record is in, or that it gives feedback on."""
        key, stream = self._locator.locate(record)
        if record.event == fmt.FEEDBACK:
            rated = turn_rated_by(record, self._turns_by_hash)
            self._feedback[rated or key].append(feedback_in(record))
            if rated:
                return rated
        elif record.event == fmt.USER_MESSAGE:
            self._turns_by_hash.setdefault(record.user_msg_hash, key)
        if key not in self._turns:
            self._turns[key] = TurnDraft(key, record, self._run_of(key))
        turn = self._turns[key]
        start = record.payload if record.event == fmt.STREAM_START else None
        turn.add(record, stream, start)
        if stream is not None:
            turn.streams[stream] = self._add_to_stream(stream, record, key, start)
        return key

    def finish(self, wanted: Container[TurnKey] | None = None) -> list[BuiltTurn]:
        """Return the turns, oldest first."""
        for stream in self._streams.values():
            stream.finish()
        mark_repeats(self._streams.values())
        built = []
        for key, draft in self._turns.items():
            turn = build_turn(draft, self._prices) if wanted is None or key in wanted else None
            if turn:
                turn.row.feedback = sorted(self._feedback.get(key, ()), key=lambda each: each.time)
                built.append(turn)
        return sorted(built, key=lambda turn: turn.row.time)

    def _add_to_stream(
        self, name: str, record: Record, key: TurnKey, start: Json | None
    ) -> StreamDraft:
        if name not in self._streams:
            self._streams[name] = StreamDraft(record, key, len(self._streams), self._prices)
            self._streams[name].name = name
        stream = self._streams[name]
        stream.add(record, key, start)
        if start is not None and may_move(record, start):
            stream.tags = tags_shown(record, start)
        stream.streams_begun = len(self._streams)
        if not record.event.startswith(fmt.RESERVED_PREFIX):
            self._limit_uninterpreted(stream, len(record.raw) + len(record.line))
        return stream

    def _run_of(self, key: TurnKey) -> RunDraft:
        if key[:2] not in self._runs:
            run = RunDraft(self._latest_runs.get(key.sid))
            self._runs[key[:2]] = self._latest_runs[key.sid] = run
        return self._runs[key[:2]]

    def _limit_uninterpreted(self, stream: StreamDraft, added_bytes: int) -> None:
        """Interpret the waiting events once they take too much memory."""
        self._uninterpreted.add(stream)
        self._uninterpreted_bytes += added_bytes
        if self._uninterpreted_bytes > _UNINTERPRETED_BYTES:
            self._uninterpreted_bytes = 0
            while self._uninterpreted:
                self._uninterpreted.pop().interpret_events()


def build_turns(
    records: Iterable[Record], wanted: Container[TurnKey] | None = None
) -> list[BuiltTurn]:
    builder = TurnBuilder()
    for record in records:
        builder.add(record)
    return builder.finish(wanted)
