"""Which log calls are SSE events, and which of a call's keys become what."""

import contextvars
from collections.abc import Collection, Iterable
from typing import Any

import structlog
from structlog.typing import EventDict

from sselog.events.event import Event, as_id, public_name, wrap
from sselog.events.values import to_json, to_text
from sselog.interrupts import reraise_interrupt

CALL_LINE = "sselog.call"  # what `log_calls` logs is for the host, whatever `events` selects

# Calls at these levels keep their level in the record, and also continue down the chain.
LOUD_LEVELS = {
    "warn": "warning", "warning": "warning",
    "err": "error", "error": "error", "exception": "error", "failure": "error",
    "critical": "critical", "fatal": "critical",
}  # fmt: skip


class CallReader:
    """Makes events of structlog's event dicts."""

    def __init__(self, events: Iterable[str] = ("turn.",), sid_key: str = "sid") -> None:
        prefixes = [events] if isinstance(events, str) else events
        self.prefixes = tuple(prefix.removesuffix("*") for prefix in prefixes)
        self.sid_key = sid_key
        # Binding in a throwaway context is the public way to reach structlog's variable.
        bind = structlog.contextvars.bind_contextvars
        self.sid_var = contextvars.Context().run(bind, **{sid_key: None})[sid_key].var

    def selects(self, event_dict: EventDict) -> bool:
        name = event_dict.get("event")
        is_named = isinstance(name, str) and name.startswith(self.prefixes) and name != CALL_LINE
        return is_named or "sse" in event_dict

    def sid(self, given: Any = None) -> str:
        """The session that is given, else the one that is bound, else ""."""
        sid = self.sid_var.get() if given is None else given
        return "" if sid is None or sid is Ellipsis else as_id(sid)

    def read(self, method: str, event_dict: EventDict, ignore: Collection[str] = ()) -> Event:
        """The call, serialised. `event_dict` is left as it is."""
        keys = {**event_dict}
        for key in ignore:
            keys.pop(key, None)
        name = public_name(keys.pop("event", "message"))
        sid = self.sid(keys.pop(self.sid_key, None))
        turn_id = keys.pop("turn_id", None)
        if method in LOUD_LEVELS:
            keys.setdefault("level", LOUD_LEVELS[method])
        elif "level" in keys and isinstance(keys["level"], str) and keys["level"] == method:
            del keys["level"]
        if "exc_info" in keys:
            format_exception(keys)
        if "sse" in keys:
            event = Event(name, _as_data(keys.pop("sse")), sid)
            event.verbatim, event.ctx = True, to_json(keys).decode() if keys else None
        else:
            event = Event(name, wrap(name, keys), sid)
        if turn_id is not None:
            event.turn_id = as_id(turn_id)
        return event


def timestamp_keys(processor: object) -> list[str]:
    """The keys that the configured chain stamps before `processor`. A record has its own `t`."""
    keys: list[str] = []
    for each in structlog.get_config()["processors"]:
        if each is processor:
            return keys
        if isinstance(each, structlog.processors.TimeStamper):
            keys.append(each.key)
    return []


def format_exception(keys: EventDict) -> None:
    given = keys["exc_info"]
    try:
        structlog.processors.format_exc_info(None, "error", keys)
    except Exception as error:
        reraise_interrupt(error)
        keys["exc_info"] = given


def _as_data(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "replace")
    return to_text(value) if isinstance(value, str) else to_json(value).decode()
