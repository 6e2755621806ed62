"""Tells a text that is sent again as it grows from a text that is sent in parts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from sselog.privacy.rules import Span

# What a sender puts after an unfinished text: closers, a cursor, half a character.
_PROVISIONAL_END = "\"')]}`*_|. …▌▍▋█●\ufffd"
_CONVINCING_VARIETY = 12
_GROWTHS_BEFORE_A_REVISION = 3
_LONGEST_REVISION = 32
_SHORTEST_BEGINNING = 4


@dataclass(slots=True, eq=False)
class Run:
    """Successive parts of one text, each of which begins with the one before.

    Deltas do so by chance, as in "1", "11", so it takes more to show that they are snapshots.
    """

    is_first: bool  # no other run of its text came before it
    parts: list[int] = field(default_factory=list)
    latest: str = ""
    ids: frozenset[object] = frozenset()  # the latest part's
    unheld_repeats: int = 0
    growths: int = 0
    outgrown_length: int = 0
    outgrown_variety: int = 0

    @property
    def is_constant(self) -> bool:
        return self.is_first and not self.growths

    @property
    def is_snapshots(self) -> bool:
        return self.outgrown_variety >= _CONVINCING_VARIETY

    @property
    def is_all_of_a_short_text(self) -> bool:
        """For a text's last run: from its first part to its last, it only ever grew."""
        return self.is_first and self.outgrown_length >= _SHORTEST_BEGINNING

    def takes(self, text: str) -> bool:
        stem = _stem(self.latest)
        if stem and text.startswith(stem):
            if len(_stem(text)) > len(stem):
                self.growths += 1
                self.outgrown_length += len(stem)
                self.outgrown_variety += 0 if self.is_snapshots else len(set(stem))
            return True
        settled = stem[: max(len(stem) - _LONGEST_REVISION, len(stem) // 2)]
        may_revise = self.is_snapshots and self.growths >= _GROWTHS_BEFORE_A_REVISION
        return may_revise and text.startswith(settled)


def spans_of_beginnings(
    texts: Iterable[str], find: Callable[[str], list[Span]]
) -> Callable[[str], list[Span]]:
    """Gives, for a text that a longer one begins with, what only the longer one shows."""
    whole = {_stem(text): text for text in texts if len(text) >= _SHORTEST_BEGINNING}
    found: dict[str, list[Span]] = {}
    for longer, stem in pairwise(sorted(whole, reverse=True)):
        if len(stem) >= _SHORTEST_BEGINNING and longer.startswith(stem):
            spans = found.get(longer, []) + find(whole[longer])
            found[stem] = [span for span in set(spans) if span[0] < len(stem) < span[1]]
    return lambda text: found.get(_stem(text), [])


def _stem(text: str) -> str:
    return text.rstrip(_PROVISIONAL_END)
