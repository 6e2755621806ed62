"""The short names that `tail` prints for streams, and `sselog request` takes.

`HASH.N` is a prompt's Nth stream. Only a reader that has had every record of the turn so far can
count. Where it cannot, or there is no prompt yet, the label is the start of the stream's own id.
"""

from dataclasses import dataclass, field

from sselog import format as fmt
from sselog.read.bounded import BoundedDict
from sselog.read.record import Record
from sselog.read.turns.draft import is_bookkeeping
from sselog.read.turns.locate import Location, TurnKey

_REMEMBERED = 20_000  # turns
_OF_A_HASH, _OF_AN_ID = 6, 8  # characters


@dataclass(slots=True)
class _Count:
    next_record: int | None = 0  # its `data_count`; None once one was missed
    numbers: dict[str | None, dict[str, int]] = field(default_factory=dict)  # by hash and stream


class Labels:
    """Numbers the streams of each turn for `tail`. Feed it records in the file's order."""

    def __init__(self) -> None:
        self._turns: BoundedDict[TurnKey, _Count] = BoundedDict(_REMEMBERED)

    def add(self, record: Record, location: Location) -> None:
        turn, stream = location
        count = self._turns.get(turn)
        if count is None:
            count = self._turns[turn] = _Count()
        if count.next_record is None or record.data_count not in (count.next_record, None):
            count.next_record = None
            return
        count.next_record += 1
        if stream:
            numbers = count.numbers.setdefault(record.user_msg_hash, {})
            if stream not in numbers and _takes_a_number(record):
                numbers[stream] = len(numbers) + 1

    def number_of(self, record: Record, location: Location) -> int | None:
        turn, stream = location
        count = self._turns.get(turn)
        return count.numbers.get(record.user_msg_hash, {}).get(stream or "") if count else None

    def of_stream(self, record: Record, location: Location) -> str:
        """Return a stream's label, as in 9c172a.2, or else the start of its id if it has one."""
        number = self.number_of(record, location)
        if record.stream and not (number and record.user_msg_hash):
            return record.stream[:_OF_AN_ID]
        return f"{label_of_turn(record)}.{number or '?'}"


def label_of_turn(record: Record) -> str:
    return (record.user_msg_hash or "")[:_OF_A_HASH] or record.sid[-_OF_A_HASH:] or "-"


def _takes_a_number(record: Record) -> bool:
    """Return whether a record shows that its stream is in this turn.

    A served stream may start, and be kept alive, in the turn before its own.
    """
    if record.event == fmt.STREAM_START:
        return record.payload.get("direction") != "served"
    return not (is_bookkeeping(record.event) or record.event in ("ping", fmt.USER_MESSAGE))
