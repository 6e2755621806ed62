"""From a file's bytes, however they were packed or saved, to UTF-8 with LF line endings."""

import codecs
import re
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase, BufferedReader
from itertools import chain
from typing import cast

from sselog.errors import UnreadableLogError

CHUNK_BYTES = 2**16
_HEAD_BYTES = 2**20  # how far to look for the first line's ending

_GZIP, _BZIP2, _XZ, _ZSTD = b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"
_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DOCUMENT = re.compile(rb'\s*(?:\[\s*[{\]]|\{[ \t]*[\r\n]\s*")')


class BrokenArchiveError(Exception):
    """A compressed file ends early or is corrupt. What came before is good."""


def is_document(head: bytes) -> bool:
    """True if text that starts so is indented JSON or an array, and not one record per line."""
    return bool(_DOCUMENT.match(head))


def is_plain(file: BufferedReader) -> bool:
    """True if the file is stored as UTF-8 lines, so that reading can start at any line."""
    file.seek(0)
    head = file.read(_HEAD_BYTES)
    file.seek(0)
    return not (
        head.startswith((_GZIP, _BZIP2, _XZ, _ZSTD))
        or _encoding(head)
        or _ends_lines_with_cr(head)
        or is_document(head.removeprefix(codecs.BOM_UTF8))
    )


def text_chunks(file: BufferedReader, name: str) -> Iterator[bytes]:
    chunks = _unpacked(file, name)
    head = next(chunks, b"")
    chunks = chain([head], chunks)
    if encoding := _encoding(head):
        chunks = (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    head = next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    while (
        len(head) < _HEAD_BYTES and b"\n" not in head and (more := next(chunks, None)) is not None
    ):
        head += more
    chunks = chain([head], chunks)
    if _ends_lines_with_cr(head):
        chunks = (chunk.replace(b"\r", b"\n") for chunk in chunks)
    yield from chunks


def chunks_between(file: BufferedReader, start: int, end: int) -> Iterable[bytes]:
    file.seek(start)
    while chunk := file.read(min(CHUNK_BYTES, max(0, end - file.tell()))):
        yield chunk


def line_start(file: BufferedReader, at: int) -> int:
    """Where the line starts that the byte at this offset is in."""
    while at > 0:
        start = max(0, at - CHUNK_BYTES)
        file.seek(start)
        if found := file.read(at - start).rfind(b"\n") + 1:
            return start + found
        at = start
    return 0


def _encoding(head: bytes) -> str | None:
    if len(head) >= 4 and (head[0::2][:2].count(0), head[1::2][:2].count(0)) in ((0, 2), (2, 0)):
        return "utf-16-le" if head[0] else "utf-16-be"
    return next((name for mark, name in _ENCODINGS.items() if head.startswith(mark)), None)


def _ends_lines_with_cr(head: bytes) -> bool:
    return b"\n" not in head and b"\r" in head[:-1]


def _unpacked(file: BufferedReader, name: str) -> Iterator[bytes]:
    magic = file.peek(6)
    faults: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error)
    source: BufferedIOBase = file
    if magic.startswith(_GZIP):
        import gzip

        source = gzip.GzipFile(fileobj=file)
    elif magic.startswith(_BZIP2):
        import bz2

        source = bz2.BZ2File(file)
    elif magic.startswith(_XZ):
        import lzma

        source, faults = lzma.LZMAFile(file), (*faults, lzma.LZMAError)  # noqa: SIM115
    elif magic.startswith(_ZSTD):
        try:
            import zstandard
        except ImportError:
            raise UnreadableLogError(f"to read {name}: pip install zstandard") from None
        unpacker = zstandard.ZstdDecompressor()
        reader = unpacker.stream_reader(file, read_across_frames=True, closefd=False)
        source, faults = cast(BufferedIOBase, reader), (*faults, zstandard.ZstdError)
    try:
        while chunk := source.read1(CHUNK_BYTES):
            yield chunk
    except faults as error:
        if source is file:
            raise UnreadableLogError(f"cannot read {name}: {error}") from None
        raise BrokenArchiveError from None
