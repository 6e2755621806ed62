"""The marker that ends a tagged text: ``[<prefix>:<id>]``.

An id is a letter, the time in seconds, and 12 random characters. Its time tells a reader how
far back in the log to look for its receipt.
"""

import re
import time
from collections.abc import Iterable, Iterator

from sselog.format import random_id, well_formed

_MARKERS_END = re.compile(rb":(m[0-9a-f]{9}[0-9a-z]{12})\]")
_SIZE_OF_END = 24


def new_id() -> str:
    return f"m{int(time.time()):09x}{random_id(12)}"


def time_of(receipt_id: str) -> int:
    return int(receipt_id[1:10], 16)


def size_of(text: str) -> int:
    return len(well_formed(text).encode())


def tagged(context: str, prefix: str, receipt_id: str, cap: int | None) -> tuple[str, int, bool]:
    """Return the tagged text, how many bytes of `context` it has, and whether the marker fits."""
    marker, body = f"[{prefix}:{receipt_id}]", well_formed(context).encode()
    marked = cap is None or size_of(marker) <= cap
    if cap is not None:
        body = body[: max(cap - size_of(marker) - 1 if marked else cap, 0)]
    kept = body.decode("utf-8", "ignore")
    if marked:
        return f"{kept}\n{marker}" if kept else marker, size_of(kept), True
    return kept, size_of(kept), False


def ids_in(content: bytes) -> list[str]:
    """Return the ids of all markers in some content, whatever their prefix."""
    return [found.decode() for found in _MARKERS_END.findall(content)]


def without_ids(content: bytes) -> bytes:
    return _MARKERS_END.sub(b":]", content)


def pieces_without_ids(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Do as `without_ids`, also where a marker lies across two pieces."""
    held = b""
    for piece in pieces:
        text = without_ids(held + piece)
        held = text[-_SIZE_OF_END:]
        yield text[:-_SIZE_OF_END]
    yield held
