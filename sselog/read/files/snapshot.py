"""Opens a log's files while writers rotate, compress and delete them."""

import os
import stat
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from sselog.errors import UnreadableLogError
from sselog.logfiles import compressed_path
from sselog.read.files.discover import STDIN, Log, Sibling, siblings


class Snapshot(NamedTuple):
    """A log at one moment: each record written so far is in exactly one of these files."""

    rotated: list[Sibling]
    active: BufferedReader | None


def take_snapshot(log: Log) -> Snapshot:
    """The caller closes the active file."""
    while True:
        before = siblings(log)
        active = None if log.only else open_file(log.path)
        if siblings(log) == before:
            return Snapshot(before, active)
        if active:
            active.close()


def open_file(path: Path) -> BufferedReader | None:
    """None if there is no such file."""
    try:
        return open(0, "rb", closefd=False) if path == STDIN else open(path, "rb")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UnreadableLogError(f"cannot read {path}: {error.strerror}") from None


def open_rotated(sibling: Sibling) -> BufferedReader | None:
    """Since it was listed, the file may have been compressed, or deleted as too old."""
    return open_file(sibling.path) or open_file(compressed_path(sibling.path))


def is_pipe(path: Path) -> bool:
    """True for input that can be read only once."""
    try:
        return path == STDIN or not stat.S_ISREG(os.stat(path).st_mode)
    except OSError:
        return False


def size_of(path: Path) -> int:
    try:
        return os.stat(path).st_size
    except OSError:
        return 0
