"""Decides which turn a stream belongs to, and when a message opens a new one.

- A stream keeps the place at which it was requested.
- In a session that logs no user messages, a request's new user text opens a turn. A retry, or
  a tool's result, goes back to the turn of the prompt that it continues.
- A user message inside a stream opens a turn, unless it repeats one that was just logged.
- A served stream follows the messages of its own request.
"""

from collections import deque
from collections.abc import Hashable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from sselog.events.sessions import Mark, SessionState, new_id
from sselog.recording.ledger import Ledger, Message, Place

_REMEMBERED = 64
_Value = TypeVar("_Value")


class Asked(NamedTuple):
    """What a request says about its place in a conversation."""

    message: Message | None  # the user's latest text
    is_new: bool  # the model has not answered it yet
    body: int  # equal for equal requests
    attempt: int | None  # as the SDK counts it
    follows: str | None  # the id of a response that it continues


class Conversation:
    """What a session remembers of its prompts and requests."""

    def __init__(self) -> None:
        self.logs_prompts = False
        self.unechoed: int | None = None
        self.marks: dict[Hashable, Mark] = {}  # by a prompt's identity, or a response's id
        self.failed: dict[Hashable, int] = {}  # attempts so far, by request body

    @classmethod
    def of(cls, session: SessionState) -> "Conversation":
        return session.notes.get(cls) or session.notes.setdefault(cls, cls())  # type: ignore[no-any-return]


def remember(table: dict[Hashable, _Value], key: Hashable, value: _Value) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > _REMEMBERED:
        del table[next(iter(table))]


class ServedRequest:
    """Mutable, because a context variable set in an endpoint never reaches its middleware.

    Its session is the one that it was named with, until its endpoint enters one before the stream
    starts, or logs its first prompt. Other sessions' prompts, such as a sub-agent's, leave it be.
    """

    def __init__(self, ledger: Ledger, named: str | None) -> None:
        self.ledger = ledger
        self.own_sid = named or new_id("c")
        self.sid = self.own_sid
        self.place = ledger.peek(self.sid)
        self.bound: list[str] = [self.sid]  # servers can leak these into the next request
        self.ends: list[str] = [] if named else [self.sid]  # sessions that end with it
        self.started = self.over = self.has_prompt = False
        self.inferred: int | None = None
        self.echoes = False  # the stream repeats its prompts, and so says itself when they count
        self.unechoed: deque[tuple[int, Place]] = deque(maxlen=_REMEMBERED)
        self._is_named = named is not None

    def enter_session(self, sid: str) -> None:
        if not (self.has_prompt or self.started):
            self.bound.append(sid)
            self.sid, self.place, self._is_named = sid, self.ledger.peek(sid), True

    def note_prompt(self, message: Message, place: Place) -> None:
        logged_one = self.has_prompt and (self.inferred is None or self._is_named)
        if place.session.sid != self.sid and (logged_one or (self.started and self._is_named)):
            return
        self.has_prompt = True
        self.unechoed.append((message.identity, place))
        if not self.echoes:
            self._is_named |= place.session.sid != self.sid
            self.sid, self.place = place.session.sid, place

    def take_echo(self, message: Message) -> Place | None:
        """The producer may be several prompts ahead of what has been sent."""
        if not any(identity == message.identity for identity, _ in self.unechoed):
            return None
        while (logged := self.unechoed.popleft())[0] != message.identity:
            pass
        return logged[1]


serving: ContextVar[ServedRequest | None] = ContextVar("sselog_serving", default=None)


def request_served_by(ledger: Ledger) -> ServedRequest | None:
    request = serving.get()
    return request if request and request.ledger is ledger and not request.over else None


def log_message(
    ledger: Ledger,
    sid: str,
    turn_id: str | None,
    message: Message,
    request: ServedRequest | None,
    result: list[Any],
) -> None:
    """In the gate: a user message that the program logged."""
    if request and request.place and (request.inferred, request.sid) == (message.identity, sid):
        turn_id, request.inferred = turn_id or request.place.mark.turn.id, None
    place = ledger.write_message(sid, turn_id, message)
    conversation = Conversation.of(place.session)
    conversation.logs_prompts, conversation.unechoed = True, message.identity
    if request:
        request.note_prompt(message, place)
    result.append(place.mark.hash)


def stream_message(
    ledger: Ledger, place: Place, message: Message, request: ServedRequest | None
) -> Place:
    """In the gate: a user message inside a stream. Returns where the stream goes on."""
    session = place.session
    conversation = Conversation.of(session)
    echoed = request.take_echo(message) if request else None
    if not echoed and conversation.unechoed == message.identity:
        echoed = Place(session, session.current)
    conversation.logs_prompts, conversation.unechoed = True, None
    if echoed:
        ledger.write(echoed, message.entry, essential=True)
    place = echoed or ledger.write_message(session.sid, None, message)
    if request:
        request.place, request.has_prompt, request.echoes = place, True, True
    return place


def place_request(
    ledger: Ledger, place: Place, turn_id: str | None, asked: Asked, request: ServedRequest | None
) -> tuple[Place, int]:
    """In the gate: where a request belongs, and which attempt it is."""
    session, message = place.session, asked.message
    conversation = Conversation.of(session)
    failures = conversation.failed.pop(asked.body, 0)
    attempt = asked.attempt or failures + 1
    if conversation.logs_prompts:
        return place, attempt
    if message is None and turn_id is not None:
        return place, attempt
    if message is None:
        return Place(session, conversation.marks.get(asked.follows, place.mark)), attempt
    known = conversation.marks.get(message.identity)
    relayed = request is not None and request.inferred == message.identity
    if known and (not asked.is_new or attempt > 1 or failures or relayed):
        return place if turn_id is not None else Place(session, known), attempt
    place = ledger.write_message(session.sid, turn_id, message)
    conversation = Conversation.of(place.session)
    conversation.unechoed = message.identity
    remember(conversation.marks, message.identity, place.mark)
    if request and not request.has_prompt:
        request.inferred = message.identity
        request.note_prompt(message, place)
    return place, attempt
