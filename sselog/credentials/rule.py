"""What a rule is: cues that are quick to search for, and a function that reads what follows one."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

MASK = "[redacted:secret]"
ANY_MASK = r"\[redacted:\w++\]"  # a pattern, for rules that must not take its colon for a user's

Span = tuple[int, int]


class Reading(NamedTuple):
    """What a rule makes of the text after a cue."""

    kind: str
    secrets: Sequence[Span] = ()
    # Where a value starts that runs to the end of the text, so that more text could change it.
    open_from: int | None = None


NOTHING = Reading("")


class Cue(NamedTuple):
    """Patterns for a text that is in lower case, has `_` for each `-` and `.`, and is escaped.

    `word` starts with a literal, the rarer the better, since `re` then skips the rest of the text
    quickly. It ends before the secret begins, and holds no comma and no space. `followed_by` spares
    the rule most false alarms. `look_back` belongs to the word, but is slow and so is tried last.
    """

    word: str
    followed_by: str = ""
    look_back: str = ""


class Rule(NamedTuple):
    """One way to recognise a credential. `read` gets the unescaped text before and after a cue."""

    cues: tuple[Cue, ...]
    read: Callable[[str, str], Reading]


def reading_of(kind: str, value: Span, *, is_secret: bool, is_open: bool) -> Reading:
    """The reading of a rule that looks at one value."""
    return Reading(kind, [value] if is_secret else [], value[0] if is_open else None)


def end_of(pattern: re.Pattern[str], text: str, start: int = 0) -> int:
    """How far a run of the pattern reaches from `start`."""
    match = pattern.match(text, start)
    return match.end() if match else start
