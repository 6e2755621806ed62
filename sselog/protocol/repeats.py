"""Recognises an event that is the previous one again, with other text.

Most of a stream is such events. They cannot change its summary, so they need no parsing.
"""

import functools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import orjson

# Some providers end each chunk with a string of random length, against side channels.
_PADDING = re.compile(r'"(?:obfuscation|p)": ?"(?=[^"\\]*"}$)')
_STRING = r'[^"\\\x00-\x1f]*+(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*+)*+'
_NO_ERROR = r'(?!.*"error")[^\x00-\x1f]*+'
LONGEST = 4096


class Pattern(NamedTuple):
    opening: str  # the block up to what varies
    rest: str  # a regular expression, the same for most of a provider's streams

    def repeats(self, blocks: Iterable[bytes]) -> list[bytes]:
        """What follows the opening in each block, for as long as they match.

        A block here ends in its blank line, so that a chunk which is one needs no decoder.
        """
        opening, matches = self.opening.encode(), _compiled(self.rest)
        size, rests = len(opening), []
        for block in blocks:
            if not (block.startswith(opening) and len(block) < LONGEST and matches(block, size)):
                break
            rests.append(block[size:-2])
        if not b"".join(rests).isascii():
            return b"\n".join(rests).decode("utf-8", "replace").encode().split(b"\n")
        return rests


def pattern_of_type(block: str, name: str) -> Pattern | None:
    """The pattern of a block whose type can only add content."""
    typed = re.search(rf'"type": ?"{re.escape(name)}"', block)
    return Pattern(block[: typed.end()], _NO_ERROR) if typed else None


def pattern_around(block: str, text: str) -> Pattern | None:
    """The pattern of a block whose one piece of content is `text`."""
    quoted = orjson.dumps(text).decode()
    before, found, after = block.partition(quoted)
    if not found or quoted in after or "\\" in before + after or not before.endswith((":", ": ")):
        return None
    if padding := _PADDING.search(after):
        return Pattern(f'{before}"', _rest(after[: padding.end()]) + r'[^"\\\x00-\x1f]*+"}')
    return Pattern(f'{before}"', _rest(after))


@functools.lru_cache(64)
def _rest(closing: str) -> str:
    return f'{_STRING}"{re.escape(closing)}'


@functools.lru_cache(64)
def _compiled(rest: str) -> Callable[[bytes, int], object]:
    return re.compile(rest.encode() + b"\n\n").fullmatch
