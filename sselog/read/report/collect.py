"""The second pass: reads the chosen turns, and lets go of each as soon as it is whole.

Rows and transcripts come from the same drafts as those of `sselog turns` and `sselog show`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sselog import format as fmt
from sselog.read.places import Place, Places, Recent, TurnKey
from sselog.read.record import Record, is_stream_content
from sselog.read.report.census import Census
from sselog.read.report.phases import Phase, PhaseBuilder
from sselog.read.rows import Turn
from sselog.read.scan import Logs
from sselog.read.sieves import holding, outline
from sselog.read.streams import StreamDraft
from sselog.read.tally import RunningTotal, Tally
from sselog.read.transcript import Step, TranscriptBuilder
from sselog.read.turns import TurnDraft

# Characters of events that go into transcripts: of one turn, and of all that are being read.
MOST_READ_OF_A_TURN = 32 * 2**20
MOST_READ_AT_ONCE = 128 * 2**20


class Collected(NamedTuple):
    number: int  # its place in the log, among the chosen
    turn: Turn
    steps: list[Step]
    phases: list[Phase]
    unread: int  # records at its end that the transcript lacks


def collect(logs: Logs, census: Census) -> Iterator[Collected]:
    """In the order in which the turns end."""
    if not census.chosen:
        return
    collector, places = _Collector(census), Places()
    for record in logs.records(collector.sieve):
        yield from collector.add(record, places.of(record))
        if not collector.awaited:
            return
    yield from collector.finish()


class _OpenTurn:
    def __init__(self, draft: TurnDraft) -> None:
        self.draft = draft
        self.said, self.phases = TranscriptBuilder(), PhaseBuilder()
        self.streams: dict[str, StreamDraft] = {}  # some may go on into another turn
        self.read = self.unread = 0

    def own_streams(self) -> dict[str, StreamDraft]:
        return {name: each for name, each in self.streams.items() if each.turn == self.draft.key}


class _Collector:
    def __init__(self, census: Census) -> None:
        self.awaited = dict(census.chosen)  # how many of each turn's records are still to come
        self._numbers = {key: number for number, key in enumerate(census.chosen)}
        self._sids = {key.sid for key in census.chosen}
        self._of_sessions, self._of_first = holding(self._sids), holding([census.first_t])
        self._has_begun = False
        self._endless = census.endless
        # Such a run serves a stream that never ends, so any later turn may yet get more of it.
        self._unsettled_runs: set[tuple[str, str]] = set()
        self._open: dict[TurnKey, _OpenTurn] = {}
        self._streams: Recent[str, StreamDraft] = Recent()
        self._totals: defaultdict[tuple[str, str, bool], RunningTotal] = defaultdict(RunningTotal)
        self._read_at_once = 0

    def sieve(self, block: bytes) -> Iterable[bytes]:
        """Skips the content of streams until the first chosen turn."""
        self._has_begun = self._has_begun or bool(self._open) or any(self._of_first(block))
        return self._of_sessions(block) if self._has_begun else outline(block)

    def add(self, record: Record, place: Place) -> list[Collected]:
        """The turns that this record completes."""
        key, stream = place
        if key.sid not in self._sids:
            return []
        turn = self._turn_of(record, key) if key in self.awaited else None
        left = None if stream is None else self._add_to_stream(record, key, stream, turn)
        if turn:
            self._add_to_turn(turn, record, place)
        elif record.event.startswith("turn."):  # later turns' tokens depend on the running total
            Tally(self._totals[key.sid, key.run, stream is not None]).add(record)
        if left is None and is_stream_content(record):
            return []
        candidates = (key, left) if left else (key,)
        return [found for each in candidates if self._is_whole(each) for found in self._close(each)]

    def finish(self) -> Iterator[Collected]:
        for key in list(self._open):
            yield from self._close(key)

    def _turn_of(self, record: Record, key: TurnKey) -> _OpenTurn:
        if (turn := self._open.get(key)) is None:
            logged, streamed = (Tally(self._totals[key.sid, key.run, s]) for s in (False, True))
            turn = self._open[key] = _OpenTurn(TurnDraft(key, record, logged, streamed))
        return turn

    def _add_to_stream(
        self, record: Record, key: TurnKey, stream: str, turn: _OpenTurn | None
    ) -> TurnKey | None:
        """The turn that the stream has left for this one, if it has."""
        draft = self._streams.get(stream) or (turn.streams.get(stream) if turn else None)
        if draft is None:
            if not turn and record.event != fmt.STREAM_START:
                return None
            draft = self._streams[stream] = StreamDraft(record, key)
        before = draft.turn
        # The record at a stream's end sums up its content, which is slow to interpret.
        if not is_stream_content(record) or stream in self._endless or not draft.started:
            draft.add(record, key)
        if stream in self._endless and draft.row.direction == "served":
            self._unsettled_runs.add((key.sid, key.run))
        if turn:
            turn.streams[stream] = draft
        if draft.ended:
            self._streams.pop(stream, None)
        return before if before != draft.turn else None

    def _add_to_turn(self, turn: _OpenTurn, record: Record, place: Place) -> None:
        key, stream = place
        self.awaited[key] -= not is_stream_content(record)
        turn.draft.add(record, in_stream=stream is not None)
        turn.phases.add(record, stream)
        size = len(record.line)
        room = min(MOST_READ_OF_A_TURN - turn.read, MOST_READ_AT_ONCE - self._read_at_once)
        if turn.unread or size > room:
            turn.unread += 1
        else:
            turn.said.add(record, place)
            turn.read += size
            self._read_at_once += size

    def _is_whole(self, key: TurnKey) -> bool:
        if key not in self._open or self.awaited[key] > 0 or key[:2] in self._unsettled_runs:
            return False
        return all(stream.ended for stream in self._open[key].own_streams().values())

    def _close(self, key: TurnKey) -> Iterator[Collected]:
        turn = self._open.pop(key)
        del self.awaited[key]
        self._read_at_once -= turn.read
        streams = turn.own_streams()
        turn.draft.streams += streams.values()
        if row := turn.draft.finish():
            said = turn.said.finish(key, row, turn.streams)
            phases = turn.phases.finish(said, {name: each.row for name, each in streams.items()})
            yield Collected(self._numbers[key], row, said.steps, phases, turn.unread)
