"""An event, from the moment that it is frozen until it becomes a record."""

import os
from typing import Any

from blake3 import blake3

from sselog.events.values import to_json, to_text
from sselog.format import RESERVED_PREFIX, message_of, user_msg_hash
from sselog.large_json import read_json, write_json

_MAX_NAME = 256


class Event:
    """A log call, one event of a stream, or one of sselog's own. It holds only text."""

    __slots__ = (
        "ctx", "cut", "cwd", "data", "drained", "hash", "name", "sid", "stream", "t", "turn_id",
        "verbatim", "wire",
    )  # fmt: skip

    def __init__(
        self, name: str, data: str, sid: str, stream: str | None = None, wire: str | None = None
    ) -> None:
        self.name = name
        self.data = data
        self.sid = sid
        self.stream = stream
        self.wire = wire
        self.ctx: str | None = None
        self.turn_id: str | None = None  # if it names one
        self.cwd: str | None = None  # where it happened, for a session that it starts
        self.verbatim = stream is not None  # its data is as given, not wrapped around a call's keys
        self.cut = self.drained = False
        # A user message has both before it is queued. An event that has to wait gets its time.
        self.t: str | None = None
        self.hash: str | None = None

    @property
    def message(self) -> str:
        return message_of(read_json(self.data), write_json)

    def take_hash(self, t: str) -> None:
        """For a user message, once its data is what will be stored."""
        self.t, self.hash = t, user_msg_hash(self.message, t, os.getpid(), self.sid)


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
    is_plain = type(event) is str and len(event) <= _MAX_NAME and event.isascii()
    name: str = event if is_plain else as_id(event)
    return f"_{name}" if name.startswith(RESERVED_PREFIX) else name
