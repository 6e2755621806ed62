"""Reads the records of some groups, from the places that the index has for them."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import orjson

from sselog.read.files.blocks import blocks_within
from sselog.read.files.needles import Prefilter, id_needle
from sselog.read.files.redelivered import without_repeats
from sselog.read.files.scan import Listed, Logs, name_of
from sselog.read.index.files import IndexedFile, OutOfDateError, has_head_of, opened
from sselog.read.index.lines import WithoutDeltas
from sselog.read.index.scan import GroupKey, group_of
from sselog.read.record import Record, parse_line

Start = tuple[int, int]  # the file and the offset of a group's first line

# In a query, this stands for a list that is given as one parameter.
AMONG = "in (select value from json_each(?))"


def as_list(values: Iterable[object]) -> str:
    return orjson.dumps(list(values)).decode()


def with_linked_groups(db: sqlite3.Connection, group_ids: Collection[int]) -> set[int]:
    """Return these groups with all that must be built together with them.

    Those are the groups that share a stream or a rated prompt, and the rest of a session that is
    always built whole.
    """
    found, added = set(group_ids), set(group_ids)
    whole: set[str] = set()
    while added:
        ids = as_list(added)
        linked = db.execute(
            f"""select other.group_id from names as own join names as other using (name)
                where own.links and other.links and own.group_id {AMONG}""",
            [ids],
        ).fetchall()
        query = f"select distinct sid from groups join whole_sessions using (sid) where id {AMONG}"
        sids = {sid for (sid,) in db.execute(query, [ids])} - whole
        whole |= sids
        linked += db.execute(f"select id from groups where sid {AMONG}", [as_list(sids)])
        added = {group_id for (group_id,) in linked} - found
        found |= added
    return found


class Extents:
    """The places where some groups' records lie.

    It needs the index only while it is made, so its records can be read at any pace.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        logs: Logs,
        files: list[tuple[Listed, IndexedFile]],
        group_ids: Collection[int],
    ) -> None:
        self._logs, self._files, ids = logs, files, [as_list(group_ids)]
        self.ids_by_key: dict[GroupKey, int] = {
            (sid, run, turn_id): group_id
            for group_id, sid, run, turn_id in db.execute(
                f"select id, sid, run, turn_id from groups where id {AMONG}", ids
            )
        }
        self._ranges: defaultdict[int | None, list[tuple[int, int]]] = defaultdict(list)
        self.starts: dict[int, Start] = {}
        order = {row.id: place for place, (_, row) in enumerate(files)}
        query = f"select * from extents where group_id {AMONG} order by start"
        for group_id, file_id, start, end in db.execute(query, ids):
            if file_id not in order:  # Another reader has indexed it since we listed the files.
                raise OutOfDateError
            ranges = self._ranges[file_id]
            if ranges and start <= ranges[-1][1]:
                ranges[-1] = ranges[-1][0], max(end, ranges[-1][1])
            else:
                ranges.append((start, end))
            earliest = self.starts.get(group_id)
            if earliest is None or order[file_id] < order[earliest[0]]:
                self.starts[group_id] = file_id, start

    def records(self, skipping: WithoutDeltas | None = None) -> Iterator[Record]:
        """Yield them in the order of the logs."""
        if skipping:
            parsed = skipping.records_in(self._lines())
        else:
            lines = (line for lines in self._lines() for line in lines)
            parsed = (record for line in lines for record in parse_line(line)[0])
        return without_repeats(each for each in parsed if group_of(each) in self.ids_by_key)

    def _lines(self) -> Iterator[list[bytes]]:
        prefilter = Prefilter(id_needle(sid) for sid, _, _ in self.ids_by_key)
        for listed, row in self._files:
            if row.id not in self._ranges:
                continue
            with opened(self._logs, listed) as file:
                if not has_head_of(row, file, listed):  # logrotate has emptied it.
                    raise OutOfDateError
                for _, block in blocks_within(file, name_of(listed.path), self._ranges[row.id]):
                    yield prefilter.lines(block.text)
