"""What sselog is measured against. Each peer writes the same envelope."""

import os
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib import import_module

import aiofiles
import orjson
import structlog
from blake3 import blake3
from httpx_sse._decoders import SSEDecoder, SSELineDecoder

import sselog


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


def _line(envelope, event, keys):
    return orjson.dumps(envelope(None, "info", {"event": event, "sid": "chat-42", **keys})).decode()


# Each of these opens a path, gives a function like `log.info`, and writes the last byte on exit.


@contextmanager
def with_sselog(path, **settings):
    log = fast_logger([structlog.processors.JSONRenderer(orjson.dumps)])
    with sselog.install(path, ver="bench.1", rotate_bytes=None, **settings):
        yield log.info


@contextmanager
def with_structlog(path):
    with open(path, "ab") as file:
        yield structlog_peer(file).info


@contextmanager
def with_the_limit(path):
    """An empty structlog call, one orjson call and a buffered write. It has no envelope."""

    def write(logger, method, event_dict):
        file.write(orjson.dumps(event_dict, option=orjson.OPT_APPEND_NEWLINE))
        raise structlog.DropEvent

    with open(path, "ab") as file:
        yield fast_logger([write]).info


@contextmanager
def with_logging(path, library="logging"):
    logging, envelope = import_module(library), PlainEnvelope()
    logger, handler = logging.Logger("bench", logging.INFO), logging.FileHandler(path)
    logger.addHandler(handler)
    yield lambda event, **keys: logger.info(_line(envelope, event, keys))
    handler.close()


@contextmanager
def with_loguru(path, enqueue=False):
    logger, envelope = import_module("loguru").logger, PlainEnvelope()
    logger.remove()
    logger.add(path, format="{message}", enqueue=enqueue)
    yield lambda event, **keys: logger.info(_line(envelope, event, keys))
    logger.remove()


async def write_with_aiofiles(path, work):
    envelope, lines = PlainEnvelope(), []
    work(lambda event, **keys: lines.append(_line(envelope, event, keys)))
    async with aiofiles.open(path, "a") as file:
        for line in lines:
            await file.write(line + "\n")


def decode_with_httpx_sse(chunks, info):
    lines, events = SSELineDecoder(), SSEDecoder()
    for chunk in chunks:
        for line in lines.decode(chunk.decode()):
            if event := events.decode(line):
                info(event.event, sse=event.data)
