"""One record, whichever logger wrote it, and the rescue of records from a damaged line."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import orjson

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object

OWN_EVENTS = (fmt.RESERVED_PREFIX, "turn.")
CUT_OFF = "a record that is cut off or broken"

# A quote inside a JSON string is escaped, so objects in logged text do not match.
_OBJECT_START = re.compile(rb'\{\s*"')
_MAX_RESCUE_TRIES = 32
# With a BOM, DOS's end mark, `jq --seq`'s separator and the comma of an array's line.
_PADDING = b" \t\r\n\xef\xbb\xbf\x1a\x1e,"


@dataclass(slots=True)
class Record:
    """A stored record, with the keys of `metadata` beside the others. What it lacks is None."""

    event: str
    t: str
    time: datetime  # `t` in UTC; a `t` without a zone is taken as this machine's local time
    line: str
    run: str | None
    stream: str | None
    wire: str | None
    ctx: str | None
    turn_id: str | None
    ver: str | None
    pid: int | None
    cwd: str | None
    user_msg_hash: str | None
    flow_id: str | None
    data_count: int | None
    sid: str
    raw: bytes = field(repr=False, compare=False)  # the stored line, without its ending

    @property
    def data(self) -> Any:
        """The event's data: parsed if it is JSON, else the text."""
        text = fmt.data_of(self.line)
        return fmt.parse_json(text, text)

    @property
    def payload(self) -> Json:
        """The keys of a log call: the data's `payload`, else the data, if that is an object."""
        data = as_object(self.data)
        payload = data.get("payload")
        return payload if isinstance(payload, dict) else data

    def as_dict(self) -> Json:
        """One flat object, with `t` in UTC and `data` and `ctx` parsed."""
        return {
            "event": self.event,
            "t": utc_text(self.time),
            "sid": self.sid,
            "run": self.run,
            "turn_id": self.turn_id,
            "flow_id": self.flow_id,
            "data_count": self.data_count,
            "stream": self.stream,
            "user_msg_hash": self.user_msg_hash,
            "pid": self.pid,
            "cwd": self.cwd,
            "ver": self.ver,
            "wire": self.wire,
            "ctx": self.ctx and fmt.parse_json(self.ctx, self.ctx),
            "data": self.data,
        }


def utc_text(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def is_delta(record: Record) -> bool:
    """True for the events of a tapped stream that its `sselog.stream_end` sums up."""
    return record.stream is not None and not record.event.startswith(OWN_EVENTS)


def parse_line(line: bytes) -> tuple[list[Record], str | None]:
    """Return the records in a line, and what is wrong with it, if anything.

    A record that was glued to a torn one is rescued, by trying each `{"` from the line's end.
    """
    line = line.strip(_PADDING)
    if not line:
        return [], None
    try:
        return [_record(line)], None
    except ValueError as error:
        problem = str(error)
    rescued: list[Record] = []
    end = len(line)
    starts = [match.start() for match in _OBJECT_START.finditer(line)]
    for start in reversed(starts[-_MAX_RESCUE_TRIES:]):
        try:
            rescued.append(_record(line[start:end].strip(_PADDING)))
            end = start
        except ValueError:
            continue
    return rescued[::-1], problem if line[:end].strip(_PADDING) else None


def _record(raw: bytes) -> Record:
    """Parse one stored record, or raise ValueError with what is wrong with it."""
    try:
        stored = orjson.loads(raw)
    except orjson.JSONDecodeError:
        if (stored := fmt.parse_json(raw)) is None:
            raise ValueError(_why_not_json(raw)) from None
    if type(stored) is not dict:
        raise ValueError("not a JSON object")
    get = stored.get
    event, t, line = get("event"), get("t"), get("line")
    if not (type(event) is type(t) is type(line) is str):
        raise ValueError("`event`, `t` or `line` is missing or not text")
    try:
        time = datetime.fromisoformat(t).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise ValueError("`t` is not an ISO 8601 time") from None
    metadata = get("metadata")
    if type(metadata) is not dict:
        metadata = as_object(fmt.parse_json(metadata)) if type(metadata) is str else {}
    about = metadata.get
    # Other loggers keep these keys at the top level, or only inside the flow's id.
    flow, sid, turn_id = _text(get("flow_id")), _text(get("sid")), _text(about("turn_id"))
    if turn_id is None:
        turn_id = _text(get("turn_id"))
    if (sid is None or turn_id is None) and flow and "__turn_" in flow:
        flow_sid, _, flow_turn = flow.rpartition("__turn_")
        sid, turn_id = sid or flow_sid, turn_id or flow_turn
    return Record(
        event,
        t,
        time,
        line,
        _text(get("run")),
        _text(get("stream")),
        _text(get("wire")),
        _text(get("ctx")),
        turn_id,
        _text(about("ver") or get("ver")),
        _number(about("pid", get("pid"))),
        _text(about("cwd") or get("cwd")),
        _text(about("user_msg_hash") or get("user_msg_hash")),
        flow,
        _number(get("data_count")),
        sid or "",
        raw,
    )


def _text(value: object) -> str | None:
    if type(value) is str:
        return value
    return str(value) if type(value) is int else None


def _number(value: object) -> int | None:
    if type(value) is int:
        return value
    if type(value) is str and value.isdecimal() and len(value) < 19:
        return int(value)
    return (
        int(value) if type(value) is float and value.is_integer() and abs(value) < 2**53 else None
    )


def _why_not_json(raw: bytes) -> str:
    try:
        raw.decode()
    except UnicodeDecodeError as error:
        if raw.endswith(b"}") or not raw.startswith(b'{"'):
            return f"not UTF-8 at byte {error.start + 1}"
    return CUT_OFF if b'{"event":'.startswith(raw[:9]) else "not JSON"
