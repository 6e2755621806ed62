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
    from sselog.read.pricing.list_prices import PriceList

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
    """The cost of one call or of many, with what it leaves out."""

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
    amount = billed_amount(charge.billing.raw_usage)
    if amount is not None:
        return Cost(round(amount, 10), BILLED)
    works = work_of(charge)
    if not works:
        return Cost(unpriced=(NO_USAGE,))
    return _price_of_work(charge, works, readers_prices)


def _price_of_work(charge: Charge, works: list[Work], readers_prices: Prices) -> Cost:
    """Price each piece at the user's rates or at list prices. Every piece needs a price."""
    is_tokenless = not any(work.counts for work in works)
    dollars, source = 0.0, CUSTOM
    for work in works:
        if not work.model:
            return Cost(unpriced=(UNKNOWN_MODEL,))
        rates = _users_rates(work.model, readers_prices, charge.billing.stored_prices)
        needs_the_library = not rates or not rates.keys() <= _PLAIN_RATES
        if needs_the_library and not has_prices():
            return Cost(unpriced=(NO_LIBRARY,))
        if rates:
            are_only_for_tokens = "request" not in rates and any(rates.values())
            if is_tokenless and are_only_for_tokens:
                return Cost(unpriced=(NO_USAGE,))
            per_request = rates.get("request", 0) if work is works[-1] else 0
            dollars += _at_own_rates(work, rates) + per_request
        elif price_list := _price_lists()(work.model, charge.url):
            dollars, source = dollars + price_list.dollars(charge, work), LIST
            if is_tokenless and not dollars:  # It lacks the units that the model is billed by.
                return Cost(unpriced=(NO_USAGE,))
        else:
            return Cost(unpriced=(UNKNOWN_MODEL,))
    return Cost(round(max(0.0, dollars), 10), source)


def _users_rates(model: str, readers_prices: Prices, stored: object) -> Rates | None:
    """Return the reader's own rates for a model, or else those that the writer stored."""
    if rates := rates_of(model, readers_prices):
        return rates
    return rates_of(model, _checked(stored)) if stored else None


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
    """Return the prices that a log holds, or none if they are malformed."""
    from sselog.settings import checked_prices

    try:
        return checked_prices(stored)
    except ValueError:
        return {}


@cache
def _price_lists() -> Callable[[str, str | None], "PriceList | None"]:
    """Import the look-up of list prices, late because genai-prices takes 0.3 s to load."""
    from sselog.read.pricing.list_prices import price_list_of

    return price_list_of
