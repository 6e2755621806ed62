"""Which served streams arrived, judged by the receiving side's own log.

A received stream can belong to a served one if its events are the first events of that one, and
their requests do not differ. Each is used once: the longest match first, then the nearest in time.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from blake3 import blake3

from sselog import format as fmt
from sselog.protocol.dialects.base import as_count, as_text
from sselog.read.recorded import RecordedStream
from sselog.read.turns.model import ANSWERED

_NEIGHBOURS = 64  # among equal streams, how many on each side in time are candidates


@dataclass
class Delivery:
    """How much of a served stream arrived."""

    stream: str
    t: str
    sid: str
    turn_id: str | None
    delivered: str  # whole, part, none, or unknown where the logs cannot tell
    events_sent: int
    events_arrived: int | None = None
    last_event: str | None = None  # the name of the last one that arrived
    client_stream: str | None = None
    note: str | None = None


class _Arrival(NamedTuple):
    time: float
    stream: str
    fingerprint: str


class _Match(NamedTuple):
    shortness: int
    distance: float
    served: int
    stream: str
    last_event: str


def deliveries(
    served: Iterable[RecordedStream], received: Iterable[RecordedStream]
) -> list[Delivery]:
    arrivals: dict[bytes, list[_Arrival]] = defaultdict(list)
    forms: set[object] = set()
    unclear: set[str] = set()  # requests whose arrival was recorded with a loss
    for stream in received:
        if stream.request.get("direction") == "received":
            forms.add(stream.request.get("privacy"))
            *_, digest = b"", *_running_digests(stream)
            arrivals[digest].append(_arrival(stream))
            unclear |= {_arrival(stream).fingerprint} if _loss_in(stream) else set()
    for group in arrivals.values():
        group.sort()
    rows: list[Delivery] = []
    matches: list[_Match] = []
    finished: list[bool] = []
    for stream in served:
        if stream.request.get("direction") == "served":
            matches += _candidates(stream, len(rows), arrivals)
            rows.append(_undelivered(stream, forms, unclear))
            finished.append(_ran_to_its_end(stream))
    taken: set[str] = set()
    for match in sorted(matches):
        row = rows[match.served]
        if row.client_stream is None and match.stream not in taken:
            taken.add(match.stream)
            row.client_stream, row.last_event = match.stream, match.last_event
            row.events_arrived, row.note = -match.shortness, None
            # All that was sent is still a part, if the client left or the server broke off.
            whole = row.events_arrived == row.events_sent and finished[match.served]
            row.delivered = "whole" if whole else "part"
    return sorted(rows, key=lambda row: row.t)


def _running_digests(stream: RecordedStream) -> Iterator[bytes]:
    hasher = blake3()
    for event in stream.events:
        yield hasher.update(fmt.digested(event.event, event.line).encode()).digest(16)


def _arrival(stream: RecordedStream) -> _Arrival:
    start, request = stream.start, stream.request
    # Two sides can redact one request differently.
    fingerprint = "" if request.get("privacy") else as_text(request.get("fingerprint"))
    return _Arrival(start.time.timestamp(), start.stream or "", fingerprint)


def _candidates(
    stream: RecordedStream, at: int, arrivals: dict[bytes, list[_Arrival]]
) -> Iterator[_Match]:
    sent, events = _arrival(stream), stream.events
    for count, digest in enumerate(_running_digests(stream) if events else [b""], bool(events)):
        group = arrivals.get(digest, [])
        middle = bisect_left(group, sent)
        for other in group[max(middle - _NEIGHBOURS, 0) : middle + _NEIGHBOURS]:
            if other.fingerprint == sent.fingerprint or "" in (other.fingerprint, sent.fingerprint):
                last = events[count - 1].event if events else ""
                yield _Match(-count, abs(other.time - sent.time), at, other.stream, last)


def _ran_to_its_end(stream: RecordedStream) -> bool:
    outcome, ending = stream.summary.get("outcome"), stream.summary.get("ending")
    return outcome in ANSWERED or (ending == "eof" and outcome not in (None, "abandoned"))


def _loss_in(stream: RecordedStream) -> str | None:
    if stream.summary.get("truncated"):
        return "an event was stored cut"
    if stream.summary.get("events", len(stream.events)) != len(stream.events):
        return "records are missing"
    return None


def _undelivered(stream: RecordedStream, forms: set[object], unclear: set[str]) -> Delivery:
    note = _loss_in(stream)
    if forms and stream.request.get("privacy") not in forms:
        note = "the two logs have different privacy settings"
    elif _arrival(stream).fingerprint in unclear:
        note = note or "the client's log has lost part of such a stream"
    start = stream.start
    return Delivery(
        stream=start.stream or "",
        t=start.t,
        sid=start.sid,
        turn_id=start.turn_id,
        delivered="unknown" if note else "none",
        events_sent=as_count(stream.summary.get("events")) or len(stream.events),
        events_arrived=None if note else 0,
        note=note,
    )
