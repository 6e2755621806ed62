"""Prices tokens from the table in genai-prices, offline.

Its `calc_price` checks a model's prices anew on each call, and that would take longer than
reading the log. So the rates are looked up there and multiplied here.
"""

from datetime import datetime
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sselog.protocol.dialects.base import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@cache
def has_prices() -> bool:
    return find_spec("genai_prices") is not None


def cost_of(model: str | None, url: str | None, time: datetime, usage: Usage) -> float | None:
    """US dollars, at the list price of that time. None for an unknown model or usage."""
    given, made = usage["input_tokens"], usage["output_tokens"]
    if given is None or made is None or not model or (known := _find(model, url)) is None:
        return None
    # Not getattr: a missing price sends that on a slow search.
    prices = vars(known.get_prices(time))
    read, written = usage["cache_read_tokens"] or 0, usage["cache_write_tokens"] or 0
    plain = _rate(prices.get("input_mtok"), given, 0)
    millionths = (
        max(0, given - read - written) * plain
        + read * _rate(prices.get("cache_read_mtok"), given, plain)
        + written * _rate(prices.get("cache_write_mtok"), given, plain)
        + made * _rate(prices.get("output_mtok"), given, 0)
        + 1000 * _rate(prices.get("requests_kcount"), given, 0)
    )
    return round(millionths / 1e6, 10)


def _rate(price: Any, input_tokens: int, default: float) -> float:
    """A long input moves all of a request's tokens to a dearer tier."""
    if price is None:
        return default
    if not hasattr(price, "tiers"):
        return float(price)
    reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
    return float(reached[-1] if reached else price.base)


@lru_cache(maxsize=1024)
def _find(model: str, url: str | None) -> "ModelInfo | None":
    """At the provider that the URL names, else at the model's maker."""
    if not has_prices():
        return None
    from genai_prices import Usage, calc_price

    for provider_url in dict.fromkeys([url, None]):
        try:
            return calc_price(Usage(), model, provider_api_url=provider_url).model
        except (LookupError, ValueError):
            continue
    return None
