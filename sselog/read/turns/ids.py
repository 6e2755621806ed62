"""Completes shortened ids. A whole id always means itself, even if it starts or ends others."""

from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from sselog.errors import UnknownIdError
from sselog.format import REQUEST_PARTS
from sselog.read.files.prefilter import Prefilter, id_needle
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters

Kind = Literal["session", "hash"]
HASH_DIGITS = 64


class Id(NamedTuple):
    """A whole id, and the session that it is of."""

    kind: Kind
    text: str
    sid: str


def resolve(logs: Logs, filters: Filters) -> Filters:
    """The filters with whole ids. An id that fits nothing stays, and so selects nothing."""
    if filters.sid and (found := find_id(logs, filters.sid, filters.since, "session")):
        filters = replace(filters, sid=found.text)
    short = filters.hash if len(filters.hash or "") < HASH_DIGITS else None
    if short and (found := find_id(logs, short, filters.since, "hash")):
        filters = replace(filters, hash=found.text)
    return filters


def find_id(logs: Logs, short: str, since: datetime | None, *kinds: Kind) -> Id | None:
    logs.keep_piped_input()
    given = {kind: short.lower() if kind == "hash" else short for kind in kinds}
    fitting: dict[str, Id] = {}
    for record in logs.records(Prefilter(map(id_needle, given.values())), since):
        if record.event == REQUEST_PARTS:  # its sid is no session's
            continue
        for kind, part in given.items():
            whole = (record.sid if kind == "session" else record.user_msg_hash) or ""
            if whole == part:
                return Id(kind, whole, record.sid)
            if whole.startswith(part) or whole.endswith(part):
                fitting.setdefault(whole, Id(kind, whole, record.sid))
    # It may be the whole id of a session that only the skipped files hold.
    if any(each.kind == "session" for each in fitting.values()) and logs.skipped_times(since):
        return find_id(logs, short, None, *kinds)
    if len(fitting) > 1:
        some = [
            f"{kind} {text[:16] if kind == 'hash' else text}" for kind, text, _ in fitting.values()
        ]
        listed = ", ".join(some[:4]) + (", …" if len(some) > 4 else "")
        raise UnknownIdError(f"the id {short} is ambiguous: it fits {listed}")
    return next(iter(fitting.values()), None)
