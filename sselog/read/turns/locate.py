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
from typing import NamedTuple, TypeVar

from sselog import format as fmt
from sselog.protocol.dialects.base import as_text
from sselog.read.record import Record

K = TypeVar("K")
V = TypeVar("V")

RunKey = tuple[str, str]  # the session's id, and the run's or a stand-in for it


class TurnKey(NamedTuple):
    """Names a turn among all others."""

    sid: str
    run: str
    turn_id: str


Location = tuple[TurnKey, str | None]  # with the stream's id, or a stand-in for it

_OF_A_STREAM = (fmt.STREAM_START, fmt.CONTROL, fmt.PARTIAL, fmt.STREAM_END)


class Recent(dict[K, V]):
    """Forgets its older half when it is full, so that following needs bounded memory."""

    def __init__(self, most: int = 100_000) -> None:
        super().__init__()
        self._most = most

    def __setitem__(self, key: K, value: V) -> None:
        if len(self) >= self._most and key not in self:
            for old in list(self)[: self._most // 2]:
                del self[old]
        super().__setitem__(key, value)


@dataclass
class _Run:
    name: str
    prompts: int = 0
    streams: int = 0
    open: dict[str, str | None] = field(default_factory=dict)  # each one's turn; None if served


class Locator:
    """Remembers what Codex-style records leave unsaid."""

    def __init__(self) -> None:
        self._runs: Recent[tuple[str, int | None], _Run] = Recent()

    def locate(self, record: Record) -> Location:
        """Call it once for each record, in order."""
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
    event = record.event
    if event.startswith("turn."):
        return None
    of_a_stream = event in _OF_A_STREAM or (event == fmt.TEXT and "of" not in record.payload)
    if event.startswith(fmt.RESERVED_PREFIX) and not of_a_stream:
        return None
    stream = None
    if event != fmt.STREAM_START:
        latest = list(run.open.items())[::-1]
        candidates = (key for turn in (turn_id, None) for key, its in latest if its == turn)
        stream = next(candidates, None)
    if stream is None and event in (fmt.STREAM_START, fmt.STREAM_END):
        run.streams += 1
        stream = f"{record.sid} {run.name} #{run.streams}"
        run.open[stream] = None if record.payload.get("direction") == "served" else turn_id
        if len(run.open) > 64:  # their ends were lost
            del run.open[next(iter(run.open))]
    if event == fmt.STREAM_END and stream is not None:
        del run.open[stream]
    return stream
