"""Erases one session from a log's files while writers run.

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
from pathlib import Path
from typing import IO, Any

import orjson

from sselog.errors import SselogError
from sselog.format import parse_json
from sselog.logfiles import compressed_path, rotated_files
from sselog.sink.archive import CHUNK, gzip_into, put_in_place, scratch_file
from sselog.sink.locking import is_at, locked

LOCK_TIMEOUT = 30.0
_MAX_LINE = 256 * 2**20
_STRING_VALUE = rb'\s*:\s*("[^"\\]*+(?:\\.[^"\\]*+)*+")'
_SID = re.compile(rb'"sid"' + _STRING_VALUE)
_SID_VALUE = re.compile(rb'"(?:sid|flow_id)"' + _STRING_VALUE)
_RUN = re.compile(rb'"run":"(\w+)"')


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
    """Call it while holding the archive lock."""

    def __init__(self, log: Path, sid: str) -> None:
        self._log, self.sid = log, sid
        self._runs: set[bytes] = set()
        self.unattributed = 0  # damaged lines that name no session

    def count(self) -> Iterator[tuple[Path, int]]:
        """What `erase` would do."""
        for path in _files(self._log):
            with _open(path) as file:
                if doomed := sum(map(self._is_doomed, _lines(file, path))):
                    yield path, doomed

    def erase(self) -> Iterator[tuple[Path, int]]:
        """Each changed file, with the number of records that it lost."""
        done: set[Path] = set()
        while True:
            for path in [path for path in _files(self._log) if path not in done | {self._log}]:
                done.add(path)
                if erased := self._erase_rotated(path):
                    yield path, erased
            erased_now = self._erase_active(done) if self._log.exists() else 0
            if erased_now is not None:
                if erased_now:
                    yield self._log, erased_now
                return

    def _erase_rotated(self, path: Path) -> int:
        found = path.stat()
        with scratch_file(self._log) as (scratch, file), _open(path) as source:
            with ExitStack() as stack:
                target = stack.enter_context(gzip_into(file)) if path.suffix == ".gz" else file
                erased = self._copy(source, target, path, to_the_end=True)
            if erased:
                compressed_path(path).unlink(missing_ok=True)
                source.close()
                put_in_place(scratch, file, path, found)
                os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))
        return erased

    def _erase_active(self, done: set[Path]) -> int | None:
        """None if the file was rotated meanwhile, which leaves more to do."""
        with scratch_file(self._log) as (scratch, file), ExitStack() as stack:
            try:
                source = stack.enter_context(open(self._log, "rb"))
            except FileNotFoundError:
                return None
            erased = self._copy(source, file, self._log, to_the_end=False)
            file.flush()
            os.fsync(file.fileno())
            with locked(self._log, LOCK_TIMEOUT) as fd:
                if not is_at(self._log, source.fileno()) or set(_files(self._log)) - done - {
                    self._log
                }:
                    return None
                erased += self._copy(source, file, self._log, to_the_end=True)
                source.close()
                if erased:
                    put_in_place(scratch, file, self._log, os.fstat(fd))
        return erased

    def _copy(self, source: IO[bytes], target: Any, path: Path, *, to_the_end: bool) -> int:
        erased = size = 0
        kept: list[bytes] = []
        for line in _lines(source, path):
            if not (to_the_end or line.endswith(b"\n")):  # a writer is in the middle of it
                source.seek(-len(line), os.SEEK_CUR)
                break
            if self._is_doomed(line):
                erased += 1
                continue
            kept.append(line)
            if (size := size + len(line)) > CHUNK:
                target.write(b"".join(kept))
                kept, size = [], 0
        target.write(b"".join(kept))
        return erased

    def _is_doomed(self, line: bytes) -> bool:
        try:
            record = orjson.loads(line)
        except orjson.JSONDecodeError:
            return self._is_doomed_though_damaged(line)
        if not isinstance(record, dict) or record.get("sid") != self.sid:
            return False
        self._runs.add(str(record.get("run")).encode())
        return True

    def _is_doomed_though_damaged(self, line: bytes) -> bool:
        named = [parse_json(value, "") for value in _SID_VALUE.findall(line)]
        runs = _RUN.findall(line)
        self.unattributed += bool(line.strip()) and not (named or runs)
        return not self._runs.isdisjoint(runs) or any(
            self.sid in (name, name.rpartition("__turn_")[0]) for name in named
        )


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
    return {parse_json(sid, "") for sid in quoted}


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
