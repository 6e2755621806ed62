"""Sums turns up by session, model or day."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Literal

from sselog.protocol.dialects.base import Json
from sselog.read.turns.charges import Charge
from sselog.read.turns.cost import Cost, sum_of
from sselog.read.turns.model import COMPLETE, Turn, cost_in, known_max, share, token_sums

Grouping = Literal["session", "model", "day"]


@dataclass(kw_only=True)
class Total:
    """The figures of one group of turns."""

    key: str | None
    turns: int
    incomplete: int
    retries: int
    first_token_ms: float | None  # the median
    max_gap_ms: float | None
    duration_ms: float
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None  # of what has a price
    unpriced: int  # turns with tokens that have none
    cost_source: str | None
    unpriced_calls: int
    unpriced_reason: str | None
    cache_share: float | None
    priced: Cost

    def as_dict(self, key_name: str) -> Json:
        figures = {name: value for name, value in vars(self).items() if name != "priced"}
        return {key_name: figures.pop("key"), **figures}


def totals(turns: Iterable[Turn], by: Grouping) -> list[Total]:
    """In order of first use. A turn that used two models counts for both, with its share."""
    groups: defaultdict[str | None, list[tuple[Turn, list[Charge]]]] = defaultdict(list)
    for turn in turns:
        if by == "model":
            for model in dict.fromkeys([each.model for each in turn.charges] or [turn.model]):
                groups[model].append((turn, [c for c in turn.charges if c.model == model]))
        else:
            key = turn.sid if by == "session" else turn.time.astimezone().date().isoformat()
            groups[key].append((turn, turn.charges))
    return [_total(key, shares) for key, shares in groups.items()]


def _total(key: str | None, shares: list[tuple[Turn, list[Charge]]]) -> Total:
    turns = [turn for turn, _ in shares]
    costs = [cost_in(turn, charges) for turn, charges in shares]
    cost = sum_of(costs)
    firsts = [turn.first_token_ms for turn in turns if turn.first_token_ms is not None]
    tokens = token_sums(charge for _, charges in shares for charge in charges)
    return Total(
        key=key,
        turns=len(turns),
        incomplete=sum(turn.outcome != COMPLETE for turn in turns),
        retries=sum(turn.retries for turn in turns),
        first_token_ms=round(median(firsts), 3) if firsts else None,
        max_gap_ms=known_max(turn.max_gap_ms for turn in turns),
        duration_ms=round(sum(turn.duration_ms for turn in turns), 3),
        cost=cost.dollars,
        unpriced=sum(each.lacks_a_price for each in costs),
        cost_source=cost.source,
        unpriced_calls=len(cost.unpriced),
        unpriced_reason=cost.reason,
        cache_share=share(tokens["cache_read_tokens"], tokens["input_tokens"]),
        priced=cost,
        **tokens,
    )
