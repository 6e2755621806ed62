"""Turns and streams from a table of events of any size.

The readers hold every turn in memory until a log ends. So the events are written out again as
small logs of whole sessions, without the content that summaries do not need, and the readers
get one of those at a time.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import orjson

from sselog import format as fmt
from sselog.read.filters import Filters
from sselog.read.record import utc_text
from sselog.read.rows import Turn
from sselog.read.scan import Logs
from sselog.read.select import select_turns
from sselog.read.tables.engine import Engine, batches_of

TURNS_AT_ONCE = 10_000
_METADATA = ("turn_id", "ver", "pid", "cwd", "user_msg_hash")

# A served stream can begin in one session and go on in another. Both get all of it.
_SMALL_LOGS = """
    with
    homes as (
        select stream, list(distinct hash(sid) % {logs}) as logs,
            bool_or(event = '{stream_end}') as ended
        from {events} where stream is not null group by stream
    ),
    beginnings as (select filename, sid, min(t) as began from {events} group by all)
    select unnest(coalesce(logs, [hash(e.sid) % {logs}])) as log, hash(e.sid) % {logs} as home,
        e.*, began
    from {events} e left join homes using (stream) join beginnings using (filename, sid)
    where ended is not true or starts_with(event, 'turn.') or starts_with(event, '{reserved}')
    order by log, {order}
"""


def rebuilt_turns(engine: Engine, events: str, *, files_in_order: bool) -> Iterator[list[Turn]]:
    """The turns of a view of events, some sessions at a time."""
    turns = engine.number(f"select approx_count_distinct(hash(sid, run, turn_id)) from {events}")
    query = _SMALL_LOGS.format(
        events=events,
        logs=1 + turns // TURNS_AT_ONCE,
        order=("" if files_in_order else "began, ") + "e.filename, file_row_number",
        stream_end=fmt.STREAM_END,
        reserved=fmt.RESERVED_PREFIX,
    )
    batches = batches_of(engine.db.sql(query), 2048)
    rows = (row for batch in batches for row in batch.to_pylist())
    path = engine.new_path(".jsonl")
    for log, its_rows in groupby(rows, itemgetter("log")):
        at_home = set()
        with open(path, "wb") as file:
            for row in its_rows:
                file.write(_stored_line(row))
                if row["home"] == log:
                    at_home.add(row["sid"])
        yield [turn for turn in select_turns(Logs(path), Filters()) if turn.sid in at_home]


def _stored_line(row: dict[str, Any]) -> bytes:
    stored = {key: row.get(key) for key in fmt.KEYS}
    stored["t"] = _hashed_time(row) if row["event"] == fmt.USER_MESSAGE else row["t"]
    stored["line"] = fmt.line_of(row["data"])
    stored["metadata"] = {key: row[key] for key in _METADATA}
    return orjson.dumps(stored, option=orjson.OPT_APPEND_NEWLINE)


def _hashed_time(row: dict[str, Any]) -> str:
    """The hash covers `t` as it was spelled, and the readers tell prompts from echoes by it."""
    time: datetime = row["t"].astimezone(UTC)
    message = fmt.message_of(fmt.parse_json(row["data"]))
    for text in _spellings(time):
        if row["user_msg_hash"] == fmt.user_msg_hash(message, text, str(row["pid"]), row["sid"]):
            return text
    return time.isoformat()


def _spellings(time: datetime) -> Iterator[str]:
    yield utc_text(time)
    try:
        local = time.astimezone()
    except (OverflowError, ValueError):  # at the very end of the calendar
        local = time
    for precision in ("milliseconds", "microseconds", "seconds"):
        for moment in (local.replace(tzinfo=None), local, time):
            yield moment.isoformat(timespec=precision)
        yield time.isoformat(timespec=precision).replace("+00:00", "Z")
