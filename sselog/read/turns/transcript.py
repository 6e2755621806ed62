"""What was said in a turn, in order: prompts, reasoning, answers, tool calls and their results."""

from dataclasses import dataclass, field
from typing import Any, Literal

from sselog import format as fmt
from sselog.protocol.answer import Answer, Call
from sselog.protocol.dialects.base import Json, as_objects
from sselog.protocol.requests import ToolResult, tool_results
from sselog.read.record import Record
from sselog.read.turns.build import BuiltTurn
from sselog.read.turns.content import Content, Prompts, prompt_of
from sselog.read.turns.model import COMPLETE, UNFINISHED, Stream, Turn, is_from_a_model


@dataclass
class ToolCall:
    """A tool call with its result."""

    id: str | None
    name: str
    arguments: Any  # None if they were cut off
    arguments_raw: str
    result: str | None


@dataclass
class Step:
    """One thing that was said. A "failure" tells how a stream went wrong."""

    kind: Literal["prompt", "reasoning", "text", "refusal", "tool_call", "failure"]
    text: str = ""
    call: ToolCall | None = None
    retried: bool = False  # part of an attempt that failed and was made again


@dataclass
class Transcript:
    """A turn's row, and what was said in it."""

    turn: Turn
    steps: list[Step]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [step.call for step in self.steps if step.call and not step.retried]

    def joined(self, kind: str) -> str:
        texts = (step.text for step in self.steps if step.kind == kind and not step.retried)
        return "\n\n".join(texts)

    def as_dict(self) -> Json:
        said = {kind: self.joined(kind) for kind in ("text", "reasoning", "refusal")}
        return self.turn.as_dict() | said | {"tool_calls": list(map(vars, self.tool_calls))}


@dataclass
class _Part:
    """A prompt, or one message: a stream's, or one that the agent logged."""

    prompt: str | None = None
    stream: str | None = None
    answer: Answer = field(default_factory=Answer)
    results: list[ToolResult] = field(default_factory=list)  # that its request carried


class TranscriptBuilder:
    """Feed it one turn's records, in order."""

    def __init__(self, turn: BuiltTurn) -> None:
        self._turn, self._content, self._prompts = turn, Content(), Prompts()
        self._parts: dict[object, _Part] = {}

    def add(self, record: Record, stream: str | None) -> None:
        parts = self._parts
        if self._prompts.is_prompt(record):
            parts[len(parts)] = _Part(prompt=prompt_of(record))
            return
        added = self._content.added_by(record, (self._turn.key, stream))
        if added.replaces:
            for earlier in parts.values():
                if earlier.stream == stream:
                    earlier.answer = Answer()
        if added.pieces or record.event in (fmt.STREAM_START, fmt.STREAM_END):
            served = (
                record.event == fmt.STREAM_START and record.payload.get("direction") == "served"
            )
            if served:  # it may start before the prompt that it answers
                return
            if (part := parts.get((stream, added.part))) is None:
                part = parts[stream, added.part] = _Part(stream=stream)
            part.answer.add(added.pieces)
            if record.event == fmt.STREAM_START:
                part.results = tool_results(as_objects(record.payload.get("messages")))

    def finish(self) -> Transcript:
        parts, drafts = list(self._parts.values()), self._turn.streams
        streams = [drafts[part.stream].row if part.stream else None for part in parts]
        ranks = list(map(_rank, streams))
        retried = {id(attempt.row) for call in self._turn.calls for attempt in call[:-1]}
        last_parts = {part.stream: part for part in parts}
        said = [_steps(part) for part in parts]
        best: dict[str, int] = {}
        for rank, steps in zip(ranks, said, strict=True):
            best |= {step.kind: min(rank, best.get(step.kind, rank)) for step in steps}
        calls = _ToolCalls()
        kept: list[Step] = []
        for part, stream, rank, steps in zip(parts, streams, ranks, said, strict=True):
            calls.answer(part.results)
            failed = stream and stream.outcome not in (COMPLETE, UNFINISHED)
            if stream and failed and last_parts[part.stream] is part:
                steps.append(Step("failure", failure_of(stream.outcome, stream.error)))
            for step in steps:
                step.retried = id(stream) in retried
                is_best = rank == best.get(step.kind, rank)
                if step.call and not step.retried:
                    is_best = calls.add(step.call, is_best=is_best)
                if is_best:
                    kept.append(step)
        return Transcript(self._turn.row, kept)


class _ToolCalls:
    """Gives each tool call its result, wherever that was recorded."""

    def __init__(self) -> None:
        self._by_id: dict[str | None, ToolCall] = {}
        self._waiting: dict[int, ToolCall] = {}

    def add(self, call: ToolCall, *, is_best: bool) -> bool:
        """False for the second account of a call."""
        known = self._by_id.get(call.id) if call.id else None
        if not is_best and (known or not call.id):
            known = known or next(iter(self._waiting.values()), None)
            if known and call.result is not None:
                known.result = call.result if known.result is None else known.result
                self._waiting.pop(id(known), None)
            return False
        self._by_id[call.id] = call
        if call.result is None:
            self._waiting[id(call)] = call
        return True

    def answer(self, results: list[ToolResult]) -> None:
        """What the model was told counts above what the agent logged."""
        for result in reversed(results):  # a whole conversation ends with the newest
            call = self._by_id.get(result.call_id) if result.call_id else None
            if call is None and result.name:
                waiting = reversed(self._waiting.values())
                call = next((each for each in waiting if each.name == result.name), None)
            if call is not None:
                self._waiting.pop(id(call), None)
                call.result = result.text


def failure_of(outcome: str, error: str | None) -> str:
    return f"{outcome}: {error}" if error else outcome


def _rank(stream: Stream | None) -> int:
    """The order of trust in `build.py`."""
    return 1 if stream is None else 0 if is_from_a_model(stream) else 2


def _steps(part: _Part) -> list[Step]:
    if part.prompt is not None:
        return [Step("prompt", part.prompt)]
    answer = part.answer
    said = [
        Step("reasoning", answer.reasoning),
        Step("text", answer.text),
        Step("refusal", answer.refusal),
    ]
    calls = [Step("tool_call", call=_tool_call(call)) for call in answer.tool_calls]
    return [step for step in said if step.text] + calls


def _tool_call(call: Call) -> ToolCall:
    return ToolCall(call.id, call.name, call.arguments, call.arguments_raw, call.result)
