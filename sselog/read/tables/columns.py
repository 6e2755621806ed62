"""The columns of the tables, and their values for the readers' records and rows."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa

from sselog.format import data_of
from sselog.read.record import Record
from sselog.read.turns.model import TOKEN_KEYS, Turn

TEXT, INTEGER, REAL = pa.large_string(), pa.int64(), pa.float64()
TIME = pa.timestamp("us", "UTC")
TAGS = pa.map_(pa.string(), pa.string())

_INT64 = range(-(2**63), 2**63)
_TURN_IDS = {"sid": TEXT, "run": TEXT, "turn_id": TEXT, "user_msg_hash": TEXT, "pid": INTEGER}
_TIMING = dict.fromkeys(("first_token_ms", "max_gap_ms", "duration_ms"), REAL)
_TOKENS = dict.fromkeys(TOKEN_KEYS, INTEGER)

# New columns go last. `older_exports` adds them to the files of earlier releases.
EVENTS = pa.schema({
    "event": TEXT, "t": TIME, "sid": TEXT, "run": TEXT, "turn_id": TEXT, "flow_id": TEXT,
    "data_count": INTEGER, "stream": TEXT, "user_msg_hash": TEXT, "pid": INTEGER, "cwd": TEXT,
    "ver": TEXT, "wire": TEXT, "ctx": TEXT, "data": TEXT,
})  # fmt: skip
STREAMS = pa.schema({
    "t": TIME, "stream": TEXT, **_TURN_IDS, "direction": TEXT, "url": TEXT, "model": TEXT,
    "dialect": TEXT, "attempt": INTEGER, "outcome": TEXT, "status": INTEGER, "error": TEXT,
    "stop_reason": TEXT, "events": INTEGER, "bytes": INTEGER, "truncated": pa.bool_(),
    "first_event_ms": REAL, **_TIMING, **_TOKENS, "cost": REAL, "cost_source": TEXT,
    "unpriced_reason": TEXT, "cache_share": REAL, "streamed": pa.bool_(), "purpose": TEXT,
    "agent": TEXT, "placed_by": TEXT,
})  # fmt: skip
TURNS = pa.schema({
    "t": TIME, **_TURN_IDS, "cwd": TEXT, "ver": TEXT, "prompt": TEXT, "model": TEXT,
    "outcome": TEXT, "error": TEXT, "stop_reason": TEXT, "retries": INTEGER, "dropped": INTEGER,
    **_TIMING, **_TOKENS, "cost": REAL, "streams": INTEGER, "cost_source": TEXT,
    "unpriced_calls": INTEGER, "unpriced_reason": TEXT, "cache_share": REAL,
    "failed_calls": INTEGER, "wait_ms": REAL, "tags": TAGS, "placed_by": TEXT, "score": REAL,
    "failed_tools": INTEGER, "failed_agents": INTEGER, "turn_ref": TEXT,
})  # fmt: skip
SCHEMAS = {"events": EVENTS, "streams": STREAMS, "turns": TURNS}
ANSWERS = pa.schema({
    "t": TIME, **_TURN_IDS, "prompt": TEXT, "text": TEXT, "reasoning": TEXT, "refusal": TEXT,
    "model": TEXT, "outcome": TEXT, "tags": TAGS,
})  # fmt: skip
TOOL_CALLS = pa.schema({
    "t": TIME, **_TURN_IDS, "number": INTEGER, "agent": TEXT, "call_id": TEXT, "name": TEXT,
    "arguments": TEXT, "result": TEXT, "tags": TAGS, "is_error": pa.bool_(),
})  # fmt: skip
TEXT_SCHEMAS = {"answers": ANSWERS, "tool_calls": TOOL_CALLS}
ALL_SCHEMAS = SCHEMAS | TEXT_SCHEMAS

Getter = Callable[[Any], Any]


def records_table(records: Sequence[Record]) -> pa.Table:
    return _table(EVENTS, records, {"data": lambda record: data_of(record.line)})


def turns_table(turns: Sequence[Turn]) -> pa.Table:
    return _table(TURNS, turns, {"streams": lambda turn: len(turn.streams)})


def streams_table(turns: Sequence[Turn]) -> pa.Table:
    """Return a table of these turns' streams, oldest first."""

    def of_turn(name: str) -> Getter:
        return lambda stream: getattr(owners[id(stream)], name)

    def of_usage(name: str) -> Getter:
        return lambda stream: stream.usage and stream.usage.get(name)

    owners = {id(stream): turn for turn in turns for stream in turn.streams}
    streams = sorted((each for turn in turns for each in turn.streams), key=attrgetter("time"))
    getters = {name: of_turn(name) for name in _TURN_IDS}
    getters |= {name: of_usage(name) for name in _TOKENS}
    return _table(STREAMS, streams, {"stream": attrgetter("id"), **getters})


def text_table(schema: pa.Schema, rows: Sequence[tuple[Turn, dict[str, Any]]]) -> pa.Table:
    """Return a table of answers or tool calls. A column that a row lacks comes from its turn."""

    def getter(name: str) -> Getter:
        of_turn = attrgetter("time" if name == "t" else name)
        return lambda row: row[1][name] if name in row[1] else of_turn(row[0])

    return _table(schema, rows, {name: getter(name) for name in schema.names})


def _table(schema: pa.Schema, rows: Sequence[Any], special: Mapping[str, Getter]) -> pa.Table:
    getters = {name: attrgetter(name) for name in schema.names} | {"t": attrgetter("time")}
    columns = [
        _column(list(map(special.get(field.name, getters[field.name]), rows)), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except OverflowError:  # JSON has integers that 64 bits do not hold
        return pa.array([each if (each or 0) in _INT64 else None for each in values], kind)
