"""Finds the place for the index of some logs, opens it, and defines its tables."""

import glob
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from random import randrange

from sselog.logfiles import delete_index, index_path
from sselog.read.files.scan import Logs
from sselog.read.turns.totals import Share

_LONGEST_WAIT = 120  # seconds, for another reader that is indexing one file

# Times are microseconds since 1970. Offsets count in a file's text, as `file_blocks` gives it.
_SCHEMA = """
    create table files (
        id integer primary key, name text, signature text, head integer, tail integer,
        length integer, checksum integer, damaged integer, is_cut_off integer, why_no_log text
    );
    create table groups (
        id integer primary key, sid text, run text, turn_id text, is_stale integer,
        unique (sid, run, turn_id)
    );
    create index stale_groups on groups (id) where is_stale;
    create table extents (
        group_id integer, file_id integer, start integer, end integer,
        primary key (group_id, file_id, start)
    ) without rowid;

    -- Sessions' ids, hashes and streams' ids. Groups that share a linking name are built together.
    create table names (
        name text, group_id integer, kind text, links integer, ending text,
        primary key (name, group_id, kind)
    ) without rowid;
    create index names_by_ending on names (ending);
    create index names_by_group on names (group_id) where links;

    -- The sessions whose rows depend on their earlier turns, and so are always built whole.
    create table whole_sessions (sid text primary key) without rowid;
    create table runs (
        sid text, run text, host text, ended integer, primary key (sid, run)
    ) without rowid;

    create table turns (
        id integer primary key autoincrement, group_id integer, sid text, run text, turn_id text,
        time integer, file_id integer, start integer, last integer, prompted integer,
        place integer, lacks_past integer, origins blob
    );
    create index turns_by_time on turns (time);
    create index turns_by_last on turns (last);
    create index turns_by_group on turns (group_id);
    create index turns_by_run on turns (sid, run);
    create table rows (id integer primary key, row blob);

    -- These are filled when a question first needs them.
    create table shares (
        id integer primary key, priced_with integer, time integer, sid text, host text, cwd text,
        ver text, tags text, {shares}
    );
    create index shares_by_time on shares (time);
    create table listed (id integer primary key, priced_with integer, json text);
    create table texts (id integer primary key, text blob);
    create virtual table trigrams using fts5 (
        text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1'
    );
"""


def path_for(logs: Logs) -> Path | None:
    """Return where these logs' index is kept, or None if it can only be a temporary one."""
    if logs.is_piped:
        return None
    given = [Path(os.path.realpath(path)) for path in logs.paths]
    homes = [_folder_around(path) for path in given]
    home = min(homes, key=lambda folder: len(folder.parts))
    if not (all(each.is_relative_to(home) for each in homes) and _is_writable(home)):
        return None
    # `prune` looks for indexes only in the folders above a file, and not above links to it.
    if not all(Path(os.path.realpath(log.path)).is_relative_to(home) for log in logs.logs):
        return None
    if len(given) == 1 and given[0].parent == home and not glob.has_magic(given[0].name):
        return index_path(home, given[0].name)
    return index_path(home, None, "\n".join(str(path.relative_to(home)) for path in given))


def _folder_around(path: Path) -> Path:
    """Return the nearest real folder of a path, which may be a glob."""
    if path.is_dir():
        return path
    if path.parent.is_dir():
        return path.parent
    return Path(*takewhile(lambda part: not glob.has_magic(part), path.parent.parts))


def _is_writable(folder: Path) -> bool:
    """Return whether an index may go here. Even root leaves a read-only folder alone."""
    return os.access(folder, os.W_OK) and bool(folder.stat().st_mode & 0o222)


def connect(path: Path | None) -> sqlite3.Connection:
    """Open the index, and make it anew if it is missing or was made by other code."""
    db = _open(path)
    try:
        version = _version_of(db) or _create_tables(db)
    except BaseException:
        db.close()
        raise
    if path and version != _version():
        db.close()
        delete_index(path)
        return connect(path)
    return db


def _version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("pragma user_version").fetchone()[0])


def _create_tables(db: sqlite3.Connection) -> int:
    with writing(db):
        if not _version_of(db):  # Another reader may have come first.
            for statement in _SCHEMA.format(shares=", ".join(Share._fields)).split(";"):
                db.execute(statement)
            db.execute(f"pragma user_version = {_version()}")
            # By this number, a page that is open notices that the index has been replaced.
            db.execute(f"pragma application_id = {randrange(2**31)}")
    return _version_of(db)


def _open(path: Path | None) -> sqlite3.Connection:
    if path:  # SQLite gives its other files this mode too.
        with suppress(OSError):  # SQLite will then say what is wrong.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY | os.O_EXCL, 0o600))
    # If it has just been deleted, SQLite must not make one that everybody can read.
    uri = f"{path.as_uri()}?mode=rw" if path else ""
    db = sqlite3.connect(
        uri, _LONGEST_WAIT, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        db.execute("pragma journal_mode = wal")
        db.execute("pragma synchronous = normal")
        db.execute("pragma trusted_schema = off")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """Hold the write lock for one transaction, so that a killed reader changes nothing."""
    db.execute("begin immediate")
    with db:
        yield


@contextmanager
def filled(
    db: sqlite3.Connection, is_full: Callable[[], bool], fill: Callable[[], None]
) -> Iterator[None]:
    """Fill a table if need be, and keep it full for the body's queries.

    Another reader empties a turn's rows in `shares`, `listed` and `texts` when it builds that turn
    again. So the check, the filling and the queries share one transaction.
    """
    db.execute("begin")
    with db:
        if is_full():
            yield
            return
    with writing(db):
        fill()
        yield


@cache
def _version() -> int:
    """Return a number that changes with any code that rows depend on, and with the time zone."""
    package = Path(__file__).parents[2]
    checksum = zlib.crc32(repr((time.tzname, time.timezone)).encode())
    for folder in ("read", "protocol", "credentials", "web"):
        for source in sorted((package / folder).rglob("*.py")):
            checksum = zlib.crc32(source.read_bytes(), checksum)
    return checksum % (2**31 - 1) + 1
