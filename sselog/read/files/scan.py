"""Walks the files of some logs, as often as a question needs, and counts what it leaves out."""

import heapq
import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from io import BufferedReader
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple, Self

from sselog.errors import UnreadableLogError
from sselog.read.files.blocks import LineBlock, file_blocks, is_plain, line_blocks
from sselog.read.files.decode import CHUNK_BYTES, chunks_between, line_start
from sselog.read.files.discover import (
    STDIN,
    Log,
    Paths,
    Sibling,
    Snapshot,
    find_logs,
    given_paths,
    is_pipe,
    open_file,
    open_rotated,
    siblings,
    size_of,
    take_snapshot,
)
from sselog.read.files.needles import EVERY_LINE, Prefilter
from sselog.read.files.redelivered import without_repeats
from sselog.read.record import CUT_OFF, Record, parse_line
from sselog.units import counted

MOST_MERGED_LOGS = 100  # each holds files open
_UNFILTERED_BYTES = 2**16
_MOST_LINES_BEFORE_A_RECORD = 10_000

Progress = Callable[[int, int], None]  # the bytes read in this pass, and their total
Passing = Callable[[Iterable[Record]], Iterable[Record]]


class Line(NamedTuple):
    """A line that is not blank. A damaged one can still hold whole records."""

    number: int  # right only where no prefilter is used
    records: list[Record]
    problem: str | None


def parsed_lines(blocks: Iterable[LineBlock], prefilter: Prefilter = EVERY_LINE) -> Iterator[Line]:
    """Parse these blocks. The start is never filtered, since it shows whether the file is a log."""
    number, seen, found = 0, 0, False
    for block in blocks:
        number = block.line - 1 if block.line else number
        if block.problem:
            number += 1
            yield Line(number, [], block.problem)
            continue
        applied = prefilter if found and seen > _UNFILTERED_BYTES else EVERY_LINE
        seen += len(block.text)
        for text in applied.lines(block.text):
            number += 1
            records, problem = parse_line(text)
            if records or problem:
                found = found or bool(records)
                yield Line(number, records, problem)


class LogFile(NamedTuple):
    """One open file of a log."""

    path: Path
    file: BufferedReader
    named: bool  # by the user, so it is an error if it is no log
    end: int | None = None  # how far it counts, if it is being followed from there


class Listed(NamedTuple):
    """One file of a log, as it was when its folder was listed."""

    path: Path
    stat: os.stat_result
    named: bool
    rotated: Sibling | None

    def ended(self) -> datetime:
        return self.rotated.ended() if self.rotated else datetime.max.replace(tzinfo=UTC)

    def is_before(self, since: datetime | None) -> bool:
        return self.rotated is not None and self.rotated.is_before(since)


