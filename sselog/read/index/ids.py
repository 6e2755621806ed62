"""Completes shortened ids. A whole id always means itself, even if it starts or ends others."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from sselog.errors import UnknownIdError
from sselog.format import well_formed
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.scan import ENDING_LENGTH
from sselog.read.index.sync import Index, index_of

Kind = Literal["session", "hash", "stream"]
HASH_DIGITS = 64

_LISTED = 4
_AFTER_ANY_TEXT = "\U0010ffff"
_FITTING = """
    select name, min(sid) from names join groups on id = group_id
    where {condition} and kind = :kind group by name limit :most
"""
_IS_IT = "name = :text"
_STARTS_IT = "name > :text and name < :text || :after"
_ENDS_IT = (
    "ending >= :ending and ending < :ending || :after and substr(name, -length(:text)) = :text"
)


class Id(NamedTuple):
    """A whole id, and the session that it is of."""

    kind: Kind
    text: str
    sid: str


def resolve(logs: Logs, filters: Filters) -> Filters:
    """Return the filters with whole ids. An id that fits nothing stays, and so selects nothing."""
    if filters.sid and (found := find_id(logs, filters.sid, filters.since, "session")):
        filters = replace(filters, sid=found.text)
    short = filters.hash if len(filters.hash or "") < HASH_DIGITS else None
    if short and (found := find_id(logs, short, filters.since, "hash")):
        filters = replace(filters, hash=found.text)
    return filters


def find_id(logs: Logs, short: str, since: datetime | None, *kinds: Kind) -> Id | None:
    """Return the one id that `short` is, starts or ends. Raise if several fit."""

    def look_up(index: Index) -> list[Id]:
        if whole := list(_fitting(index, short, kinds, _IS_IT)):
            return whole[:1]
        found = [
            *_fitting(index, short, kinds, _STARTS_IT),
            *_fitting(index, short, kinds, _ENDS_IT),
        ]
        # It may be the whole id of a session that only the unread files hold.
        if index.unread and any(each.kind == "session" for each in found):
            index.update(None)
            return look_up(index)
        return list(dict.fromkeys(found))

    fitting = index_of(logs).ask(look_up, since)
    if len(fitting) > 1:
        some = [f"{kind} {text[:16] if kind == 'hash' else text}" for kind, text, _ in fitting]
        listed = ", ".join(some[:_LISTED]) + (", …" if len(some) > _LISTED else "")
        raise UnknownIdError(f"the id {short} is ambiguous: it fits {listed}")
    return fitting[0] if fitting else None


def _fitting(index: Index, short: str, kinds: tuple[Kind, ...], condition: str) -> Iterator[Id]:
    for kind in kinds:
        text = well_formed(short.lower() if kind == "hash" else short)
        values = {"text": text, "ending": text[::-1][:ENDING_LENGTH], "after": _AFTER_ANY_TEXT}
        query = _FITTING.format(condition=condition)
        for name, sid in index.db.execute(query, values | {"kind": kind, "most": _LISTED + 1}):
            yield Id(kind, name, sid)
