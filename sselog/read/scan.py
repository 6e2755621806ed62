"""Reads logs, as often as a question needs, and keeps count of what it has to leave out."""

import heapq
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BufferedReader
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple

from sselog.read.blocks import Block, file_blocks, line_blocks
from sselog.read.decoding import CHUNK_BYTES, is_plain, line_start
from sselog.read.errors import UnreadableLogError
from sselog.read.files import inode_of, is_pipe, open_file, open_rotated, size_of, snapshot
from sselog.read.lines import Line, NotALogError, lines_of_a_log, parsed_lines
from sselog.read.record import Record
from sselog.read.sieves import Sieve, every_line
from sselog.read.sources import STDIN, Log, Paths, find_logs, given_paths, siblings

MOST_MERGED_LOGS = 100  # each holds files open

Progress = Callable[[int, int], None]  # the bytes read in this pass, and their total


class Bookmark(NamedTuple):
    """A place in a pass, to read again from."""

    log: Log
    path: Path
    inode: int
    offset: int


class Logs:
    """Some logs, to be read. As a context manager it removes its copies of piped input."""

    def __init__(
        self, paths: Paths = None, *, progress: Progress | None = None, must_exist: bool = True
    ) -> None:
        self.paths = given_paths(paths)
        self.logs = find_logs(self.paths, must_exist=must_exist)
        self.damaged: Counter[Path] = Counter()  # lines, by file
        self.not_logs: dict[Path, str] = {}  # files that the user did not name, and why
        self._noted: set[Path] = set()
        self._progress = progress
        self._done = self._total = 0
        self._reading: tuple[Log, Path, BufferedReader]
        self._copies: dict[Path, IO[bytes]] = {}

    def __enter__(self) -> "Logs":
        return self

    def __exit__(self, *_: object) -> None:
        for copy in self._copies.values():
            copy.close()

    @property
    def is_piped(self) -> bool:
        return any(log.named and is_pipe(log.path) for log in self.logs)

    def keep_piped_input(self) -> None:
        """Copies what can be read only once to a temporary file, for several passes."""
        for log in self.logs:
            if log.path not in self._copies and is_pipe(log.path):
                self._copies[log.path] = _copy_of(log.path)

    def stored(self, log: Log) -> Log:
        """Where a log's bytes are."""
        return Log(self._stored_path(log.path)) if log.path in self._copies else log

    def records(self, sieve: Sieve = every_line) -> Iterator[Record]:
        """One log after another."""
        return chain.from_iterable(self._each_log(sieve))

    def bookmark(self, record: Record) -> Bookmark:
        """A place not after this record, which `records` has just given."""
        log, path, file = self._reading
        offset = max(0, file.tell() - 2 * CHUNK_BYTES - len(record.raw))
        return Bookmark(log, path, os.fstat(file.fileno()).st_ino, offset)

    def records_from(self, mark: Bookmark, sieve: Sieve) -> Iterator[Record]:
        """Like `records`, but it may leave out what comes before the bookmark."""
        self._begin_pass()
        for log in self.logs[self.logs.index(mark.log) :]:
            # If its file has been rotated meanwhile, all of that log is read.
            is_before = log == mark.log and inode_of(self._stored_path(mark.path)) == mark.inode
            for path, file in self._files(log):
                if is_before and path == mark.path and is_plain(file):
                    file.seek(line_start(file, mark.offset))
                    blocks = line_blocks(iter(partial(file.read, CHUNK_BYTES), b""))
                    yield from self.records_in(path, parsed_lines(blocks, sieve))
                elif not is_before or path == mark.path:
                    yield from self.file_records(log, path, file, sieve)
                is_before = is_before and path != mark.path

    def records_by_time(self, sieve: Sieve = every_line) -> Iterator[Record]:
        """Several logs merged by time, each in its own order."""
        if not 1 < len(self.logs) <= MOST_MERGED_LOGS:
            return self.records(sieve)
        return iter(heapq.merge(*self._each_log(sieve), key=attrgetter("time")))

    def lines(self) -> Iterator[tuple[Path, Line]]:
        """Every line, with its place."""
        self._begin_pass()
        for log in self.logs:
            for path, file in self._files(log):
                for line in self._file_lines(log, path, file, every_line):
                    yield path, line

    def file_records(
        self, log: Log, path: Path, file: BufferedReader, sieve: Sieve
    ) -> Iterator[Record]:
        return self.records_in(path, self._file_lines(log, path, file, sieve))

    def check_start(self, log: Log, path: Path, file: BufferedReader, end: int) -> bool:
        """Whether a file that is about to be read from the middle is a log."""
        if end:
            file.seek(0)
            self._file_lines(log, path, file, every_line)
        return path not in self.not_logs

    def records_in(self, path: Path, lines: Iterable[Line]) -> Iterator[Record]:
        """The records of one pass over a file. Damage that several passes meet counts once."""
        damaged = 0
        for _, records, problem in lines:
            if problem:
                damaged += 1
                self.damaged[path] = max(damaged, self.damaged[path])
            yield from records

    def take_notes(self) -> list[str]:
        """What was left out since the last call, for the user."""
        fresh = [path for path in self.not_logs if path not in self._noted]
        notes = [f"skipped {path}: {self.not_logs[path]}" for path in fresh]
        self._noted.update(fresh)
        damaged = self.damaged.copy()
        self.damaged.clear()
        for path, count in damaged.items():
            lines = "1 damaged line" if count == 1 else f"{count:,} damaged lines"
            notes.append(f"skipped {lines} in {name_of(path)}; `sselog verify` says where")
        return notes

    def _stored_path(self, path: Path) -> Path:
        return Path(self._copies[path].name) if path in self._copies else path

    def _each_log(self, sieve: Sieve) -> list[Iterator[Record]]:
        def records_of(log: Log) -> Iterator[Record]:
            for path, file in self._files(log):
                self._reading = (log, path, file)
                yield from self.file_records(log, path, file, sieve)

        self._begin_pass()
        return [records_of(log) for log in self.logs]

    def _files(self, log: Log) -> Iterator[tuple[Path, BufferedReader]]:
        with snapshot(self.stored(log)) as files:
            for sibling in files.rotated:
                if file := open_rotated(sibling):
                    with file:
                        yield Path(file.name), file
            if files.active:
                yield log.path, files.active

    def _file_lines(
        self, log: Log, path: Path, file: BufferedReader, sieve: Sieve
    ) -> Iterator[Line]:
        blocks = file_blocks(file, name_of(path))
        if self._progress and self._total and file.seekable():
            blocks = self._reporting(blocks, file, self._progress)
        try:
            return lines_of_a_log(parsed_lines(blocks, sieve))
        except NotALogError as why:
            if log.named and path == log.path:
                raise UnreadableLogError(f"cannot read {name_of(path)}: {why}") from None
            self.not_logs[path] = str(why)
            return iter(())

    def _begin_pass(self) -> None:
        if self._progress:
            rotated = [sibling.path for log in self.logs for sibling in siblings(log)]
            active = [self.stored(log).path for log in self.logs]
            self._done, self._total = 0, sum(map(size_of, rotated + active))

    def _reporting(
        self, blocks: Iterator[Block], file: BufferedReader, report: Progress
    ) -> Iterator[Block]:
        reported = 0
        for block in blocks:
            self._done, reported = self._done + file.tell() - reported, file.tell()
            report(self._done, self._total)
            yield block


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def _copy_of(path: Path) -> IO[bytes]:
    import shutil
    import tempfile

    try:
        copy = tempfile.NamedTemporaryFile(prefix="sselog-")  # noqa: SIM115
        with open_file(path) or open(os.devnull, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
    except OSError as error:
        raise UnreadableLogError(f"cannot keep a copy of {name_of(path)}: {error}") from None
    return copy
