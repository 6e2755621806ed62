"""What was said in a turn, in order: prompts, reasoning, answers, tool calls and their results."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from sselog.format import INTERRUPTED
from sselog.protocol.answer import Answer, StreamedToolCall
from sselog.protocol.dialects.base import Json, as_text
from sselog.protocol.endpoints import OTHER
from sselog.protocol.requests import ToolResult
from sselog.read.record import Record, utc_text
from sselog.read.turns.branches import Branch, branches_of
from sselog.read.turns.calls import superseded
from sselog.read.turns.endings import failure_of, note_on, reason_of
from sselog.read.turns.logged import is_failed_tool, is_of_a_tool
from sselog.read.turns.messages import Message, Messages
from sselog.read.turns.model import COMPLETE, UNFINISHED, Stream, Turn, is_from_a_model
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.streams import StreamDraft
from sselog.units import counted


@dataclass
class ToolCall:
    """A tool call with its result."""

    id: str | None
    name: str
    arguments: Any  # None if they were cut off
    arguments_raw: str
    result: str | None
    is_error: bool = False


@dataclass
class Step:
    """One thing that was said. A "failure" tells how a stream went wrong.

    A "choice" is a further answer to the same request, and a "note" is a remark of sselog's.
    An "instruction" came with tools' results, or was typed while a coding agent worked. An "agent"
    heads the steps of a sub-agent, and a "side" is all that some side calls said.
    """

    kind: Literal[
        "prompt", "reasoning", "text", "refusal", "tool_call", "provider_call", "choice",
        "failure", "note", "instruction", "agent", "side",
    ]  # fmt: skip
    text: str = ""
    call: ToolCall | None = None
    retried: bool = False  # part of an attempt that failed and was made again
    choice: Json | None = None
    branch: Branch | None = None  # None for the main agent
    stream: StreamDraft | None = field(default=None, compare=False, repr=False)  # None if logged

    @property
    def agent(self) -> str | None:
        """The name of the sub-agent that said it."""
        return self.branch.name if self.branch else None


@dataclass
class Transcript:
    """A turn's row, and what was said in it."""

    turn: Turn
    steps: list[Step]  # a sub-agent's follow the tool call that started it
    time_ms: dict[str, int] | None = None  # where the time went, if that was asked for

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Those that the program ran, or was asked to run."""
        return [step.call for step in self._of("tool_call") if step.call]

    def joined(self, kind: str) -> str:
        return "\n\n".join(step.text for step in self._of(kind))

    def as_dict(self) -> Json:
        by_branch: defaultdict[Branch | None, list[Step]] = defaultdict(list)
        for step in self.steps:
            by_branch[step.branch].append(step)
        whole = self.turn.as_dict() | Transcript(self.turn, by_branch[None])._contents(None)
        whole |= {"side_calls": [], "time_ms": self.time_ms}
        whole["feedback"] = [
            {"t": utc_text(each.time), "score": each.score, "comment": each.comment}
            for each in self.turn.feedback
        ]
        nodes: dict[Branch | None, Json] = {None: whole}
        for branch, steps in by_branch.items():
            if branch and branch.name is None:
                whole["side_calls"].append(
                    branch.as_dict() | {"name": branch.side_name, "text": steps[0].text}
                )
            elif branch:
                own = Transcript(self.turn, steps)
                prompt = next((step.text for step in own._of("prompt", branch)), None)
                about = {"name": branch.name, "tool_call": branch.tool_call, "prompt": prompt}
                nodes[branch] = about | branch.as_dict() | own._contents(branch)
                nodes.get(branch.parent, whole)["agents"].append(nodes[branch])
        return whole

    def _contents(self, branch: Branch | None) -> Json:
        """Return what the main agent or one sub-agent said, as `show --json` has it."""

        def of(kind: str) -> list[Step]:
            return self._of(kind, branch)

        kinds = ("text", "reasoning", "refusal")
        contents: Json = {kind: "\n\n".join(step.text for step in of(kind)) for kind in kinds}
        contents["tool_calls"] = [vars(step.call) for step in of("tool_call")]
        contents["provider_tool_calls"] = [vars(step.call) for step in of("provider_call")]
        contents["choices"] = [step.choice for step in of("choice")]
        contents["notes"] = [step.text for step in of("note")]
        contents["instructions"] = [step.text for step in of("instruction")]
        return contents | {"agents": []}

    def _of(self, kind: str, branch: Branch | None = None) -> list[Step]:
        return [s for s in self.steps if s.kind == kind and s.branch is branch and not s.retried]


_KeyedStep = tuple[tuple[int, ...], Step]  # with a key that sorts it into the tree


class TranscriptBuilder:
    """Builds a turn's transcript. Feed it the turn's records, in order.

    With `served`, only what the program served to its own client counts as the answer.
    """

    def __init__(self, turn: BuiltTurn, *, served: bool = False) -> None:
        self.messages = Messages(turn, served=served)
        self._turn, self._served = turn, served
        self._logged_as_failed: set[str] = set()  # ids of tool calls
        self._was_interrupted = False

    def add(self, record: Record, stream: str | None) -> None:
        self.messages.add(record, stream)
        self._was_interrupted |= record.event == INTERRUPTED
        if is_of_a_tool(record.event) and is_failed_tool(record.event, record.payload):
            self._logged_as_failed.add(as_text(record.payload.get("call_id")))

    @cached_property
    def branches(self) -> dict[str, Branch]:
        """The sub-agents and side calls, by the names of their streams."""
        return {} if self._served else branches_of(self._turn)

    def finish(self) -> Transcript:
        groups: dict[Branch | None, dict[int, Message]] = {None: {}}
        for at, message in enumerate(self.messages):
            groups.setdefault(self.branches.get(message.stream or ""), {})[at] = message
        retried = superseded(self._turn.calls)
        by_branch = {branch: self._steps_of(each, retried) for branch, each in groups.items()}
        _drop_logged_calls_of_sub_agents(by_branch)

        began = {branch: min(places, default=0) for branch, places in groups.items()}
        steps = _as_a_tree(by_branch, began)
        for call in (step.call for step in steps if step.call):
            call.is_error |= call.id in self._logged_as_failed
        has_answer = any(step.kind == "text" for _, step in by_branch[None])
        return Transcript(self._turn.row, steps + self._closing_steps(has_answer=has_answer))

    def _closing_steps(self, *, has_answer: bool) -> list[Step]:
        """Return what has to be said about the turn as a whole."""
        steps = []
        if self._was_interrupted:
            steps.append(Step("failure", "aborted"))
        if unread := self._count_unread(has_answer=has_answer):
            note = f"The content of {counted(unread, 'stream')} was not read: unknown dialect."
            steps.append(Step("note", note))
        if self._served and all(each.direction != "served" for each in self._turn.row.streams):
            steps.append(Step("note", "No served stream was recorded in this turn."))
        return steps

    def _steps_of(self, placed: dict[int, Message], retried: set[StreamDraft]) -> list[_KeyedStep]:
        """Return the steps of one agent, or of some side calls.

        One answer can be in the turn several times. Each kind of step is taken only from the most
        trusted source that has it.
        """
        messages = list(placed.values())
        drafts = [self._turn.streams[each.stream] if each.stream else None for each in messages]
        ranks = [_trust_rank(draft.ending.row if draft else None) for draft in drafts]
        last_of_stream = {each.stream: each for each in messages}
        unread = self.messages.unread() if self._served else {}
        steps_of_each = [
            _steps(each.answer) or _as_sent(unread.get(each.stream or "")) for each in messages
        ]
        best: dict[str, int] = {}
        for rank, steps in zip(ranks, steps_of_each, strict=True):
            best |= {step.kind: min(rank, best.get(step.kind, rank)) for step in steps}
        calls = _ToolCalls()
        kept: list[_KeyedStep] = []
        for (at, message), draft, rank, steps in zip(
            placed.items(), drafts, ranks, steps_of_each, strict=True
        ):
            calls.answer(message.results)
            kept += [((at, 0), step) for step in _steps_that_ask(message, draft)]
            if draft and last_of_stream[message.stream] is message:
                steps += _steps_at_the_end(draft.ending.row)
            for number, step in enumerate(steps, 1):
                step.stream, step.retried = draft, draft in retried
                is_best = rank == best.get(step.kind, rank)
                if step.call and step.kind == "tool_call" and not step.retried:
                    is_best = calls.add(step.call, is_best=is_best)
                if is_best:
                    kept.append(((at, number), step))
        return kept

    def _count_unread(self, *, has_answer: bool) -> int:
        """Count the streams in no known dialect, except served ones that only repeat the answer."""
        return sum(
            row.dialect in (None, OTHER) and not (has_answer and row.direction == "served")
            for row in (self._turn.streams[name].row for name in self.messages.unread())
        )


def _steps_that_ask(message: Message, draft: StreamDraft | None) -> list[Step]:
    """Return the prompt and the instructions that came before a message's answer."""
    steps = [] if message.prompt is None else [Step("prompt", message.prompt, stream=draft)]
    instructions = message.instructions + message.typed
    return steps + [Step("instruction", text, stream=draft) for text in instructions]


