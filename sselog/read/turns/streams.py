"""Builds the row of one stream from its records."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple, cast

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, Usage, as_count, as_object, as_objects, as_text
from sselog.protocol.fingerprint import parts_of
from sselog.protocol.requests import latest_prompt, new_messages, tool_results
from sselog.protocol.summary import StreamSummary, revised
from sselog.read.pricing.charges import Billing, ReadersPrices
from sselog.read.record import Record
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.model import ANSWERED, MAIN, TOKEN_KEYS, UNFINISHED, Stream


class RequestKey(NamedTuple):
    """What is the same in all attempts at a call."""

    direction: str | None
    model: str | None
    fingerprint: str


UNKNOWN_REQUEST = RequestKey(None, None, "")
_NO_COUNTS = dict.fromkeys(TOKEN_KEYS)
_NO_TOOLS = (None, parts_of("", {"tools": []})["tools"])
_BRIEF_TOKENS = 20  # room for a title, a route or a search query
_TITLE = re.compile(r"\btitle\b", re.IGNORECASE)
_ID_IN_URL = re.compile(r"/(?:responses|interactions)/([^/?]+)(?:\?|$)")


class Agent(NamedTuple):
    """A sub-agent."""

    id: str
    name: str
    parent: str  # the id of the sub-agent that started it, if one did
    tool_call: str  # the id of the tool call that did


def agent_in(start: Json) -> Agent | None:
    if not (given := start.get("agent")):
        return None
    id_, name, parent, tool_call = map(as_text, map(as_object(given).get, Agent._fields))
    return Agent(id_ or name, name or "agent", parent, tool_call)


class StreamDraft:
    """A stream belongs to the turn of its last record: a served one starts before its prompt."""

    # Most streams keep these, and building a row is quicker for not setting them.
    name = ""  # its id, or the stand-in for it
    method: str | None = None  # None if the program handed the stream over
    response_id: str | None = None
    agent: Agent | None = None
    declared: str | None = None  # the purpose that the writer gave it
    first_text_ms: float | None = None  # where it has no text, or the log is older: any token
    has_tools = has_text = brings_results = asks_for_a_title = False
    is_unexplained = True  # nothing is known of what it asked
    tags: dict[str, str] | None = None  # of one that can move: they are for its last turn
    may_answer_prompt = True  # else its conversation is known to have begun with another
    original: "StreamDraft | None" = None  # the stream whose answer it has too
    resumes = False  # it goes on where that one stopped
    resumed_by: "StreamDraft | None" = None
    _prompt: int | None = None  # the hash of the one that it sent, if the writer did not judge
    question: int | None = None  # equal for requests that differ only in their model

    def __init__(
        self, record: Record, turn: TurnKey, number: int = 0, prices: ReadersPrices | None = None
    ) -> None:
        self.row = Stream(time=record.time, id=record.stream, _own=prices or ReadersPrices())
        self.turn, self.last = turn, record.time
        # `t` is too coarse to tell whether one stream was over when another began.
        self.number = number  # how many streams began before it
        self.streams_begun = number + 1  # and before its latest record
        self.start_at: int | None = None  # the `data_count` of its start
        self.error_at: int | None = None  # and of the event that reported an error
        self.request = UNKNOWN_REQUEST
        self.conversation: object = record.stream or number
        self.started = self.ended = False
        self._events: list[Record] = []  # not interpreted yet, because an end may sum them up
        self._summary: StreamSummary | None = None

    @property
    def ending(self) -> "StreamDraft":
        """The stream that tells how its answer ended."""
        return self.resumed_by or self

    @property
    def length(self) -> int:
        """Of its answer, in tokens. Where those were not reported, each event stands for one."""
        row = self.ending.row
        if row.usage and row.outcome in ANSWERED and row.usage["output_tokens"]:
            return row.usage["output_tokens"] - (row.usage["reasoning_tokens"] or 0)
        return row.events or 0

    @property
    def is_brief(self) -> bool:
        return self.length <= _BRIEF_TOKENS

    def sends(self, prompt: str | None) -> bool:
        return self.declared == MAIN or self._prompt == hash((prompt or "").strip())

    def add(self, record: Record, turn: TurnKey, start: Json | None = None) -> None:
        """`start` is the payload of a `sselog.stream_start`, if that is parsed already."""
        if record.event == fmt.STREAM_START:
            self.start_at = record.data_count
            self._start(record.time, start or record.payload)
        elif self.ended:
            return
        elif record.event == fmt.STREAM_END:
            self.turn, self.last = turn, record.time
            self._end(record.time, record.payload)
        else:
            if record.time >= self.last:
                self.turn, self.last = turn, record.time
            if not record.event.startswith(fmt.RESERVED_PREFIX):
                self._events.append(record)
            elif record.event == fmt.RESPONSE:
                self.row.streamed = False

    def interpret_events(self) -> None:
        for record in self._events:
            self._add_event(record)
        self._events.clear()

    def finish(self) -> None:
        """A stream with no end gets the figures that the writer would have given it so far."""
        self.interpret_events()
        if summary := self._summary:
            so_far = summary.payload("left", None, summary.last_event)
            self._describe(so_far | {"outcome": UNFINISHED, "bytes": None})

    def _start(self, time: datetime, payload: Json) -> None:
        row, self.started = self.row, True
        model = as_text(payload.get("model")) or None
        row.time, row.model = time, row.model or model
        row.direction = as_text(payload.get("direction")) or None
        row.url = as_text(payload.get("url")) or None
        row.attempt = as_count(payload.get("attempt")) or 1
        row.streamed &= payload.get("streamed") is not False
        self.request = RequestKey(row.direction, model, as_text(payload.get("fingerprint")))
        if agent := agent_in(payload):
            self.agent, row.agent = agent, agent.name
        if row.url:
            self._note_request(row.url, payload)

    def _note_request(self, url: str, payload: Json) -> None:
        self.method = as_text(payload.get("method")) or "POST"
        if self.method == "GET" and (named := _ID_IN_URL.search(url)):
            self.response_id = named[1]
        if parts := as_object(payload.get("parts")):
            self.has_tools = parts.get("tools") not in _NO_TOOLS
            self.question = hash(repr(parts | {"model": None}))
        self.declared = as_text(payload.get("purpose")) or None
        self.is_unexplained = "purpose" not in payload
        if continues := as_text(payload.get("continues")):
            self.conversation = continues
        elif not self.declared and (messages := as_objects(payload.get("messages"))):
            self.brings_results = bool(tool_results(new_messages(messages)))
            prompt = latest_prompt(messages)
            self.asks_for_a_title = bool(prompt and _TITLE.search(prompt.text, 0, 100))
            if self.is_unexplained and prompt:  # an older log
                self._prompt, self.is_unexplained = hash(prompt.text.strip()), False

    def _add_event(self, record: Record) -> None:
        if self._summary is None:
            self.row.time = min(self.row.time, record.time)
            self._summary = StreamSummary(0.0)
        # The writer's clock cannot be set back, but that of `t` can.
        arrived = max((record.time - self.row.time).total_seconds(), self._summary.last_event)
        self._summary.add(record.event, record.data, arrived)
        if self.error_at is None and self._summary.interpreter.dialect.error:
            self.error_at = record.data_count

    def _end(self, time: datetime, payload: Json) -> None:
        if payload.get("outcome") == "error":
            self.interpret_events()
        self.ended, self._events, self._summary = True, [], None
        self._describe(revised(payload))
        if not self.started:
            self.row.time = time
            with suppress(OverflowError):
                self.row.time -= timedelta(milliseconds=self.row.duration_ms or 0)

    def _describe(self, summary: Json) -> None:
        row, get = self.row, summary.get
        row.outcome = as_text(get("outcome")) or "unknown"
        row.model = as_text(get("model")) or row.model
        self.response_id = self.response_id or as_text(get("response_id")) or None
        row.dialect = as_text(get("dialect")) or None
        row.error = as_text(get("error")) or None
        row.stop_reason = as_text(get("stop_reason")) or None
        row._unfinished_choices = as_object(get("unfinished_choices")) or None
        row.status = as_count(get("status"))
        row.events, row.bytes = as_count(get("events")), as_count(get("bytes"))
        row.truncated = get("truncated") is True
        row.first_event_ms = _milliseconds(get("first_event_ms"))
        row.first_token_ms = _milliseconds(get("first_token_ms"))
        to_text = _milliseconds(get("first_text_ms"))
        self.has_text = to_text is not None or "first_text_ms" not in summary  # or an older log
        self.first_text_ms = row.first_token_ms if to_text is None else to_text
        row.max_gap_ms = _milliseconds(get("max_gap_ms"))
        row.duration_ms = _milliseconds(get("duration_ms"))
        row.usage = usage_in(as_object(get("usage")))
        row.streamed &= get("streamed") is not False
        raw_usage, tier = as_object(get("raw_usage")), as_text(get("service_tier"))
        row._billing = Billing(raw_usage, tier, get("prices"), row.outcome in ANSWERED)


def usage_in(counts: Json) -> Usage | None:
    usage = {key: as_count(counts.get(key)) for key in TOKEN_KEYS}
    return None if usage == _NO_COUNTS else cast(Usage, usage)


def _milliseconds(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and value >= 0 else None
