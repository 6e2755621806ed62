"""Reads what is new in one file, and notes where each group's records lie."""

import os
import sqlite3
import zlib
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from io import BufferedReader, BytesIO

from sselog import format as fmt
from sselog.protocol.dialects.base import as_text
from sselog.read.files.blocks import LineBlock, blocks_within
from sselog.read.files.scan import Listed, LogFile, Logs, name_of
from sselog.read.index.files import (
    MARK_BYTES,
    IndexedFile,
    checksum_of,
    opened,
    signature_of,
    stored_name,
)
from sselog.read.index.lines import stamps_of
from sselog.read.index.rows import microseconds
from sselog.read.record import Record, parse_line

GroupKey = tuple[str, str, str]  # sid, run and turn id; the last two are "" for a whole session

ENDING_LENGTH = 8
_LONGEST_GAP = 2**18  # Reading past this many bytes is quicker than keeping another extent.
_BYTES_AT_ONCE = 64 * 2**20


def group_of(record: Record) -> GroupKey:
    """Return the group that a record is built with. Feedback goes with the turn that it rates."""
    if record.event == fmt.FEEDBACK and (rated := fmt.parse_turn_ref(record.payload.get("turn"))):
        return rated
    if record.run is None or record.turn_id is None:
        return record.sid, "", ""
    return record.sid, record.run, record.turn_id


@dataclass
class _Group:
    extents: list[list[int]] = field(default_factory=list)
    names: dict[tuple[str, str], bool] = field(default_factory=dict)  # and whether each links


def scan(
    db: sqlite3.Connection,
    logs: Logs,
    listed: Listed,
    row: IndexedFile,
    on_progress: Callable[[int], None],
) -> None:
    """Index a file from `row.length` onward. The caller has begun a transaction."""
    with opened(logs, listed) as file:
        row.name, row.signature = stored_name(listed), signature_of(os.fstat(file.fileno()))
        if row.id is None:
            row.id = db.execute("insert into files default values").lastrowid
        if row.length or logs.is_a_log(LogFile(listed.path, file, listed.named)):
            row.why_no_log = None
            _Scan(db, row).read(file, listed, on_progress)
        else:
            row.why_no_log = logs.not_logs[listed.path]
    db.execute("replace into files values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", astuple(row))


class _Scan:
    """One pass over the new part of a file, which stores the extents and names that it finds."""

    def __init__(self, db: sqlite3.Connection, row: IndexedFile) -> None:
        self._db, self._row = db, row
        self._groups: dict[GroupKey, _Group] = {}
        self._groups_by_stamp: dict[bytes, _Group] = {}

    def read(
        self, file: BufferedReader, listed: Listed, on_progress: Callable[[int], None]
    ) -> None:
        row, stored_up_to, last_bytes = self._row, self._row.length, b""
        row.is_cut_off = False
        for at, block in blocks_within(file, name_of(listed.path), [(row.length, 2**62)]):
            damaged = self._note_block(at, block)
            if block.text.endswith(b"\n"):
                row.length, row.damaged = at + block.size, row.damaged + damaged
                row.checksum, last_bytes = zlib.crc32(block.text, row.checksum), block.text
            elif block.text or block.problem:  # A writer may be in the middle of it.
                row.is_cut_off |= bool(damaged)
            if at - stored_up_to > _BYTES_AT_ONCE:
                self._store()
                stored_up_to = at
            on_progress(file.tell())
        self._store()
        row.head = checksum_of(file, listed, 0, min(MARK_BYTES, row.length))
        if len(last_bytes) >= MARK_BYTES:
            row.tail = zlib.crc32(last_bytes[-MARK_BYTES:])
        elif last_bytes:
            row.tail = checksum_of(file, listed, row.length - MARK_BYTES, row.length)

    def _note_block(self, at: int, block: LineBlock) -> int:
        """Return how many of its lines are damaged."""
        if block.problem:
            return 1
        lines, damaged = BytesIO(block.text).readlines(), 0
        end, known, extended = at + len(block.text), self._groups_by_stamp, set()
        for line, stamp in zip(lines, stamps_of(lines), strict=True):
            if stamp in known and stamp not in extended:
                _extend(known[stamp], at, end)
                extended.add(stamp)
            elif stamp not in known:
                records, problem = parse_line(line)
                damaged += problem is not None
                for record in records:
                    group = self._note_record(record)
                    _extend(group, at, end)
                    if stamp:
                        known[stamp] = group
            at += len(line)
        return damaged

    def _note_record(self, record: Record) -> _Group:
        key = group_of(record)
        if key not in self._groups:
            self._groups[key] = _Group()
        names = self._groups[key].names
        if record.event != fmt.REQUEST_PARTS:  # Its sid is no session's.
            names[key[0], "session"] = False
        if record.stream:
            names[record.stream, "stream"] = True
        if record.user_msg_hash:
            name = (record.user_msg_hash, "hash")
            names[name] = names.get(name, False) or record.event == fmt.USER_MESSAGE
        if record.event == fmt.FEEDBACK and (rated := as_text(record.payload.get("user_msg_hash"))):
            names[rated, "rated"] = True
        elif record.event in (fmt.SESSION_START, fmt.SESSION_END):
            self._note_run(record)
        return self._groups[key]

    def _note_run(self, record: Record) -> None:
        is_start = record.event == fmt.SESSION_START
        host = as_text(record.payload.get("host")) if is_start else None
        self._db.execute(
            """insert into runs values (?, ?, ?, ?) on conflict do update
               set host = coalesce(excluded.host, host), ended = coalesce(excluded.ended, ended)""",
            (record.sid, record.run or "", host, None if is_start else microseconds(record.time)),
        )
        if is_start:  # With `since`, its later turns may have been summed up without their host.
            self._db.execute(
                "delete from shares where id in (select id from turns where sid = ? and run = ?)",
                (record.sid, record.run or ""),
            )

    def _store(self) -> None:
        db, extents, names = self._db, [], []
        for key, group in self._groups.items():
            if key[0] == fmt.REQUEST_PARTS:
                continue
            (group_id,) = db.execute(
                """insert into groups values (null, ?, ?, ?, true)
                   on conflict do update set is_stale = true returning id""",
                key,
            ).fetchone()
            extents += [(group_id, self._row.id, start, end) for start, end in group.extents]
            for (name, kind), links in group.names.items():
                names.append((name, group_id, kind, links, name[::-1][:ENDING_LENGTH]))
        db.executemany("replace into extents values (?, ?, ?, ?)", extents)
        db.executemany(
            """insert into names values (?, ?, ?, ?, ?)
               on conflict do update set links = links or excluded.links""",
            names,
        )
        self._groups, self._groups_by_stamp = {}, {}


def _extend(group: _Group, start: int, end: int) -> None:
    """Make a group's extents cover the bytes from one of its lines to the end of that block."""
    if group.extents and start - group.extents[-1][1] <= _LONGEST_GAP:
        group.extents[-1][1] = end
    else:
        group.extents.append([start, end])
