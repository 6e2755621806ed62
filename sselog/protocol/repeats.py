"""Recognises an event that is the previous one again, with other text.

Most of a stream is such events. They cannot change its summary, so they need no parsing.
"""

import re
from typing import NamedTuple

import orjson

# Some providers end each chunk with a string of random length, against side channels.
_PADDING = re.compile(r'"(?:obfuscation|p)": ?"(?=[^"\\]*"}$)')


class Pattern(NamedTuple):
    opening: str  # the block up to its text
    closing: (
        str | None
    )  # from the text's closing quote on; None if anything but an error may follow
    padded: bool = False  # then a last string's content and `"}` follow `closing`


NO_PATTERN = Pattern("\n", "")  # no block starts with a line end


def pattern_of_type(block: str, name: str) -> Pattern:
    """The pattern of a block whose type can only add content."""
    typed = re.search(rf'"type": ?"{re.escape(name)}"', block)
    return Pattern(block[: typed.end()], None) if typed else NO_PATTERN


def pattern_around(block: str, text: str) -> Pattern:
    """The pattern of a block whose one piece of content is `text`."""
    quoted = orjson.dumps(text).decode()
    before, found, after = block.partition(quoted)
    if not found or quoted in after or "\\" in before + after or not before.endswith((":", ": ")):
        return NO_PATTERN
    padding = _PADDING.search(after)
    closing = '"' + (after[: padding.end()] if padding else after)
    return Pattern(before + '"', closing, bool(padding))
