"""Picks, from a block, the lines that hold some text, so that the others need not be parsed.

It may let through too much, so whoever uses it checks the parsed records.
"""

import re
from collections.abc import Iterable
from io import BytesIO

_MOST_NEEDLES = 8  # More searches than these take longer than looking at every line.

# Some writers escape punctuation, so an id is searched for by a run of these characters. JSON has
# one other spelling of them, _ESCAPED_PLAIN.
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_-]+")
_PLAIN_RUN_OF_A_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_ESCAPED_PLAIN = re.compile(rb"\\u00(?i:2[de]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f)")


def id_needle(text: str) -> bytes:
    """Return what each line holds that has this text in a value."""
    return max(_PLAIN_RUN.findall(text), key=len, default="").encode()


def event_needle(glob: str) -> bytes:
    """Return what each line with such an event holds. It keeps the dots, as "turn" is in all."""
    literal = re.split(r"[*?[]", glob.lstrip("*"))[0]
    return max(_PLAIN_RUN_OF_A_NAME.findall(literal), key=len, default="").encode()


class Prefilter:
    """Picks the lines that have any of some needles. Without needles it picks all."""

    def __init__(self, needles: Iterable[bytes] = ()) -> None:
        distinct = set(needles)
        self._needles = [] if b"" in distinct or len(distinct) > _MOST_NEEDLES else list(distinct)

    def lines(self, block: bytes) -> list[bytes]:
        if not self._needles:
            return BytesIO(block).readlines()
        escapes = [b"\\u00"] if _ESCAPED_PLAIN.search(block) else []
        ends = {}
        for needle in (*self._needles, *escapes):
            end = 0
            while (at := block.find(needle, end)) >= 0:
                end = block.find(b"\n", at) + 1 or len(block)
                ends[block.rfind(b"\n", 0, at) + 1] = end
        return [block[start : ends[start]] for start in sorted(ends)]


EVERY_LINE = Prefilter()
