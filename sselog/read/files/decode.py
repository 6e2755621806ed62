"""From a file's bytes, however they were packed or saved, to UTF-8 with LF line endings."""

import codecs
import json
from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader
from itertools import chain
from typing import Any

from xopen import xopen

from sselog.errors import UnreadableLogError
from sselog.interrupts import reraise_interrupt

CHUNK_BYTES = 2**16
_READ_BYTES = 2**12  # The read that meets an archive's damage returns nothing, so each is small.


class BrokenArchiveError(Exception):
    """A compressed file ends early or is corrupt. What came before is good."""


def unpacked(file: BufferedReader) -> Any:
    """Return a reader of what is inside an archive, or the file itself if it is none."""
    return xopen(file, "rb", threads=0)


def text_chunks(file: BufferedReader, name: str) -> Iterator[bytes]:
    source = unpacked(file)
    try:
        is_packed = source is not file
        chunks = _chunks_of(source) if is_packed else iter(partial(file.read1, CHUNK_BYTES), b"")
        head = next(chunks, b"")
        chunks, encoding = chain([head], chunks), encoding_of(head)
        if not encoding.startswith("utf-8"):
            chunks = map(str.encode, codecs.iterdecode(chunks, encoding, "replace"))
        yield from map(_with_line_feeds, chunks)
    except Exception as error:  # Each of the unpacking libraries has its own kind.
        reraise_interrupt(error)
        if source is file:
            raise UnreadableLogError(f"cannot read {name}: {error}") from None
        raise BrokenArchiveError(str(error)) from None


def encoding_of(head: bytes) -> str:
    starts_with_a_hole = head.startswith(bytes(4))  # as a crash or `copytruncate` can leave
    return "utf-8" if starts_with_a_hole else json.detect_encoding(head)


def _chunks_of(archive: BufferedReader) -> Iterator[bytes]:
    chunk = bytearray()
    try:
        while piece := archive.read1(_READ_BYTES):
            chunk += piece
            if len(chunk) >= CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
    except Exception:
        yield bytes(chunk)
        raise
    yield bytes(chunk)


def _with_line_feeds(chunk: bytes) -> bytes:
    """Old Macs end lines with CR alone. Each byte keeps its place."""
    return chunk if b"\n" in chunk else chunk[:-1].replace(b"\r", b"\n") + chunk[-1:]


def chunks_between(file: BufferedReader, start: int, end: int) -> Iterable[bytes]:
    file.seek(start)
    while chunk := file.read(min(CHUNK_BYTES, max(0, end - file.tell()))):
        yield chunk


def line_start(file: BufferedReader, at: int) -> int:
    """Return where the line starts that the byte at this offset is in."""
    while at > 0:
        start = max(0, at - CHUNK_BYTES)
        file.seek(start)
        if found := file.read(at - start).rfind(b"\n") + 1:
            return start + found
        at = start
    return 0
