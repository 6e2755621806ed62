"""Searches a text for the rules' cues, and has each rule read what follows its own."""

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from sselog.credentials import commands, named_values, shapes, urls
from sselog.credentials.escapes import JSON_AND_URL_ESCAPES, JSON_ESCAPES, original_span, unescaped
from sselog.credentials.rule import MASK, Reading, Rule

RULES = (*shapes.RULES, *urls.RULES, *named_values.RULES, *commands.RULES)
_CUES = [
    (re.compile(f"{cue.word}(?={cue.followed_by}){cue.look_back}".encode()), rule)
    for rule in RULES
    for cue in rule.cues
]
_CUE_WORDS = [cue.word + cue.look_back for rule in RULES for cue in rule.cues]
_ANY_CUE_WORD = re.compile("|".join(_CUE_WORDS).encode())
LONGEST_CUE_WORD = 24
_FOLDED = bytes.maketrans(
    f"{string.ascii_uppercase}-.".encode(), f"{string.ascii_lowercase}__".encode()
)

LOOK_BACK = 64  # how much a rule sees before its cue
_FIRST_LOOK_AHEAD = 256
# A long text is searched in blocks, so that it is not copied whole, and other threads get turns.
_BLOCK = 2**18
_OVERLAP = 2**12
LONGEST_PIECE = 1024
_PIECES_REMEMBERED = 4096
_URL_ESCAPE = re.compile("%[0-7][0-9a-fA-F]")
# Where a text may go on, this stands for what is to come, so that every cue that could fit does.
_ANY_VALUE = b"0a" * 12 + b"@"


class Credential(NamedTuple):
    """Where one lies in a text. `kind` says what it is, and holds nothing secret."""

    start: int
    end: int
    kind: str


class Unfinished(NamedTuple):
    """A value at the end of a text, which more text may show to be a credential."""

    cue: int
    start: int


def mask(text: str) -> str:
    """The text with a mask in the place of each credential. Masking it again changes nothing."""
    return without(text, find(text))


def find(text: str, known: Sequence[str] = ()) -> list[Credential]:
    """The credentials in a text, in order and apart. `known` ones are found wherever they stand."""
    return search(text, known, may_go_on=False)[0]


def without(text: str, credentials: Sequence[Credential]) -> str:
    if not credentials:
        return text
    pieces, kept_from = [], 0
    for credential in credentials:
        pieces += [text[kept_from : credential.start], MASK]
        kept_from = credential.end
    return "".join([*pieces, text[kept_from:]])


def search(
    text: str, known: Sequence[str], *, may_go_on: bool
) -> tuple[list[Credential], list[Unfinished]]:
    found: list[Credential] = []
    unfinished: list[Unfinished] = []
    read_up_to: dict[Rule, int] = {}
    for cue, rule in _cues_in(text, may_go_on):
        if cue < read_up_to.get(rule, 0):
            continue  # reading a long secret again from each cue inside it would not be linear
        for reading in _readings(rule, text, cue):
            found += [Credential(*span, reading.kind) for span in reading.secrets]
            if reading.secrets:
                read_up_to[rule] = max(end for _, end in reading.secrets)
            if reading.open_from is not None:
                unfinished.append(Unfinished(cue, reading.open_from))
    for value in known:
        if value in text:
            places = re.finditer(re.escape(value), text)
            found += [Credential(*place.span(), "the program's own key") for place in places]
    return _merged(found) if found else found, unfinished


def has_a_cue_word(text: str) -> bool:
    """Whether a credential could start in this short text, or soon after it."""
    return _ANY_CUE_WORD.search(text.encode("ascii", "replace").translate(_FOLDED)) is not None


# For a piece of text that is likely to come again, such as a word or one member of an event.
piece_has_a_cue_word = lru_cache(_PIECES_REMEMBERED)(has_a_cue_word)


def _folded(text: str) -> bytes:
    """The form that cues are written for. It has a byte for each character, so places agree."""
    return text.encode("ascii", "replace").translate(_FOLDED)


def _cues_in(text: str, may_go_on: bool) -> list[tuple[int, Rule]]:
    """Where each cue ends, in order."""
    cues = []
    for start in range(0, len(text), _BLOCK):
        offset = max(0, start - LOOK_BACK)
        folded = _folded(text[offset : start + _BLOCK + _OVERLAP])
        if may_go_on:
            folded += _ANY_VALUE
        for pattern, rule in _CUES:
            match = pattern.search(folded)
            while match:
                if start <= offset + match.start() < start + _BLOCK:
                    cues.append((offset + match.end(), rule))
                match = pattern.search(folded, match.end())
    return sorted(cues, key=lambda cue: cue[0]) if cues else cues


def _readings(rule: Rule, text: str, cue: int) -> Iterator[Reading]:
    """Reads the text as it is. If that shows no secret, it is read as URL encoding too."""
    reading = _read(rule, text, cue, JSON_ESCAPES)
    yield reading
    if not reading.secrets and _URL_ESCAPE.search(text, max(0, cue - 16), cue + 6):
        yield _read(rule, text, cue, JSON_AND_URL_ESCAPES)


def _read(rule: Rule, text: str, cue: int, escapes: re.Pattern[str]) -> Reading:
    """A rule's reading, with places in `text`. It gets more to read until it has seen enough."""
    before = unescaped(text[max(0, cue - LOOK_BACK) : cue], escapes)
    length = _FIRST_LOOK_AHEAD
    while True:
        after = text[cue : cue + length]
        is_all = cue + length >= len(text)
        if not is_all:
            after = _without_a_cut_escape(after)
        reading = rule.read(before, unescaped(after, escapes))
        if is_all or reading.open_from is None:
            break
        length *= 4

    def place(start: int, end: int) -> tuple[int, int]:
        start, end = original_span((start, end), after, escapes)
        return cue + start, cue + end

    open_from = reading.open_from
    if open_from is not None:
        open_from = place(open_from, open_from)[0]
    return Reading(reading.kind, [place(*span) for span in reading.secrets], open_from)


_CUT_ESCAPE = re.compile(r"(?:\\u?|%)[0-9a-fA-F]{0,5}\Z")


def _without_a_cut_escape(piece: str) -> str:
    cut = _CUT_ESCAPE.search(piece, max(0, len(piece) - 7))
    return piece[: cut.start()].rstrip("\\") if cut else piece


def _merged(found: Iterable[Credential]) -> list[Credential]:
    merged: list[Credential] = []
    for each in sorted(found):
        if merged and each.start <= merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, each.end))
        else:
            merged.append(each)
    return merged
