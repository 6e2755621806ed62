"""Sums turns up by session, model or day."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal

from sselog.read.turns.cost import cost_of
from sselog.read.turns.model import COMPLETE, TOKEN_KEYS, Charge, Turn, known_max, known_sum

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
    costs = [[cost_of(*charge) for charge in charges] for _, charges in shares]
    firsts = [turn.first_token_ms for turn in turns if turn.first_token_ms is not None]
    usages = [charge.usage for _, charges in shares for charge in charges]
    tokens: dict[str, Any] = {
        name: known_sum([usage.get(name) for usage in usages]) for name in TOKEN_KEYS
    }
    return Total(
        key=key,
        turns=len(turns),
        incomplete=sum(turn.outcome != COMPLETE for turn in turns),
        retries=sum(turn.retries for turn in turns),
        first_token_ms=round(median(firsts), 3) if firsts else None,
        max_gap_ms=known_max(turn.max_gap_ms for turn in turns),
        duration_ms=round(sum(turn.duration_ms for turn in turns), 3),
        cost=known_sum(cost for each in costs for cost in each),
        unpriced=sum(None in each for each in costs),
        **tokens,
    )
