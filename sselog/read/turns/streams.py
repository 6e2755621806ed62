"""Builds the row of one stream from its records."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple, cast

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, Usage, as_count, as_object, as_objects, as_text
from sselog.protocol.evidence import asks_for_a_title, instructions_of
from sselog.protocol.fingerprint import parts_of
from sselog.protocol.requests import latest_prompt, new_messages, tool_results
from sselog.protocol.summary import StreamSummary, revised
from sselog.read.pricing.charges import ReadersPrices, billing_in
from sselog.read.record import Record
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.model import ANSWERED, TOKEN_KEYS, UNFINISHED, Stream


class RequestKey(NamedTuple):
    """The facts that are the same in all attempts at a call."""

    direction: str | None
    model: str | None
    fingerprint: str


class Question(NamedTuple):
    """What a call asked, as far as its purpose depends on it. None is unknown."""

    prompt: str | None = None  # the user's text, if it is new and the log has it
    prompt_label: object = None  # equal for equal prompts
    instructions_label: object = None
    whole_label: int | None = None  # equal for requests that differ only in their model
    has_tools: bool = False
    brings_results: bool = False
    asks_for_json: bool = False
    asks_for_a_title: bool = False
    asks_again: bool = False  # the program did not accept the answer before
    is_a_warm_up: bool = False  # as a coding agent says
    side_name: str | None = None  # from `rec.side`


UNKNOWN_REQUEST = RequestKey(None, None, "")
_NO_COUNTS = dict.fromkeys(TOKEN_KEYS)
_NO_TOOLS = (None, parts_of("", {"tools": []})["tools"])
_BRIEF_TOKENS = 20  # room for a title, a route or a search query
_ID_IN_URL = re.compile(r"/(?:responses|interactions)/([^/?]+)(?:\?|$)")


def question_in(start: Json) -> Question:
    """Read what a call asked from its `sselog.stream_start`.

    The writer stores evidence for this. An older log has only the messages to go by.
    """
    messages, parts = as_objects(start.get("messages")), as_object(start.get("parts"))
    latest = latest_prompt(messages)
    prompt = latest.text if latest and not fmt.HIDDEN_MARKER.fullmatch(latest.text) else None
    evidence = as_object(start.get("evidence"))
    if "evidence" not in start:
        instructions = instructions_of(as_object(start.get("params")), messages)
        evidence = {
            "prompt": prompt and prompt.strip(),
            "instructions": instructions or None,
            "asks_for_title": asks_for_a_title(instructions, prompt or ""),
        }
    return Question(
        prompt=prompt,
        prompt_label=evidence.get("prompt"),
        instructions_label=evidence.get("instructions"),
        whole_label=hash(repr(parts | {"model": None})) if parts else None,
        has_tools=parts.get("tools") not in _NO_TOOLS,
        brings_results=bool(tool_results(new_messages(messages))),
        asks_for_json=evidence.get("asks_for_json") is True,
        asks_for_a_title=evidence.get("asks_for_title") is True,
        asks_again=evidence.get("asks_again") is True,
        is_a_warm_up=evidence.get("warm_up") is True,
        side_name=_text_at(evidence, "side"),
    )


def _text_at(payload: Json, key: str) -> str | None:
    """Return the text under a key, or None if it is empty, missing or no text."""
    return as_text(payload.get(key)) or None


class Agent(NamedTuple):
    """A sub-agent."""

    id: str
    name: str
    parent: str  # the id of the sub-agent that started it, if one did
    tool_call: str  # the id of the tool call that did


def agent_in(start: Json) -> Agent | None:
    given = start.get("agent")
    if not given:
        return None
    id_, name, parent, tool_call = map(as_text, map(as_object(given).get, Agent._fields))
    return Agent(id_ or name, name or "agent", parent, tool_call)


class StreamDraft:
    """One stream while it is being read, with what the judgements need beyond its row.

    A stream belongs to the turn of its last record, since a served one starts before its prompt.
    """

    # Most streams keep these, and building a row is quicker for not setting them.
    name = ""  # its id, or the stand-in for it
    method: str | None = None  # None if the program handed the stream over
    response_id: str | None = None
    agent: Agent | None = None
    declared: str | None = None  # the purpose that the writer gave it
    first_text_ms: float | None = None  # where it has no text, or the log is older: any token
    question: Question | None = None  # None if the program handed the stream over
    has_text = text_is_json = False
    tags: dict[str, str] | None = None  # of one that can move: they are for its last turn
    original: "StreamDraft | None" = None  # the stream whose answer it has too
    resumes = False  # it goes on where that one stopped
    resumed_by: "StreamDraft | None" = None
    fallback: "StreamDraft | None" = None  # the call that was made in its place after it failed

    def __init__(
        self, record: Record, turn: TurnKey, number: int = 0, prices: ReadersPrices | None = None
    ) -> None:
        self.row = Stream(time=record.time, id=record.stream, _prices=prices or ReadersPrices())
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
        """The length of its answer in tokens. If none were reported, each event counts as one."""
        row = self.ending.row
        if row.usage and row.outcome in ANSWERED and row.usage["output_tokens"]:
            return row.usage["output_tokens"] - (row.usage["reasoning_tokens"] or 0)
        return row.events or 0

    @property
    def is_brief(self) -> bool:
        return self.length <= _BRIEF_TOKENS

    def add(self, record: Record, turn: TurnKey, start: Json | None = None) -> None:
        """Take the stream's next record. `start` is its payload, if that is parsed already."""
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
        """Give a stream that has no end the figures that the writer would have given it so far."""
        self.interpret_events()
        if summary := self._summary:
            so_far = summary.payload("left", None, summary.last_event)
            self._describe(so_far | {"outcome": UNFINISHED, "bytes": None})

    def _start(self, time: datetime, payload: Json) -> None:
        row, self.started = self.row, True
        model = _text_at(payload, "model")
        row.time, row.model = time, row.model or model
        row._requested_model, row.placed_by = model, _text_at(payload, "placed_by")
        self.declared = _text_at(payload, "purpose")
        row.direction = _text_at(payload, "direction")
        row.url = _text_at(payload, "url")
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
        self.question = question_in(payload)
        self.conversation = as_text(payload.get("continues")) or self.conversation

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
        """Fill in the row from the payload of a `sselog.stream_end`."""
        row, get = self.row, summary.get
        row.outcome = as_text(get("outcome")) or "unknown"
        row.model = as_text(get("model")) or row.model
        self.response_id = self.response_id or _text_at(summary, "response_id")
        row.dialect = _text_at(summary, "dialect")
        row.error = _text_at(summary, "error")
        row.stop_reason = _text_at(summary, "stop_reason")
        row._unfinished_choices = as_object(get("unfinished_choices")) or None
        row.status = as_count(get("status"))
        row.events, row.bytes = as_count(get("events")), as_count(get("bytes"))
        row.truncated = get("truncated") is True
        row.first_event_ms = _milliseconds(get("first_event_ms"))
        row.first_token_ms = _milliseconds(get("first_token_ms"))
        to_text = _milliseconds(get("first_text_ms"))
        self.has_text = to_text is not None or "first_text_ms" not in summary  # or an older log
        self.text_is_json = get("text_is_json") is True
        self.first_text_ms = row.first_token_ms if to_text is None else to_text
        row.max_gap_ms = _milliseconds(get("max_gap_ms"))
        row.duration_ms = _milliseconds(get("duration_ms"))
        row.usage = usage_in(as_object(get("usage")))
        row.streamed &= get("streamed") is not False
        row._billing = billing_in(summary, is_final=row.outcome in ANSWERED)


def usage_in(counts: Json) -> Usage | None:
    usage = {key: as_count(counts.get(key)) for key in TOKEN_KEYS}
    return None if usage == _NO_COUNTS else cast(Usage, usage)


def _milliseconds(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and value >= 0 else None
