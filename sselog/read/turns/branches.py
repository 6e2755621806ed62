"""Groups the work in a turn that is not the main agent's: each sub-agent, and the side calls."""

from dataclasses import dataclass, field
from datetime import timedelta

from sselog.format import SIDE
from sselog.protocol.dialects.base import Json
from sselog.read.pricing.cost import Cost
from sselog.read.turns.calls import Call
from sselog.read.turns.metering import charges_of
from sselog.read.turns.model import Stream, Turn, cost_in, token_sums
from sselog.read.turns.outcomes import answering_calls, deciding_stream
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.streams import Agent, StreamDraft

DEEPEST = 12  # sub-agents below that are shown at this depth


@dataclass(eq=False)
class Branch:
    """A sub-agent, or without a name a side conversation. Its figures are of its own calls."""

    turn: Turn
    name: str | None
    parent: "Branch | None"
    tool_call: str | None  # the id of the one that started it
    side_name: str | None = None  # from `rec.side`
    calls: list[Call] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return 1 + (self.parent.depth if self.parent else 0)

    @property
    def deciding(self) -> Stream:
        """The stream that gives it its model and its outcome."""
        return deciding_stream(answering_calls(self.calls)) or self.streams[-1]

    @property
    def cost(self) -> Cost:
        return cost_in(self.turn, charges_of(self.streams))

    def as_dict(self) -> Json:
        deciding, cost, start = self.deciding, self.cost, self.streams[0].time
        spans = [
            (each.time - start) / timedelta(milliseconds=1) + (each.duration_ms or 0)
            for each in self.streams
        ]
        return {
            "model": deciding.model,
            "outcome": deciding.outcome,
            "error": deciding.error,
            "calls": len(self.calls),
            "duration_ms": round(max(spans), 3),
            **token_sums(charges_of(self.streams)),
            "cost": None if cost.lacks_a_price else cost.dollars,
            "unpriced_calls": len(cost.unpriced),
        }


def branches_of(turn: BuiltTurn) -> dict[str, Branch]:
    """Return the branch of each stream that is not the main agent's, by the stream's name."""
    branches: dict[object, Branch] = {}
    found: dict[str, Branch] = {}
    calls = {call[0]: call for call in turn.calls}
    for name, stream in turn.streams.items():
        first = stream.original or stream
        if first.agent:
            branch = _branch_of_agent(first.agent, turn.row, branches)
        elif first.row.purpose == SIDE:
            branch = _branch_of_side_call(first, turn.row, branches)
        else:
            continue
        found[name] = branch
        branch.streams.append(stream.row)
        if stream in calls:
            branch.calls.append(calls[stream])
    return found


def _branch_of_agent(agent: Agent, turn: Turn, branches: dict[object, Branch]) -> Branch:
    if agent.id not in branches:
        parent = branches.get(agent.parent)
        if parent and parent.depth == DEEPEST:
            parent = parent.parent
        branches[agent.id] = Branch(turn, agent.name, parent, agent.tool_call or None)
    return branches[agent.id]


def _branch_of_side_call(stream: StreamDraft, turn: Turn, branches: dict[object, Branch]) -> Branch:
    side_name = stream.question.side_name if stream.question else None
    key = stream.conversation
    if stream.declared == SIDE:  # All embeddings by one model go together, as does one `rec.side`.
        key = (side_name, stream.request.model)
    return branches.setdefault((SIDE, key), Branch(turn, None, None, None, side_name))
