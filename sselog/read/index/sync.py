"""Brings the index up to date, and asks it questions whatever happens to it or to the files."""

import os
import sqlite3
import zlib
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import orjson

from sselog.errors import UnreadableLogError
from sselog.logfiles import delete_index
from sselog.read.files.scan import Listed, Logs, name_of
from sselog.read.index.database import connect, path_for, writing
from sselog.read.index.extents import Extents, with_linked_groups
from sselog.read.index.files import (
    IndexedFile,
    OutOfDateError,
    TextHasGoneError,
    identify,
    indexed_files,
    signature_of,
)
from sselog.read.index.rebuild import rebuild
from sselog.read.index.scan import scan

Answer = TypeVar("Answer")

GROUPS_AT_ONCE = 2000
MOST_TRIES = 20
KEEPS_CHANGING = "the log's files keep changing while they are read; try again"
_TRIES_ON_DISK = 3
_DAMAGE = (sqlite3.DatabaseError, orjson.JSONDecodeError, zlib.error)

_indexes: WeakKeyDictionary[Logs, "Index"] = WeakKeyDictionary()


class _OvertakenError(Exception):
    """Another reader has indexed a file since we looked."""


def index_of(logs: Logs) -> "Index":
    """Return the one index that serves these logs until they are closed."""
    if logs not in _indexes:
        _indexes[logs] = Index(logs)
        logs.at_exit.callback(lambda: _indexes.pop(logs).close())
    return _indexes[logs]


class Index:
    """The index of some logs, which is brought up to date before each question.

    `ask` is the way in. It starts again if another reader, a rotation or an erasure gets in
    between, and replaces an index that is damaged. A question can call `update` to have older files
    read too.
    """

    def __init__(self, logs: Logs) -> None:
        self.logs, self._path = logs, path_for(logs)
        self._db: sqlite3.Connection | None = None
        self._rows: list[IndexedFile] = []
        self._listing: list[Listed] = []
        self._files: list[tuple[Listed, IndexedFile]] = []
        self._places: dict[int | None, int] = {}  # of the files in the listing, by their ids
        self.unread: list[Listed] = []  # those that were too old to be read, newest first
        self.skips_files = False  # whether the last question's `since` skipped any

    @property
    def db(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = connect(self._path)
            # Turns of one millisecond keep the log's order, which only the listing knows.
            self._db.create_function("place_of", 1, self._places.get)
        return self._db

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    def ask(self, question: Callable[["Index"], Answer], since: datetime | None = None) -> Answer:
        """Read the files that end after `since`, and then answer."""
        tries = faults = 0
        while tries < MOST_TRIES:
            try:
                self.update(since)
                self.skips_files = any(each.is_before(since) for each in self._listing)
                return question(self)
            except _OvertakenError:
                continue
            except OutOfDateError:
                pass
            except TextHasGoneError:
                self._start_over()
            except _DAMAGE as error:
                if self._path is None:
                    raise UnreadableLogError(f"cannot index the log: {error}") from None
                faults += 1
                self._start_over(keeps_a_file=faults < _TRIES_ON_DISK)
            tries += 1
        raise UnreadableLogError(KEEPS_CHANGING)

    def update(self, since: datetime | None) -> None:
        """Index what is new in the files that end after `since`, and build the changed turns."""
        pairs = self._identify()
        unread = [listed for listed, row in pairs if row is None and listed.is_before(since)]
        self.unread = sorted(unread, key=Listed.ended, reverse=True)
        changed = [
            (listed, replace(row) if row else IndexedFile())
            for listed, row in pairs
            if listed not in unread and (row is None or row.signature != signature_of(listed.stat))
        ]
        self._scan(sorted(changed, key=lambda pair: pair[0].ended(), reverse=True))
        if changed:
            self._identify()
        self._rebuild_stale_groups()
        if changed:
            self._identify()  # `prune` may have erased what we have just stored.
        self._report_damage(since)

    def read_back_to_a_turn(self) -> None:
        """Read no more of the older files than it takes to have some turn."""
        while self.unread and not self.db.execute("select 1 from turns").fetchone():
            self.update(self.unread[0].ended())

    def extents_of(self, group_ids: Collection[int]) -> Extents:
        """Return those of the groups, and of all that have to be built with them."""
        return Extents(self.db, self.logs, self._files, with_linked_groups(self.db, group_ids))

    def show_progress(self, done: int, total: int) -> None:
        if self.logs.progress and total:
            self.logs.progress(done, total)

    def _identify(self) -> list[tuple[Listed, IndexedFile | None]]:
        """List the files again, and pair each with its row in the index, if it has one."""
        self._rows = indexed_files(self.db)  # first, so that none is newer than the listing
        self._listing = self.logs.listing()
        found = identify(self.db, self._rows, self.logs, self._listing)
        pairs = list(zip(self._listing, found, strict=True))
        self._files = [(listed, row) for listed, row in pairs if row]
        self._places.update((row.id, place) for place, (_, row) in enumerate(self._files))
        return pairs

    def _scan(self, changed: list[tuple[Listed, IndexedFile]]) -> None:
        done, total = 0, 2 * sum(listed.stat.st_size for listed, _ in changed)  # Building follows.
        for listed, row in changed:
            with writing(self.db):
                if indexed_files(self.db) != self._rows:
                    raise _OvertakenError
                scan(self.db, self.logs, listed, row, partial(self._show_scan, done, total))
                self._rows = indexed_files(self.db)
            done += listed.stat.st_size

    def _show_scan(self, done: int, total: int, offset: int) -> None:
        self.show_progress(done + offset, total)

    def _rebuild_stale_groups(self) -> None:
        count = "select count(*) from groups where is_stale"
        total = left = self.db.execute(count).fetchone()[0]
        while left:
            with writing(self.db):
                some = self.db.execute(
                    "select id from groups where is_stale limit ?", [GROUPS_AT_ONCE]
                )
                rebuild(self.db, self.extents_of([group_id for (group_id,) in some]))
            left = self.db.execute(count).fetchone()[0]
            self.show_progress(max(total, 2 * total - left), 2 * total)

    def _report_damage(self, since: datetime | None) -> None:
        for listed, row in self._files:
            if listed.is_before(since):
                continue
            if row.why_no_log and listed.named:
                raise UnreadableLogError(f"cannot read {name_of(listed.path)}: {row.why_no_log}")
            if row.why_no_log:
                self.logs.not_logs[listed.path] = row.why_no_log
            self.logs.note_damage(listed.path, row.damaged + row.is_cut_off)

    def _start_over(self, *, keeps_a_file: bool = True) -> None:
        """Delete the index. Without `keeps_a_file`, the next one is only temporary."""
        self.close()
        try:
            if self._path and os.path.lexists(self._path):
                delete_index(self._path)
        except OSError:  # It is somebody else's.
            keeps_a_file = False
        if not keeps_a_file:
            self._path = None
