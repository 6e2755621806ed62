"""Sieves pick, from a block, the lines that are worth parsing.

A sieve may let through too much, and whoever uses one checks the parsed records. It must never
hold back a wanted record, however that is spelled: JSON may escape any character and order keys
in any way, and a Codex-style `metadata` is escaped twice.
"""

import re
from collections.abc import Callable, Collection, Iterable
from io import BytesIO

from sselog.read.bytesearch import lines_with
from sselog.read.record import OWN_EVENTS

Sieve = Callable[[bytes], Iterable[bytes]]

_MOST_NEEDLES = 24
# These characters have one other spelling, which starts with _ESCAPE, however often escaped.
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_.:@ -]+")
_ESCAPE = b"\\u00"

_STREAM_KEY = b',"stream":"'
_NOT_CONTENT = [*map(str.encode, OWN_EVENTS), b'"stream":null', b'"metadata":"', _ESCAPE]
_WHOLE_FOREIGN_EVENT = re.compile(
    rb'\{"event":"(?!%s).*"\}\r?\n' % "|".join(map(re.escape, OWN_EVENTS)).encode(), re.DOTALL
)


def every_line(block: bytes) -> Iterable[bytes]:
    return BytesIO(block)


def holding(texts: Collection[str]) -> Sieve:
    """For records with any of these texts in a value."""
    runs = {max(_PLAIN_RUN.findall(text), key=len, default="") for text in texts}
    if "" in runs or len(runs) > _MOST_NEEDLES:
        return every_line
    needles = [_ESCAPE, *(run.encode() for run in runs)]

    def sieve(block: bytes) -> list[bytes]:
        return [block[start:end] for start, end in sorted(lines_with(needles, block).items())]

    return sieve


def outline(block: bytes) -> Iterable[bytes]:
    """For every record but the content of tapped streams, which is most of a log."""
    whole = _WHOLE_FOREIGN_EVENT.match
    kept = [line for line in BytesIO(block) if not whole(line) or _STREAM_KEY not in line]
    # A line that looks like content may be a torn one, with a wanted record glued to it.
    suspects = {block[start:end] for start, end in lines_with(_NOT_CONTENT, block).items()}
    if suspects.issubset(kept):
        return kept
    suspects.update(kept)
    return [line for line in BytesIO(block) if line in suspects]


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
