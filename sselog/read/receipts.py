"""Delivery receipts in a log, and their markers in a host's transcript."""

import os
import stat
from collections.abc import Iterable, Set
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from sselog import format as fmt
from sselog.errors import SselogError
from sselog.protocol import markers
from sselog.protocol.dialects.base import as_count, as_text
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.matching import RecordFilter, matching_records
from sselog.read.record import Record

TRANSCRIPT_TAIL = 4 * 2**20
_CLOCK_SLACK = 60


@dataclass
class Receipt:
    """A tagged text, and how far it is known to have come."""

    id: str
    level: str
    t: str
    sid: str
    turn_id: str | None
    prefix: str
    length: int | None
    cut: bool
    marked: bool
    via: str | None = None
    observed_t: str | None = None


def receipts(logs: Logs, filters: Filters) -> list[Receipt]:
    """Return the receipts whose `emitted` record passes the filters, whoever observed them."""
    found = list(matching_records(logs, Filters(events=(fmt.RECEIPT,), since=filters.since)))
    emitted = [record for record in found if record.payload.get("level") == "emitted"]
    by_id = {each.id: each for each in map(_emitted, RecordFilter(filters)(emitted))}
    for record in found:
        payload = record.payload
        known = by_id.get(as_text(payload.get("id")))
        if known and known.level == "emitted" and payload.get("level") == "observed":
            via = as_text(payload.get("via"))
            by_id[known.id] = replace(known, level="observed", via=via, observed_t=record.t)
    return list(by_id.values())


def unobserved(log: Path, ids: Set[str]) -> Iterable[tuple[str, str]]:
    """Return the id and the session of each of these receipts that is still only emitted."""
    oldest = min(*map(markers.time_of, ids), datetime.now(UTC).timestamp())
    filters = Filters.of({"since": datetime.fromtimestamp(max(oldest - _CLOCK_SLACK, 0), UTC)})
    with Logs(log) as logs:
        found = receipts(logs, filters)
    return [(each.id, each.sid) for each in found if each.id in ids and each.level == "emitted"]


def ids_in_transcript(path: str) -> set[str]:
    """Return the markers' ids at the end of a file. JSON escapes none, so bytes are searched."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe could wait for ever
            raise SselogError(f"cannot read the transcript {path}: it is not a regular file")
        with open(path, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - TRANSCRIPT_TAIL, 0))
            tail = file.read(TRANSCRIPT_TAIL)
    except OSError as error:
        raise SselogError(f"cannot read the transcript {path}: {error.strerror}") from None
    return set(markers.ids_in(tail.replace(b"\0", b"")))  # UTF-16 reads as ASCII then


def _emitted(record: Record) -> Receipt:
    payload = record.payload
    return Receipt(
        id=as_text(payload.get("id")),
        level="emitted",
        t=record.t,
        sid=record.sid,
        turn_id=record.turn_id,
        prefix=as_text(payload.get("prefix")),
        length=as_count(payload.get("length")),
        cut=bool(payload.get("cut")),
        marked=bool(payload.get("marked")),
    )
