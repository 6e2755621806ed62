"""Sums turns up in groups.

A turn can have several models and sub-agents. It then counts in the group of each, with only that
one's calls: so no model is blamed for another's retries, and no dollar is counted twice.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, fsum
from pathlib import Path, PurePath
from statistics import fmean, median
from typing import Any, NamedTuple

from sselog.errors import SettingError
from sselog.format import MAIN
from sselog.protocol.dialects.base import Json
from sselog.read.pricing.charges import Charge
from sselog.read.pricing.cost import Cost, sum_of
from sselog.read.turns.model import (
    COMPLETE,
    TOKEN_KEYS,
    Stream,
    Turn,
    cost_in,
    is_from_a_model,
    known_max,
    ratio,
    token_sums,
)

Key = tuple[str | None, ...]


QUARTER_HOUR = 900  # seconds; every time zone is a whole number of these from UTC


def _local_time(form: str) -> Callable[[int], str]:
    return lambda quarter_hour: time.strftime(form, time.localtime(quarter_hour * QUARTER_HOUR))


@lru_cache(4096)
def _project_at(cwd: str | None) -> str | None:
    """Return the name of the repository around a folder, as this machine has it, or its own."""
    if cwd is None:
        return None
    folder = Path(cwd)
    roots = (each for each in (folder, *folder.parents) if os.path.exists(each / ".git"))
    return PurePath(str(next(roots, folder)).replace("\\", "/")).name or cwd


def _as_it_is(value: str | None) -> str | None:
    return value


# For each grouping, the fact about a turn that it goes by, and what it makes of that.
OF_A_TURN: dict[str, tuple[str, Callable[[Any], str | None]]] = {
    "session": ("sid", _as_it_is),
    "hour": ("quarter_hour", _local_time("%Y-%m-%d %H:00")),
    "day": ("quarter_hour", _local_time("%Y-%m-%d")),
    "week": ("quarter_hour", _local_time("%G-W%V")),
    "month": ("quarter_hour", _local_time("%Y-%m")),
    "project": ("cwd", _project_at),
    "cwd": ("cwd", _as_it_is),
    "host": ("host", _as_it_is),
    "ver": ("ver", _as_it_is),
}
_OF_A_CALL = ("model", "agent")
GROUPINGS = (*OF_A_TURN, *_OF_A_CALL, "tool", "tag:KEY")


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
    guessed: int  # turns
    priced: Cost

    def figures(self) -> Json:
        return {name: value for name, value in vars(self).items() if name not in ("key", "priced")}


class Share(NamedTuple):
    """What one turn adds to one group. It is flat, so that the index can keep it."""

    is_incomplete: bool
    retries: int
    failed_calls: int
    first_token_ms: float | None
    max_gap_ms: float | None
    duration_ms: float
    wait_ms: float | None
    score: float | None
    is_guessed: bool
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None
    cost_source: str | None
    unpriced: str  # for each call that has no price, why; with commas between
    estimated_calls: int


def check_grouping(by: Sequence[str]) -> None:
    for name in by:
        if not (name in GROUPINGS or (name.startswith("tag:") and name != "tag:")):
            raise SettingError(f"bad --by: expected one of {', '.join(GROUPINGS)}, got {name!r}")


def key_of(turn: Turn, name: str) -> str | None:
    """Return a turn's value for a grouping that does not look at single calls."""
    if name.startswith("tag:"):
        return turn.tags.get(name.removeprefix("tag:"))
    if name not in OF_A_TURN:
        return turn.model if name == "model" else None
    fact, make_key = OF_A_TURN[name]
    if fact == "quarter_hour":
        return make_key(int(turn.time.timestamp() // QUARTER_HOUR))
    return make_key(turn._host if fact == "host" else getattr(turn, fact))


def totals(turns: Sequence[Turn], by: Sequence[str]) -> list[Total]:
    """Return the groups in order of first use. With no grouping, that is one for all."""
    groups: defaultdict[Key, list[Share]] = defaultdict(list)
    splits_turns = any(name in _OF_A_CALL for name in by)
    full_names = _full_model_names(turns) if "model" in by else {}
    for turn in turns:
        key = tuple(key_of(turn, name) for name in by)
        shares = _shares_by_call(turn, key, by, full_names) if splits_turns else {}
        for its_key, its_share in (shares or {key: whole_share(turn)}).items():
            groups[its_key].append(its_share)
    return [total_of(key, shares) for key, shares in groups.items()]


def _full_model_names(turns: Iterable[Turn]) -> dict[str | None, str | None]:
    """Map the name that calls asked for to the dated one that their answers gave.

    A call that failed has only the former, and should be in the same group as the others.
    """
    names: defaultdict[str | None, Counter[str | None]] = defaultdict(Counter)
    for stream in (stream for turn in turns for stream in turn.streams if stream.usage):
        names[stream._requested_model or stream.model][stream.model] += 1
    return {asked: next(iter(found)) for asked, found in names.items() if len(found) == 1}


def _shares_by_call(
    turn: Turn, turns_key: Key, by: Sequence[str], full_names: dict[str | None, str | None]
) -> dict[Key, Share]:
    """Split a turn among the groups that its calls' models or agents belong to."""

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
        return {keys[0]: whole_share(turn)}
    return {key: _share_of_some_calls(turn, streams[key], charges[key]) for key in keys}


def whole_share(turn: Turn) -> Share:
    return _share(turn, turn.charges)


def _share(turn: Turn, charges: list[Charge]) -> Share:
    cost = cost_in(turn, charges)
    return Share(
        is_incomplete=turn.outcome != COMPLETE,
        retries=turn.retries,
        failed_calls=turn.failed_calls,
        first_token_ms=turn.first_token_ms,
        max_gap_ms=turn.max_gap_ms,
        duration_ms=turn.duration_ms,
        wait_ms=turn.wait_ms,
        score=turn.score,
        is_guessed=turn.placed_by == "guess",
        cost=cost.dollars,
        cost_source=cost.source,
        unpriced=",".join(cost.unpriced),
        estimated_calls=cost.estimated,
        **token_sums(charges),
    )


def _share_of_some_calls(turn: Turn, streams: list[Stream], charges: list[Charge]) -> Share:
    """Return a turn's share in a group that has only these of its streams."""
    last_attempts = [each for each in streams if not each._is_retried]
    firsts = (each.first_token_ms for each in streams if each.first_token_ms is not None)
    gave_the_answer = any(each.purpose == MAIN and each.model == turn.model for each in streams)
    return _share(turn, charges)._replace(
        is_incomplete=any(each.outcome != COMPLETE for each in last_attempts),
        retries=len(streams) - len(last_attempts),
        failed_calls=sum(each._is_failed_call for each in streams),
        first_token_ms=next(firsts, None),
        max_gap_ms=known_max(each.max_gap_ms for each in streams),
        duration_ms=sum(each.duration_ms or 0 for each in streams),
        wait_ms=turn.wait_ms if gave_the_answer else None,
    )


def total_of(key: Key, shares: Sequence[tuple[Any, ...]]) -> Total:
    """Sum up a group's shares, which can be plain tuples.

    It works on whole columns, since there may be a million shares.
    """
    columns = zip(*shares, strict=True) if shares else [()] * len(Share._fields)
    known: dict[str, list[Any]] = {
        name: [value for value in column if value is not None]
        for name, column in zip(Share._fields, columns, strict=True)
    }
    unpriced = [Cost(unpriced=tuple(each.split(","))) for each in known["unpriced"] if each]
    cost = sum_of(
        [
            Cost(fsum(known["cost"]) if known["cost"] else None),
            Cost(estimated=sum(known["estimated_calls"])),
            *(Cost(source=source) for source in set(known["cost_source"])),
            *unpriced,
        ]
    )
    tokens = {name: sum(known[name]) if known[name] else None for name in TOKEN_KEYS}
    firsts, waits = sorted(known["first_token_ms"]), sorted(known["wait_ms"])
    return Total(
        key=key,
        turns=len(shares),
        incomplete=sum(known["is_incomplete"]),
        retries=sum(known["retries"]),
        first_token_ms=median_of(firsts),
        max_gap_ms=max(known["max_gap_ms"], default=None),
        duration_ms=round(fsum(known["duration_ms"]), 3),
        cost=cost.dollars,
        unpriced=sum(each.lacks_a_price for each in unpriced),
        cost_source=cost.source,
        unpriced_calls=len(cost.unpriced),
        unpriced_reason=cost.reason,
        cache_share=ratio(tokens["cache_read_tokens"], tokens["input_tokens"]),
        failed_calls=sum(known["failed_calls"]),
        first_token_p95_ms=p95_of(firsts),
        wait_ms=median_of(waits),
        wait_p95_ms=p95_of(waits),
        score=round(fmean(known["score"]), 4) if known["score"] else None,
        guessed=sum(known["is_guessed"]),
        priced=cost,
        **tokens,
    )


def median_of(values: list[float]) -> float | None:
    return round(median(values), 3) if values else None


def p95_of(values: list[float]) -> float | None:
    """Return the least of them that 95% do not exceed."""
    return sorted(values)[ceil(len(values) * 95 / 100) - 1] if values else None
