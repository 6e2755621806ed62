"""Which log calls are SSE events, and which of a call's keys become what."""

import contextvars
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import structlog
from blake3 import blake3
from structlog.typing import EventDict

from sselog.events.values import to_json, to_text
from sselog.format import RESERVED_PREFIX

# Calls at these levels keep their level in the record, and also continue down the chain.
LOUD_LEVELS = {
    "warn": "warning", "warning": "warning",
    "err": "error", "error": "error", "exception": "error", "failure": "error",
    "critical": "critical", "fatal": "critical",
}  # fmt: skip
_MAX_NAME = 256


class SelectEvents:
    """Keeps SSE events and drops every other call.

    An SSE event is a call whose name starts with one of `events`, or that has an ``sse`` key.
    """

    def __init__(self, events: Iterable[str] = ("turn.",)) -> None:
        self._reader = CallReader(events)

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        if not self._reader.selects(event_dict):
            raise structlog.DropEvent
        return event_dict


class Call(NamedTuple):
    name: str
    sid: str | None
    turn_id: str | None
    data: str
    ctx: str | None
    verbatim: bool  # the data came from `sse=`


class CallReader:
    def __init__(self, events: Iterable[str] = ("turn.",), sid_key: str = "sid") -> None:
        prefixes = [events] if isinstance(events, str) else events
        self._prefixes = tuple(prefix.removesuffix("*") for prefix in prefixes)
        self.sid_key = sid_key
        # Binding in a throwaway context is the public way to reach structlog's variable.
        bind = structlog.contextvars.bind_contextvars
        self.sid_var = contextvars.Context().run(bind, **{sid_key: None})[sid_key].var

    def selects(self, event_dict: EventDict) -> bool:
        name = event_dict.get("event")
        return (isinstance(name, str) and name.startswith(self._prefixes)) or "sse" in event_dict

    def sid(self, given: Any = None) -> str | None:
        sid = self.sid_var.get() if given is None else given
        return None if sid is None or sid is Ellipsis else as_id(sid) or None

    def read(self, method: str, event_dict: EventDict, ignore: Collection[str] = ()) -> Call:
        """The call, serialised. `event_dict` is left as it is."""
        keys = dict(event_dict)
        for key in ignore:
            keys.pop(key, None)
        name = public_name(keys.pop("event", "message"))
        sid = self.sid(keys.pop(self.sid_key, None))
        turn_id = keys.pop("turn_id", None)
        turn_id = None if turn_id is None else as_id(turn_id)
        if method in LOUD_LEVELS:
            keys.setdefault("level", LOUD_LEVELS[method])
        elif isinstance(keys.get("level"), str) and keys["level"] == method:
            del keys["level"]
        if "exc_info" in keys:
            _format_exception(keys)
        if "sse" not in keys:
            return Call(name, sid, turn_id, wrap(name, keys), None, False)
        data = _as_data(keys.pop("sse"))
        return Call(name, sid, turn_id, data, to_json(keys).decode() if keys else None, True)


def wrap(name: str, payload: Any) -> str:
    return to_json({"type": name, "payload": payload}).decode()


def as_id(value: Any) -> str:
    """Text of a bounded length. Long values that differ stay different."""
    text = value if type(value) is str and value.isascii() else to_text(value)
    if len(text) <= _MAX_NAME:
        return text
    return f"{text[: _MAX_NAME - 17]}~{blake3(text.encode()).hexdigest(8)}"


def public_name(event: Any) -> str:
    """An event's name, moved out of the prefix that only sselog's own records have."""
    name = as_id(event)
    return f"_{name}" if name.startswith(RESERVED_PREFIX) else name


def _as_data(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "replace")
    return to_text(value) if isinstance(value, str) else to_json(value).decode()


def _format_exception(keys: dict[str, Any]) -> None:
    given = keys["exc_info"]
    try:
        structlog.processors.format_exc_info(None, "error", keys)
    except Exception:
        keys["exc_info"] = given
