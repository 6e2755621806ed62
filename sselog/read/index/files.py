"""Which listed file is which indexed one.

A name says nothing, since logs are rotated, compressed, copied and moved. A file is an indexed one
if its text begins with all that was read of that one.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedReader

from sselog.format import well_formed
from sselog.read.files.blocks import blocks_within
from sselog.read.files.scan import Listed, Logs, name_of

MARK_BYTES = 256


class OutOfDateError(Exception):
    """A file has been renamed or replaced since it was listed."""


class TextHasGoneError(Exception):
    """Something that is in the index is no longer in the files."""


@dataclass
class IndexedFile:
    """A row of `files`."""

    id: int | None = None
    name: str = ""
    signature: str = ""  # of the file when it was last read to its end
    head: int = 0  # the checksums of the first and the last bytes that were read
    tail: int = 0
    length: int = 0  # of the whole lines that were read
    checksum: int = 0  # of all of those
    damaged: int = 0
    is_cut_off: bool = False  # what follows them is no record
    why_no_log: str | None = None


def signature_of(stat: os.stat_result) -> str:
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}"


def stored_name(listed: Listed) -> str:
    """Return a file's name as Unicode, which is all that SQLite takes."""
    return well_formed(listed.path.name)


@contextmanager
def opened(logs: Logs, listed: Listed) -> Iterator[BufferedReader]:
    file = logs.open(listed)
    if file is None:
        raise OutOfDateError
    with file:
        yield file


def indexed_files(db: sqlite3.Connection) -> list[IndexedFile]:
    return [IndexedFile(*row) for row in db.execute("select * from files order by id")]


def identify(
    db: sqlite3.Connection, rows: list[IndexedFile], logs: Logs, listing: list[Listed]
) -> list[IndexedFile | None]:
    """Return the indexed file for each listed one, or None for one that is new."""
    by_signature = {row.signature: row for row in rows}
    found = [by_signature.pop(signature_of(listed.stat), None) for listed in listing]
    unchanged = {row.id for row in found if row}
    for row in rows:
        if row.id in unchanged:
            continue
        # It is most likely to have its old name, or else to be among the newest.
        free = [at for at in reversed(range(len(listing))) if found[at] is None]
        free.sort(key=lambda at: stored_name(listing[at]) != row.name)
        at = next((at for at in free if _goes_on_from(db, row, logs, listing[at])), None)
        if at is not None:
            found[at] = row
        elif row.length or row.is_cut_off or _has_extents(db, row):
            raise TextHasGoneError
    return found


def _has_extents(db: sqlite3.Connection, row: IndexedFile) -> bool:
    return db.execute("select 1 from extents where file_id = ?", [row.id]).fetchone() is not None


def _ends_in_a_record(db: sqlite3.Connection, row: IndexedFile) -> bool:
    """Whether a last line that has no ending was indexed."""
    query = "select 1 from extents where file_id = ? and end > ?"
    return db.execute(query, [row.id, row.length]).fetchone() is not None


def _goes_on_from(db: sqlite3.Connection, row: IndexedFile, logs: Logs, listed: Listed) -> bool:
    """Return whether a listed file still begins with all that was indexed as this row."""
    inode, size, _ = map(int, row.signature.split())
    has_grown = inode == listed.stat.st_ino and size < listed.stat.st_size
    if not row.length:
        return has_grown
    with opened(logs, listed) as file:
        if not has_head_of(row, file, listed):
            return False
        if has_grown:  # Reading all of it again would make each append cost as much as the file.
            return checksum_of(file, listed, row.length - MARK_BYTES, row.length) == row.tail
        is_the_same = checksum_of(file, listed, 0, row.length) == row.checksum
        return is_the_same and not _ends_in_a_record(db, row)  # No checksum covers that one.


def has_head_of(row: IndexedFile, file: BufferedReader, listed: Listed) -> bool:
    return checksum_of(file, listed, 0, min(MARK_BYTES, row.length)) == row.head


def checksum_of(file: BufferedReader, listed: Listed, start: int, end: int) -> int:
    checksum = 0
    for _, block in blocks_within(file, name_of(listed.path), [(max(0, start), end)]):
        checksum = zlib.crc32(block.text, checksum)
    return checksum
