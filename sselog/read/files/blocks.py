"""Cuts text into blocks of whole lines, in memory bounded by the longest line allowed."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from io import BufferedReader, BytesIO
from itertools import chain
from typing import NamedTuple

from sselog.format import parse_json, well_formed
from sselog.read.files.decode import (
    CHUNK_BYTES,
    BrokenArchiveError,
    chunks_between,
    encoding_of,
    text_chunks,
    unpacked,
)
from sselog.units import format_size

LEAST_LINE_LIMIT = 32 * 2**20

_DOCUMENT = re.compile(rb'\s*(?:\[\s*[{\]]|\{[ \t]*[\r\n]\s*")')  # indented JSON, or an array
_BETWEEN_RECORDS = re.compile(r"[\s\[\],\ufeff]*")
_NEXT_RECORD = re.compile(r'\{\s*"event"\s*:|^[ \t]{0,4}\{', re.MULTILINE)

# Docker and Kubernetes wrap each line of a program's output, and cut a long one into parts:
#   {"log": "TEXT\n", "stream": "stdout", "time": "..."}    Docker: only the last part ends in LF
#   2026-03-01T09:00:00.000Z stdout F TEXT                  CRI: each part but the last has P
_DOCKER = re.compile(rb'\{"log": ?"')
_CRI = re.compile(rb"\d{4}-\d\d-\d\dT\S+ (stdout|stderr) ([PF])\S* ?([^\n]*)")


class LineBlock(NamedTuple):
    """Some lines of a file, or the place of one that cannot be read."""

    text: bytes  # whole lines; only the last line of a file can lack its ending
    problem: str | None = None  # why a line that stood here is left out
    line: int | None = None  # its number in the file, if counting the lines so far would not tell
    left_out: int = 0  # the bytes of a line that is too long

    @property
    def size(self) -> int:
        return len(self.text) + self.left_out


class LineJoiner:
    """Holds back the last, incomplete line of each chunk."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self.held = 0  # bytes

    def feed(self, chunk: bytes) -> list[LineBlock]:
        first, last = chunk.find(b"\n") + 1, chunk.rfind(b"\n") + 1
        if not first:
            self._hold(chunk)
            return []
        if _exceeds_limit(self.held + first):
            too_long = LineBlock(b"\n", _too_long(), left_out=self.held + first - 1)
            blocks = [too_long, LineBlock(chunk[first:last])]
        else:
            blocks = [LineBlock(b"".join([*self._parts, memoryview(chunk)[:last]]))]
        self._parts, self.held = [], 0
        self._hold(chunk[last:])
        return blocks

    def close(self) -> list[LineBlock]:
        text, size = b"".join(self._parts), self.held
        self._parts, self.held = [], 0
        if len(text) < size:
            return [LineBlock(b"", _too_long(), left_out=size)]
        return [LineBlock(text)] if text else []

    def _hold(self, part: bytes) -> None:
        self.held += len(part)
        self._parts.append(part)
        if _exceeds_limit(self.held):
            self._parts.clear()


def file_blocks(file: BufferedReader, name: str) -> Iterator[LineBlock]:
    """Yield one record to a line, whatever form the file has."""
    chunks = text_chunks(file, name)
    try:
        head = next(chunks)
        chunks, head = chain([head], chunks), head.removeprefix(codecs.BOM_UTF8)
        if _DOCUMENT.match(head):
            yield from _document_blocks(chunks)
        elif _is_from_a_container(head):
            yield from line_blocks(_standard_output(block.text for block in line_blocks(chunks)))
        else:
            yield from line_blocks(chunks)
    except BrokenArchiveError as error:
        yield LineBlock(b"", f"the compressed data is cut off or corrupt from here on: {error}")


def is_plain(file: BufferedReader) -> bool:
    """Return whether `file_blocks` would give its very bytes, so any line can be read first."""
    file.seek(0)
    is_packed = unpacked(file) is not file
    file.seek(0)
    head = file.read(CHUNK_BYTES)
    file.seek(0)
    return not is_packed and starts_json_lines(head)


def starts_json_lines(head: bytes) -> bool:
    """Return whether a text that begins so is plain JSON Lines in UTF-8."""
    head = head.removeprefix(codecs.BOM_UTF8)
    has_other_line_ends = b"\n" not in head and b"\r" in head[:-1]
    is_recoded = encoding_of(head) != "utf-8" or has_other_line_ends
    return not (is_recoded or _DOCUMENT.match(head) or _is_from_a_container(head))


