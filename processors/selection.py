from collections.abc import Iterable

import structlog
from structlog.typing import EventDict

from sselog.events.calls import CallReader


class SelectEvents:
    """Keeps SSE events and drops every other call.

    An SSE event is a call whose name starts with one of `events`, or that has an ``sse`` key.
    """

    def __init__(self, events: Iterable[str] = ("turn.",)) -> None:
        self._calls = CallReader(events)

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        if not self._calls.selects(event_dict):
            raise structlog.DropEvent
        return event_dict
