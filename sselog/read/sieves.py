"""Sieves pick, from a block, the lines that are worth parsing.

A sieve may let through too much, and whoever uses one checks the parsed records. It must never
hold back a wanted record, however that is spelled: JSON may escape any character and order keys
in any way, and a Codex-style `metadata` is escaped twice.
"""

import re
from collections.abc import Callable, Collection, Iterable
from functools import partial
from io import BytesIO
from itertools import repeat
from operator import countOf

from sselog.read.bytesearch import lines_with
from sselog.read.record import OWN_EVENTS

Sieve = Callable[[bytes], Iterable[bytes]]

_MOST_NEEDLES = 24
# These characters have one other spelling, which starts with _ESCAPE, however often escaped.
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_.:@ -]+")
_ESCAPE = b"\\u00"

_STREAM_KEY = b',"stream":"'
_ENDING = b'"}\n'
# An own event, a null stream, `metadata` as a string, or any of them escaped. These are searched
# for anywhere, because a line that looks like content may be torn, with a record glued to it.
_NOT_CONTENT = [*map(str.encode, OWN_EVENTS), b'm":null', b'n_id\\"', _ESCAPE]


def every_line(block: bytes) -> Iterable[bytes]:
    return BytesIO(block)


def holding(texts: Collection[str]) -> Sieve:
    """For records with any of these texts in a value."""
    runs = {max(_PLAIN_RUN.findall(text), key=len, default="") for text in texts}
    if "" in runs or len(runs) > _MOST_NEEDLES:
        return every_line
    needles = [_ESCAPE, *(run.encode() for run in runs)]
    return partial(lines_with, needles)


def outline(block: bytes) -> Iterable[bytes]:
    """For every record but the content of tapped streams, which is most of a log."""
    if _STREAM_KEY not in block:
        return every_line(block)
    kept = lines_with(_NOT_CONTENT, block)
    lines = BytesIO(block).readlines()
    ending = _ENDING.replace(b"\n", b"\r\n") if block.endswith(b"\r\n") else _ENDING
    are_whole = all(map(bytes.endswith, lines, repeat(ending)))
    if are_whole and _without_stream(lines) == _without_stream(kept):
        return kept
    known = set(kept)
    return [
        line
        for line in lines
        if line.rfind(_STREAM_KEY) < 0 or not line.endswith(ending) or line in known
    ]


def of_streams(ids: Collection[str]) -> Sieve:
    """For the records of these streams, however many."""
    if len(ids) <= _MOST_NEEDLES:
        return holding(ids)
    wanted = {stream.encode() for stream in ids}

    def may_be_wanted(line: bytes) -> bool:
        _, found, rest = line.rpartition(_STREAM_KEY)
        stream = rest[: rest.find(b'"')]
        return not found or stream in wanted or not stream.isalnum() or not line.endswith(b"}\n")

    return lambda block: filter(may_be_wanted, BytesIO(block))


def _without_stream(lines: list[bytes]) -> int:
    return countOf(map(bytes.rfind, lines, repeat(_STREAM_KEY)), -1)
