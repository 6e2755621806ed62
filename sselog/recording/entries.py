"""Encodes an event for the ledger, within the size cap. Runs outside the gate."""

from typing import Any, NamedTuple

import orjson

from sselog.format import line_of, message_of, parse_json
from sselog.processors.envelope import NO_EXTRAS, encode_extras, encode_head
from sselog.processors.selection import wrap
from sselog.processors.size_cap import fit, stored_size
from sselog.recording.ledger import Entry, Ledger, Message

# No envelope is this large, so smaller events need no measuring.
_ROOMY_ENVELOPE = 64 * 2**10
_LEAST_ROOM = 160
# A summary cut to nothing would hide how its stream ended.
_LEAST_ROOM_FOR_OWN = 2048


class Encoded(NamedTuple):
    entry: Entry
    data: str  # as stored
    cut: bool

    def as_message(self, original: str) -> Message:
        """`original` is its data before any redaction or cut."""
        identity = hash(message_of(parse_json(original)))
        return Message(self.entry, message_of(parse_json(self.data)), identity)


class Entries:
    def __init__(self, ledger: Ledger, max_event_bytes: int) -> None:
        self._ledger, self._cap = ledger, max_event_bytes
        self.surely_fits = max_event_bytes - _ROOMY_ENVELOPE

    def encode(
        self,
        sid: str,
        name: str,
        data: str,
        *,
        turn_id: str | None = None,
        stream: str | None = None,
        wire: str | None = None,
        ctx: str | None = None,
        least_room: int = _LEAST_ROOM,
    ) -> Encoded:
        head, line = encode_head(name), orjson.dumps(line_of(data))
        extras = encode_extras(stream, wire, ctx) if stream or wire or ctx else NO_EXTRAS
        size = len(line) + len(extras)
        if size <= self.surely_fits:
            return Encoded((head, line, extras), data, False)
        room = max(self._cap - len(head) - self._ledger.envelope_size(sid, turn_id), least_room)
        if size <= room:
            return Encoded((head, line, extras), data, False)
        side_room = max(room // 4, room - stored_size(data) - 64)
        extras = encode_extras(stream, wire and fit(wire, side_room), ctx and fit(ctx, side_room))
        data = fit(data, room - len(extras))
        return Encoded((head, orjson.dumps(line_of(data)), extras), data, True)

    def own(
        self, sid: str, event: str, payload: dict[str, Any], stream: str | None = None
    ) -> Encoded:
        data = wrap(event, payload)
        return self.encode(sid, event, data, stream=stream, least_room=_LEAST_ROOM_FOR_OWN)
