"""The columns of the three tables, and their values for the readers' records and rows."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa

from sselog.format import data_of
from sselog.read.record import Record
from sselog.read.turns.model import TOKEN_KEYS, Turn

TEXT, INTEGER, REAL = pa.large_string(), pa.int64(), pa.float64()
TIME = pa.timestamp("us", "UTC")

_INT64 = range(-(2**63), 2**63)
_TURN_IDS = {"sid": TEXT, "run": TEXT, "turn_id": TEXT, "user_msg_hash": TEXT, "pid": INTEGER}
_TIMING = dict.fromkeys(("first_token_ms", "max_gap_ms", "duration_ms"), REAL)
_TOKENS = dict.fromkeys(TOKEN_KEYS, INTEGER)

# New columns go last. `earlier` adds them to the files of earlier releases.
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
    "unpriced_reason": TEXT, "cache_share": REAL, "streamed": pa.bool_(),
})  # fmt: skip
TURNS = pa.schema({
    "t": TIME, **_TURN_IDS, "cwd": TEXT, "ver": TEXT, "prompt": TEXT, "model": TEXT,
    "outcome": TEXT, "error": TEXT, "stop_reason": TEXT, "retries": INTEGER, "dropped": INTEGER,
    **_TIMING, **_TOKENS, "cost": REAL, "streams": INTEGER, "cost_source": TEXT,
    "unpriced_calls": INTEGER, "unpriced_reason": TEXT, "cache_share": REAL,
})  # fmt: skip
SCHEMAS = {"events": EVENTS, "streams": STREAMS, "turns": TURNS}

Getter = Callable[[Any], Any]


def records_table(records: Sequence[Record]) -> pa.Table:
    return _table(EVENTS, records, {"data": lambda record: data_of(record.line)})


def turns_table(turns: Sequence[Turn]) -> pa.Table:
    return _table(TURNS, turns, {"streams": lambda turn: len(turn.streams)})


def streams_table(turns: Sequence[Turn]) -> pa.Table:
    """The streams of these turns, oldest first."""

    def of_turn(name: str) -> Getter:
        return lambda stream: getattr(owners[id(stream)], name)

    def of_usage(name: str) -> Getter:
        return lambda stream: stream.usage and stream.usage.get(name)

    owners = {id(stream): turn for turn in turns for stream in turn.streams}
    streams = sorted((each for turn in turns for each in turn.streams), key=attrgetter("time"))
    getters = {name: of_turn(name) for name in _TURN_IDS}
    getters |= {name: of_usage(name) for name in _TOKENS}
    return _table(STREAMS, streams, {"stream": attrgetter("id"), **getters})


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
