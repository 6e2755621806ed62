"""What was said in a turn, in order: prompts, reasoning, answers, tool calls and their results."""

from dataclasses import dataclass, field
from typing import Any, Literal

from sselog import format as fmt
from sselog.protocol.answer import Answer, Call
from sselog.protocol.dialects.base import Json, as_objects
from sselog.protocol.dialects.stop_reasons import OUTCOMES
from sselog.protocol.requests import ToolResult, tool_results
from sselog.read.record import Record
from sselog.read.turns.build import BuiltTurn
from sselog.read.turns.content import Content, Prompts, is_hidden, prompt_of
from sselog.read.turns.model import COMPLETE, UNFINISHED, Stream, Turn, is_from_a_model
from sselog.units import counted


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
    """One thing that was said. A "failure" tells how a stream went wrong.

    A "choice" is a further answer to the same request, and a "note" is a remark of sselog's.
    """

    kind: Literal[
        "prompt", "reasoning", "text", "refusal", "tool_call", "provider_call", "choice",
        "failure", "note",
    ]  # fmt: skip
    text: str = ""
    call: ToolCall | None = None
    retried: bool = False  # part of an attempt that failed and was made again
    choice: Json | None = None
    agent: str | None = None  # the name of the sub-agent that said it


@dataclass
class Transcript:
    """A turn's row, and what was said in it."""

    turn: Turn
    steps: list[Step]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Those that the program ran, or was asked to run."""
        return [step.call for step in self._of("tool_call") if step.call]

    def joined(self, kind: str) -> str:
        return "\n\n".join(step.text for step in self._of(kind))

    def as_dict(self) -> Json:
        said: Json = {kind: self.joined(kind) for kind in ("text", "reasoning", "refusal")}
        said["tool_calls"] = list(map(vars, self.tool_calls))
        said["provider_tool_calls"] = [vars(step.call) for step in self._of("provider_call")]
        said["choices"] = [step.choice for step in self._of("choice")]
        said["notes"] = [step.text for step in self._of("note")]
        return self.turn.as_dict() | said

    def _of(self, kind: str) -> list[Step]:
        return [step for step in self.steps if step.kind == kind and not step.retried]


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
        self._unread: set[str] = set()  # streams
        self._read: set[str] = set()

    def add(self, record: Record, stream: str | None) -> None:
        parts = self._parts
        if self._prompts.is_prompt(record):
            parts[len(parts)] = _Part(prompt=prompt_of(record))
            return
        added = self._content.added_by(record, (self._turn.key, stream))
        if stream and (added.pieces or added.is_unread):
            (self._read if added.pieces else self._unread).add(stream)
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
            if stream and last_parts[part.stream] is part:
                if stream.outcome not in (COMPLETE, UNFINISHED):
                    steps.append(Step("failure", failure_of(stream.outcome, reason_of(stream))))
                if note := note_on(stream):
                    steps.append(Step("note", note))
            for step in steps:
                step.retried = id(stream) in retried
                is_best = rank == best.get(step.kind, rank)
                if step.call and step.kind == "tool_call" and not step.retried:
                    is_best = calls.add(step.call, is_best=is_best)
                if is_best:
                    kept.append(step)
        if unread := self._count_unread(has_answer="text" in best):
            note = f"The content of {counted(unread, 'stream')} was not read: unknown dialect."
            kept.append(Step("note", note))
        return Transcript(self._turn.row, kept)

    def _count_unread(self, *, has_answer: bool) -> int:
        """What the program served only repeats an answer that the turn has from elsewhere."""
        return sum(
            not row.dialect and not (has_answer and row.direction == "served")
            for row in (self._turn.streams[name].row for name in self._unread - self._read)
        )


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


def reason_of(stream: Stream) -> str | None:
    """Why it is not complete. A log without text still has the stop reason."""
    if stream.outcome == "refused" and (not stream.error or is_hidden(stream.error)):
        is_telling = OUTCOMES.get(stream.stop_reason or "") == "refused"
        return stream.stop_reason if is_telling else None
    return stream.error


def note_on(stream: Stream) -> str | None:
    """What its stop reason says that its outcome does not."""
    reason = stream.stop_reason
    if stream.outcome == UNFINISHED and OUTCOMES.get(reason or "") == UNFINISHED:
        return f"The provider goes on in the background: {reason}"
    if reason and reason not in OUTCOMES and stream.outcome == COMPLETE:
        return f"Unknown stop reason: {reason}"
    return None


def _rank(stream: Stream | None) -> int:
    """The order of trust in `build.py`."""
    return 1 if stream is None else 0 if is_from_a_model(stream) else 2


def _steps(part: _Part) -> list[Step]:
    if part.prompt is not None:
        return [Step("prompt", part.prompt)]
    answer = part.answer
    steps = [
        Step("reasoning", answer.reasoning),
        *(Step("provider_call", call=_tool_call(call)) for call in answer.provider_calls),
        Step("text", answer.text),
        Step("refusal", answer.refusal),
        *(Step("tool_call", call=_tool_call(call)) for call in answer.tool_calls),
        *(choice_step(index, answer.choices[index]) for index in sorted(answer.choices)),
    ]
    return [step for step in steps if step.text or step.call]


def choice_step(index: int, answer: Answer) -> Step:
    calls = [f"→ {call.name} {call.arguments_raw}" for call in answer.tool_calls]
    text = "\n".join(filter(None, [answer.text, answer.refusal, *calls]))
    said = {"text": answer.text, "reasoning": answer.reasoning, "refusal": answer.refusal}
    whole = {"index": index, **said, "tool_calls": [vars(_tool_call(c)) for c in answer.tool_calls]}
    return Step("choice", f"Choice {index}: {text}", choice=whole)


def _tool_call(call: Call) -> ToolCall:
    return ToolCall(call.id, call.name, call.arguments, call.arguments_raw, call.result)
