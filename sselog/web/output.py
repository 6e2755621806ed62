"""Stores the page: for its owner only, all at once, and never in the place of a log."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sselog.errors import UnwritableReportError
from sselog.read.files.scan import Logs

_NAMED_LIKE_A_LOG = re.compile(r"\.(jsonl|ndjson)([-_.][-_\d]+)?(\.(gz|bz2|xz|zst))?$", re.I)
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.I)


def checked_target(given: str, logs: Logs) -> Path:
    """Return where the page will go, or raise. Call it before the slow reading of the log."""
    if not given or given == "-":
        raise UnwritableReportError("bad output: expected a file's name, such as report.html")
    with _explained(given):
        named = Path(os.path.expanduser(given))
        if problem := _why_not(named, logs, is_folder=given.endswith(("/", os.sep))):
            raise UnwritableReportError(f"will not write {given}: {problem}")
        return Path(os.path.realpath(named))


def write_page(target: Path, pieces: Iterable[str]) -> int:
    """Returns its size in bytes."""
    with _explained(str(target)):
        handle, draft = tempfile.mkstemp(prefix=".sselog-report-", dir=target.parent)  # 0600
        try:
            with open(handle, "wb") as file:
                file.writelines(piece.encode() for piece in pieces)
                file.flush()
                os.fsync(handle)
                size = file.tell()
            os.replace(draft, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft)
            raise
    return size


def _why_not(path: Path, logs: Logs, *, is_folder: bool) -> str | None:
    real = Path(os.path.realpath(path))
    if is_folder or path.is_dir():
        return "it is a folder; name a file in it"
    if any(os.path.realpath(log.path) == str(real) for log in logs.logs):
        return "it is the log that is being read"
    if _NAMED_LIKE_A_LOG.search(real.name):
        return "it is named like a log; -o names the page and --log the log"
    if not path.exists():
        return None if real.parent.is_dir() else f"there is no folder {real.parent}"
    if not path.is_file():
        return "it is not a regular file"
    with open(path, "rb") as file:
        start = file.read(256)
    return "it exists and is not an HTML page" if start and not _HTML.match(start) else None


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnwritableReportError(f"cannot write {name}: {error.strerror}") from None
