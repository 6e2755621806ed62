"""Which run, turn and stream a record belongs to.

sselog's own envelope says so. A Codex-style record names neither run nor stream, and may not
name its turn, so those follow from the records before it:

- a run is one pid's records of one session, and `sselog.session_start` begins another;
- without a `turn_id`, each user message opens the next turn;
- what is not a `turn.*` event belongs to the latest stream that is open in its turn, else to
  the latest that its run serves.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sselog import format as fmt
from sselog.protocol.dialects.base import as_text
from sselog.read.bounded import BoundedDict
from sselog.read.record import Record

RunKey = tuple[str, str]  # the session's id, and the run's or a stand-in for it


class TurnKey(NamedTuple):
    """Names a turn among all others."""

    sid: str
    run: str
    turn_id: str


Location = tuple[TurnKey, str | None]  # with the stream's id, or a stand-in for it

_MOST_OPEN_STREAMS = 64
_OF_A_STREAM = (fmt.STREAM_START, fmt.CONTROL, fmt.PARTIAL, fmt.STREAM_END)


@dataclass
class _Run:
    name: str
    prompts: int = 0
    streams: int = 0
    open: dict[str, str | None] = field(default_factory=dict)  # each one's turn; None if served


class Locator:
    """Remembers what Codex-style records leave unsaid."""

    def __init__(self) -> None:
        self._runs: BoundedDict[tuple[str, int | None], _Run] = BoundedDict()

    def locate(self, record: Record) -> Location:
        """Return a record's turn and stream. It must get each record once, in order."""
        if record.run is not None and record.turn_id is not None:
            return TurnKey(record.sid, record.run, record.turn_id), record.stream
        run = self._runs.get((record.sid, record.pid))
        if record.event == fmt.SESSION_START:
            run = self._runs[record.sid, record.pid] = _Run(f"{record.pid} {record.t}")
        elif run is None:
            run = self._runs[record.sid, record.pid] = _Run(str(record.pid))
        run.prompts += record.event == fmt.USER_MESSAGE
        turn_id = str(run.prompts) if record.turn_id is None else record.turn_id
        turn = TurnKey(record.sid, record.run or run.name, turn_id)
        return turn, record.stream or _stream_of(record, run, turn_id)


def turn_rated_by(feedback: Record, by_hash: Mapping[str | None, TurnKey]) -> TurnKey | None:
    """Return the turn that a `turn.feedback` names. `by_hash` has the turns of earlier prompts."""
    keys = feedback.payload
    if named := fmt.parse_turn_ref(keys.get("turn")):
        return TurnKey(*named)
    return by_hash.get(as_text(keys.get("user_msg_hash")))


def _stream_of(record: Record, run: _Run, turn_id: str) -> str | None:
    """Return a stand-in for the id of a Codex-style record's stream, and note starts and ends."""
    if not _can_be_of_a_stream(record):
        return None
    if record.event == fmt.STREAM_START:
        return _open_stream(record, run, turn_id)
    stream = _latest_open_stream(run, turn_id)
    if record.event == fmt.STREAM_END:
        stream = stream or _open_stream(record, run, turn_id)  # Its start may be lost.
        del run.open[stream]
    return stream


def _can_be_of_a_stream(record: Record) -> bool:
    if record.event == fmt.TEXT:
        return "of" not in record.payload  # With that key, it is the text of log calls.
    if record.event.startswith(fmt.RESERVED_PREFIX):
        return record.event in _OF_A_STREAM
    return not record.event.startswith("turn.")


def _latest_open_stream(run: _Run, turn_id: str) -> str | None:
    """Return the latest that is open in the turn, or else the latest that the run serves."""
    for wanted in (turn_id, None):
        for stream, its_turn in reversed(run.open.items()):
            if its_turn == wanted:
                return stream
    return None


def _open_stream(record: Record, run: _Run, turn_id: str) -> str:
    run.streams += 1
    stream = f"{record.sid} {run.name} #{run.streams}"
    run.open[stream] = None if record.payload.get("direction") == "served" else turn_id
    if len(run.open) > _MOST_OPEN_STREAMS:  # The ends of the oldest must have been lost.
        del run.open[next(iter(run.open))]
    return stream
