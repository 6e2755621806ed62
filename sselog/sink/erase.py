"""Erases records from a log's files while writers run.

Each file is replaced in one rename. The active file is copied without its lock, which is taken
only to copy what came meanwhile; the writers then find a new file at the path and carry on.
"""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

from sselog.errors import SselogError
from sselog.format import REQUEST_PARTS, parse_json
from sselog.logfiles import compressed_path, rotated_files
from sselog.sink.archive import CHUNK, gzip_into, put_in_place, scratch_file
from sselog.sink.locking import is_at, locked
from sselog.sink.rewrite import STRING_VALUE, Dooms, FileRewrite, Mends

LOCK_TIMEOUT = 30.0
_MAX_LINE = 256 * 2**20
_SID = re.compile(rb'"sid"' + STRING_VALUE)


def require_session(log: Path, given: str) -> None:
    """Erasing takes a whole id: run twice, a shortened one could match another session."""
    sids = _sessions_in(log) if log.exists() else set()
    for rotated in rotated_files(log):  # listed afterwards, so that a rotation hides nothing
        sids |= _sessions_in(rotated.path)
    if given not in sids:
        near = sorted(
            sid for sid in sids if given and (sid.startswith(given) or sid.endswith(given))
        )
        hint = f"; erasing takes a whole id, such as {near[0]!r}" if near else ""
        raise SselogError(f"no session {given!r} in {log}{hint}")


class Eraser:
    """Erases the records that `dooms` picks. Call it while holding the archive lock."""

    def __init__(
        self, log: Path, dooms: Dooms, max_event_bytes: int, mends: Mends | None = None
    ) -> None:
        self._log = log
        self._new_rewrite = partial(FileRewrite, dooms, mends, set(), max_event_bytes)
        self.unattributed = 0  # damaged lines that name no session

    def count(self) -> Iterator[tuple[Path, int]]:
        """What `erase` would do."""
        for path in _files(self._log):
            rewrite = self._new_rewrite()
            with _open(path) as file:
                for line in _lines(file, path):
                    rewrite.kept(line)
            yield from self._result(path, rewrite)

    def erase(self) -> Iterator[tuple[Path, int]]:
        """Each changed file, with the number of records that it lost."""
        done: set[Path] = set()
        while True:
            for path in [path for path in _files(self._log) if path not in done | {self._log}]:
                done.add(path)
                self._erase_rotated(path, rewrite := self._new_rewrite())
                yield from self._result(path, rewrite)
            rewrite = self._new_rewrite()
            if not self._log.exists() or self._erase_active(done, rewrite):
                yield from self._result(self._log, rewrite)
                return

    def _result(self, path: Path, rewrite: FileRewrite) -> Iterator[tuple[Path, int]]:
        self.unattributed += rewrite.unattributed
        if rewrite.has_changed:
            yield path, rewrite.erased

    def _erase_rotated(self, path: Path, rewrite: FileRewrite) -> None:
        found = path.stat()
        with scratch_file(self._log) as (scratch, file), _open(path) as source:
            with ExitStack() as stack:
                target = stack.enter_context(gzip_into(file)) if path.suffix == ".gz" else file
                _copy(source, target, path, rewrite, to_the_end=True)
            if rewrite.has_changed:
                compressed_path(path).unlink(missing_ok=True)
                source.close()
                put_in_place(scratch, file, path, found)
                os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))

    def _erase_active(self, done: set[Path], rewrite: FileRewrite) -> bool:
        """False if the file was rotated meanwhile, which leaves more to do."""
        with scratch_file(self._log) as (scratch, file), ExitStack() as stack:
            try:
                source = stack.enter_context(open(self._log, "rb"))
            except FileNotFoundError:
                return False
            _copy(source, file, self._log, rewrite, to_the_end=False)
            file.flush()
            os.fsync(file.fileno())
            with locked(self._log, LOCK_TIMEOUT) as fd:
                rotated_since = set(_files(self._log)) - done - {self._log}
                if rotated_since or not is_at(self._log, source.fileno()):
                    return False
                _copy(source, file, self._log, rewrite, to_the_end=True)
                source.close()
                if rewrite.has_changed:
                    put_in_place(scratch, file, self._log, os.fstat(fd))
        return True


def _copy(
    source: IO[bytes], target: Any, path: Path, rewrite: FileRewrite, *, to_the_end: bool
) -> None:
    size = 0
    kept: list[bytes] = []
    for line in _lines(source, path):
        if not (to_the_end or line.endswith(b"\n")):  # a writer is in the middle of it
            source.seek(-len(line), os.SEEK_CUR)
            break
        kept.append(rewrite.kept(line))
        if (size := size + len(line)) > CHUNK:
            target.write(b"".join(kept))
            kept, size = [], 0
    target.write(b"".join(kept))


def _files(log: Path) -> list[Path]:
    return [rotated.path for rotated in rotated_files(log)] + [log] * log.exists()


def _sessions_in(path: Path) -> set[str]:
    quoted: set[bytes] = set()
    whole = foreign = 0
    try:
        with _open(path) as file:
            for line in _lines(file, path):
                text = line.removeprefix(codecs.BOM_UTF8).strip()
                if text.startswith(b"{") and (found := _SID.findall(text)):
                    whole += 1
                    quoted.update(found)
                    foreign += 2 * (b"}\r{" in text)
                elif text and not text.startswith(b'{"'):
                    foreign += 1
    except FileNotFoundError:  # rotated just now
        pass
    if foreign > whole:
        raise SselogError(f"{path} is not UTF-8 with one record a line, so nothing was erased")
    return {parse_json(sid, "") for sid in quoted} - {REQUEST_PARTS}


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix == ".gz" else open(path, "rb")


def _lines(file: IO[bytes], path: Path) -> Iterator[bytes]:
    try:
        while line := file.readline(_MAX_LINE):
            if len(line) == _MAX_LINE:
                raise SselogError(f"{path} has a line over 256 MiB, and was left as it is")
            yield line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SselogError(f"{path} is damaged, and was left as it is: {error}") from None
