"""Sessions, their turns, and which hash each turn carries.

- Without a turn id, a user message opens the next turn, above every number given so far.
- A second message in a turn replaces its hash. A new turn with no message keeps the last hash.
- An event that names one of the last 64 turns gets that turn's hash. An older turn has none.

Nothing here locks: the owner of a `Sessions` makes its calls one at a time.
"""

import os
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sselog.format import random_id

if TYPE_CHECKING:
    from sselog.processors.envelope import Frame

_TURNS_WITH_HASH = 64
_TURNS_WITH_COUNT = 1024


def new_id(letter: str) -> str:
    """A random id. Its first letter keeps it from ever looking like a number."""
    return letter + random_id(11)


def current_folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


class Turn:
    __slots__ = ("count", "id")

    def __init__(self, turn_id: str) -> None:
        self.id = turn_id
        self.count = 0


class Mark:
    """A turn and its hash at one moment. A stream holds one, so later prompts cannot move it."""

    __slots__ = ("frame", "hash", "lanes", "turn")

    def __init__(self, turn: Turn, digest: str | None) -> None:
        self.turn = turn
        self.hash = digest
        self.forget_encodings()

    def forget_encodings(self) -> None:
        self.frame: Frame | None = None  # set once a record has been written
        self.lanes: dict[str, Any] = {}  # the Recorder's shortcuts, by event name


class SessionState:
    __slots__ = (
        "_highest",
        "_marks",
        "_older",
        "current",
        "cwd",
        "ended",
        "notes",
        "run",
        "sid",
        "used",
    )

    def __init__(self, sid: str, cwd: str | None, now: float) -> None:
        self.sid = sid
        self.run = new_id("r")
        self.cwd = cwd
        self.used = now
        self.ended = False
        self.current = Mark(Turn("0"), None)
        self.notes: dict[type, Any] = {}  # other parts' state that must end with the session
        self._marks = {"0": self.current}
        self._older: dict[str, Turn] = {}
        self._highest = 0

    def mark_of(self, turn_id: str | None) -> Mark:
        """Where an event that is not a user message belongs."""
        if turn_id is None:
            return self.current
        if mark := self._marks.get(turn_id):
            return mark
        if turn_id in self._older:
            return Mark(self._older[turn_id], None)
        if len(self._older) >= _TURNS_WITH_COUNT and 0 <= _number(turn_id) < self._highest:
            return Mark(self._age(Turn(turn_id)), None)
        self.enter(Mark(Turn(turn_id), self.current.hash))
        return self.current

    def mark_for_message(self, turn_id: str | None, digest: str | None) -> Mark:
        """Where a user message belongs. It takes effect with `enter`."""
        turn_id = str(self._highest + 1) if turn_id is None else turn_id
        known = self._marks.get(turn_id)
        return Mark(known.turn if known else self._older.get(turn_id) or Turn(turn_id), digest)

    def enter(self, mark: Mark) -> None:
        self.current.lanes.clear()
        self.current = mark
        self._highest = max(self._highest, _number(mark.turn.id))
        self._marks.pop(mark.turn.id, None)
        self._marks[mark.turn.id] = mark
        if len(self._marks) > _TURNS_WITH_HASH:
            self._age(self._marks.pop(next(iter(self._marks))).turn)

    def move_to(self, cwd: str) -> None:
        self.cwd = cwd
        for mark in self._marks.values():
            mark.forget_encodings()

    def _age(self, turn: Turn) -> Turn:
        self._older[turn.id] = turn
        if len(self._older) > _TURNS_WITH_COUNT:
            del self._older[next(iter(self._older))]
        return turn


def _number(turn_id: str) -> int:
    return int(turn_id) if turn_id.isdecimal() else -1


Listener = Callable[[SessionState, str], None]


class Sessions:
    """The live sessions, least recently used first."""

    def __init__(
        self,
        idle: float = 86400.0,
        limit: int = 10_000,
        on_start: Callable[[SessionState], None] = lambda session: None,
        on_end: Listener = lambda session, reason: None,
    ) -> None:
        self.live: OrderedDict[str, SessionState] = OrderedDict()
        self._idle, self._limit = idle, limit
        self._on_start, self._on_end = on_start, on_end

    def use(self, sid: str, now: float, cwd: str | None = None) -> SessionState:
        session = self.live.get(sid)
        if session and self.touch(session, now):
            return session
        self.end(sid, "idle")
        self.end_idle(now)
        if len(self.live) >= self._limit:
            self.end(next(iter(self.live)), "evicted")
        session = self.live[sid] = SessionState(sid, cwd or current_folder(), now)
        self._on_start(session)
        return session

    def touch(self, session: SessionState, now: float) -> bool:
        """Counts as a use of the session, unless it has ended or been idle for too long."""
        if self.live.get(session.sid) is not session or now - session.used > self._idle:
            return False
        session.used = now
        self.live.move_to_end(session.sid)
        return True

    def end(self, sid: str, reason: str) -> None:
        if session := self.live.pop(sid, None):
            self._on_end(session, reason)

    def end_idle(self, now: float) -> None:
        while self.live and now - (oldest := next(iter(self.live.values()))).used > self._idle:
            self.end(oldest.sid, "idle")


_process_sid = new_id("p")


def process_sid() -> str:
    """The session of events that name none."""
    return _process_sid


def _renew_process_sid() -> None:
    global _process_sid
    _process_sid = new_id("p")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_process_sid)
