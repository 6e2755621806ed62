"""Gives each of some turns' records to a reader, such as a `TranscriptBuilder`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from sselog.format import STREAM_END
from sselog.read.record import Record, is_delta
from sselog.read.turns.locate import Locator, TurnKey
from sselog.read.turns.row import BuiltTurn

T_co = TypeVar("T_co", covariant=True)


class TurnReader(Protocol[T_co]):
    """Makes something of all the records of one turn."""

    def add(self, record: Record, stream: str | None) -> None: ...

    def finish(self) -> T_co: ...


def read_turns_in(
    records: Iterable[Record],
    turns: list[BuiltTurn],
    new_reader: Callable[[BuiltTurn], TurnReader[T_co]],
) -> Iterator[tuple[TurnKey, T_co]]:
    """Yield each reader's result, and let go of the reader, as soon as its turn is whole."""
    waiting = {turn.key: _Awaited(turn, new_reader(turn)) for turn in turns}
    by_stream: defaultdict[str | None, list[TurnKey]] = defaultdict(list)
    for turn in turns:
        for name in turn.streams:
            by_stream[name].append(turn.key)
    locator = Locator()
    for record in records if waiting else ():
        key, stream = locator.locate(record)
        if key in waiting:
            waiting[key].add(record, stream)
        if is_delta(record):
            continue
        ended = stream if record.event == STREAM_END else None
        for each in (key, *by_stream.get(ended, ())):
            if each in waiting and waiting[each].is_whole_after(ended):
                yield each, waiting.pop(each).reader.finish()
        if not waiting:
            return
    for key, awaited in waiting.items():
        yield key, awaited.reader.finish()


class _Awaited(Generic[T_co]):
    """A turn is whole once its streams have ended, and its records other than deltas have come."""

    def __init__(self, turn: BuiltTurn, reader: TurnReader[T_co]) -> None:
        self.reader, self._turn = reader, turn
        self._records, self._streams = turn.records, set[str | None](turn.streams)

    def add(self, record: Record, stream: str | None) -> None:
        if stream is None or stream in self._turn.streams:
            self._records -= not is_delta(record)
            self.reader.add(record, stream)

    def is_whole_after(self, ended_stream: str | None) -> bool:
        self._streams.discard(ended_stream)
        return self._records <= 0 and not self._streams
