"""Sessions, their turns, and the stamp rule: which turn and hash an event carries.

- Without a turn id, a user message opens the next turn, above every number given so far.
- A second message in a turn replaces its hash. A new turn with no message keeps the last hash.
- An event that names one of the last 64 turns gets that turn's hash. An older turn has none.

Nothing here locks: the owner of a `Sessions` makes its calls one at a time.
"""

import os
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from sselog.events.event import Event
from sselog.format import USER_MESSAGE, flow_id, random_id, well_formed
from sselog.interrupts import reraise_interrupt

_TURNS_WITH_HASH = 64
_TURNS_WITH_COUNT = 1024


def new_id(letter: str) -> str:
    """A random id. Its first letter keeps it from ever looking like a number."""
    return letter + random_id(11)


def current_folder() -> str | None:
    try:
        return well_formed(os.getcwd())
    except OSError as error:
        reraise_interrupt(error)
        return None


class TurnCounter:
    """A turn's id, and how many records it has had."""

    __slots__ = ("count", "facts", "flow_id", "id", "tag_keys")

    def __init__(self, sid: str, turn_id: str) -> None:
        self.id = turn_id
        self.flow_id = flow_id(sid, turn_id)
        self.count = 0
        self.facts: tuple[int, ...] = ()  # digests of what its calls have asked
        self.tag_keys: tuple[str, ...] = ()


class TurnRef:
    """A turn and its hash at one moment. A stream holds one, so later prompts cannot move it."""

    __slots__ = ("hash", "session", "turn")

    def __init__(self, session: "SessionState", turn: TurnCounter, digest: str | None) -> None:
        self.session = session
        self.turn = turn
        self.hash = digest


class SessionState:
    """One run of a session."""

    current: TurnRef

    def __init__(self, sid: str, cwd: str | None, now: float) -> None:
        self.sid = sid
        self.run = new_id("r")
        self.pid = os.getpid()
        self.cwd = cwd
        self.ver: str | None = None  # a coding agent's own, which stands in for the setting
        self.used = now
        self.tags: dict[str, str] = {}
        self.ended = False  # its end has been written
        self.is_over = False  # and it is no longer live
        self.at_end: list[Callable[[SessionState], None]] = []
        self.held: dict[TurnCounter, Any] = {}  # with privacy on: text that awaits its other parts
        self.notes: dict[object, Any] = {}  # other parts' state that must end with the session
        self._recent: dict[str, TurnRef] = {}
        self._older: dict[str, TurnCounter] = {}
        self._highest = 0
        self.open_turn("0", None)

    def turn(self, turn_id: str | None) -> TurnRef:
        """Where an event that is not a user message belongs."""
        if turn_id is None:
            return self.current
        if ref := self._recent.get(turn_id):
            return ref
        if turn_id in self._older:
            return TurnRef(self, self._older[turn_id], None)
        if len(self._older) >= _TURNS_WITH_COUNT and 0 <= _number(turn_id) < self._highest:
            return TurnRef(self, self._age(TurnCounter(self.sid, turn_id)), None)
        return self.open_turn(turn_id, self.current.hash)

    def has(self, turn: TurnCounter) -> bool:
        """Whether the turn's id still leads to it."""
        return turn.id in self._recent or self._older.get(turn.id) is turn

    def reserve_turn(self) -> TurnRef:
        """The next turn, with no hash. Events stay in the current one."""
        before, reserved = self.current, self.open_turn(None, None)
        self.current = before
        return reserved

    def open_turn(self, turn_id: str | None, digest: str | None) -> TurnRef:
        turn_id = str(self._highest + 1) if turn_id is None else turn_id
        known = self._recent.pop(turn_id, None)
        turn = known.turn if known else self._older.get(turn_id) or TurnCounter(self.sid, turn_id)
        self.current = self._recent[turn_id] = TurnRef(self, turn, digest)
        self._highest = max(self._highest, _number(turn_id))
        if len(self._recent) > _TURNS_WITH_HASH:
            self._age(self._recent.pop(next(iter(self._recent))).turn)
        return self.current

    def _age(self, turn: TurnCounter) -> TurnCounter:
        self._older[turn.id] = turn
        if len(self._older) > _TURNS_WITH_COUNT:
            del self._older[next(iter(self._older))]
        return turn


def _number(turn_id: str) -> int:
    return int(turn_id) if turn_id.isdecimal() else -1


class Sessions:
    """The live sessions, least recently used first."""

    def __init__(
        self,
        idle: float = 86400.0,
        limit: int = 10_000,
        on_start: Callable[[SessionState], None] = lambda session: None,
        on_end: Callable[[SessionState, str], None] = lambda session, reason: None,
    ) -> None:
        self.live: OrderedDict[str, SessionState] = OrderedDict()
        self._idle, self._limit = idle, limit
        self._on_start, self._on_end = on_start, on_end

    def stamp(self, event: Event, now: float) -> TurnRef:
        """The turn and hash that an event carries."""
        session = self.use(event.sid, now, event.cwd)
        if event.name == USER_MESSAGE:
            return session.open_turn(event.turn_id, event.hash)
        return session.current if event.turn_id is None else session.turn(event.turn_id)

    def current(self, sid: str) -> TurnRef | None:
        session = self.live.get(sid)
        return session.current if session else None

    def use(self, sid: str, now: float, cwd: str | None = None) -> SessionState:
        """Starts the session, in `cwd`, if need be."""
        session = self.live.get(sid)
        if session and now - session.used <= self._idle:
            session.used = now
            self.live.move_to_end(sid)
            return session
        self.end(sid, "idle")
        self.end_idle(now)
        if len(self.live) >= self._limit:
            self.end(next(iter(self.live)), "evicted")
        session = self.live[sid] = SessionState(sid, cwd or current_folder(), now)
        self._on_start(session)
        return session

    def touch(self, session: SessionState, now: float) -> None:
        """Counts as a use of the session, unless it has ended or been idle for too long."""
        if self.live.get(session.sid) is session and now - session.used <= self._idle:
            self.use(session.sid, now)

    def end(self, sid: str, reason: str) -> None:
        if session := self.live.pop(sid, None):
            session.is_over = True
            for notify in session.at_end:
                notify(session)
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
