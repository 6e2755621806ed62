"""Defines one call as the rules see it, and the four answers that a rule can give."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from sselog.events.sessions import TurnRef
from sselog.protocol.evidence import Digest, Evidence, text_digest
from sselog.protocol.hints import AgentHints
from sselog.recording.turns.caller import Caller
from sselog.recording.turns.conversations import Conversation, ConversationIndex, OpenTool


class ToolThatAsked(NamedTuple):
    """The open tool call that gave a request its prompt."""

    conversation: Conversation
    call: OpenTool


@dataclass
class IncomingCall:
    """A request that needs a turn, with everything that is known about it."""

    request: Evidence
    hints: AgentHints | None  # if a coding agent sent it
    caller: Caller
    asked_in: TurnRef  # the turn that the program named, or else the session's current one
    names_its_turn: bool
    index: ConversationIndex  # of its session's conversations
    now: float

    # These links to earlier calls are looked up once, before any rule is asked.
    earlier: Conversation | None = None  # the one that it retries, or brings tools' results to
    is_retry: bool = False
    follows_on: Conversation | None = None  # the one whose answer it names, with a new prompt
    asked_by: ToolThatAsked | None = None

    @property
    def prompt(self) -> Digest | None:
        return None if self.request.prompt is None else text_digest(self.request.prompt)

    @property
    def is_side_work(self) -> bool:
        """Whether it is certain that the call does not answer the person."""
        if self.caller.side_block or self.request.is_embedding:
            return True
        return self.hints is not None and self.hints.is_side

    def attempt_number(self) -> int:
        """Return which attempt at its call this is, from 1. An SDK's own count comes first."""
        if self.request.attempt:
            return self.request.attempt
        if self.is_retry and self.earlier:
            return self.earlier.attempt + 1
        return 1


@dataclass(frozen=True)
class Join:
    """The call goes in a turn that exists."""

    ref: TurnRef
    works_for: Conversation | None = None

    @classmethod
    def for_work_on(cls, conversation: Conversation) -> "Join":
        return cls(conversation.ref, conversation)


@dataclass(frozen=True)
class Open:
    """The call's prompt is written as a user message: in `ref`, or else in a new turn."""

    ref: TurnRef | None = None
    words: str | None = None  # the person's own, if another call has shown them


@dataclass(frozen=True)
class Reserve:
    """The call has come ahead of its prompt. It goes in the turn which that prompt will take."""


@dataclass(frozen=True)
class OpenEmpty:
    """The call gets a new turn, which has no prompt so far."""


Placement = Join | Open | Reserve | OpenEmpty


class Rule(NamedTuple):
    """One way to find a call's turn. Its `place` returns None where the rule does not apply."""

    placed_by: str
    place: Callable[[IncomingCall], Placement | None]
