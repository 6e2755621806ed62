"""What a client that we know says about its own call. It counts above all other evidence."""

from collections.abc import Callable
from typing import NamedTuple

from sselog.protocol.http import Request


class SubAgent(NamedTuple):
    id: str
    name: str | None = None
    parent: str | None = None  # the id of the sub-agent that started it


class Told(NamedTuple):
    prompt: str | None = None  # a person's words or a sub-agent's task, if not answered yet
    turn: str | None = None  # the client's own id for the person's prompt
    agent: SubAgent | None = None
    is_side: bool = False
    is_ahead: bool = False  # of a side call: the prompt that it serves is still to be sent
    folder: str | None = None


# Of a proxied request, in the drain. None for a client that we do not know.
Teller = Callable[[Request], Told | None]
