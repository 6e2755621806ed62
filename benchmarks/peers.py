"""sselog, the structlog peer that writes the same envelope, and no recording, behind one face."""

import fcntl
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple

import orjson
import structlog
from blake3 import blake3
from httpx_sse._decoders import SSEDecoder, SSELineDecoder

import sselog

UNRECORDED, PEER = "unrecorded", "structlog peer"
QUEUED_PEER, UNMASKED = "the peer behind a queue", 'sselog, redact="off"'
ROUND = 0.04  # seconds between writes, as in sselog


class Logger(NamedTuple):
    info: Callable  # (event, **keys)
    stream: Callable  # (sid, chunks), which it passes through
    astream: Callable  # the same for async chunks
    flush: Callable = lambda: None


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


def _fast_logger(processors, file=None):
    """structlog's fastest documented set-up."""
    structlog.configure(
        processors=[*processors, structlog.processors.JSONRenderer(orjson.dumps)],
        wrapper_class=structlog.make_filtering_bound_logger("info"),
        logger_factory=structlog.BytesLoggerFactory(file),
        cache_logger_on_first_use=True,
    )
    return structlog.get_logger().bind()


@contextmanager
def _with_sselog(path, **settings):
    def stream(sid, chunks):
        return rec.session(sid).stream(chunks)

    log = _fast_logger([])
    with sselog.install(path, ver="bench.1", rotate_bytes=None, **settings) as rec:
        yield Logger(log.info, stream, stream, lambda: rec.flush(60))
        rec.flush(60)


def _feeding(info):
    """A `Logger` in which httpx-sse's decoder feeds `info` the events of streams."""

    def decoder_for(sid):
        lines, events = SSELineDecoder(), SSEDecoder()

        def feed(chunk):
            for line in lines.decode(chunk.decode()):
                if event := events.decode(line):
                    info(event.event, sse=event.data, sid=sid)
            return chunk

        return feed

    async def astream(sid, chunks):
        feed = decoder_for(sid)
        async for chunk in chunks:
            yield feed(chunk)

    return Logger(info, lambda sid, chunks: map(decoder_for(sid), chunks), astream)


@contextmanager
def _with_the_peer(path):
    with open(path, "ab") as file:
        yield _feeding(_fast_logger([PlainEnvelope()], file).info)


@contextmanager
def _with_the_queued_peer(path):
    """The least that any logger does which never lets its caller wait for a shared file."""
    calls, envelope, over = deque(), PlainEnvelope(), threading.Event()

    def queue(logger, method, event_dict):
        calls.append(event_dict)
        raise structlog.DropEvent

    def write():
        records = (envelope(None, "info", calls.popleft()) for _ in range(len(calls)))
        lines = b"".join(orjson.dumps(record) + b"\n" for record in records)
        fcntl.flock(file, fcntl.LOCK_EX)
        os.stat(path)  # another process may have rotated it
        file.write(lines)
        fcntl.flock(file, fcntl.LOCK_UN)

    def make_rounds():
        while not over.is_set():
            time.sleep(ROUND)
            write()

    def flush():
        while calls:
            time.sleep(ROUND)

    with open(path, "ab", buffering=0) as file, ThreadPoolExecutor(1) as pool:
        rounds = pool.submit(make_rounds)
        try:
            yield _feeding(_fast_logger([queue]).info)._replace(flush=flush)
        finally:
            over.set()
        rounds.result()
        write()


@contextmanager
def _unrecorded():
    yield Logger(lambda event, **keys: None, lambda sid, chunks: chunks, lambda sid, chunks: chunks)


def opened(contender, path, **settings):
    """Gives a `Logger`, and writes the last byte on exit. Any other name is some sselog."""
    if contender == UNRECORDED:
        return _unrecorded()
    if contender == QUEUED_PEER:
        return _with_the_queued_peer(path)
    if contender == UNMASKED:
        settings["redact"] = "off"
    return _with_the_peer(path) if contender == PEER else _with_sselog(path, **settings)


def check_nothing_lost(contender, path, events):
    if contender != UNRECORDED:
        with open(path, "rb") as file:
            stored = sum(not line.startswith(b'{"event":"sselog.') for line in file)
        if stored != events:
            sys.exit(f"{contender} stored {stored:,} of {events:,} events")
