"""Completes shortened ids. A whole id always means itself, even if it starts or ends others."""

from dataclasses import replace
from typing import Literal, NamedTuple

from sselog.read.errors import UnknownIdError
from sselog.read.filters import Filters
from sselog.read.record import Record
from sselog.read.scan import Logs
from sselog.read.sieves import holding

Kind = Literal["session", "hash"]
HASH_DIGITS = 64


class Id(NamedTuple):
    kind: Kind
    text: str


def resolve(logs: Logs, filters: Filters) -> Filters:
    """The filters with whole ids. An id that fits nothing stays, and so selects nothing."""
    if filters.sid and (found := find_id(logs, filters.sid, "session")):
        filters = replace(filters, sid=found.text)
    if filters.hash and (found := find_id(logs, filters.hash, "hash")):
        filters = replace(filters, hash=found.text)
    return filters


def find_id(logs: Logs, short: str, *kinds: Kind) -> Id | None:
    if kinds == ("hash",) and len(short) == HASH_DIGITS:
        return Id("hash", short)
    logs.keep_piped_input()
    fitting: dict[Id, None] = {}
    for record in logs.records(holding({short, short.lower() if "hash" in kinds else short})):
        for candidate in _ids_of(record, kinds):
            given = short.lower() if candidate.kind == "hash" else short
            if candidate.text == given:
                return candidate
            if candidate.text.startswith(given) or candidate.text.endswith(given):
                fitting[candidate] = None
    if len(fitting) > 1:
        some = [f"{kind} {whole[:16] if kind == 'hash' else whole}" for kind, whole in fitting]
        listed = ", ".join(some[:4]) + (", …" if len(some) > 4 else "")
        raise UnknownIdError(f"the id {short} is ambiguous: it fits {listed}")
    return next(iter(fitting), None)


def _ids_of(record: Record, kinds: tuple[Kind, ...]) -> list[Id]:
    ids = {"session": record.sid, "hash": record.user_msg_hash}
    return [Id(kind, whole) for kind in kinds if (whole := ids[kind])]
