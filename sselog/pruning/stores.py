"""Finds the logs and exports that `prune` works on, and the sessions that are in them."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from sselog.errors import SselogError, UnreadableLogError
from sselog.format import REQUEST_PARTS, parse_json
from sselog.pruning.logs import StoredLog
from sselog.read.files.discover import Paths, find_logs, given_paths
from sselog.read.files.scan import Logs
from sselog.sink.erase import STRING_VALUE
from sselog.sink.rewrite import Edit, lines_of, reading

_SID = re.compile(rb'"sid"' + STRING_VALUE)


class Store(Protocol):
    """A log or an export."""

    path: Path

    def locked(self) -> AbstractContextManager[None]: ...

    def reading(self) -> Logs: ...

    def files(self) -> Iterator[Path]:
        """Yield files whose lines are its records. One may be gone by the time it is opened."""

    def rewrite(
        self, new_edit: Callable[[], Edit], dry_run: bool
    ) -> Iterator[tuple[Path, Edit]]: ...


def find_stores(paths: Paths) -> list[Store]:
    """Return each log that the readers would read there, and each export in those folders."""
    given = given_paths(paths)
    exports = {path: list(_exports_under(path)) for path in given}
    # This raises for a path that holds neither an export nor a log, and names it.
    find_logs([path for path in given if not exports[path]])
    stores: list[Store] = []
    for log in find_logs(given, must_exist=False):
        stored = StoredLog(log)
        if log.named or stored.has_records():
            stores.append(stored)
    folders = {folder.resolve() for found in exports.values() for folder in found}
    stores += map(_export_at, sorted(folders))
    if not stores:
        raise UnreadableLogError(f"there is no log at {', '.join(map(str, given))}")
    return stores


def sessions_in(store: Store) -> set[str]:
    """Return the ids in a store's raw lines, so that a session of damaged lines counts too.

    Raise if a file is damaged, or packed in a way that cannot be written.
    """
    return set().union(*map(_sessions_in_file, store.files()))


def refuse_unless_rewritable(store: Store) -> None:
    """Read each file to its end, so that one which cannot be rewritten raises before any edit."""
    sessions_in(store)


def _sessions_in_file(path: Path) -> set[str]:
    quoted: set[bytes] = set()
    try:
        with reading(path) as file:
            for line in lines_of(file, path):
                quoted.update(_SID.findall(line))
    except FileNotFoundError:  # It was rotated just now.
        pass
    return {parse_json(sid, "") for sid in quoted} - {REQUEST_PARTS}


def _exports_under(path: Path) -> Iterator[Path]:
    tops = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)
    for top in tops:
        for parent, folders, _ in os.walk(top):
            folders[:] = [name for name in folders if not name.startswith(".")]
            if "events" in folders and any(Path(parent).glob("events/day=*/*.parquet")):
                yield Path(parent)


def _export_at(folder: Path) -> Store:
    try:
        from sselog.pruning.exports import StoredExport
    except ImportError:
        needed = "pip install 'sselog[query]'"
        raise SselogError(f"{folder} is an export, and pruning it needs `{needed}`") from None
    return StoredExport(folder)
