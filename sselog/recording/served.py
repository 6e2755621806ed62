"""Which session a request that the host serves belongs to."""

from collections import deque
from contextvars import ContextVar

from sselog.events.sessions import Sessions, TurnRef, new_id

_REMEMBERED = 64


class ServedRequest:
    """A request that the host is serving, and the session and turn that it is in.

    It is mutable, because a context variable that is set in an endpoint never reaches the
    middleware.

    Its session is the one that it was named with, until its endpoint enters one before the stream
    starts, or logs its first prompt. Other sessions' prompts, such as a sub-agent's, do not move
    it. Every method but `note_bound` is a step for the inbox.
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
        """Move to a session that an async endpoint has bound, unless it has moved before."""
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
        if ref.session.sid != self.sid and self._session_is_settled():
            return
        if self.has_prompt:
            self.inferred = None
        self.has_prompt = True
        self._unechoed.append((identity, ref))
        if not self.echoes:
            self._is_named |= ref.session.sid != self.sid
            self.sid, self.ref = ref.session.sid, ref

    def _session_is_settled(self) -> bool:
        """Return whether it is too late for a prompt to move the request to another session."""
        if self._is_named:
            return self.has_prompt or self.started
        return self.has_prompt and self.inferred is None

    def note_inferred_prompt(self, identity: int, ref: TurnRef) -> None:
        self.inferred = identity
        self.note_prompt(identity, ref)

    def take_echo(self, identity: int) -> TurnRef | None:
        """Return the turn of the logged prompt that the stream now repeats, if it is one.

        The producer may be several prompts ahead of what has been sent, so older ones are dropped.
        """
        if not any(identity == logged for logged, _ in self._unechoed):
            return None
        while True:
            logged, ref = self._unechoed.popleft()
            if logged == identity:
                return ref


serving: ContextVar[ServedRequest | None] = ContextVar("sselog_serving", default=None)