def _steps_at_the_end(stream: Stream) -> list[Step]:
    steps = []
    if stream.outcome not in (COMPLETE, UNFINISHED):
        steps.append(Step("failure", failure_of(stream.outcome, reason_of(stream))))
    if note := note_on(stream):
        steps.append(Step("note", note))
    return steps


def _drop_logged_calls_of_sub_agents(by_branch: dict[Branch | None, list[_KeyedStep]]) -> None:
    """Take from the main agent the logged tool calls that a sub-agent's stream has too.

    A log call does not say which agent made it, but its tool call's id does.
    """
    of_sub_agents = [step for branch in by_branch if branch for _, step in by_branch[branch]]
    their_ids = {step.call.id for step in of_sub_agents if step.call} - {None}
    by_branch[None] = [
        (key, step)
        for key, step in by_branch[None]
        if step.stream or step.call is None or step.call.id not in their_ids
    ]


def _as_a_tree(
    by_branch: dict[Branch | None, list[_KeyedStep]], began: dict[Branch | None, int]
) -> list[Step]:
    """Put all steps in one list, with each branch below the tool call that started it.

    A branch that no tool call started goes where it began.
    """
    if len(by_branch) == 1:
        return [step for _, step in by_branch[None]]
    placed: list[_KeyedStep] = []
    roots: dict[Branch | None, tuple[int, ...]] = {}
    calls: defaultdict[tuple[Branch | None, str | None], list[tuple[int, ...]]] = defaultdict(list)
    for branch, steps in by_branch.items():
        root: tuple[int, ...] = ()
        if branch:
            at = began[branch]
            earlier = [key for key in calls[branch.parent, branch.tool_call] if key[0] < at]
            root = (*roots.get(branch.parent, ()), *(earlier[-1] if earlier else (at, 0)), at)
            head = Step("agent", branch.name or "")
            if branch.name is None:
                texts = [
                    step.text
                    for _, step in steps
                    if step.kind in ("text", "refusal") and not step.retried
                ]
                head, steps = Step("side", "\n\n".join(texts)), []
            steps = [((), head), *steps]
        roots[branch] = root
        for key, step in steps:
            step.branch = branch
            placed.append(((*root, *key), step))
            if step.call and step.call.id:
                calls[branch, step.call.id].append(key)
    return [step for _, step in sorted(placed, key=lambda each: each[0])]


