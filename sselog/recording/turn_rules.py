"""Decides which turn a stream belongs to, and when a message opens a new one.

- A stream keeps the turn in which it was requested.
- In a session that logs no user messages, a request's new user text opens a turn. A retry, or
  a tool's result, goes back to the turn of the prompt that it continues.
- A user message inside a stream opens a turn, unless it repeats one that was just logged.
- A served stream follows the messages of its own request.

A message's identity is the `hash` of its text before any redaction or cut. Only the drain calls
these functions.
"""

from collections.abc import Hashable
from typing import TypeVar

from sselog.events.event import Event, wrap
from sselog.events.sessions import SessionState, TurnRef
from sselog.format import USER_MESSAGE
from sselog.recording.request_info import RequestInfo
from sselog.recording.sequencer import Sequencer
from sselog.recording.served import ServedRequest

_REMEMBERED = 64
_Value = TypeVar("_Value")


class Conversation:
    """What a session remembers of its prompts and requests."""

    def __init__(self) -> None:
        self.logs_prompts = False
        self.unechoed: int | None = None
        self.turns: dict[Hashable, TurnRef] = {}  # by a prompt's identity, or a response's id
        self.failed: dict[Hashable, int] = {}  # attempts so far, by request body

    @classmethod
    def of(cls, session: SessionState) -> "Conversation":
        return session.notes.get(cls) or session.notes.setdefault(cls, cls())  # type: ignore[no-any-return]


def log_message(
    sequencer: Sequencer, message: Event, identity: int, served: ServedRequest | None
) -> None:
    """A user message that the program logged."""
    if served and served.ref and (served.inferred, served.sid) == (identity, message.sid):
        message.turn_id, served.inferred = message.turn_id or served.ref.turn.id, None
    ref = sequencer.write_message(message)
    conversation = Conversation.of(ref.session)
    conversation.logs_prompts, conversation.unechoed = True, identity
    if served:
        served.note_prompt(identity, ref)


def stream_message(
    sequencer: Sequencer, message: Event, ref: TurnRef, served: ServedRequest | None
) -> TurnRef:
    """A user message inside a stream. Returns where the stream goes on."""
    conversation, identity = Conversation.of(ref.session), hash(message.message)
    echoed = served.take_echo(identity) if served else None
    if not echoed and conversation.unechoed == identity:
        echoed = ref.session.current
    conversation.logs_prompts, conversation.unechoed = True, None
    if echoed:
        sequencer.write(message, echoed, essential=True)
    ref = echoed or sequencer.write_message(message)
    if served:
        served.ref, served.has_prompt, served.echoes = ref, True, True
    return ref


def place_request(
    sequencer: Sequencer,
    info: RequestInfo,
    ref: TurnRef,
    turn_id: str | None,
    served: ServedRequest | None,
) -> tuple[TurnRef, int]:
    """Where a request that was made in `ref` belongs, and which attempt it is."""
    conversation = Conversation.of(ref.session)
    failures = conversation.failed.pop(info.body, 0)
    attempt = info.attempt or failures + 1
    if conversation.logs_prompts:
        return ref, attempt
    if info.prompt is None:
        return conversation.turns.get(info.follows, ref) if turn_id is None else ref, attempt
    identity = hash(info.prompt)
    known = conversation.turns.get(identity)
    relayed = served is not None and served.inferred == identity
    if known and (not info.is_new or attempt > 1 or failures or relayed):
        return known if turn_id is None else ref, attempt
    data = wrap(USER_MESSAGE, {"message": info.prompt, "source": "request"})
    message = Event(USER_MESSAGE, data, ref.session.sid)
    message.turn_id = turn_id
    ref = sequencer.write_message(message)
    conversation = Conversation.of(ref.session)
    conversation.unechoed = identity
    _remember(conversation.turns, identity, ref)
    if served and not served.has_prompt:
        served.inferred = identity
        served.note_prompt(identity, ref)
    return ref, attempt


def note_answer(
    info: RequestInfo, ref: TurnRef, failed_attempt: int | None, response_id: str | None
) -> None:
    """So that a retry, or a request that continues this one, finds its turn."""
    conversation = Conversation.of(ref.session)
    if failed_attempt:
        _remember(conversation.failed, info.body, failed_attempt)
    if response_id:
        _remember(conversation.turns, response_id, ref)


def _remember(table: dict[Hashable, _Value], key: Hashable, value: _Value) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > _REMEMBERED:
        del table[next(iter(table))]
