"""How side features follow a recording."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sselog.events.sessions import TurnRef
from sselog.protocol.http import RawRequest
from sselog.sink.writer import Owner


class FinishedCall(NamedTuple):
    """One attempt at a call to a model, with the payloads of its start and end."""

    stream: str
    ref: TurnRef
    url: str | None  # without its credentials
    start: dict[str, Any]  # without the request
    end: dict[str, Any]


CallEnded = Callable[[FinishedCall], None]


class Observer(Owner):
    """Override what you need, here or of `Owner`. `request` and `turn_ended` run in the drain."""

    def call_begins(self) -> CallEnded | None:
        """On the host's thread. The drain calls the result if the stream is a model's, and ends."""
        return None

    def request(self, sid: str, request: RawRequest, *, answered: bool) -> None:
        """A tapped request with a body has had its response, or has failed. It may be no stream."""

    def turn_ended(self) -> None:
        """The agent has logged the end of a turn."""

    def flush(self, timeout: float) -> None:
        """The host waits for what is in hand."""
