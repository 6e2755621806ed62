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


# Runs in the drain, for a proxied request. It returns None for a client that sselog does not know.
HintReader = Callable[[Request], AgentHints | None]
