"""Finds text in turns, for `--grep`.

A turn's text is indexed when a search first covers it, since that takes every delta. Trigrams
narrow the turns down, and each one's stored text then decides.
"""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sselog.format import well_formed
from sselog.read.index.database import filled, writing
from sselog.read.index.extents import AMONG, as_list
from sselog.read.index.sync import GROUPS_AT_ONCE, Index
from sselog.read.turns.grep import SearchableText
from sselog.read.turns.locate import TurnKey

_APART = "\x1f"  # between two texts of a turn, so that no match spans them
_AROUND = 40  # characters
_MOST_MATCHES = 20
_MOST_TRIGRAMS = 24
_INDEXED_AT_ONCE = GROUPS_AT_ONCE // 4

Matches = dict[int, list[str]]  # the words around each match, by the turn's id in the index


@contextmanager
def searching(
    index: Index, wanted: str, condition: str, values: list[Any], *, most: int = _MOST_MATCHES
) -> Iterator[Matches]:
    """Search the turns that meet the condition. Their ids hold for as long as the body runs."""
    query = f"""
        select distinct group_id from turns
        where {condition} and id not in (select id from texts)
    """

    def lacking() -> list[int]:
        return [group_id for (group_id,) in index.db.execute(query, values)]

    def is_full() -> bool:
        return _changes_by_others(index) == changes or not lacking()

    changes = _changes_by_others(index)
    _index_in_batches(index, lacking())  # The bulk comes first, and others can write in between.
    with filled(index.db, is_full, lambda: _index_groups(index, lacking())):
        yield _search(index, wanted, condition, values, most)


def _changes_by_others(index: Index) -> int:
    """Return a number that moves whenever another reader writes to the index."""
    return int(index.db.execute("pragma data_version").fetchone()[0])


def _search(index: Index, wanted: str, condition: str, values: list[Any], most: int) -> Matches:
    folded = well_formed(wanted).casefold()
    trigrams = list({folded[at : at + 3] for at in range(len(folded) - 2)})[:_MOST_TRIGRAMS]
    if trigrams and "\0" not in folded:
        condition += " and id in (select rowid from trigrams where trigrams match ?)"
        values = [*values, " ".join('"{}"'.format(each.replace('"', '""')) for each in trigrams)]
    found = {}
    query = f"select id, text from turns join texts using (id) where {condition}"
    for turn_id, packed in index.db.execute(query, values):
        if matches := _matches_in(zlib.decompress(packed).decode(), folded, most):
            found[turn_id] = matches
    return found


def _index_in_batches(index: Index, group_ids: list[int]) -> None:
    for at in range(0, len(group_ids), _INDEXED_AT_ONCE):
        index.show_progress(at, len(group_ids))
        with writing(index.db):
            _index_groups(index, group_ids[at : at + _INDEXED_AT_ONCE])


def _index_groups(index: Index, group_ids: list[int]) -> None:
    lacking = f"""
        select id, sid, run, turn_id from turns
        where group_id {AMONG} and id not in (select id from texts)
    """
    turns = {
        TurnKey(*key): number for number, *key in index.db.execute(lacking, [as_list(group_ids)])
    }
    texts = SearchableText(turns)
    for record in index.extents_of(group_ids).records() if turns else ():
        texts.add(record)
    for key, number in turns.items():
        text = _APART.join(texts.of(key))
        index.db.execute("insert into texts values (?, ?)", (number, zlib.compress(text.encode())))
        # A turn that is built again gets a new id, so its old trigrams just lead nowhere.
        folded = text.casefold().replace("\0", " ")
        index.db.execute("insert into trigrams (rowid, text) values (?, ?)", (number, folded))


def _matches_in(text: str, folded_wanted: str, most: int) -> list[str]:
    folded = text.casefold()
    if folded_wanted not in folded:
        return []
    shown = text if len(folded) == len(text) else folded  # Folding can move the letters, as in ß.
    matches: dict[str, None] = {}
    for match in re.finditer(re.escape(folded_wanted), folded):
        before = shown[max(0, match.start() - _AROUND) : match.start()].rpartition(_APART)[2]
        after = shown[match.end() : match.end() + _AROUND].partition(_APART)[0]
        opening, closing = ("…" * (len(side) == _AROUND) for side in (before, after))
        matches[f"{opening}{before}{shown[match.start() : match.end()]}{after}{closing}"] = None
        if len(matches) == most:
            break
    return list(matches)
