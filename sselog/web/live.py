"""Follows what is running right now, straight from the records as they are written.

The index would have to read an unfinished answer again for each of its events, so it is not asked.
"""

from dataclasses import dataclass, field

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, Piece, as_object, as_text
from sselog.read.bounded import BoundedDict
from sselog.read.record import Record
from sselog.read.turns.content import Content, is_hidden
from sselog.read.turns.locate import Locator, TurnKey
from sselog.web.texts import label

SILENT_SECONDS = 600  # After this, its process has probably died.
_LINGERING_SECONDS = 5  # An ended turn may yet make another call.
_SHOWN_CHARACTERS = 600
_MOST_TURNS, _MOST_LANES = 200, 12


@dataclass
class _Lane:
    """One agent's latest call in a turn."""

    owner: object = None  # tells apart agents of one name
    agent: str | None = None
    model: str | None = None
    text: str = ""  # the last few hundred characters
    last: float = 0.0  # the time of its latest record
    is_streaming: bool = True
    has_begun: bool = False  # whether the answer has begun to arrive
    tools: dict[str, str] = field(default_factory=dict)  # the names of those with no result yet

    def add(self, piece: Piece) -> None:
        self.has_begun = piece.kind != "result"
        if piece.kind in ("text", "reasoning", "refusal"):
            self.text = (self.text + piece.text)[-_SHOWN_CHARACTERS:]
        elif piece.kind == "call":
            self.tools[piece.call] = piece.text or self.tools.get(piece.call, "")
        elif piece.kind == "result":
            self.tools.pop(piece.call, None)

    def as_dict(self) -> Json:
        return {
            "agent": label(self.agent),
            "model": label(self.model),
            "text": self.text,
            "last": round(self.last * 1000),
            "hasBegun": self.has_begun,
            "isStreaming": self.is_streaming,
            "tools": list(map(label, self.tools.values())),
        }


@dataclass
class _Turn:
    began: float
    last: float
    prompt: str | None = None
    # By stream. The one under None has what the agent logs.
    lanes: dict[str | None, _Lane] = field(default_factory=dict)
    has_ended: bool = False

    @property
    def is_running(self) -> bool:
        is_at_work = any(lane.is_streaming or lane.tools for lane in self.lanes.values())
        return not self.has_ended and (is_at_work or not self.lanes)

    @property
    def has_open_call(self) -> bool:
        return any(stream and lane.is_streaming for stream, lane in self.lanes.items())


class RunningTurns:
    """The turns that are at work. Feed it the log's records, in order."""

    def __init__(self) -> None:
        self._locator, self._content = Locator(), Content()
        self._turns: dict[TurnKey, _Turn] = {}
        self._lanes: BoundedDict[str, _Lane | None] = BoundedDict(
            20_000
        )  # by stream; None if it is served

    def add(self, record: Record) -> None:
        key, stream = location = self._locator.locate(record)
        pieces, time = self._content.added_by(record, location).pieces, record.time.timestamp()
        if record.event in (fmt.USER_MESSAGE, fmt.SESSION_END, fmt.SHUTDOWN):
            self._end_what_waits(key)
        is_work = bool(pieces) or record.event in (fmt.USER_MESSAGE, fmt.STREAM_START)
        if key not in self._turns and not is_work:
            return
        turn = self._turns.setdefault(key, _Turn(time, time))
        turn.last = time
        self._note_event(turn, stream, record)
        for piece in pieces:
            if lane := self._lane_for(turn, stream):
                lane.add(piece)
        if lane := turn.lanes.get(stream):
            lane.last = time
            if stream is None:  # Log calls mark no end of an answer, but a tool runs after one.
                lane.is_streaming = not lane.tools

    def as_list(self, now: float) -> list[Json]:
        """Return them oldest first, and forget those that are over."""
        self._turns = {
            key: turn
            for key, turn in self._turns.items()
            if now - turn.last < (SILENT_SECONDS if turn.is_running else _LINGERING_SECONDS)
        }
        return [
            {
                "key": tuple(key),
                "prompt": turn.prompt,
                "last": round(turn.last * 1000),
                "isRunning": turn.is_running,
                "lanes": [lane.as_dict() for lane in turn.lanes.values()][-_MOST_LANES:],
            }
            for key, turn in list(self._turns.items())[-_MOST_TURNS:]
        ]

    def _note_event(self, turn: _Turn, stream: str | None, record: Record) -> None:
        if record.event == fmt.USER_MESSAGE:
            message = as_text(record.payload.get("message"))
            turn.prompt = None if is_hidden(message) else label(message)
        elif record.event == fmt.STREAM_START and stream:
            self._start(turn, stream, record.payload)
        elif record.event == fmt.STREAM_END and stream:
            self._end(stream, record.payload)
        elif record.event in (*fmt.TURN_ENDINGS, fmt.INTERRUPTED, fmt.REQUEST_FAILED):
            turn.has_ended = True

    def _end_what_waits(self, key: TurnKey) -> None:
        """End the run's turns that only wait for a tool, because the session has moved on."""
        for its_key, turn in self._turns.items():
            is_of_this_run = its_key[:2] == key[:2]
            if is_of_this_run and not turn.has_open_call:
                turn.has_ended = True

    def _start(self, turn: _Turn, stream: str, start: Json) -> None:
        if start.get("direction") == "served":  # It only repeats what was received.
            self._lanes[stream] = None
            return
        agent = as_object(start.get("agent"))
        is_side = start.get("purpose") == "side"
        name = as_text(agent.get("name")) or ("side call" if is_side else None)
        lane = _Lane((as_text(agent.get("id")), name), name, as_text(start.get("model")) or None)
        # An agent's next call takes the place of its last, whose tools have then answered.
        turn.lanes = {
            its_stream: each
            for its_stream, each in turn.lanes.items()
            if each.is_streaming or each.owner != lane.owner
        }
        turn.lanes.pop(None, None)
        turn.lanes[stream] = self._lanes[stream] = lane
        turn.has_ended = False

    def _end(self, stream: str, end: Json) -> None:
        if lane := self._lanes.pop(stream, None):
            lane.is_streaming = False
            if end.get("outcome") != "complete":
                lane.tools.clear()

    def _lane_for(self, turn: _Turn, stream: str | None) -> _Lane | None:
        if stream is None:
            return self._lane_for_logged_events(turn)
        if stream not in self._lanes:  # It began before we did.
            self._lanes[stream] = turn.lanes.setdefault(stream, _Lane())
        return self._lanes[stream]

    def _lane_for_logged_events(self, turn: _Turn) -> _Lane | None:
        """Return the lane of the turn's log calls, or None if its tapped calls say the same."""
        return None if any(turn.lanes) else turn.lanes.setdefault(None, _Lane())
