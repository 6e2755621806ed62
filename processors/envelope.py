"""The envelope around an event: as a dict for a chain, and encoded for the Recorder."""

import os
from collections.abc import Iterable
from typing import Any

import orjson
from structlog.typing import EventDict

from sselog.events.clock import Clock
from sselog.events.sessions import Mark, SessionState
from sselog.format import KEYS, USER_MESSAGE, flow_id, line_of, well_formed
from sselog.processors._stateful import SessionProcessor, Stamp
from sselog.processors.selection import Call

_BREAKS_TO_SPACES = bytes.maketrans(b"\n\r\t", b"   ")


class Envelope(SessionProcessor):
    """Replaces an SSE event's dict with its record. Takes the hash from `UserMessageHash`."""

    def __init__(
        self, *, ver: str = "unknown", events: Iterable[str] = ("turn.",), sid_key: str = "sid"
    ) -> None:
        super().__init__(events, sid_key)
        self._ver = ver
        self._clock = Clock()

    def _process(self, call: Call, session: SessionState, event_dict: EventDict) -> EventDict:
        if call.name == USER_MESSAGE:
            session.enter(session.mark_for_message(call.turn_id, None))
        turn = session.mark_of(call.turn_id).turn
        self._clock.read()
        t, digest = self._clock.text, None
        if isinstance(event_dict.get("t"), Stamp):
            t, digest = event_dict["t"], event_dict.get("user_msg_hash")
        turn.count += 1
        values = (
            *(call.name, t, line_of(call.data), session.run, None, None, call.ctx),
            _metadata(Mark(turn, digest), self._ver, session.cwd),
            *(flow_id(session.sid, turn.id), turn.count - 1, session.sid),
        )
        return dict(zip(KEYS, values, strict=True))


def encode_head(event: str) -> bytes:
    return b'{"event":%b,"t":"' % orjson.dumps(event)


def encode_extras(stream: str | None, wire: str | None, ctx: str | None) -> bytes:
    return orjson.dumps({"stream": stream, "wire": wire, "ctx": ctx})[1:-1]


NO_EXTRAS = encode_extras(None, None, None)


class Frame:
    """The parts that all records at one mark share, encoded once."""

    __slots__ = ("_end", "_middle", "_run")

    def __init__(
        self, session: SessionState, mark: Mark, ver: str, cwd: str | None, *, codex: bool
    ) -> None:
        metadata = orjson.dumps(_metadata(mark, ver, cwd))
        self._run = b"" if codex else b',"run":"%b",' % session.run.encode()
        self._middle = b',"metadata":%b,"flow_id":%b,"data_count":' % (
            orjson.dumps(metadata.decode()) if codex else metadata,
            orjson.dumps(flow_id(session.sid, mark.turn.id)),
        )
        self._end = b',"sid":%b}\n' % orjson.dumps(session.sid)

    def record(self, head: bytes, t: bytes, line: bytes, extras: bytes, count: int) -> bytes:
        return b'%b%b","line":%b%b%b%b%d%b' % (
            head, t, line, self._run, self._run and extras, self._middle, count, self._end,
        )  # fmt: skip

    def template(self, head: bytes, opening: bytes, closing: bytes, extras: bytes) -> bytes:
        """A format for ``(t, the middle of the line, data_count)``."""
        rest = closing + self._run + (self._run and extras) + self._middle
        fixed = (head, opening, rest, self._end)
        return b'%b%%b","line":%b%%b%b%%d%b' % tuple(part.replace(b"%", b"%%") for part in fixed)


class Series:
    """Records that differ in one part of their line, which is UTF-8 with no control character."""

    __slots__ = ("_template",)

    def __init__(
        self, frame: Frame, head: bytes, opening: str, closing: str, extras: bytes
    ) -> None:
        self._template = frame.template(
            head, orjson.dumps(opening)[:-1], orjson.dumps(closing)[1:], extras
        )

    def records(self, t: bytes, parts: list[bytes], first_count: int) -> bytes:
        # Only an `orjson.Fragment` can bring line breaks, and in JSON they are as good as spaces.
        joined = b"\0".join(parts).translate(_BREAKS_TO_SPACES)
        escaped = joined.replace(b"\\", b"\\\\").replace(b'"', b'\\"').split(b"\0")
        if len(escaped) == 1:
            return self._template % (t, escaped[0], first_count)
        values: list[bytes | int] = [t] * (3 * len(escaped))
        values[1::3], values[2::3] = escaped, range(first_count, first_count + len(escaped))
        return self._template * len(escaped) % tuple(values)


def _metadata(mark: Mark, ver: str, cwd: str | None) -> dict[str, Any]:
    metadata = {"turn_id": mark.turn.id, "ver": well_formed(ver), "pid": os.getpid()}
    if cwd:
        metadata["cwd"] = well_formed(cwd)
    if mark.hash:
        metadata["user_msg_hash"] = mark.hash
    return metadata
