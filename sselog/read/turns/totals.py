"""Sums turns up in groups.

A turn can have several models and sub-agents. It then counts in the group of each, with only that
one's calls: so no model is blamed for another's retries, and no dollar is counted twice.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from operator import attrgetter
from pathlib import Path, PurePath
from statistics import fmean, median
from typing import NamedTuple

from sselog.errors import SettingError
from sselog.protocol.dialects.base import Json
from sselog.read.pricing.charges import Charge
from sselog.read.pricing.cost import Cost, sum_of
from sselog.read.turns.model import (
    COMPLETE,
    MAIN,
    Stream,
    Turn,
    cost_in,
    is_from_a_model,
    known_max,
    share,
    token_sums,
)

Key = tuple[str | None, ...]


def _local_time(form: str) -> Callable[[Turn], str]:
    return lambda turn: turn.time.astimezone().strftime(form)


@lru_cache(4096)
def _project_at(cwd: str | None) -> str | None:
    """Return the name of the repository around a folder, as this machine has it, or its own."""
    if cwd is None:
        return None
    folder = Path(cwd)
    roots = (each for each in (folder, *folder.parents) if os.path.exists(each / ".git"))
    return PurePath(str(next(roots, folder)).replace("\\", "/")).name or cwd


_OF_A_TURN: dict[str, Callable[[Turn], str | None]] = {
    "session": attrgetter("sid"),
    "hour": _local_time("%Y-%m-%d %H:00"),
    "day": _local_time("%Y-%m-%d"),
    "week": _local_time("%G-W%V"),
    "month": _local_time("%Y-%m"),
    "project": lambda turn: _project_at(turn.cwd),
    "cwd": attrgetter("cwd"),
    "host": attrgetter("_host"),
    "ver": attrgetter("ver"),
}
_OF_A_CALL = ("model", "agent")
GROUPINGS = (*_OF_A_TURN, *_OF_A_CALL, "tool", "tag:KEY")


@dataclass(kw_only=True)
class Total:
    """The figures of one group of turns."""

    key: Key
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
    score: float | None  # the mean, of the turns that have one
    priced: Cost

    def figures(self) -> Json:
        return {name: value for name, value in vars(self).items() if name not in ("key", "priced")}


class _Share(NamedTuple):
    """What one turn adds to one group."""

    turn: Turn
    charges: list[Charge]
    is_incomplete: bool
    retries: int
    failed_calls: int
    first_token_ms: float | None
    max_gap_ms: float | None
    duration_ms: float
    wait_ms: float | None


def check_grouping(by: Sequence[str]) -> None:
    for name in by:
        if not (name in GROUPINGS or (name.startswith("tag:") and name != "tag:")):
            raise SettingError(f"bad --by: expected one of {', '.join(GROUPINGS)}, got {name!r}")


def key_of(turn: Turn, name: str) -> str | None:
    """Return a turn's value for a grouping that does not look at single calls."""
    if name.startswith("tag:"):
        return turn.tags.get(name.removeprefix("tag:"))
    if name in _OF_A_TURN:
        return _OF_A_TURN[name](turn)
    return turn.model if name == "model" else None


def totals(turns: Sequence[Turn], by: Sequence[str]) -> list[Total]:
    """Return the groups in order of first use. With no grouping, that is one for all."""
    groups: defaultdict[Key, list[_Share]] = defaultdict(list)
    splits_turns = any(name in _OF_A_CALL for name in by)
    full_names = _full_model_names(turns) if "model" in by else {}
    for turn in turns:
        key = tuple(key_of(turn, name) for name in by)
        shares = _shares_by_call(turn, key, by, full_names) if splits_turns else {}
        for its_key, its_share in (shares or {key: _whole(turn)}).items():
            groups[its_key].append(its_share)
    return [_total(key, shares) for key, shares in groups.items()]


def _full_model_names(turns: Iterable[Turn]) -> dict[str | None, str | None]:
    """A call that failed has only the name that it asked for, without the date of an answer's."""
    names: defaultdict[str | None, Counter[str | None]] = defaultdict(Counter)
    for stream in (stream for turn in turns for stream in turn.streams if stream.usage):
        names[stream._requested_model or stream.model][stream.model] += 1
    return {asked: next(iter(found)) for asked, found in names.items() if len(found) == 1}


