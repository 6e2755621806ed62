"""Makes a turn into a trace.

    invoke_agent                     the turn
      chat MODEL                     a call, with its retries as events
      execute_tool NAME
        invoke_agent NAME            a sub-agent, with calls and tools of its own

Only calls have tokens, and theirs add up to the turn's. Without `content`, no span has any text.
"""

import re
from collections import Counter, defaultdict, deque

from sselog import format as fmt
from sselog.otel import attributes, messages
from sselog.otel.attributes import INPUT, OPERATION, OUTPUT, PROVIDER
from sselog.otel.span import HostSpan, Span, Trace, stable_id
from sselog.protocol.dialects.base import Json, as_objects, as_text
from sselog.protocol.requests import new_messages, tool_results
from sselog.read.pricing.charges import Charge
from sselog.read.record import Record
from sselog.read.turns.branches import Branch
from sselog.read.turns.calls import Call
from sselog.read.turns.endings import FAILURES, reason_of
from sselog.read.turns.logged_times import LoggedTimes
from sselog.read.turns.model import Stream, charge_of, is_from_a_model
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tool_clock import Times, ToolClock, after, end_of
from sselog.read.turns.transcript import Step, ToolCall, TranscriptBuilder

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})")


class TraceBuilder:
    """Builds the trace of one turn. Feed it the turn's records, in order."""

    def __init__(self, turn: BuiltTurn, *, content: bool) -> None:
        self._turn, self._content = turn, content
        self._shared = attributes.of_every_span(turn.row, content=content)
        self._transcript, self._logged = TranscriptBuilder(turn), LoggedTimes()
        self.awaits_a_tool = False  # the last thing that the main agent said is a call for one
        # The ids of the spans are made from this, so that sending a turn again repeats them.
        self._seed: tuple[object, ...] = tuple(turn.key) if turn.row.run else ()
        self._hosts: dict[str, HostSpan] = {}  # by stream, like the next three
        self._asked: dict[str, str | None] = {}
        self._options: dict[str, Json] = {}
        self._results: dict[str, set[str | None]] = {}  # the ids or names of the tools

    def add(self, record: Record, stream: str | None) -> None:
        # The key of a Codex-style turn depends on where reading began.
        self._seed = self._seed or (record.sid, record.pid, record.turn_id, record.t, record.line)
        self._transcript.add(record, stream)
        self._logged.add(record, stream)
        if stream and record.event == fmt.STREAM_START:
            payload = record.payload
            if found := _TRACEPARENT.fullmatch(as_text(payload.get("traceparent"))):
                trace_id, span_id, flags = (int(each, 16) for each in found.groups())
                self._hosts[stream] = HostSpan(trace_id, span_id, bool(flags & 1))
            sent = as_objects(payload.get("messages"))
            self._results[stream] = {
                each.call_id or each.name for each in tool_results(new_messages(sent))
            }
            self._options[stream] = attributes.of_request(payload)
            self._asked[stream] = messages.asked(sent) if self._content else None

    def finish(self) -> Trace:
        transcript = self._transcript.finish()
        branches = {name: each for name, each in self._transcript.branches.items() if each.name}
        calls = [call for call in self._turn.calls if is_from_a_model(call[-1].ending.row)]
        spoken = [step for step in transcript.steps if step.kind in ("text", "tool_call")]
        last = next((step for step in reversed(spoken) if not step.branch), None)
        self.awaits_a_tool = bool(last and last.call)
        host = self._hosts.get(calls[0][0].name) if calls else None
        # A span that was not sampled never reaches the receiver, so it cannot be a parent.
        parent = host if host and host.is_sampled else None
        root = self._root(transcript.steps)
        root.link = None if parent else host
        agents = self._agents_and_tools(root, transcript.steps, calls, branches)
        charges, unclaimed = self._charges_by_call(calls)
        for number, call in enumerate(calls):
            span = self._call(call, number, charges[call[0]])
            own_host = self._hosts.get(call[0].name)
            if own_host != host:
                span.link = own_host
            agent = agents.get(branches.get(call[0].name), root)
            agent.attributes.setdefault(PROVIDER, span.attributes[PROVIDER])
            agent.children.append(span)
        root.children += self._reported_calls(unclaimed)
        for agent in agents.values():
            agent.attributes.setdefault(PROVIDER, attributes.UNKNOWN_PROVIDER)
        root.cover_children()
        if parent:
            return Trace(parent.trace_id, parent.span_id, root)
        return Trace(stable_id(16, *self._seed), None, root)

    def _span(
        self, key: tuple[object, ...], subject: str | None, times: Times,
        about: Json, texts: Json | None = None,
    ) -> Span:  # fmt: skip
        name = f"{about[OPERATION]} {subject or ''}".strip()
        about = self._shared | about
        if self._content and texts:
            about |= texts
        return Span(stable_id(8, *self._seed, *key), name, min(times), times[1], about)

    def _fail(self, span: Span, kind: str, reason: str | None) -> None:
        """Mark a span as failed. The reason can quote the request, so it counts as content."""
        span.attributes["error.type"] = kind
        span.failure = messages.shortened(reason) if reason and self._content else kind

    def _root(self, steps: list[Step]) -> Span:
        row = self._turn.row
        answer = [
            step.text for step in steps if step.kind == "text" and not (step.branch or step.retried)
        ]
        reason = messages.finish_reason(row.outcome)
        texts = {
            INPUT: messages.text_message("user", row.prompt),
            OUTPUT: messages.text_message("assistant", "".join(answer[-1:]), finish_reason=reason),
        }
        times = row.time, after(row.time, row.duration_ms)
        root = self._span(("turn",), None, times, attributes.of_turn(row), texts)
        if row.outcome in FAILURES:
            self._fail(root, row.outcome, row.error)
        return root

    def _agents_and_tools(
        self, root: Span, steps: list[Step], calls: list[Call], branches: dict[str, Branch]
    ) -> dict[Branch | None, Span]:
        """Add the spans of sub-agents and tools below the root, and return each agent's."""
        agents: dict[Branch | None, Span] = {None: root}
        tools: dict[tuple[Branch | None, str | None], Span] = {}
        clock = ToolClock(self._logged.tools.values(), calls, branches, self._results)
        counts = Counter[object]()
        for step in steps:
            branch = step.branch
            if step.kind == "agent" and branch:
                agents[branch] = span = self._agent(branch, len(agents))
                started_by = branch.tool_call and tools.get((branch.parent, branch.tool_call))
                (started_by or agents.get(branch.parent, root)).children.append(span)
            elif step.kind == "tool_call" and step.call and not step.retried:
                asker = step.stream
                asked_in = asker.row.id if asker else None
                counts[asked_in] += 1
                times, is_logged = clock.times_of(step.call, asker, branch, root.start)
                span = self._tool((asked_in, counts[asked_in]), step.call, times, is_logged)
                agents.get(branch, root).children.append(span)
                tools[branch, step.call.id] = span
        return agents

    def _agent(self, branch: Branch, number: int) -> Span:
        start, deciding = branch.streams[0].time, branch.deciding
        about = {OPERATION: "invoke_agent", "gen_ai.agent.name": branch.name}
        key = ("agent", branch.streams[0].id or number)
        span = self._span(key, branch.name, (start, start), about)
        span.attributes["sselog.outcome"] = deciding.outcome
        if deciding._is_failed_call:
            self._fail(span, deciding.outcome, reason_of(deciding))
        return span

    def _tool(
        self, key: tuple[object, ...], call: ToolCall, times: Times,
        is_logged: bool,
    ) -> Span:  # fmt: skip
        about = {
            OPERATION: "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "sselog.timing": "logged" if is_logged else "inferred",
        }
        texts = {
            "gen_ai.tool.call.arguments": messages.shortened(call.arguments_raw) or None,
            "gen_ai.tool.call.result": call.result and messages.shortened(call.result),
        }
        span = self._span(("tool", *key), call.name, times, about, texts)
        if call.is_error:
            self._fail(span, "tool_error", call.result)
        return span

    def _call(self, call: Call, number: int, charges: list[Charge]) -> Span:
        first, last = call[0].row, call[-1].ending.row
        about = attributes.of_call(call) | attributes.of_usage(self._turn.row, charges)
        about |= self._options.get(call[0].name, {})
        answers = self._transcript.messages.answers_of(call[-1].name)
        texts = {
            INPUT: self._asked.get(call[0].name),
            OUTPUT: messages.answered(answers, last.outcome, last._unfinished_choices or {}),
        }
        times = first.time, end_of(call[-1].ending)
        model = about["gen_ai.request.model"]
        span = self._span(("call", first.id or number), model, times, about, texts)
        span.is_client = True
        span.events = [
            ("sselog.retry", end_of(each), attributes.of_attempt(each.row)) for each in call[:-1]
        ]
        if last._is_failed_call:
            self._fail(span, _kind_of_failure(last), reason_of(last))
        return span

    def _charges_by_call(
        self, calls: list[Call]
    ) -> tuple[defaultdict[StreamDraft, list[Charge]], list[Charge]]:
        """Return the turn's charges by their calls' first attempts, and those that no call has."""
        firsts = {attempt: call[0] for call in calls for attempt in call}
        owners = {}
        for stream in self._turn.streams.values():
            first, charge = firsts.get(stream.original or stream), charge_of(stream.row)
            if first and charge:
                owners[_identity(charge)] = first
        found, unclaimed = defaultdict[StreamDraft, list[Charge]](list), list[Charge]()
        for charge in self._turn.row.charges:
            owner = owners.get(_identity(charge))
            (found[owner] if owner else unclaimed).append(charge)
        return found, [charge for charge in unclaimed if charge.usage]

    def _reported_calls(self, charges: list[Charge]) -> list[Span]:
        """Return spans for the calls of which the agent has logged only the usage.

        Each lasts as long as the speech before that report.
        """
        speech, spans = (
            deque((asked, each.last or asked) for asked, each in self._logged.speech),
            [],
        )
        for number, charge in enumerate(charges):
            spoken = []
            while speech and speech[0][1] <= charge.time:
                spoken.append(speech.popleft())
            times = (spoken[0][0], spoken[-1][1]) if spoken else (charge.time, charge.time)
            about: Json = {OPERATION: "chat", PROVIDER: attributes.UNKNOWN_PROVIDER}
            about |= {"gen_ai.request.model": charge.model, "sselog.timing": "inferred"}
            about |= attributes.of_usage(self._turn.row, [charge])
            span = self._span(("reported", number), charge.model, times, about)
            span.is_client = True
            spans.append(span)
        return spans


def _identity(charge: Charge) -> object:
    return charge.time, charge.url, id(charge.usage), id(charge.billing)


def _kind_of_failure(stream: Stream) -> str:
    return str(stream.status) if (stream.status or 0) >= 400 else stream.outcome
