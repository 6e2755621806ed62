"""Reads the traffic of some turns from the log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from sselog import format as fmt
from sselog.errors import UnreadableLogError
from sselog.findings.lineage import Lineage
from sselog.findings.traffic import STALL_SECONDS, Request, Traffic
from sselog.protocol.dialects import Interpreter
from sselog.protocol.dialects.base import as_object
from sselog.protocol.endpoints import WITHOUT_A_PROMPT
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.lines import WithoutDeltas, stamps_of
from sselog.read.index.reading import read_turns
from sselog.read.index.select import in_order, select_turns
from sselog.read.record import Record, is_delta, parse_line
from sselog.read.requests.find import SentCall
from sselog.read.requests.rebuild import Builder, is_stored
from sselog.read.turns.model import Turn, is_from_a_model
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tool_clock import after
from sselog.read.turns.tools import ToolUse, ToolUseReader

_LOOK_BACK_MS = 24 * 3600 * 1000
_STOPS_WITHOUT_A_TOOL = ("stop", "end_turn")


class _TurnTraffic(NamedTuple):
    calls: list[list[Request]]
    sent: dict[Request, SentCall]
    tool_uses: list[ToolUse]


def gather(logs: Logs, turns: list[Turn]) -> Traffic:
    """Read the requests and the tool calls of these turns.

    The turn before each is read too, since a request is judged against the one before it.
    """
    selected = {turn._key for turn in turns}
    needed = sorted(turns + _turns_before(logs, turns), key=lambda turn: turn.time)
    found = in_order(needed, read_turns(logs, needed, TrafficReader, _WithNeededDeltas))
    calls = [call for each in found for call in each.calls]
    requests = sorted((each for call in calls for each in call), key=lambda each: each.stream.time)
    _add_bodies(logs, {request: sent for each in found for request, sent in each.sent.items()})
    lineage = Lineage()
    for request in requests:
        lineage.add(request)
    uses = [each.tool_uses for each in found if each.tool_uses]
    names = {use.call.id: use.call.name for of_turn in uses for use in of_turn if use.call.id}
    return Traffic(
        turns=turns,
        calls=[call for call in calls if call[0].turn._key in selected],
        requests=[request for request in requests if request.turn._key in selected],
        tool_uses=[of_turn for of_turn in uses if of_turn[0].turn._key in selected],
        tool_names=lineage.tool_names | names,
        answered_with_files=lineage.answered_with_files,
    )


def _turns_before(logs: Logs, turns: list[Turn]) -> list[Turn]:
    selected = {turn._key for turn in turns}
    sids = {turn.sid for turn in turns if turn.turn_id not in ("0", "1") or turn._place}
    if not sids:
        return []
    times = [turn.time for turn in turns]
    around = Filters(since=after(min(times), -_LOOK_BACK_MS), until=after(max(times), 1))
    by_session = sorted(select_turns(logs, around, sids), key=lambda turn: turn.sid)
    return [
        before
        for before, turn in pairwise(by_session)
        if before.sid == turn.sid and turn._key in selected and before._key not in selected
    ]


def _add_bodies(logs: Logs, sent: dict[Request, SentCall]) -> None:
    stored = {
        request: call
        for request, call in sent.items()
        if is_stored(call) and request.stream.dialect not in WITHOUT_A_PROMPT
    }
    if not stored:
        return
    builder = Builder(logs, list(stored.values()))
    for request, call in stored.items():
        try:
            request.body = as_object(builder.unchecked_body_of(call))
        except (UnreadableLogError, RecursionError):
            continue  # Its counts and times still tell something.


class TrafficReader:
    """Reads one turn's requests and tool calls. Feed it the turn's records, in order.

    A request that may have stalled gets its `events`: for each but pings, the seconds since the
    request, and whether it had text of the answer.
    """

    def __init__(self, turn: BuiltTurn) -> None:
        self._tools = ToolUseReader(turn)
        self._interpreters = defaultdict[Request, Interpreter](Interpreter)
        self._calls = [
            [Request(turn.row, attempt) for attempt in call]
            for call in turn.calls
            if is_from_a_model(call[-1].ending.row)
        ]
        self._requests = {each.draft.name: each for call in self._calls for each in call}
        self._sent: dict[Request, SentCall] = {}

    def add(self, record: Record, stream: str | None) -> None:
        self._tools.add(record, stream)
        request = self._requests.get(stream or "")
        if request is None:
            return
        if record.event == fmt.STREAM_START:
            self._sent[request] = SentCall(record, record.payload)
        elif record.event == fmt.STREAM_END:
            request.headers = as_object(record.payload.get("headers"))
        elif is_delta(record) and record.event != "ping" and _may_have_stalled(request.draft):
            pieces = self._interpreters[request].feed_parsed(record.event, record.data)
            has_text = any(piece.kind == "text" and piece.text for piece in pieces)
            request.events.append(((record.time - request.stream.time).total_seconds(), has_text))

    def finish(self) -> _TurnTraffic:
        return _TurnTraffic(self._calls, self._sent, self._tools.finish())


class _WithNeededDeltas(WithoutDeltas):
    """Parses only the deltas of streams that may have stalled or called a tool."""

    def __init__(self, turns: list[BuiltTurn]) -> None:
        super().__init__()
        self._wanted = {
            name.encode() for turn in turns for name in _streams_whose_deltas_matter(turn)
        }

    def records_in(self, blocks: Iterable[list[bytes]]) -> Iterator[Record]:
        for lines in blocks:
            for line, stamp in zip(lines, stamps_of(lines), strict=True):
                if not stamp or stamp.partition(b'"')[0] in self._wanted:
                    yield from parse_line(line)[0]


def _may_have_stalled(stream: StreamDraft) -> bool:
    """Return whether the stream's figures leave room for a stall."""
    row, longest_ms = stream.row, stream.row.max_gap_ms or 0
    # The longest gap leaves out a pause at the end, and one that Anthropic fills with pings.
    may_hide_a_pause = row.outcome == "abandoned" or row.dialect == "anthropic-messages"
    if may_hide_a_pause and row.first_token_ms is not None:
        longest_ms = max(longest_ms, (row.duration_ms or 0) - row.first_token_ms)
    return longest_ms >= STALL_SECONDS * 1000


def _streams_whose_deltas_matter(turn: BuiltTurn) -> Iterator[str]:
    streams = turn.streams.values()
    answers = [each.number for each in streams if each.question and each.question.brings_results]
    last_with_results = max(answers, default=-1)
    for stream in streams:
        reason = stream.row.stop_reason or ""
        # The Responses API and Gemini give the same stop reason with and without a tool call.
        may_be_answered = stream.number < last_with_results and reason not in _STOPS_WITHOUT_A_TOOL
        may_call_a_tool = "tool" in reason or not stream.has_text or may_be_answered
        if may_call_a_tool or _may_have_stalled(stream):
            yield stream.name
