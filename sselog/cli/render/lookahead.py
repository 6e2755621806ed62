"""What `tail` must know about a record from the records around it, in the order of the file."""

from collections.abc import Iterable, Iterator
from itertools import count, islice

from sselog import format as fmt
from sselog.read.bounded import BoundedDict
from sselog.read.record import Record
from sselog.read.requests.labels import Labels
from sselog.read.turns.content import Addition, Content
from sselog.read.turns.locate import Location, Locator, TurnKey
from sselog.read.turns.prompts import Prompt, Prompts

Interpreted = tuple[Record, Location, Addition, Prompt | None]

_BATCH = _REMEMBERED = 5000


class Lookahead:
    """Reads records in batches, and learns what the later ones say about the earlier.

    Its attributes hold for the whole of the batch that it gave last.
    """

    def __init__(self) -> None:
        self.labels = Labels()
        self.served: BoundedDict[str, None] = BoundedDict(_REMEMBERED)  # streams
        self._prompts: BoundedDict[TurnKey, Prompts] = BoundedDict(_REMEMBERED)
        # By the stream of a generator, the later turn that its own tapped request opened.
        self.echoed_turns: BoundedDict[str, TurnKey] = BoundedDict(_REMEMBERED)
        self._locator, self._content, self._numbers = Locator(), Content(), count()
        self._awaiting_id: BoundedDict[str, tuple[int, bool]] = BoundedDict(_REMEMBERED)
        self._tapped: BoundedDict[tuple[str, str], tuple[int, TurnKey]] = BoundedDict(_REMEMBERED)

    def batches(self, records: Iterable[Record]) -> Iterator[list[Interpreted]]:
        """Yield the records in batches, each in the order in which it is to be shown."""
        interpreted = map(self._interpret, records)
        while batch := list(islice(interpreted, _BATCH)):
            yield self._untangled(batch)

    def _interpret(self, record: Record) -> Interpreted:
        turn, stream = location = self._locator.locate(record)
        added = self._content.added_by(record, location)
        self.labels.add(record, location)
        if stream and record.event == fmt.STREAM_START:
            start = record.payload
            if start.get("direction") == "served":
                self.served[stream] = None
            else:
                self._awaiting_id[stream] = next(self._numbers), bool(start.get("method"))
        elif added.response_id and stream and stream in self._awaiting_id:
            self._note_answer(turn, stream, added.response_id)
        if turn not in self._prompts:
            self._prompts[turn] = Prompts()
        return record, location, added, self._prompts[turn].add(record)

    def _note_answer(self, turn: TurnKey, stream: str, response_id: str) -> None:
        number, is_tapped = self._awaiting_id.pop(stream)
        if is_tapped:
            self._tapped[turn.sid, response_id] = number, turn
        elif first := self._tapped.pop((turn.sid, response_id), None):
            tapped_number, tapped_turn = first
            if tapped_number > number and tapped_turn != turn:
                self.echoed_turns[stream] = tapped_turn

    def _untangled(self, batch: list[Interpreted]) -> list[Interpreted]:
        """Put each turn's records together, and among those each received stream's."""
        first: dict[object, int] = {}
        order = []
        for at, (record, (turn, stream), *_) in enumerate(batch):
            gathered = stream and stream not in self.served and record.event != fmt.USER_MESSAGE
            within = first.setdefault((turn, stream), at) if gathered else at
            order.append((first.setdefault(turn, at), within, at))
        return [batch[at] for _, _, at in sorted(order)]
