"""Figures and ids in the few characters that a terminal has room for. Unknown ones are empty."""

from collections.abc import Iterable
from datetime import datetime

from sselog.read.pricing.cost import Cost
from sselog.read.turns.endings import FAILURES
from sselog.read.turns.model import COMPLETE, Stream, Turn
from sselog.units import counted, format_duration

_WHOLE_ID = 14


def duration(ms: float | None) -> str:
    return "" if ms is None else format_duration(ms / 1000)


def count(number: int | None) -> str:
    if number is None:
        return ""
    return f"{number:,}" if number < 10**7 else f"{number / 1e6:,.1f}M"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return ""
    if 0 < cost < 0.00005:
        return "<$0.0001"
    return f"${cost:,.4f}" if cost < 10 else f"${cost:,.2f}"


def cost_figures(cost: Cost) -> list[str]:
    unpriced = f"{counted(len(cost.unpriced), 'call')} unpriced" if cost.unpriced else ""
    estimated = "estimated" if cost.estimated else ""
    return [each for each in (dollars(cost.dollars), estimated, unpriced) if each]


def local_time(time: datetime, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    try:
        return time.astimezone().strftime(form)
    except (OverflowError, ValueError):  # at the very end of the calendar
        return time.strftime(form)


def outcome_style(outcome: str) -> str:
    if outcome == COMPLETE:
        return "green"
    return "bold red" if outcome in FAILURES else "yellow"


def closing_figures(of: Stream | Turn, tokens: tuple[int | None, int | None]) -> list[str]:
    labelled = {
        "{}": of.model or "",
        "first token {}": duration(of.first_token_ms),
        "stall {}": duration(of.max_gap_ms),
        "took {}": duration(of.duration_ms),
        "{} in": count(tokens[0]),
        "{} out": count(tokens[1]),
        "{} cached": percent(of.cache_share or None),
    }
    if isinstance(of, Turn) and tokens != (None, None):
        silent = sum(charge.usage is None for charge in of.charges)
        labelled["{} reported no usage"] = counted(silent, "call") if silent else ""
        guessed = sum(charge.billing.estimate is not None for charge in of.charges)
        labelled["tokens of {} estimated"] = counted(guessed, "call") if guessed else ""
    return [label.format(value) for label, value in labelled.items() if value]


def short_hashes(hashes: Iterable[str]) -> dict[str, str]:
    """Map each hash to a start of it that is long enough to tell it from the others."""
    return _shortened(set(hashes), from_end=False)


def short_sids(sids: Iterable[str]) -> dict[str, str]:
    """Map each long id to its end, since ids that are ordered by time start alike."""
    all_sids = set(sids)
    short = _shortened(all_sids, from_end=True)
    return {sid: sid if len(sid) <= _WHOLE_ID else short[sid] for sid in all_sids}


def _shortened(ids: set[str], *, from_end: bool) -> dict[str, str]:
    size = 8
    while True:
        short = {each: each[-size:].lstrip("-") if from_end else each[:size] for each in ids}
        if len(set(short.values())) == len(ids):
            return short
        if size >= 64:
            return {each: each for each in ids}
        size += 4
