"""The envelope that makes an event a record."""

from typing import Any

import orjson

from sselog.events.event import Event
from sselog.events.sessions import TurnRef
from sselog.format import CODEX_KEYS, line_of


def build_record(event: Event, t: str, ref: TurnRef, ver: str, cwd: str | None) -> dict[str, Any]:
    """Takes the turn's next `data_count`."""
    session, turn = ref.session, ref.turn
    metadata = {"turn_id": turn.id, "ver": session.ver or ver, "pid": session.pid}
    if cwd:
        metadata["cwd"] = cwd
    if ref.hash:
        metadata["user_msg_hash"] = ref.hash
    turn.count += 1
    return {
        "event": event.name,
        "t": t,
        "line": line_of(event.data),
        "run": session.run,
        "stream": event.stream,
        "wire": event.wire,
        "ctx": event.ctx,
        "metadata": metadata,
        "flow_id": turn.flow_id,
        "data_count": turn.count - 1,
        "sid": session.sid,
    }


def as_codex(record: dict[str, Any]) -> dict[str, Any]:
    metadata = orjson.dumps(record["metadata"]).decode()
    return {key: record[key] for key in CODEX_KEYS} | {"metadata": metadata}
