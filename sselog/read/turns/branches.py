"""The work in a turn that is not the main agent's: each sub-agent, and the side calls."""

from dataclasses import dataclass, field
from datetime import timedelta

from sselog.protocol.dialects.base import Json
from sselog.read.pricing.cost import Cost
from sselog.read.turns.calls import Call
from sselog.read.turns.metering import charges_of
from sselog.read.turns.model import SIDE, Stream, Turn, cost_in, token_sums
from sselog.read.turns.outcomes import answering_calls, deciding_stream
from sselog.read.turns.row import BuiltTurn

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
            (e.time - start) / timedelta(milliseconds=1) + (e.duration_ms or 0)
            for e in self.streams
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
    """By the names of their streams."""
    branches: dict[object, Branch] = {}
    found: dict[str, Branch] = {}
    calls = {call[0]: call for call in turn.calls}
    for name, stream in turn.streams.items():
        first = stream.original or stream
        key: object
        if agent := first.agent:
            if (key := agent.id) not in branches:
                parent = branches.get(agent.parent)
                parent = parent.parent if parent and parent.depth == DEEPEST else parent
                branches[key] = Branch(turn.row, agent.name, parent, agent.tool_call or None)
        elif first.row.purpose == SIDE:  # All embeddings by one model go together.
            side_name = first.question.side_name if first.question else None
            together = (side_name, first.request.model) if first.declared == SIDE else None
            key = (SIDE, together or first.conversation)
            branches.setdefault(key, Branch(turn.row, None, None, None, side_name))
        else:
            continue
        branch = found[name] = branches[key]
        branch.streams.append(stream.row)
        if stream in calls:
            branch.calls.append(calls[stream])
    return found
