"""Turns and streams from a table of events of any size.

The readers hold every turn in memory until a log ends. So the events are written out again as
small logs of whole sessions, without the content that summaries do not need, and the readers
get one of those at a time.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

import orjson
import pyarrow.parquet as pq

from sselog import format as fmt
from sselog.read.files import size_of
from sselog.read.filters import Filters
from sselog.read.record import utc_text
from sselog.read.rows import Turn
from sselog.read.scan import Logs, Progress
from sselog.read.select import select_turns
from sselog.read.tables.columns import EVENTS
from sselog.read.tables.engine import Engine, rows_of

Row = dict[str, Any]
Route = tuple[str, int, int, int]  # a file, a row of it, a small log, and its session's own log

TURNS_AT_ONCE = 10_000
_METADATA = ("turn_id", "ver", "pid", "cwd", "user_msg_hash")

# Which rows go to which small log, in what order. The data stays out of it: DuckDB cannot sort
# very long strings in little memory.
# - A served stream can begin in one session and go on in another. Both get all of it.
# - Where a session's next file has an earlier name, it is read in a further pass over the files.
_ROUTES = """
    with
    homes as (
        select stream, list(distinct hash(sid) % {logs}) as logs,
            bool_or(event = '{stream_end}') as ended
        from {events} where stream is not null group by stream
    ),
    beginnings as (select filename, sid, {began} as began from {events} group by filename, sid),
    steps as (
        select *, filename < lag(filename) over (partition by sid order by began, filename) as back
        from beginnings
    ),
    passes as (
        select filename, sid,
            count(*) filter (back) over (partition by sid order by began, filename) as pass
        from steps
    )
    select filename, file_row_number,
        unnest(coalesce(logs, [hash(sid) % {logs}])) as log, hash(sid) % {logs} as home
    from {events} left join homes using (stream) join passes using (filename, sid)
    where ended is not true or starts_with(event, 'turn.') or starts_with(event, '{reserved}')
    order by pass, filename, file_row_number
"""


def rebuilt_turns(
    engine: Engine, events: str, progress: Progress | None, *, files_in_order: bool
) -> Iterator[list[Turn]]:
    """The turns of a view of events, some sessions at a time."""
    turns = engine.number(f"select approx_count_distinct(hash(sid, run, turn_id)) from {events}")
    paths = [engine.new_path(".jsonl") for _ in range(1 + turns // TURNS_AT_ONCE)]
    query = _ROUTES.format(
        events=events,
        logs=len(paths),
        began="0" if files_in_order else "min(t)",
        stream_end=fmt.STREAM_END,
        reserved=fmt.RESERVED_PREFIX,
    )
    guests: set[tuple[int, str]] = set()
    for routes, rows in _routed_rows(rows_of(engine.db.sql(query), 2**14)):
        lines: defaultdict[int, list[bytes]] = defaultdict(list)
        for (_, _, log, home), row in zip(routes, rows, strict=True):
            lines[log].append(_stored_line(row))
            if log != home:
                guests.add((log, row["sid"]))
        for log, its_lines in lines.items():
            with open(paths[log], "ab") as file:
                file.writelines(its_lines)
    done = list(accumulate(map(size_of, paths)))
    for log, path in enumerate(paths):
        if path.exists():
            if progress:
                progress(done[log] - size_of(path), done[-1])
            found = select_turns(Logs(path), Filters())
            path.unlink()
            yield [turn for turn in found if (log, turn.sid) not in guests]


def _routed_rows(all_routes: Iterable[Route]) -> Iterator[tuple[list[Route], list[Row]]]:
    """Routes with the rows that they are for, one row group at a time."""
    for name, routes in groupby(all_routes, itemgetter(0)):
        with pq.ParquetFile(name) as file:
            sizes = (file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))
            starts = [0, *accumulate(sizes)]
            for after, found in groupby(routes, partial(_group_after, starts)):
                some, group = list(found), file.read_row_group(after - 1, EVENTS.names)
                yield some, group.take([route[1] - starts[after - 1] for route in some]).to_pylist()


def _group_after(starts: list[int], route: Route) -> int:
    return bisect_right(starts, route[1])


def _stored_line(row: Row) -> bytes:
    stored = {key: row.get(key) for key in fmt.KEYS}
    if row["event"] == fmt.USER_MESSAGE and row["user_msg_hash"]:
        stored["t"] = _hashed_time(row)
    stored["line"] = fmt.line_of(row["data"])
    stored["metadata"] = {key: row[key] for key in _METADATA}
    return orjson.dumps(stored, option=orjson.OPT_APPEND_NEWLINE)


def _hashed_time(row: Row) -> str:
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
