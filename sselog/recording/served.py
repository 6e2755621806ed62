"""Which session a request that the host serves belongs to."""

from collections import deque
from contextvars import ContextVar

from sselog.events.sessions import Sessions, TurnRef, new_id

_REMEMBERED = 64


class ServedRequest:
    """Mutable, because a context variable set in an endpoint never reaches its middleware.

    Its session is the one that it was named with, until its endpoint enters one before the stream
    starts, or logs its first prompt. Other sessions' prompts, such as a sub-agent's, leave it be.
    Every method but the first is a step for the inbox.
    """

    def __init__(self, sessions: Sessions, named: str | None) -> None:
        self.id = new_id("c")
        # Callers use these four.
        self.sessions = sessions
        self.own_sid = named or self.id
        self.bound = [self.own_sid]  # servers can leak these into the next request
        self.over = False

        self.sid = self.own_sid
        self.ref: TurnRef | None = None
        self.working_in: TurnRef | None = None  # the turn of its last prompt or call
        self.started = self.has_prompt = False
        self.inferred: int | None = None  # the prompt that was taken from a request's body
        self.echoes = False  # the stream repeats its prompts, and so says itself when they count
        self._unechoed: deque[tuple[int, TurnRef]] = deque(maxlen=_REMEMBERED)
        self._ends = [] if named else [self.sid]  # sessions that end with it
        self._is_named = named is not None

    def note_bound(self, sid: str) -> None:
        if len(self.bound) < _REMEMBERED:
            self.bound.append(sid)

    def begin(self) -> None:
        self.ref = self.sessions.current(self.sid)

    def enter_session(self, sid: str) -> None:
        if not (self.has_prompt or self.started):
            self.sid, self.ref, self._is_named = sid, self.sessions.current(sid), True

    def adopt_session(self, sid: str) -> None:
        """One that an async endpoint has bound by itself."""
        if self.sid == self.own_sid != sid:
            self.enter_session(sid)

    def end_session(self, sid: str) -> None:
        if sid == self.sid:  # its response is still to be streamed
            self._ends.append(sid)
        else:
            self.sessions.end(sid, "ended")

    def end(self) -> None:
        for sid in self._ends:
            self.sessions.end(sid, "ended")

    def note_prompt(self, identity: int, ref: TurnRef) -> None:
        logged_one = self.has_prompt and (self.inferred is None or self._is_named)
        if ref.session.sid != self.sid and (logged_one or (self.started and self._is_named)):
            return
        if self.has_prompt:
            self.inferred = None
        self.has_prompt = True
        self._unechoed.append((identity, ref))
        if not self.echoes:
            self._is_named |= ref.session.sid != self.sid
            self.sid, self.ref = ref.session.sid, ref

    def note_inferred_prompt(self, identity: int, ref: TurnRef) -> None:
        self.inferred = identity
        self.note_prompt(identity, ref)

    def take_echo(self, identity: int) -> TurnRef | None:
        """The producer may be several prompts ahead of what has been sent."""
        if not any(identity == logged for logged, _ in self._unechoed):
            return None
        while (logged := self._unechoed.popleft())[0] != identity:
            pass
        return logged[1]


serving: ContextVar[ServedRequest | None] = ContextVar("sselog_serving", default=None)
