"""Finds the call that an id names, and the calls before it."""

import re
from dataclasses import dataclass, field, replace

from sselog import format as fmt
from sselog.errors import UnknownIdError
from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.request_parts import root_of
from sselog.read.files.prefilter import Prefilter, event_needle, id_needle
from sselog.read.files.scan import Logs
from sselog.read.record import Record
from sselog.read.requests.labels import Labels
from sselog.read.turns.ids import find_id
from sselog.read.turns.locate import Locator

MOST_EARLIER_CALLS = 1000
_NUMBERED = re.compile(r"(.+)\.([0-9]{1,9})")
_TELLING_HEADER = re.compile(r"request-?id|rate-?limit|retry-after")


@dataclass
class SentCall:
    """One stream's start, and the payloads of that and of its end."""

    start: Record
    sent: Json
    summary: Json = field(default_factory=dict)  # empty while it has no end

    @property
    def name(self) -> str:
        return self.start.stream or f"the stream of {self.start.t}"

    @property
    def headers(self) -> Json:
        """The provider's id for the request, and its rate limits."""
        headers = as_object(self.summary.get("headers"))
        return {name: value for name, value in headers.items() if _TELLING_HEADER.search(name)}


def find_call(logs: Logs, given: str) -> SentCall:
    """`given` is a stream's id, a start or end of it, a label of `tail`'s, or a turn's hash."""
    logs.keep_piped_input()
    if label := _NUMBERED.fullmatch(given):
        found = _by_number(logs, label[1], int(label[2]))
    else:
        found = (_by_stream(logs, given) or _first_main_call(logs, given)) if given else []
    if not found:
        raise UnknownIdError(
            f"no call {given!r} has its start in the log; "
            "give a stream's id, a turn's hash, or a label of `sselog tail`, such as 9c172a.2"
        )
    if len(found) > 1:
        listed = ", ".join(call.name for call in found[:4]) + (", …" if len(found) > 4 else "")
        raise UnknownIdError(f"the id {given} is ambiguous: it fits {listed}")
    return found[0]


def calls_before(logs: Logs, call: SentCall) -> list[SentCall]:
    """The latest of those in its session, oldest first, without their bulk."""
    earlier: dict[object, SentCall] = {}
    edges = Prefilter(map(event_needle, (fmt.STREAM_START, fmt.STREAM_END)))
    for number, record in enumerate(logs.records(edges, merged=True)):
        if record == call.start:
            break
        if record.event == fmt.STREAM_END and record.stream in earlier:
            earlier[record.stream].summary = record.payload
        elif record.event == fmt.STREAM_START and record.sid == call.start.sid:
            sent = record.payload
            if root := root_of(sent):
                sent |= {"request": {"body": root}, "messages": None, "params": None}
            earlier[record.stream or number] = SentCall(replace(record, line="", raw=b""), sent)
            if len(earlier) > MOST_EARLIER_CALLS:
                del earlier[next(iter(earlier))]
    return list(earlier.values())


def _by_stream(logs: Logs, short: str) -> list[SentCall]:
    records = logs.records(Prefilter([id_needle(short)], deltas_of=()))
    calls: dict[str, SentCall] = {}
    for record in records:
        if (stream := record.stream) and (stream.startswith(short) or stream.endswith(short)):
            _note(calls, stream, record)
    return [calls[short]] if short in calls else list(calls.values())


def _first_main_call(logs: Logs, short: str) -> list[SentCall]:
    """Where the writer called none of a turn's calls main, it is the first that may be."""
    if (whole := find_id(logs, short, None, "hash")) is None:
        return []
    calls: dict[str, SentCall] = {}
    for record in logs.records(Prefilter([id_needle(whole.text)], deltas_of=())):
        if record.stream and record.user_msg_hash == whole.text:
            _note(calls, record.stream, record)
    made = [each for each in calls.values() if each.sent.get("direction") != "served"]
    for purpose in ("main", None):
        if fitting := [each for each in made if each.sent.get("purpose") == purpose]:
            return fitting[:1]
    return made[:1]


def _by_number(logs: Logs, short: str, number: int) -> list[SentCall]:
    """A turn goes by its hash, or by its session if it has none."""
    if (whole := find_id(logs, short, None, "hash", "session")) is None:
        return []
    digest = whole.text if whole.kind == "hash" else None
    locator, labels = Locator(), Labels()
    calls: dict[str, SentCall] = {}
    named: set[str] = set()
    for record in logs.records(Prefilter([id_needle(whole.sid)])):
        if record.sid != whole.sid:
            continue
        labels.add(record, location := locator.locate(record))
        if stream := location[1]:
            _note(calls, stream, record)
            if record.user_msg_hash == digest and labels.number_of(record, location) == number:
                named.add(stream)
    return [call for stream, call in calls.items() if stream in named]


def _note(calls: dict[str, SentCall], stream: str, record: Record) -> None:
    if record.event == fmt.STREAM_START:
        calls[stream] = SentCall(record, record.payload)
    elif record.event == fmt.STREAM_END and stream in calls:
        calls[stream].summary = record.payload
