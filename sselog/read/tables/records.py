"""Records from the rows of a table of events, so that turns can be built from an export."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC
from functools import partial
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

import pyarrow.parquet as pq

from sselog import format as fmt
from sselog.read.record import Record, utc_text
from sselog.read.tables.columns import EVENTS
from sselog.read.tables.engine import Engine, rows_of
from sselog.read.tables.older_exports import completed_group

# Which rows, in what order. The data stays out of it: DuckDB cannot sort very long strings in
# little memory. Older events can have been exported later, so where a session's next file has an
# earlier name, it is read in a further pass over the files.
_ROWS = f"""
    with
    beginnings as (select filename, sid, min(t) as began from {{events}} group by filename, sid),
    steps as (
        select *, filename < lag(filename) over (partition by sid order by began, filename) as back
        from beginnings
    ),
    passes as (
        select filename, sid,
            count(*) filter (back) over (partition by sid order by began, filename) as pass
        from steps
    ),
    ends as (
        select distinct stream, true as ended from {{events}}
        where event = '{fmt.STREAM_END}' and not regexp_matches(data, '"outcome": ?"error"')
    )
    select filename, file_row_number
    from {{events}} left join ends using (stream) join passes using (filename, sid)
    where {{deltas}} or ended is null
        or starts_with(event, 'turn.') or starts_with(event, '{fmt.RESERVED_PREFIX}')
    order by pass, filename, file_row_number
"""


def records_for_turns(engine: Engine, events: str, *, deltas: bool = False) -> Iterator[Record]:
    """Yield a view's records, each session's in order. Summed-up deltas come only if asked for."""
    wanted = rows_of(engine.db.sql(_ROWS.format(events=events, deltas=deltas)), 2**14)
    for name, in_file in groupby(wanted, itemgetter(0)):
        with pq.ParquetFile(name) as file:
            sizes = (file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))
            starts = [0, *accumulate(sizes)]
            for after, rows in groupby(map(itemgetter(1), in_file), partial(bisect_right, starts)):
                group = completed_group(file, after - 1, EVENTS)
                taken = group.take([row - starts[after - 1] for row in rows])
                yield from map(_record, taken.to_pylist())


def _record(row: dict[str, Any]) -> Record:
    time, line = row.pop("t").astimezone(UTC), fmt.line_of(row.pop("data"))
    return Record(t=utc_text(time), time=time, line=line, raw=b"", **row)
