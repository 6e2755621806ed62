"""Gathers a turn's records into whole messages, which `transcript` then puts in order."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sselog import format as fmt
from sselog.protocol.answer import Answer
from sselog.protocol.dialects.base import Json, as_objects
from sselog.protocol.requests import ToolResult, latest_prompt, tool_results
from sselog.read.record import Record
from sselog.read.turns.content import Addition, Content, instructions_in, typed_in
from sselog.read.turns.prompts import Prompts
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.streams import StreamDraft


@dataclass
class Message:
    """A prompt, or one answer: a stream's, or one that the agent logged."""

    prompt: str | None = None  # of a stream: the task that it gave a sub-agent
    stream: str | None = None
    answer: Answer = field(default_factory=Answer)
    results: list[ToolResult] = field(default_factory=list)  # that its request carried
    instructions: list[str] = field(default_factory=list)  # that came beside those
    typed: list[str] = field(default_factory=list)  # by the person, while a coding agent worked


class Messages:
    """A turn's prompts and answers. Feed it the turn's records, in order.

    With `served`, it leaves out what the program did not serve to its own client.
    """

    def __init__(self, turn: BuiltTurn, *, served: bool) -> None:
        self._turn, self._content, self._prompts = turn, Content(), Prompts()
        self._served = served
        self._all: dict[object, Message] = {}
        self._by_stream: defaultdict[str | None, list[Message]] = defaultdict(list)
        self._prompt_texts: set[str] = set()
        self._unread: defaultdict[str, list[str]] = defaultdict(list)  # with `served`, their data
        self._read: set[str] = set()
        self._first_seen_in: dict[tuple[str, str], str] = {}  # the events of resumed streams

    def __iter__(self) -> Iterator[Message]:
        return iter(self._all.values())

    def answers_of(self, stream: str) -> list[Answer]:
        return [message.answer for message in self._by_stream.get(stream, ())]

    def unread(self) -> dict[str, list[str]]:
        """Return the streams in no known dialect. With `served`, each has its events' data."""
        return {name: data for name, data in self._unread.items() if name not in self._read}

    def add(self, record: Record, stream: str | None) -> None:
        if prompt := self._prompts.add(record):
            self._add_prompt(prompt.text)
            return
        draft = self._turn.streams[stream] if stream else None
        is_served = draft is not None and draft.row.direction == "served"
        if self._served and not is_served:
            return
        if draft and (draft.original or draft.resumed_by):
            if not self._is_news(record, draft):
                return
            stream = (draft.original or draft).name

        added = self._content.added_by(record, (self._turn.key, stream))
        if stream:
            self._note_whether_read(stream, record, added)
        if added.replaces:
            self._clear_answers(stream, draft, added)

        is_start = record.event == fmt.STREAM_START
        if is_start and is_served:  # It may start before the prompt that it answers.
            return
        if added.pieces or record.event in (fmt.STREAM_START, fmt.STREAM_END):
            message = self._message_of(stream, added.part)
            message.answer.add(added.pieces)
            if is_start and draft:
                message.typed = typed_in(record.payload)
                self._add_request(message, draft, as_objects(record.payload.get("messages")))

    def _note_whether_read(self, stream: str, record: Record, added: Addition) -> None:
        if added.pieces:
            self._read.add(stream)
        elif added.is_unread:
            events = self._unread[stream]
            if self._served:
                events.append(fmt.data_of(record.line))

    def _clear_answers(self, stream: str | None, draft: StreamDraft | None, new: Addition) -> None:
        """Empty what a stream has said so far, because a record now gives its whole text."""
        whole = "".join(piece.text for piece in new.pieces if piece.kind == "text")
        resumes = draft is not None and draft.resumes
        for earlier in self._by_stream[stream]:
            is_only_the_rest = resumes and not whole.startswith(earlier.answer.text)
            if not is_only_the_rest:
                earlier.answer = Answer()

    def _message_of(self, stream: str | None, part: int) -> Message:
        if (stream, part) not in self._all:
            message = self._all[stream, part] = Message(stream=stream)
            self._by_stream[stream].append(message)
        return self._all[stream, part]

    def _add_prompt(self, stored: str) -> None:
        number, shown = len(self._prompts.all) - 1, self._turn.prompts
        text = shown[number] if number < len(shown) else stored  # The log may have grown.
        if text is not None:
            self._all[len(self._all)] = Message(prompt=text)
            self._prompt_texts.add(text)

    def _is_news(self, record: Record, draft: StreamDraft) -> bool:
        """Return whether a record adds to an answer that several streams share.

        A stream and the one that resumes it read as a single stream, without the repeated events.
        """
        if draft.original and not (draft.resumes and record.event != fmt.STREAM_START):
            return False
        if record.event.startswith(fmt.RESERVED_PREFIX):
            return record.event != fmt.STREAM_END
        event = ((draft.original or draft).name, record.line)
        return self._first_seen_in.setdefault(event, draft.name) == draft.name

    def _add_request(self, message: Message, draft: StreamDraft, sent: list[Json]) -> None:
        message.results = tool_results(sent)
        if draft in self._retries:
            return
        instructions = instructions_in(sent) if message.results else []
        are_a_coding_agents_remarks = draft.row.placed_by == "agent" and not draft.agent
        if not are_a_coding_agents_remarks:
            message.instructions = [text for text in instructions if text not in self._prompt_texts]
        if draft.agent and not instructions and (prompt := latest_prompt(sent)) and prompt.is_new:
            message.prompt = prompt.text

    @cached_property
    def _retries(self) -> set[StreamDraft]:
        return {attempt for call in self._turn.calls for attempt in call[1:]}
