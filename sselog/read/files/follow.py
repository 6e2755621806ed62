"""Gives the lines that are added to one log, each once, whatever happens to its files.

Its name is no guide to a file, and an inode only until the file is compressed. So:

- The open file is always read to its end before anything else is.
- A rotated file is known by its stamp, or if logrotate named it, by its first line. Those that
  are not known yet are read in order, and then the new active file.
- The first of these may be a copy of the file that was open: compressed, pruned or left by
  `copytruncate`. Reading it starts after the lines that were already given.
"""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from io import BufferedReader, BytesIO
from itertools import chain, takewhile

from sselog.read.files.blocks import LineBlock, LineJoiner, file_blocks, line_blocks
from sselog.read.files.decode import CHUNK_BYTES, chunks_between
from sselog.read.files.discover import Log, Sibling, Snapshot, open_rotated, siblings, take_snapshot

_MARK_BYTES = 512


class Watch:
    """Follows one log."""

    def __init__(self, log: Log, files: Snapshot, offset: int) -> None:
        """Takes over the snapshot's active file, from this offset. Its rotated files are past."""
        self._log = log
        self._known = set(map(_identity, files.rotated))
        self._open(files.active, offset)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def new_blocks(self) -> Iterator[LineBlock]:
        """What there is now. Read it to its end before asking again."""
        while True:
            moved = self._has_moved()  # before reading, or a last write could slip between
            yield from self._drain()
            if not (moved or self._was_truncated()) or not (yield from self._move_on()):
                return

    def _open(self, file: BufferedReader | None, offset: int) -> None:
        self._file, self._offset, self._joiner = file, offset, LineJoiner()
        self._head = self._read(0, _MARK_BYTES)[:offset]
        self._mark = self._read(max(0, offset - _MARK_BYTES), min(offset, _MARK_BYTES))

    def _read(self, start: int, size: int) -> bytes:
        """Past the file's buffer, which would hide a truncation."""
        return os.pread(self._file.fileno(), size, start) if self._file else b""

    def _drain(self) -> Iterator[LineBlock]:
        while True:
            # One read takes the new bytes with those before them, which must not have changed.
            found = self._read(self._offset - len(self._mark), len(self._mark) + CHUNK_BYTES)
            if len(found) <= len(self._mark) or not found.startswith(self._mark):
                return
            if self._offset == 0 and self._copied_while_empty():
                return
            chunk, self._mark = found[len(self._mark) :], found[-_MARK_BYTES:]
            self._head += chunk[: _MARK_BYTES - len(self._head)]
            self._offset += len(chunk)
            yield from self._joiner.feed(chunk)

    def _was_truncated(self) -> bool:
        if self._offset == 0:
            return self._copied_while_empty()
        return self._read(self._offset - len(self._mark), len(self._mark)) != self._mark

    def _copied_while_empty(self) -> bool:
        """With nothing read so far, only a new copy tells of a `copytruncate`."""
        theirs = [sibling for sibling in siblings(self._log) if sibling.stamp is None]
        own_line = _first_line(self._read(0, _MARK_BYTES))  # its copy may be there too soon
        others = (each for each in map(_identity, reversed(theirs)) if each not in (own_line, b""))
        return (newest := next(others, None)) is not None and newest not in self._known

    def _has_moved(self) -> bool:
        try:
            now = os.stat(self._log.path)
        except OSError:
            return True
        return self._file is None or not os.path.samestat(now, os.fstat(self._file.fileno()))

    def _move_on(self) -> Generator[LineBlock, None, bool]:
        """False if there is nothing to move on to yet."""
        with ExitStack() as stack:
            files = take_snapshot(self._log)
            active = stack.enter_context(files.active) if files.active else None
            identities = list(map(_identity, files.rotated))
            unseen = self._unseen(files.rotated, identities)
            # logrotate's are opened at once, because it renames them.
            held = {each: open_rotated(each) for each in unseen if each.stamp is None}
            for opened in filter(None, held.values()):
                stack.enter_context(opened)
            if list(map(_identity, siblings(self._log))) != identities:
                return True  # they moved again meanwhile, so start over
            truncated = self._was_truncated()
            # After logrotate's rename, a writer can still be busy with the old file.
            is_fresh = active is None or os.fstat(active.fileno()).st_size == 0
            only_renamed = len(unseen) <= (self._file is not None) and len(held) == len(unseen)
            if is_fresh and only_renamed and not truncated:
                return False
            if not truncated:
                yield from self._drain()
            for sibling in unseen:
                if file := held.get(sibling) or open_rotated(sibling):
                    with file:
                        yield from self._unread_part(file, truncated)
                    self.close()
                    self._open(None, 0)
            offset = 0
            if active and self._file and not truncated:
                offset = self._shared_length(line_blocks(chunks_between(active, 0, 2**62)))
            self.close()
            self._known = set(identities)
            self._open(active and open(os.dup(active.fileno()), "rb"), offset)  # noqa: SIM115
            return active is not None

    def _unseen(self, rotated: list[Sibling], identities: list[datetime | bytes]) -> list[Sibling]:
        """Those after the newest known one, without empty ones."""
        filled = [pair for pair in zip(rotated, identities, strict=True) if pair[1]]
        fresh = takewhile(lambda pair: pair[1] not in self._known, reversed(filled))
        return [sibling for sibling, _ in fresh][::-1]

    def _unread_part(self, file: BufferedReader, truncated: bool) -> Iterator[LineBlock]:
        name = str(file.name)
        if self._file is None or self._offset == 0:
            yield from file_blocks(file, name)
        elif os.path.sameopenfile(file.fileno(), self._file.fileno()):
            yield from self._joiner.close()
        else:
            if truncated:
                is_copy = _first_line(_start_of(file)).startswith(_first_line(self._head))
                given = (self._offset - self._joiner.held) if is_copy else 0
            else:
                given = self._shared_length(file_blocks(file, name))
            file.seek(0)
            yield from _after(given, file_blocks(file, name))

    def _shared_length(self, blocks: Iterable[LineBlock]) -> int:
        """How many bytes at the start of these blocks are lines of the open file, in its order."""
        given = line_blocks(self._given_chunks())
        old, length = chain.from_iterable(BytesIO(block.text) for block in given), 0
        for line in chain.from_iterable(BytesIO(block.text) for block in blocks):
            if line not in old:  # this moves `old` on to just after the line
                break
            length += len(line)
        return length

    def _given_chunks(self) -> Iterator[bytes]:
        end = self._offset - self._joiner.held
        for start in range(0, end, CHUNK_BYTES):
            yield self._read(start, min(CHUNK_BYTES, end - start))


def _after(length: int, blocks: Iterable[LineBlock]) -> Iterator[LineBlock]:
    for block in blocks:
        if length < len(block.text):
            yield block._replace(text=block.text[length:])
        length = max(0, length - len(block.text))


def _identity(sibling: Sibling) -> datetime | bytes:
    if sibling.stamp:
        return sibling.stamp
    with open_rotated(sibling) or open(os.devnull, "rb") as file:
        return _first_line(_start_of(file))


def _start_of(file: BufferedReader) -> bytes:
    return next(file_blocks(file, str(file.name)), LineBlock(b"")).text


def _first_line(text: bytes) -> bytes:
    return text[:_MARK_BYTES].partition(b"\n")[0]