def _shares_by_call(
    turn: Turn, turns_key: Key, by: Sequence[str], full_names: dict[str | None, str | None]
) -> dict[Key, _Share]:
    def key_for(call: Stream | Charge) -> Key:
        model = call.model if call.usage else full_names.get(call.model, call.model)
        own = {"model": model, "agent": call.agent}
        return tuple(own.get(name, value) for name, value in zip(by, turns_key, strict=True))

    charges: defaultdict[Key, list[Charge]] = defaultdict(list)
    streams: defaultdict[Key, list[Stream]] = defaultdict(list)
    for stream in filter(is_from_a_model, turn.streams):
        streams[key_for(stream)].append(stream)
    for charge in turn.charges:
        charges[key_for(charge)].append(charge)
    keys = list({**streams, **charges})
    if len(keys) == 1:
        return {keys[0]: _whole(turn)}
    return {key: _part(turn, streams[key], charges[key]) for key in keys}


def _whole(turn: Turn) -> _Share:
    return _Share(
        turn,
        turn.charges,
        is_incomplete=turn.outcome != COMPLETE,
        retries=turn.retries,
        failed_calls=turn.failed_calls,
        first_token_ms=turn.first_token_ms,
        max_gap_ms=turn.max_gap_ms,
        duration_ms=turn.duration_ms,
        wait_ms=turn.wait_ms,
    )


def _part(turn: Turn, streams: list[Stream], charges: list[Charge]) -> _Share:
    last_attempts = [each for each in streams if not each._is_retried]
    firsts = (each.first_token_ms for each in streams if each.first_token_ms is not None)
    gave_the_answer = any(each.purpose == MAIN and each.model == turn.model for each in streams)
    return _Share(
        turn,
        charges,
        is_incomplete=any(each.outcome != COMPLETE for each in last_attempts),
        retries=len(streams) - len(last_attempts),
        failed_calls=sum(each._is_failed_call for each in streams),
        first_token_ms=next(firsts, None),
        max_gap_ms=known_max(each.max_gap_ms for each in streams),
        duration_ms=sum(each.duration_ms or 0 for each in streams),
        wait_ms=turn.wait_ms if gave_the_answer else None,
    )


def _total(key: Key, shares: list[_Share]) -> Total:
    costs = [cost_in(each.turn, each.charges) for each in shares]
    cost = sum_of(costs)
    firsts = [each.first_token_ms for each in shares if each.first_token_ms is not None]
    waits = [each.wait_ms for each in shares if each.wait_ms is not None]
    scores = [each.turn.score for each in shares if each.turn.score is not None]
    tokens = token_sums(charge for each in shares for charge in each.charges)
    return Total(
        key=key,
        turns=len(shares),
        incomplete=sum(each.is_incomplete for each in shares),
        retries=sum(each.retries for each in shares),
        first_token_ms=median_of(firsts),
        max_gap_ms=known_max(each.max_gap_ms for each in shares),
        duration_ms=round(sum(each.duration_ms for each in shares), 3),
        cost=cost.dollars,
        unpriced=sum(each.lacks_a_price for each in costs),
        cost_source=cost.source,
        unpriced_calls=len(cost.unpriced),
        unpriced_reason=cost.reason,
        cache_share=share(tokens["cache_read_tokens"], tokens["input_tokens"]),
        failed_calls=sum(each.failed_calls for each in shares),
        first_token_p95_ms=p95_of(firsts),
        wait_ms=median_of(waits),
        wait_p95_ms=p95_of(waits),
        score=round(fmean(scores), 4) if scores else None,
        priced=cost,
        **tokens,
    )


def median_of(values: list[float]) -> float | None:
    return round(median(values), 3) if values else None


def p95_of(values: list[float]) -> float | None:
    """Return the least of them that 95% do not exceed."""
    return sorted(values)[ceil(len(values) * 95 / 100) - 1] if values else None
