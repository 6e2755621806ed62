"""Finds the call that an id names, and the calls before it."""

import re
from dataclasses import dataclass, field, replace

from sselog import format as fmt
from sselog.errors import UnknownIdError
from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.request_parts import root_of
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.ids import find_id
from sselog.read.index.reading import records_named
from sselog.read.index.select import select_by_id
from sselog.read.record import Record
from sselog.read.requests.labels import Labels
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
    """Return the call that a stream's id, a part of one, a label of `tail` or a hash names."""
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
    """Return the latest earlier calls of its session, oldest first, without their bulk."""
    earlier: dict[object, SentCall] = {}
    records = records_named(logs, call.start.sid, _is_a_start_or_an_end)
    for number, record in enumerate(sorted(records, key=lambda record: record.time)):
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
    whole = find_id(logs, short, None, "stream")
    if whole is None:
        return []
    calls: dict[str, SentCall] = {}
    for record in records_named(logs, whole.text, _is_a_start_or_an_end):
        if record.stream == whole.text:
            _note(calls, whole.text, record)
    return list(calls.values())


def _first_main_call(logs: Logs, given: str) -> list[SentCall]:
    """Return the first main call of the turn that a hash or a `turn_ref` names."""
    if not (fmt.parse_turn_ref(given) or find_id(logs, given, None, "hash")):
        return []
    streams = [each for turn in select_by_id(logs, Filters(), given) for each in turn.streams]
    made = [each for each in streams if each.id and each.url and each.direction != "served"]
    first = min(made, key=lambda each: each.purpose != fmt.MAIN, default=None)
    return _by_stream(logs, first.id) if first and first.id else []


def _by_number(logs: Logs, short: str, number: int) -> list[SentCall]:
    """Return the calls that `tail` labels `short.number`. A turn with no hash goes by session."""
    whole = find_id(logs, short, None, "hash", "session")
    if whole is None:
        return []
    digest = whole.text if whole.kind == "hash" else None
    locator, labels = Locator(), Labels()
    calls: dict[str, SentCall] = {}
    named: set[str] = set()
    for record in records_named(logs, whole.text, lambda each: each.sid == whole.sid, deltas=True):
        location = locator.locate(record)
        labels.add(record, location)
        if stream := location[1]:
            _note(calls, stream, record)
            if record.user_msg_hash == digest and labels.number_of(record, location) == number:
                named.add(stream)
    return [call for stream, call in calls.items() if stream in named]


def _is_a_start_or_an_end(record: Record) -> bool:
    return record.event in (fmt.STREAM_START, fmt.STREAM_END)


def _note(calls: dict[str, SentCall], stream: str, record: Record) -> None:
    if record.event == fmt.STREAM_START:
        calls[stream] = SentCall(record, record.payload)
    elif record.event == fmt.STREAM_END and stream in calls:
        calls[stream].summary = record.payload