def blocks_within(
    file: BufferedReader, name: str, ranges: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, LineBlock]]:
    """Yield the blocks in some ranges of `file_blocks`' text, each with its offset.

    The ranges are in order and apart, and each starts at a line.
    """
    if is_plain(file):
        for start, end in ranges:
            yield from _with_offsets(line_blocks(chunks_between(file, start, end)), start)
        return
    placed = _with_offsets(file_blocks(file, name), 0)
    current = next(placed, None)
    for start, end in ranges:
        while current and current[0] < end:
            at, block = current
            if at + block.size > start or not block.size:
                skipped = 0 if block.problem else max(0, start - at)
                yield at + skipped, block._replace(text=block.text[skipped : end - at])
            if at + block.size > end:
                break  # The next range may have more of it.
            current = next(placed, None)


def _with_offsets(blocks: Iterable[LineBlock], at: int) -> Iterator[tuple[int, LineBlock]]:
    for block in blocks:
        yield at, block
        at += block.size


def line_blocks(chunks: Iterable[bytes]) -> Iterator[LineBlock]:
    joiner = LineJoiner()
    for chunk in chunks:
        yield from joiner.feed(chunk)
    yield from joiner.close()


def _is_from_a_container(head: bytes) -> bool:
    return bool(_DOCKER.match(head) or _CRI.match(head))


def _standard_output(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield what the program wrote there. Each block has whole lines of the container's log."""
    for block in blocks:
        yield b"".join(map(_output_in, BytesIO(block)))


def _output_in(line: bytes) -> bytes:
    if cri := _CRI.match(line):
        stream, flag, text = cri.groups()
        if stream == b"stderr":
            return b""
        return text.rstrip(b"\r") + (b"\n" if flag == b"F" else b"")
    entry = parse_json(line)
    if not (isinstance(entry, dict) and isinstance(entry.get("log"), str)):
        return line  # It will count as damaged.
    return b"" if entry.get("stream") == "stderr" else well_formed(entry["log"]).encode()


def _document_blocks(chunks: Iterable[bytes]) -> Iterator[LineBlock]:
    """Yield each object in the output of `jq .` or `jq -s .` as one line.

    `held` is the text in memory, `at` the place in it, and `line` that place's line in the file.
    """
    texts, decode = codecs.iterdecode(chunks, "utf-8", "replace"), json.JSONDecoder().raw_decode
    held, at, line, ended = "", 0, 1, False
    while True:
        gap = _BETWEEN_RECORDS.match(held, at)
        start = gap.end() if gap else at
        line, at = line + held.count("\n", at, start), start
        try:
            value, end = decode(held, at)
            compact = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            yield LineBlock(well_formed(compact).encode() + b"\n", line=line)
        except (ValueError, RecursionError) as error:
            too_long = _exceeds_limit(len(held) - at)
            if not (ended or too_long) and _may_be_incomplete(held, error):
                # Doubling what is held keeps the repeated attempts linear.
                more = _take(texts, min(len(held) - at, LEAST_LINE_LIMIT // 4))
                held, at, ended = held[at:] + more, 0, not more
                continue
            if at == len(held):
                return
            yield LineBlock(b"\n", _too_long() if too_long else "not JSON", line)

            # Skip the damaged text, up to where the next record seems to start.
            while not (following := _NEXT_RECORD.search(held, at + 1)):
                kept = max(at, len(held) - 64)
                line += held.count("\n", at, kept)
                more = _take(texts, 1)
                if not more:
                    return
                held, at = held[kept:] + more, 0
            end = following.start()
        line, at = line + held.count("\n", at, end), end


def _may_be_incomplete(held: str, error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or error.pos > len(held) - len("\\ud83d\\ude00")
    )


def _take(texts: Iterator[str], least: int) -> str:
    taken = []
    for text in texts:
        taken.append(text)
        least -= len(text)
        if least <= 0:
            break
    return "".join(taken)


def _exceeds_limit(size: int) -> bool:
    return size > LEAST_LINE_LIMIT and size > _line_limit()


@cache
def _line_limit() -> int:
    """Return the longest line to read. Escaping can make one seven times its event's size."""
    from sselog.settings import Settings

    return max(LEAST_LINE_LIMIT, 8 * Settings.load().max_event_bytes)


def _too_long() -> str:
    return f"longer than {format_size(_line_limit())}"
