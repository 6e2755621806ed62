"""What sselog is measured against. Each peer writes the same envelope."""

import os
from datetime import UTC, datetime

import orjson
import structlog
from blake3 import blake3


class PlainEnvelope:
    """The processor that a careful person would write by hand."""

    def __init__(self):
        self.sessions = {}

    def __call__(self, logger, method, event_dict):
        event, sid = event_dict.pop("event"), event_dict.pop("sid")
        t = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        session = self.sessions.get(sid)
        if session is None:
            session = {"run": os.urandom(6).hex(), "cwd": os.getcwd(), "turn": 0, "count": 0}
            self.sessions[sid] = session
        if event == "turn.user_message":
            text = f"{event_dict['message']}::{t}::{os.getpid()}::{sid}"
            session.update(
                turn=session["turn"] + 1, count=0, hash=blake3(text.encode()).hexdigest()
            )
        data = event_dict.pop("sse", None)
        if data is None:
            data = orjson.dumps({"type": event, "payload": event_dict}).decode()
        session["count"] += 1
        return {
            "event": event,
            "t": t,
            "line": f"data: {data}",
            "run": session["run"],
            "stream": None,
            "wire": None,
            "ctx": None,
            "metadata": {
                "turn_id": str(session["turn"]),
                "ver": "bench.1",
                "pid": os.getpid(),
                "cwd": session["cwd"],
                "user_msg_hash": session.get("hash"),
            },
            "flow_id": f"{sid}__turn_{session['turn']}",
            "data_count": session["count"] - 1,
            "sid": sid,
        }


def fast_logger(processors, file=None):
    """structlog's fastest documented set-up."""
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger("info"),
        logger_factory=structlog.BytesLoggerFactory(file),
        cache_logger_on_first_use=True,
    )
    return structlog.get_logger().bind(sid="chat-42")


def structlog_peer(file):
    return fast_logger([PlainEnvelope(), structlog.processors.JSONRenderer(orjson.dumps)], file)
