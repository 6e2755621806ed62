"""The stored record: its keys, reserved names, markers and hash. Writers and readers share it."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

import orjson
from blake3 import blake3

VERSION = 1

KEYS = (
    "event", "t", "line", "run", "stream", "wire", "ctx",
    "metadata", "flow_id", "data_count", "sid",
)  # fmt: skip
CODEX_KEYS = ("event", "t", "line", "metadata", "flow_id", "data_count", "sid")

# The agent's own events that mean something to sselog.
USER_MESSAGE = "turn.user_message"
TURN_COMPLETED = "turn.response.completed"
TURN_ABORTED = "turn.response.aborted"
TASK_COMPLETE = "turn.task_complete"  # Codex's own names for the same two
TASK_ABORTED = "turn.turn_aborted"
TURN_ENDINGS = (TURN_COMPLETED, TURN_ABORTED, TASK_COMPLETE, TASK_ABORTED)
SHUTDOWN = "turn.shutdown_complete"
FEEDBACK = "turn.feedback"

# A call's purpose.
MAIN, SUB_AGENT, SIDE = "main", "sub-agent", "side"
# What put a call in its turn, from the surest to the weakest.
PLACED_BY = ("logged", "agent", "request", "history", "prompt", "guess")

RESERVED_PREFIX = "sselog."
SESSION_START = "sselog.session_start"
SESSION_END = "sselog.session_end"
STREAM_START = "sselog.stream_start"
STREAM_END = "sselog.stream_end"
RESPONSE = "sselog.response"
VECTORS = "sselog.vectors"
CONTROL = "sselog.control"
PARTIAL = "sselog.partial"
DROPPED = "sselog.dropped"
TEXT = "sselog.text"
RECEIPT = "sselog.receipt"
TAGS = "sselog.tags"
REQUEST_FAILED = "sselog.request_failed"
INTERRUPTED = "sselog.interrupted"
ERASED = "sselog.erased"
REQUEST_PARTS = "sselog.request_parts"

CUT_MARKER = re.compile(r"…\[sselog cut (\d{1,20}) bytes\]")
HIDDEN_MARKER = re.compile(r"\[sselog hid (\d{1,20}) bytes\]")

_TURN_REF = re.compile(r"(.+)__turn_(.+)__(r[a-z0-9]{11})", re.DOTALL)
_ID_ALPHABET = b"abcdefghijkmnpqrstuvwxyz23456789" * 8
_SURROGATE = re.compile("[\ud800-\udfff]")


def cut_marker(size: int) -> str:
    """Return what ends a string that lost its last `size` bytes to the size cap."""
    return f"…[sselog cut {size} bytes]"


def hidden_marker(size: int) -> str:
    """Return what stands for a string that privacy settings keep out of the log."""
    return f"[sselog hid {size} bytes]"


def random_id(length: int) -> str:
    """Return random lower-case letters and digits, which carry five bits each."""
    return os.urandom(length).translate(_ID_ALPHABET).decode()


def flow_id(sid: str, turn_id: str) -> str:
    return f"{sid}__turn_{turn_id}"


def turn_ref(sid: str, run: str, turn_id: str) -> str:
    """Name a turn among those of all processes. Each run of a session counts from 1."""
    return f"{flow_id(sid, turn_id)}__{run}"


def parse_turn_ref(text: object) -> tuple[str, str, str] | None:
    """Return the `sid`, `run` and `turn_id` in what `turn_ref` has made."""
    match = _TURN_REF.fullmatch(text) if isinstance(text, str) and len(text) < 600 else None
    return (match[1], match[3], match[2]) if match else None


def line_of(data: str) -> str:
    """Return the `line` that stores this event data."""
    return "data: " + data.replace("\n", "\ndata: ")


def data_of(line: str) -> str:
    """Return the event data in a `line`. Other loggers leave out the space, or the prefix."""
    if line.startswith("data: "):
        return line[6:].replace("\ndata: ", "\n")
    return line[5:].replace("\ndata:", "\n") if line.startswith("data:") else line


def digested(event: str, line: str) -> str:
    """Return one event's part of the text that a stream's `digest` is taken over."""
    return f"\n{event}\n{line}"


def well_formed(text: str) -> str:
    """Return the text with surrogate pairs joined and lone ones replaced, so that it encodes."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_json(text: str | bytes | bytearray, default: Any = None) -> Any:
    """Parse JSON, or return `default`. NaN is read as null, and a lone surrogate as U+FFFD."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        lenient = json.loads(text, parse_constant=lambda _: None)
        return orjson.loads(well_formed(json.dumps(lenient, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return default


def message_of(data: Any, write: Callable[[Any], bytes] = orjson.dumps) -> str:
    """Return the text that a user message's hash is taken over, from its parsed data."""
    if not isinstance(data, dict):
        return ""
    payload = data.get("payload")
    holder = payload if isinstance(payload, dict) and "message" in payload else data
    message = holder.get("message", "")
    if isinstance(message, str):
        return message
    try:
        return write(message).decode()
    except TypeError:  # deeper than orjson writes
        return json.dumps(message, ensure_ascii=False, separators=(",", ":"))


def user_msg_hash(message: str, t: str, pid: int | str, sid: str) -> str:
    return blake3(well_formed(f"{message}::{t}::{pid}::{sid}").encode()).hexdigest()
