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
    """A side feature's hooks into a recording. Override those you need, here or in `Owner`.

    `request` and `turn_ended` run in the drain.
    """

    def call_begins(self) -> CallEnded | None:
        """Return what the drain is to call when this stream ends, if it is a model's.

        This runs on the host's thread.
        """
        return None

    def request(self, sid: str, request: RawRequest, *, answered: bool) -> None:
        """Take note of a tapped request with a body, once it has had its response or has failed."""

    def turn_ended(self) -> None:
        """Take note that the agent has logged the end of a turn."""

    def flush(self, timeout: float) -> None:
        """Finish the work in hand, for which the host is waiting."""
