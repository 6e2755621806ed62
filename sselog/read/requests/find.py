"""Finds the call that an id names, and the calls before it."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from sselog import format as fmt
from sselog.errors import UnknownIdError
from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.request_parts import root_of
from sselog.read.files.prefilter import Prefilter, event_needle, id_needle
from sselog.read.files.scan import Logs
from sselog.read.record import Record
from sselog.read.turns.build import is_bookkeeping
from sselog.read.turns.content import Content
from sselog.read.turns.ids import find_id
from sselog.read.turns.locate import Locator, TurnKey
from sselog.read.turns.logged import is_speech

MOST_EARLIER_CALLS = 1000
_TAG = re.compile(r"(.+)\.([0-9a-z])")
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
    """`given` is a stream's id, a start or end of it, or a tag as `tail` prints it."""
    logs.keep_piped_input()
    if tag := _TAG.fullmatch(given):
        found = _by_tag(logs, tag[1], int(tag[2], 36))
    else:
        found = _by_stream(logs, given) if given else []
    if not found:
        raise UnknownIdError(
            f"no call {given!r} has its start in the log; "
            "give a stream's id, or the HASH.N that `sselog tail` prints"
        )
    if len(found) > 1:
        listed = ", ".join(call.name for call in found[:4]) + (", …" if len(found) > 4 else "")
        raise UnknownIdError(f"the id {given} is ambiguous: it fits {listed}")
    return found[0]


def calls_before(logs: Logs, call: SentCall) -> list[SentCall]:
    """The latest of those in its session, oldest first, without their ends or their bulk."""
    earlier: deque[SentCall] = deque(maxlen=MOST_EARLIER_CALLS)
    for record in logs.records(Prefilter([event_needle(fmt.STREAM_START)]), merged=True):
        if record == call.start:
            break
        if record.event == fmt.STREAM_START and record.sid == call.start.sid:
            sent = record.payload
            if root := root_of(sent):
                sent |= {"request": {"body": root}, "messages": None, "params": None}
            earlier.append(SentCall(replace(record, line="", raw=b""), sent))
    return list(earlier)


def _by_stream(logs: Logs, short: str) -> list[SentCall]:
    records = logs.records(Prefilter([id_needle(short)], deltas_of=()))
    calls: dict[str, SentCall] = {}
    for record in records:
        if (stream := record.stream) and (stream.startswith(short) or stream.endswith(short)):
            _note(calls, stream, record)
    return [calls[short]] if short in calls else list(calls.values())


def _by_tag(logs: Logs, short: str, number: int) -> list[SentCall]:
    """A turn's tag is its hash, or its session if it has none."""
    if (whole := find_id(logs, short, None, "hash", "session")) is None:
        return []
    digest = whole.text if whole.kind == "hash" else None
    records = logs.records(Prefilter([id_needle(whole.sid)]))
    calls, turns = _numbered((each for each in records if each.sid == whole.sid), digest)
    named = (stream for streams in turns for stream in list(streams)[(number - 1) % 36 :: 36])
    return [calls[stream] for stream in dict.fromkeys(named) if stream in calls]


def _numbered(
    records: Iterable[Record], digest: str | None
) -> tuple[dict[str, SentCall], Iterable[dict[str, None]]]:
    """The streams of each turn with this hash, in the order in which `tail` first shows them."""
    locator, content = Locator(), Content()
    calls: dict[str, SentCall] = {}
    turns: dict[TurnKey, dict[str, None]] = {}
    for record in records:
        turn, stream = location = locator.locate(record)
        if stream is None:
            continue
        _note(calls, stream, record)
        if record.user_msg_hash != digest or stream in turns.setdefault(turn, {}):
            continue
        event, added = record.event, content.added_by(record, location)
        if event == fmt.STREAM_START:
            is_shown = calls[stream].sent.get("direction") != "served"
        else:
            is_silent = added.in_dialect or is_speech(event) or is_bookkeeping(event)
            is_shown = bool(added.pieces) or not (is_silent or event in ("ping", fmt.USER_MESSAGE))
        if is_shown:
            turns[turn][stream] = None
    return calls, turns.values()


def _note(calls: dict[str, SentCall], stream: str, record: Record) -> None:
    if record.event == fmt.STREAM_START:
        calls[stream] = SentCall(record, record.payload)
    elif record.event == fmt.STREAM_END and stream in calls:
        calls[stream].summary = record.payload
