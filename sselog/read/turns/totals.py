"""Sums turns up by session, model, day, version, folder, agent or tag."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import ceil
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from sselog.errors import SettingError
from sselog.protocol.dialects.base import Json
from sselog.read.pricing.charges import Charge
from sselog.read.pricing.cost import Cost, sum_of
from sselog.read.turns.model import COMPLETE, Turn, cost_in, known_max, share, token_sums

GROUPINGS = ("session", "model", "day", "ver", "cwd", "agent", "tag:KEY")

_KEYS: dict[str, Callable[[Turn], str | None]] = {
    "session": attrgetter("sid"),
    "day": lambda turn: turn.time.astimezone().date().isoformat(),
    "ver": attrgetter("ver"),
    "cwd": attrgetter("cwd"),
}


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
    failed_calls: int
    first_token_p95_ms: float | None
    wait_ms: float | None  # the median
    wait_p95_ms: float | None
    priced: Cost

    def as_dict(self, key_name: str) -> Json:
        figures = {name: value for name, value in vars(self).items() if name != "priced"}
        return {key_name: figures.pop("key"), **figures}


class _Share(NamedTuple):
    turn: Turn
    charges: list[Charge]
    failed_calls: int


def check_grouping(by: str) -> None:
    if not (by in GROUPINGS or (by.startswith("tag:") and by != "tag:")):
        raise SettingError(f"bad --by: expected one of {', '.join(GROUPINGS)}, got {by!r}")


def totals(turns: Iterable[Turn], by: str) -> list[Total]:
    """In order of first use. A turn that had two models or agents counts for both, by its share."""
    groups: defaultdict[str | None, list[_Share]] = defaultdict(list)
    for turn in turns:
        if by in ("model", "agent"):
            shares: defaultdict[str | None, list[Charge]] = defaultdict(list)
            for charge in turn.charges:
                shares[getattr(charge, by)].append(charge)
            failed = Counter(getattr(each, by) for each in turn.streams if each._is_failed_call)
            for key in list({**shares, **failed}) or [turn.model if by == "model" else None]:
                groups[key].append(_Share(turn, shares[key], failed[key]))
        else:
            key = _KEYS[by](turn) if by in _KEYS else turn.tags.get(by.removeprefix("tag:"))
            groups[key].append(_Share(turn, turn.charges, turn.failed_calls))
    return [_total(key, members) for key, members in groups.items()]


def _total(key: str | None, shares: list[_Share]) -> Total:
    turns = [each.turn for each in shares]
    costs = [cost_in(each.turn, each.charges) for each in shares]
    cost = sum_of(costs)
    firsts = [turn.first_token_ms for turn in turns if turn.first_token_ms is not None]
    waits = [turn.wait_ms for turn in turns if turn.wait_ms is not None]
    tokens = token_sums(charge for each in shares for charge in each.charges)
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
        failed_calls=sum(each.failed_calls for each in shares),
        first_token_p95_ms=_p95(firsts),
        wait_ms=round(median(waits), 3) if waits else None,
        wait_p95_ms=_p95(waits),
        priced=cost,
        **tokens,
    )


def _p95(values: list[float]) -> float | None:
    """The least of them that 95% do not exceed."""
    return sorted(values)[ceil(len(values) * 95 / 100) - 1] if values else None
