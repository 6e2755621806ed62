"""What a coding agent says about its own call, in headers and fields that sselog knows."""

from collections.abc import Callable
from typing import NamedTuple

from sselog.protocol.http import Request


class SubAgent(NamedTuple):
    """A sub-agent, as its coding agent identifies it."""

    id: str
    name: str | None = None
    parent: str | None = None  # the id of the sub-agent that started it


class AgentHints(NamedTuple):
    """What one request of a coding agent says that it is."""

    prompt: str | None = None  # a person's words or a sub-agent's task, if not answered yet
    turn: str | None = None  # the coding agent's own id for the person's prompt
    agent: SubAgent | None = None
    is_side: bool = False
    precedes_prompt: bool = False  # it is a side call for a prompt that is still to be sent
    folder: str | None = None
    is_a_warm_up: bool = False  # it is a side call that nobody waits for, and asks for no answer
    stands_apart: bool = False  # the person asked for it, but the work does not go on from it
    typed: tuple[str, ...] = ()  # the person's messages that may have come while it was working
    follows_an_interrupt: bool = False  # the person stopped the work on the prompt before
    version: str | None = None  # with the agent's name, as in "codex-tui/0.177.3"


# Runs in the drain, for a proxied request. It returns None for a client that sselog does not know.
HintReader = Callable[[Request], AgentHints | None]