class _ToolCalls:
    """Gives each tool call its result, wherever that was recorded."""

    def __init__(self) -> None:
        self._by_id: dict[str | None, ToolCall] = {}
        self._waiting: dict[int, ToolCall] = {}

    def add(self, call: ToolCall, *, is_best: bool) -> bool:
        """Note a tool call, and return False if it is only a second account of a known one."""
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
        """Give calls the results that a request sent. These win over what the agent logged."""
        for result in reversed(results):  # a whole conversation ends with the newest
            call = self._by_id.get(result.call_id) if result.call_id else None
            if call is None and result.name:
                waiting = reversed(self._waiting.values())
                call = next((each for each in waiting if each.name == result.name), None)
            if call is not None:
                self._waiting.pop(id(call), None)
                call.result, call.is_error = result.text, result.is_error


def _trust_rank(stream: Stream | None) -> int:
    """Rank the sources of an answer: a model's stream, then log calls, then any other stream."""
    if stream is None:
        return 1
    return 0 if is_from_a_model(stream) else 2


def _as_sent(events: list[str] | None) -> list[Step]:
    """Show a served stream in no known dialect as text, with a line for each event."""
    return [Step("text", "\n".join(events))] if events else []


def _steps(answer: Answer) -> list[Step]:
    steps = [
        Step("reasoning", answer.reasoning),
        *map(_text_or_provider_call, answer.texts_and_provider_calls()),
        Step("refusal", answer.refusal),
        *(Step("tool_call", call=_tool_call(call)) for call in answer.tool_calls),
        *(choice_step(index, answer.choices[index]) for index in sorted(answer.choices)),
    ]
    return [step for step in steps if step.text or step.call]


def _text_or_provider_call(part: str | StreamedToolCall) -> Step:
    if isinstance(part, str):
        return Step("text", part)
    return Step("provider_call", call=_tool_call(part))


def choice_step(index: int, answer: Answer) -> Step:
    calls = [f"→ {call.name} {call.arguments_raw}" for call in answer.tool_calls]
    text = "\n".join(filter(None, [answer.text, answer.refusal, *calls]))
    texts = {"text": answer.text, "reasoning": answer.reasoning, "refusal": answer.refusal}
    whole = {
        "index": index,
        **texts,
        "tool_calls": [vars(_tool_call(c)) for c in answer.tool_calls],
    }
    return Step("choice", f"Choice {index}: {text}", choice=whole)


def _tool_call(call: StreamedToolCall) -> ToolCall:
    return ToolCall(call.id, call.name, call.arguments, call.arguments_raw, call.result)
