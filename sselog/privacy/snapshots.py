"""Tells a text that is sent again as it grows from a text that is sent in parts."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, lru_cache
from itertools import pairwise

from sselog.events.deltas import DELTA_KEYS
from sselog.privacy.rules import Span

_SNAPSHOT_NAME = re.compile(r"snapshot$|so_?far$|^(?:accumulated|cumulative)", re.IGNORECASE)
_DELTA_NAME = re.compile(r"delta|stdout|stderr|(?:chunk|fragment|token)$", re.IGNORECASE)
# Deltas also grow by chance, as counters, paths and progress bars do, but not so long or so freely.
_CONVINCING_GROWTHS = 16
_CONVINCING_VARIETY = 12
_SHORTEST_BEGINNING = 4
_LONGEST_TAIL = 64


class Sent(Enum):
    AS_DELTAS = auto()
    AS_SNAPSHOTS = auto()
    UNKNOWN = auto()


@lru_cache(256)
def sent_as(event: str, path: tuple[str | int, ...]) -> Sent:
    """Return how a text is sent, going by the innermost name in its path that says so."""
    for name in map(str, (*reversed(path), event)):
        if _SNAPSHOT_NAME.search(name):
            return Sent.AS_SNAPSHOTS
        if name in DELTA_KEYS or _DELTA_NAME.search(name):
            return Sent.AS_DELTAS
    return Sent.UNKNOWN


@dataclass(slots=True, eq=False)
class Run:
    """Successive parts of one text, each of which has all of the one before."""

    is_constant: bool  # its text has had no other part
    parts: list[int] = field(default_factory=list)
    unheld_repeats: int = 0
    growths: int = 0
    added: set[str] = field(default_factory=set)

    @property
    def is_snapshots(self) -> bool:
        return self.growths >= _CONVINCING_GROWTHS and len(self.added) >= _CONVINCING_VARIETY

    def takes(self, latest: str, text: str) -> bool:
        """Return whether `text` is a later snapshot of `latest`.

        It may have grown before a tail that both have, such as a cursor or a closing tag.
        """
        at, growth = _shared_length(latest, text), len(text) - len(latest)
        if growth < 0 or not text.endswith(latest[at:]):
            return False
        if growth and not self.is_snapshots:
            self.growths += 1
            self.added.update(text[at : at + growth])
        return True


def spans_of_beginnings(
    texts: Iterable[str], find: Callable[[str], list[Span]]
) -> dict[str, set[Span]]:
    """Find, in each text, the start of a secret that a longer text of the same beginning has."""
    ordered = sorted({text for text in texts if len(text) >= _SHORTEST_BEGINNING})
    found: dict[str, set[Span]] = {}
    find = cache(find)
    for order in (ordered, ordered[::-1]):  # texts that begin alike are neighbours
        known: dict[int, tuple[int, int, str, str]] = {}  # by start: shared end, end, label, source
        for before, text in pairwise(order):
            if not text.startswith(before[:_SHORTEST_BEGINNING]):
                known = {}
                continue
            for start, end, what in find(before):
                if start not in known or end > known[start][0]:
                    known[start] = end, end, what, before
            shared = _shared_length(before, text)
            known = {
                start: (min(stop, shared), end, what, source)
                for start, (stop, end, what, source) in known.items()
                if start < shared
            }
            for start, (stop, end, what, source) in known.items():
                is_unfinished = stop < end or len(text) < len(source)
                stops_there = len(text) - stop <= _LONGEST_TAIL and source.endswith(text[stop:])
                if is_unfinished and (stops_there or stop - start >= _SHORTEST_BEGINNING):
                    found.setdefault(text, set()).add((start, stop, what))
                    found.setdefault(source, set()).add((start, end, what))  # joining may hide it
    return found


def _shared_length(one: str, other: str) -> int:
    if other.startswith(one):
        return len(one)
    return bisect_left(range(len(one)), True, key=lambda at: not other.startswith(one[: at + 1]))
