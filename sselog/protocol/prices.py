"""Which of the user's `prices` apply to a call. The writer and the readers choose alike."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text
from sselog.protocol.model_names import names_of

Rates = Mapping[str, float]
Prices = Mapping[str, Rates]  # by a model's name, or a pattern of names


def rates_of(model: str, prices: Prices) -> Rates | None:
    """Return the user's rates for a model, or None.

    Its name counts first, with or without its date and a gateway's prefix, and then the patterns.
    """
    if not prices:
        return None
    by_name = {name.lower(): rates for name, rates in prices.items()}
    whole, _, bare, _ = names = names_of(model)
    fitting = [name for name in names if name in by_name] or [
        pattern for pattern in by_name if fnmatchcase(whole, pattern) or fnmatchcase(bare, pattern)
    ]
    return by_name[fitting[0]] if fitting else None


def prices_to_store(end: Json, prices: Prices) -> Json:
    """Return the prices to add to a `sselog.stream_end`, for readers that lack the setting."""
    if not prices:
        return {}
    iterations = as_objects(as_object(end.get("raw_usage")).get("iterations"))
    models = [as_text(each.get("model")) for each in (end, *iterations)]
    used = [rates for model in models if model and (rates := rates_of(model, prices))]
    # The keys are the user's own words, so that nothing gets past privacy in a model's name.
    kept = {name: dict(rates) for name, rates in prices.items() if any(rates is r for r in used)}
    return {"prices": kept} if kept else {}
