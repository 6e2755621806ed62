"""What the processors share: an event's way out of an event dict, and back into it."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, get_args

from structlog.typing import EventDict

from sselog.errors import SettingError
from sselog.events.calls import CallReader, timestamp_keys
from sselog.events.event import Event
from sselog.events.masking import Masking
from sselog.events.sessions import Sessions, process_sid
from sselog.format import SHUTDOWN, parse_json

Masks = Literal["credentials", "off"]

STAMPED_KEYS = ("t", "t_", "user_msg_hash")


class Stamp(str):
    """The `t` that `UserMessageHash` adds. It keeps the caller's own keys that it displaced."""

    hash: str | None
    displaced: dict[str, Any]


class EventProcessor(ABC):
    """Hands each SSE event to `_process`, one at a time. Other calls pass untouched."""

    def __init__(self, events: Iterable[str], sid_key: str, redact: Masks) -> None:
        if redact not in get_args(Masks):
            raise SettingError('bad redact: expected "credentials" or "off"; for more, use Redact')
        self._calls, self._masking = CallReader(events, sid_key), Masking(is_on=redact != "off")
        self._reset()

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        if not self._calls.selects(event_dict):
            return event_dict
        if self._pid != os.getpid():
            self._reset()
        event = self._calls.read(method, _unstamped(event_dict), timestamp_keys(self))
        event.sid = event.sid or process_sid()
        with self._lock:
            processed = self._process(event, time.time(), event_dict)
            if event.name == SHUTDOWN:
                self._sessions.end(event.sid, "shutdown")
        return processed

    @abstractmethod
    def _process(self, event: Event, now: float, event_dict: EventDict) -> EventDict: ...

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._sessions = Sessions()
        self._pid = os.getpid()


def _unstamped(event_dict: EventDict) -> EventDict:
    """Return the log call as it was before `UserMessageHash` added its keys."""
    stamp = event_dict.get("t")
    if not isinstance(stamp, Stamp):
        return event_dict
    own = {**event_dict, **stamp.displaced}
    return {key: own[key] for key in own if key in stamp.displaced or key not in STAMPED_KEYS}


def keys_of(event: Event) -> dict[str, Any]:
    """Return the keys of a log call that would give this event's data and `ctx`."""
    if event.verbatim:
        return {"sse": event.data, **parse_json(event.ctx or "{}")}
    data = parse_json(event.data)
    payload = data.get("payload") if isinstance(data, dict) else None
    return payload if isinstance(payload, dict) else {"sse": event.data}


def write_back(event: Event, before: dict[str, Any], event_dict: EventDict) -> EventDict:
    """Return the log call, with the changed event in the place of the keys that it had `before`."""
    after = keys_of(event)
    if after == before:
        return event_dict
    if event.verbatim and not isinstance(event_dict["sse"], str | bytes | bytearray):
        after["sse"] = parse_json(event.data, event.data)
    others = {key: event_dict[key] for key in event_dict if key not in before and key != "exc_info"}
    return others | after | {key: t for key, t in event_dict.items() if isinstance(t, Stamp)}
