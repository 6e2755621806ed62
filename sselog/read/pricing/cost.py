"""What calls cost: the amount billed, else at the user's rates, else at list prices.

A call that cannot be priced is never taken for free. It is counted, with the reason.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from sselog.protocol.prices import Prices, Rates, rates_of
from sselog.read.pricing.charges import (
    TOKEN_UNITS,
    Charge,
    Work,
    billed_amount,
    with_details,
    work_of,
)
from sselog.units import counted

if TYPE_CHECKING:
    from sselog.read.pricing.list_prices import Listing

BILLED, CUSTOM, LIST = "billed", "custom", "list"
ESTIMATED = "estimated"  # the tokens are, whichever rates apply to them
NO_USAGE, UNKNOWN_MODEL, NO_LIBRARY = "no usage", "unknown model", "no genai-prices"
UNKNOWN_ENDPOINT = "unknown endpoint"

_LEAST_CERTAIN_FIRST = (ESTIMATED, LIST, CUSTOM, BILLED)
_WITHOUT_USAGE = (NO_USAGE, UNKNOWN_ENDPOINT)
_EXPLAINED = {
    NO_USAGE: "with no usage reported",
    UNKNOWN_MODEL: "to a model with no known price (set `prices`)",
    NO_LIBRARY: "for lack of genai-prices (install sselog[query])",
    UNKNOWN_ENDPOINT: "to an endpoint that sselog cannot read",
}
# For each of the user's rates for tokens: its unit, and the rates that apply where it is not given.
_TOKEN_RATES = {
    "input": ("input_tokens", ()),
    "output": ("output_tokens", ()),
    "cache_read": ("cache_read_tokens", ("input",)),
    "cache_write": ("cache_write_tokens", ("input",)),
    "cache_write_1h": ("cache_write_1h_tokens", ("cache_write", "input")),
    "input_audio": ("input_audio_tokens", ("input",)),
    "output_audio": ("output_audio_tokens", ("output",)),
    "input_image": ("input_image_tokens", ("input",)),
    "output_image": ("output_image_tokens", ("output",)),
}
_PLAIN_RATES = {
    "request",
    *(name for name, (unit, _) in _TOKEN_RATES.items() if unit in TOKEN_UNITS),
}


class Cost(NamedTuple):
    """Of one call or many."""

    dollars: float | None = None  # of those that have a price
    source: str | None = None  # the least certain of theirs
    unpriced: tuple[str, ...] = ()  # for each of the others, why
    estimated: int = 0  # how many calls have estimated tokens

    @property
    def lacks_a_price(self) -> bool:
        """Whether some usage is known that is not in the sum."""
        return bool(self.unpriced) and any(reason not in _WITHOUT_USAGE for reason in self.unpriced)

    @property
    def reason(self) -> str | None:
        return ", ".join(each for each in _EXPLAINED if each in self.unpriced) or None


@cache
def has_prices() -> bool:
    return find_spec("genai_prices") is not None


def cost_of(charge: Charge, readers_prices: Prices) -> Cost:
    cost = _price(charge, readers_prices)
    return cost._replace(source=ESTIMATED, estimated=1) if charge.billing.estimate else cost


def _price(charge: Charge, readers_prices: Prices) -> Cost:
    if charge.billing.is_free:
        return Cost(0.0, BILLED)
    if charge.billing.is_unread:
        return Cost(unpriced=(UNKNOWN_ENDPOINT,))
    if (amount := billed_amount(charge.billing.raw_usage)) is not None:
        return Cost(round(amount, 10), BILLED)
    if not (works := work_of(charge)):
        return Cost(unpriced=(NO_USAGE,))
    stored = charge.billing.stored_prices
    is_tokenless = not any(work.counts for work in works)
    dollars, source = 0.0, CUSTOM
    for work in works:
        if not (model := work.model):
            return Cost(unpriced=(UNKNOWN_MODEL,))
        rates = rates_of(model, readers_prices) or (stored and rates_of(model, _checked(stored)))
        if not (has_prices() or (rates and rates.keys() <= _PLAIN_RATES)):
            return Cost(unpriced=(NO_LIBRARY,))
        if rates:
            if is_tokenless and "request" not in rates and any(rates.values()):
                return Cost(unpriced=(NO_USAGE,))  # the rates are for tokens, and it has none
            dollars += _at_own_rates(work, rates) + rates.get("request", 0) * (work is works[-1])
        elif listing := _listings()(model, charge.url):
            dollars, source = dollars + listing.dollars(charge, work), LIST
            if is_tokenless and not dollars:
                return Cost(unpriced=(NO_USAGE,))  # it lacks the units that the model is billed by
        else:
            return Cost(unpriced=(UNKNOWN_MODEL,))
    return Cost(round(max(0.0, dollars), 10), source)


def sum_of(costs: Sequence[Cost]) -> Cost:
    if len(costs) == 1:
        return costs[0]
    amounts = [cost.dollars for cost in costs if cost.dollars is not None]
    sources = [cost.source for cost in costs if cost.source]
    return Cost(
        round(sum(amounts), 10) if amounts else None,
        min(sources, key=_LEAST_CERTAIN_FIRST.index) if sources else None,
        tuple([reason for cost in costs for reason in cost.unpriced]),
        sum(cost.estimated for cost in costs),
    )


def left_out_note(costs: Iterable[Cost]) -> str | None:
    """Return what a reader should be told about a sum of these: what it lacks, and guesses."""
    whole = sum_of(list(costs))
    reasons = Counter(whole.unpriced)
    parts = [
        f"{counted(reasons[reason], 'call')} {words}"
        for reason, words in _EXPLAINED.items()
        if reasons[reason]
    ]
    notes = [f"the cost leaves out {', and '.join(parts)}"] if parts else []
    if whole.estimated:
        notes.append(f"the tokens of {counted(whole.estimated, 'call')} are estimated")
    return "; ".join(notes) or None


def _at_own_rates(work: Work, rates: Rates) -> float:
    counts = work.counts if rates.keys() <= _PLAIN_RATES else with_details(work)
    millionths = 0.0
    for name, (unit, wholes) in _TOKEN_RATES.items():
        if name in rates:
            as_a_part = next((rates[whole] for whole in wholes if whole in rates), 0)
            millionths += counts.get(unit, 0) * (rates[name] - as_a_part)
    searches = counts.get("web_searches", 0) * rates.get("web_search", 0)
    return millionths / 1e6 + searches


def _checked(stored: object) -> Prices:
    """Anyone can have written a log."""
    from sselog.settings import checked_prices

    try:
        return checked_prices(stored)
    except ValueError:
        return {}


@cache
def _listings() -> Callable[[str, str | None], "Listing | None"]:
    """Loading genai-prices takes a third of a second, so it waits until a list price is needed."""
    from sselog.read.pricing.list_prices import listing_of

    return listing_of
