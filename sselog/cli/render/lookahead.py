"""What `tail` must know about a record from the records around it, in the order of the file."""

from collections.abc import Iterable
from itertools import count

from sselog import format as fmt
from sselog.read.record import Record
from sselog.read.turns.content import Addition, prompt_and_keys
from sselog.read.turns.locate import Location, Recent, TurnKey

Placed = tuple[Record, Location, Addition]


class Echoes:
    """Finds a generator that was handed over before its tapped request opened another turn."""

    def __init__(self, most: int) -> None:
        self.turn_of: Recent[str, TurnKey] = Recent(most)  # by the generator's stream
        self._numbers = count()
        self._awaiting_id: Recent[str, tuple[int, bool]] = Recent(most)
        self._tapped: Recent[tuple[str, str], tuple[int, TurnKey]] = Recent(most)

    def add(self, record: Record, location: Location, added: Addition) -> None:
        turn, stream = location
        if stream and record.event == fmt.STREAM_START:
            if (start := record.payload).get("direction") != "served":
                self._awaiting_id[stream] = next(self._numbers), bool(start.get("method"))
        elif added.response_id and stream and stream in self._awaiting_id:
            (number, is_tapped), answer = (
                self._awaiting_id.pop(stream),
                (turn.sid, added.response_id),
            )
            if is_tapped:
                self._tapped[answer] = number, turn
            elif (
                (first := self._tapped.pop(answer, None)) and first[0] > number and first[1] != turn
            ):
                self.turn_of[stream] = first[1]


def provisional_prompts(batch: Iterable[Placed]) -> dict[str | None, bool]:
    """The hashes of prompts that were taken from unstreamed requests, which side calls also make.

    Each says whether another prompt has taken its turn since.
    """
    found: dict[str | None, bool] = {}
    latest: dict[TurnKey, str | None] = {}
    awaiting_call: set[str | None] = set()
    for record, (turn, stream), _ in batch:
        digest = record.user_msg_hash
        if record.event == fmt.USER_MESSAGE and stream is None:
            if turn in latest and latest[turn] in found:
                found[latest[turn]] = True
            latest[turn] = digest
            if prompt_and_keys(record)[1].get("source") == "request":
                awaiting_call.add(digest)
        elif record.event == fmt.STREAM_START and digest in awaiting_call:
            awaiting_call.remove(digest)
            if record.payload.get("streamed") is False:
                found[digest] = False
    return found