class Logs:
    """Some logs, to be read. As a context manager it removes its copies of piped input.

    Where a method takes `since`, it skips the rotated files that ended before that time.
    """

    def __init__(
        self, paths: Paths = None, *, progress: Progress | None = None, must_exist: bool = True
    ) -> None:
        self.paths = given_paths(paths)
        self.logs = find_logs(self.paths, must_exist=must_exist)
        self.damaged: Counter[Path] = Counter()  # lines, by file
        self.not_logs: dict[Path, str] = {}  # files that the user did not name, and why
        self._noted: set[Path] = set()
        self.progress = progress
        self.at_exit = ExitStack()  # for what has been opened on their behalf
        self._done = self._total = 0
        self._copies: dict[Path, IO[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.at_exit.close()

    @property
    def is_piped(self) -> bool:
        return any(log.named and is_pipe(log.path) for log in self.logs)

    def keep_piped_input(self) -> None:
        """Copy what can be read only once to a temporary file, for several passes."""
        for log in self.logs:
            if log.path not in self._copies and is_pipe(log.path):
                self._copies[log.path] = self.at_exit.enter_context(_copy_of(log.path))

    def listing(self) -> list[Listed]:
        """Return the files that there are now, each log's oldest first, without opening any."""
        self.keep_piped_input()
        return [each for log in self.logs for each in self._listing_of(log)]

    def open(self, listed: Listed) -> BufferedReader | None:
        """Open a listed file. Return None if another file, or none, has its name by now."""
        copy = self._copies.get(listed.path)
        file = open(copy.fileno(), "rb", closefd=False) if copy else open_file(listed.path)  # noqa: SIM115
        if file and not os.path.samestat(os.fstat(file.fileno()), listed.stat):
            file.close()
            return None
        return file

    def records(
        self,
        prefilter: Prefilter = EVERY_LINE,
        since: datetime | None = None,
        *,
        merged: bool = False,
    ) -> Iterator[Record]:
        """Yield the records of one log after another, or `merged` by time."""
        each_log = [self.records_in(files, prefilter) for files in self.walk(since)]
        if merged and len(each_log) <= MOST_MERGED_LOGS:
            return by_time(each_log)
        return chain.from_iterable(each_log)

    def walk(
        self, since: datetime | None = None, *, newest_first: bool = False
    ) -> list[Iterator[LogFile]]:
        """Begin a pass, and return each log's files. One is open until the next is asked for."""
        if self.progress:
            rotated = (each for log in self.logs for each in siblings(log))
            paths = [each.path for each in rotated if not each.is_before(since)]
            self._done = 0
            self._total = sum(map(size_of, paths + [log.path for log in self.logs if not log.only]))
            self._total += sum(os.fstat(copy.fileno()).st_size for copy in self._copies.values())
        return [self._files(log, since, newest_first) for log in self.logs]

    def blocks(self, source: LogFile) -> Iterator[LineBlock]:
        path, file, _, end = source
        if is_stored := file.seekable():
            file.seek(0)
        blocks = file_blocks(file, name_of(path)) if end is None else _between(file, 0, end)
        reported = 0
        for block in blocks:
            if self.progress and self._total and is_stored:
                self._done, reported = self._done + file.tell() - reported, file.tell()
                self.progress(self._done, self._total)
            yield block

    def lines(self, source: LogFile, prefilter: Prefilter = EVERY_LINE) -> Iterator[Line]:
        """Return a file's parsed lines, or none if its first lines show that it is no log."""
        lines, held = parsed_lines(self.blocks(source), prefilter), []
        for line in lines:
            held.append(line)
            if line.records or len(held) > _MOST_LINES_BEFORE_A_RECORD:
                break
        if not held or held[-1].records or held[0].problem == CUT_OFF:
            return chain(held, lines)
        why = f"it is not an SSE log (line {held[0].number}: {held[0].problem})"
        if source.named:
            raise UnreadableLogError(f"cannot read {name_of(source.path)}: {why}")
        self.not_logs[source.path] = why
        return iter(())

    def is_a_log(self, source: LogFile) -> bool:
        """Check a stored file that is about to be read in another way than by `lines`."""
        self.lines(source)
        return source.path not in self.not_logs

    def records_in(self, files: Iterable[LogFile], prefilter: Prefilter) -> Iterator[Record]:
        each_file = (self._records(each.path, self.lines(each, prefilter)) for each in files)
        return without_repeats(chain.from_iterable(each_file))

    def last_records_in(
        self, newest_first: Iterable[LogFile], count: int, prefilter: Prefilter, passing: Passing
    ) -> list[Record]:
        """Return the last `count` that pass, reading from the end wherever a file allows that."""
        found: list[Record] = []
        for source in newest_first:
            if not (count or source.named):  # the named one is still checked for being a log
                break
            for records in self._ends_of(source, count - len(found), prefilter):
                last = deque(passing(records), maxlen=count - len(found))
                if len(last) == last.maxlen:
                    return [*last, *found]
            found[:0] = last
        return found

    def note_damage(self, path: Path, lines: int) -> None:
        """Note a file's count of damaged lines. What several passes meet counts once."""
        if lines > self.damaged[path]:
            self.damaged[path] = lines

    def take_notes(self) -> list[str]:
        """Return notes for the user on what was left out since the last call."""
        fresh = [path for path in self.not_logs if path not in self._noted]
        notes = [f"skipped {path}: {self.not_logs[path]}" for path in fresh]
        self._noted.update(fresh)
        for path, count in self.damaged.items():
            lines = counted(count, "damaged line")
            notes.append(f"skipped {lines} in {name_of(path)}; `sselog verify` says where")
        self.damaged.clear()
        return notes

    def _listing_of(self, log: Log) -> list[Listed]:
        if copy := self._copies.get(log.path):
            return [Listed(log.path, os.fstat(copy.fileno()), log.named, None)]
        while True:  # until nothing is rotated or compressed meanwhile
            rotated, found = siblings(log), []
            for each in [*rotated, *([] if log.only else [None])]:
                path = each.path if each else log.path
                with suppress(FileNotFoundError):
                    found.append(Listed(path, os.stat(path), log.named and not each, each))
            if siblings(log) == rotated:
                return found

    def _files(self, log: Log, since: datetime | None, newest_first: bool) -> Iterator[LogFile]:
        with ExitStack() as stack:
            if copy := self._copies.get(log.path):
                taken = Snapshot([], open(copy.fileno(), "rb", closefd=False))  # noqa: SIM115
            else:
                taken = take_snapshot(log)
            if taken.active:
                stack.enter_context(taken.active)
            yield from files_of(log, taken, since, newest_first=newest_first)

    def _ends_of(
        self, source: LogFile, count: int, prefilter: Prefilter
    ) -> Iterator[Iterable[Record]]:
        """Yield the records of ever longer ends of a file, and last those of all of it."""
        path, file, _, end = source
        if file.seekable() and is_plain(file) and self.is_a_log(source):
            end = os.fstat(file.fileno()).st_size if end is None else end
            window = CHUNK_BYTES + 512 * count
            while start := line_start(file, max(0, end - window)):
                lines = parsed_lines(_between(file, start, end), prefilter)
                yield without_repeats(self._records(path, lines))
                window *= 8  # so that all tries together stay linear
        yield self.records_in([source], prefilter)

    def _records(self, path: Path, lines: Iterable[Line]) -> Iterator[Record]:
        damaged = 0
        for _, records, problem in lines:
            if problem:
                damaged += 1
                self.note_damage(path, damaged)
            yield from records


def files_of(
    log: Log,
    taken: Snapshot,
    since: datetime | None,
    *,
    newest_first: bool = False,
    end: int | None = None,
) -> Iterator[LogFile]:
    """Yield a snapshot's files. Its active file counts as far as `end`, and stays open."""
    active = [LogFile(log.path, taken.active, log.named, end)] if taken.active else []
    rotated = [each for each in taken.rotated if not each.is_before(since)]
    if newest_first:
        yield from active
    for sibling in reversed(rotated) if newest_first else rotated:
        if file := open_rotated(sibling):
            with file:
                yield LogFile(Path(file.name), file, False)
    if not newest_first:
        yield from active


def by_time(each_log: Iterable[Iterable[Record]]) -> Iterator[Record]:
    return iter(heapq.merge(*each_log, key=attrgetter("time")))


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def _between(file: BufferedReader, start: int, end: int) -> Iterator[LineBlock]:
    return line_blocks(chunks_between(file, start, end))


def _copy_of(path: Path) -> IO[bytes]:
    """Copy a pipe to a file with no name, which goes with the process however that ends."""
    import shutil
    import tempfile

    try:
        copy = tempfile.TemporaryFile(prefix="sselog-")  # noqa: SIM115
        with open_file(path) or open(os.devnull, "rb") as pipe:
            shutil.copyfileobj(pipe, copy)
        copy.seek(0)
    except OSError as error:
        raise UnreadableLogError(f"cannot keep a copy of {name_of(path)}: {error}") from None
    return copy
