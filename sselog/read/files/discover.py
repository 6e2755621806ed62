"""From the paths that a user gives to logs, and from a log to its files, oldest first.

Writers rotate, compress and delete the files meanwhile.
"""

import glob
import os
import re
import stat
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from sselog.errors import UnreadableLogError
from sselog.logfiles import compressed_path, rotated_files

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike] | None

STDIN = Path("-")

_CLOCK_SLACK = timedelta(minutes=1)
_PACKED = r"(?P<packed>\.(?:gz|bz2|xz|zst))?"
_LOGROTATE = r"(?:\.(?P<number>\d{1,6})|[-_.](?P<date>\d{4}[-_\d]{4,20}))" + _PACKED
_OWN_STAMP = r"\.\d{8}T\d{6}\.\d{6}Z"
_LOG_NAME = re.compile(r"[^.].*\.(?:jsonl|ndjson)(?:[-_.][-_\d]+)?" + _PACKED)


class Log(NamedTuple):
    """A file with its rotated siblings. The file itself may be absent just after a rotation."""

    path: Path
    named: bool = True  # by the user, and not just found in a folder
    only: frozenset[Path] | None = None  # the files of it that a glob chose


class Sibling(NamedTuple):
    """A rotated file."""

    path: Path
    stamp: datetime | None  # None for logrotate's, whose names do not last

    def ended(self) -> datetime:
        """Return when the file was rotated, or else when it was last written."""
        try:
            return self.stamp or datetime.fromtimestamp(self.path.stat().st_mtime, UTC)
        except (OSError, ValueError, OverflowError):
            return datetime.now(UTC)  # it is being compressed, so it is the newest

    def is_before(self, since: datetime | None) -> bool:
        """Return whether the file can hold no record from that time on."""
        return since is not None and since - self.ended() > _CLOCK_SLACK


def given_paths(paths: Paths) -> list[Path]:
    if paths is None:
        from sselog.settings import Settings

        return [Settings.load().path]
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if any(not os.fspath(path) or "\0" in os.fspath(path) for path in listed):
        raise UnreadableLogError("the log's path is empty or not valid")
    return [Path(os.path.expanduser(path)) for path in listed]


def find_logs(paths: list[Path], *, must_exist: bool = True) -> list[Log]:
    """Return the logs that these files, folders and globs stand for, each once."""
    logs: dict[str, Log] = {}
    for path in paths:
        found = _expand(path)
        if must_exist and not any(map(_exists, found)):
            raise UnreadableLogError(_why_nothing(path))
        for log in found:
            key = os.path.realpath(log.path)
            logs[key] = _merged(logs[key], log) if key in logs else log
    # A rotated file that was named beside its active file comes with that one.
    whole = {key for key, log in logs.items() if log.only is None}
    return [
        log
        for log in logs.values()
        if active_of(log.path) == log.path or os.path.realpath(active_of(log.path)) not in whole
    ]


def _merged(first: Log, again: Log) -> Log:
    """Combine two mentions of one log. If either stands for all of its files, the result does."""
    only = first.only | again.only if first.only and again.only else None
    return Log(first.path, first.named or again.named, only)


def siblings(log: Log) -> list[Sibling]:
    """Return the log's rotated files, oldest first: logrotate's, then sselog's own."""
    if log.path == STDIN or not log.path.name:
        return []
    theirs = re.compile(re.escape(log.path.name) + _LOGROTATE)
    try:
        names = sorted(os.listdir(log.path.parent))
        own = [Sibling(file.path, file.at) for file in rotated_files(log.path)]
    except OSError:  # a file can be readable in a folder that cannot be listed
        return []
    by_age: dict[tuple[str, int], Sibling] = {}
    for match in filter(None, map(theirs.fullmatch, names)):
        age = (match["date"] or "", -int(match["number"] or 0))
        by_age.setdefault(age, Sibling(log.path.with_name(match[0]), None))  # plain before packed
    found = [by_age[age] for age in sorted(by_age)]
    if found and own:
        found = sorted(found + own, key=lambda each: each._replace(stamp=None).ended())
    return [each for each in found or own if log.only is None or each.path in log.only]


class Snapshot(NamedTuple):
    """A log at one moment: each record written so far is in exactly one of these files."""

    rotated: list[Sibling]
    active: BufferedReader | None


def take_snapshot(log: Log) -> Snapshot:
    """List a log's files while no rotation is under way. The caller closes the active one."""
    while True:
        before = siblings(log)
        active = None if log.only else open_file(log.path)
        if siblings(log) == before:
            return Snapshot(before, active)
        if active:
            active.close()


def open_file(path: Path) -> BufferedReader | None:
    """Open a file to read, or return None if there is no such file."""
    try:
        return open(0, "rb", closefd=False) if path == STDIN else open(path, "rb")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UnreadableLogError(f"cannot read {path}: {error.strerror}") from None


def open_rotated(sibling: Sibling) -> BufferedReader | None:
    """Open a rotated file, which may have been compressed or deleted since it was listed."""
    return open_file(sibling.path) or open_file(compressed_path(sibling.path))


def is_pipe(path: Path) -> bool:
    """Return whether this input can be read only once."""
    try:
        return path == STDIN or not stat.S_ISREG(os.stat(path).st_mode)
    except OSError:
        return False


def size_of(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0


def _expand(path: Path) -> list[Log]:
    if os.path.isdir(path):
        return [Log(active, named=False) for active in _grouped(_log_files_under(path))]
    if os.path.lexists(path) or not glob.has_magic(str(path)):
        return [Log(path)]
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))
    logs = [log for folder in matches if folder.is_dir() for log in _expand(folder)]
    for active, files in _grouped(file for file in matches if not file.is_dir()).items():
        logs.append(Log(active, False, None if active in files else frozenset(files)))
    return logs


def _log_files_under(folder: Path) -> Iterable[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if _LOG_NAME.fullmatch(name))


def _grouped(files: Iterable[Path]) -> dict[Path, list[Path]]:
    groups: dict[Path, list[Path]] = {}
    for file in files:
        groups.setdefault(active_of(file), []).append(file)
    return groups


def active_of(file: Path) -> Path:
    """Return the active file of the log that a rotated file belongs to."""
    if own := re.fullmatch(rf"(.+){_OWN_STAMP}(\.[^.]+)??(?:\.gz)?", file.name):
        return file.with_name(own[1] + (own[2] or ""))
    theirs = re.fullmatch(rf"(.+\.[a-z]+){_LOGROTATE}", file.name)
    return file.with_name(theirs[1]) if theirs else file


def _exists(log: Log) -> bool:
    try:
        return log.path == STDIN or bool(os.stat(log.path))
    except (FileNotFoundError, NotADirectoryError):
        return bool(siblings(log))
    except OSError as error:
        raise UnreadableLogError(f"cannot read {log.path}: {error.strerror}") from None


def _why_nothing(path: Path) -> str:
    if os.path.isdir(path):
        return f"the folder {path} holds no *.jsonl file"
    if glob.has_magic(str(path)):
        return f"no file matches {path}"
    return f"there is no log at {path}"
