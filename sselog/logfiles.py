"""How a log's rotated files and its index are named.

``sse_lines.jsonl`` becomes ``sse_lines.20261225T091403.256789Z.jsonl``, and then that name
plus ``.gz``. The stamp is the UTC time of the rotation, so names sort oldest first, with the
active file last.
"""

import glob
import os
import re
import zlib
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

DEFAULT_NAME = "sse_lines.jsonl"
_INDEX, _SEVERAL = ".sselog-index", "several"
_STAMP = "%Y%m%dT%H%M%S.%fZ"


class Rotated(NamedTuple):
    at: datetime
    path: Path


def active_file(log: Path) -> Path:
    """Return the file that writers append to, given that file, a link to it, or its folder."""
    path = Path(os.path.realpath(log))
    return path / DEFAULT_NAME if path.is_dir() else path


def rotated_files(log: Path) -> list[Rotated]:
    """Return this log's own rotated files, oldest first.

    Both forms of a file exist for a moment while it is compressed, or after a crash in that moment.
    They hold the same records, and only the plain one is listed.
    """
    own = re.compile(
        rf"{re.escape(log.stem)}\.(\d{{8}}T\d{{6}}\.\d{{6}}Z){re.escape(log.suffix)}(\.gz)?"
    )
    try:
        names = sorted(os.listdir(log.parent))
    except FileNotFoundError:
        return []
    found: dict[datetime, Path] = {}
    for match in filter(None, map(own.fullmatch, names)):
        try:
            found.setdefault(datetime.fromisoformat(match[1]), log.with_name(match[0]))
        except ValueError:
            continue
    return [Rotated(*item) for item in found.items()]


def next_rotated_path(log: Path) -> Path:
    """Return a name that sorts after every earlier one, even if the clock has been set back."""
    at = datetime.now(UTC)
    if earlier := rotated_files(log):
        at = max(at, earlier[-1].at + timedelta(microseconds=1))
    return log.with_name(f"{log.stem}.{at.strftime(_STAMP)}{log.suffix}")


def compressed_path(rotated: Path) -> Path:
    return rotated.with_name(rotated.name + ".gz")


def index_path(folder: Path, name: str | None, chosen_by: str = "") -> Path:
    """Return the index of the log with this name, or of several that `chosen_by` describes."""
    if name is None:
        return folder / f".{zlib.crc32(os.fsencode(chosen_by)):08x}.{_SEVERAL}{_INDEX}"
    # Without its dots, or a glob such as `*.jsonl*` would give it to DuckDB or a log shipper.
    return folder / f".{name.replace('.', '+')}{_INDEX}"


def delete_index(index: Path) -> None:
    """Delete an index. Its journal goes first, so that a new index cannot meet an old one."""
    for suffix in ("-wal", "-shm", ""):
        index.with_name(index.name + suffix).unlink(missing_ok=True)


def delete_indexes_of(file: Path) -> None:
    """Delete each index that may hold text from this file. Readers build them again."""
    family = glob.escape(file.name.partition(".")[0])
    patterns = [(file.parent, f".{family}*{_INDEX}")]
    patterns += [(folder, f".*.{_SEVERAL}{_INDEX}") for folder in file.absolute().parents]
    for folder, pattern in patterns:
        for name in glob.glob(pattern, root_dir=folder):
            with suppress(PermissionError):  # It is another user's, in a folder that all share.
                delete_index(folder / name)
