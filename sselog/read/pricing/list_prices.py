"""List prices, from the table that comes with genai-prices. Nothing is fetched.

Its `calc_price` takes a quarter of a millisecond, which for every call would be longer than reading
the log. But at one time, tier and length of input, a price is a sum of counts times rates. So it is
asked once what each unit adds, and a `Tariff` keeps the answers.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from genai_prices import Usage
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, Provider

from sselog.protocol.dialects.base import as_text
from sselog.protocol.endpoints import bedrock_model_in
from sselog.protocol.model_names import as_its_maker_spells_it, without_version
from sselog.read.pricing.charges import (
    HALF_DAY_WRITES,
    TOKEN_UNITS,
    Charge,
    Counts,
    Work,
    detail_paths,
    with_details,
)
from sselog.read.pricing.regions import factor_for_tokens, time_of_price

_LONGEST_NAME = 300
_LOCAL_SERVER = re.compile(r"\w+://[^/]*:(11434|1234)(/|$)")  # Ollama and LM Studio
# A runtime, a tag, a size, a quantisation or a derivative: weights that anyone can run.
_OPEN_WEIGHTS = re.compile(
    r"ollama|vllm|lm_?studio|:(?!\d+$)|(?<![a-z\d.])[\dx.]*\db(?![a-z])|(?<![a-z])i?q\d"
    r"|gguf|gptq|awq|mlx|[bf][fp]\d|\dbit|distill|gpt-oss|gemma|deepseek-r1"
)
_NEVER_LOCAL = re.compile(r"claude|gemini|gpt|grok|^o\d")
_MAKERS_OF_OTHER_NAMES = ("openai", "perplexity", "cohere")  # as `text-embedding-3-small`
_BEDROCKS_NAME = re.compile(r"(?:[a-z-]{2,6}\.)?(?:amazon|anthropic|cohere|meta|mistral)\.[a-z]")


class Tariff:
    """One model's rates, for inputs of at least `least_input` tokens and up to its next tier."""

    def __init__(self, price_of: Callable[[Usage], Decimal], least_input: int) -> None:
        self._price_of, self._least_input = price_of, least_input
        self._exact: dict[str, Decimal] = {}
        self._rates: dict[str, float] = {}
        self._least = price_of(Usage(input_tokens=least_input))
        self._per_request = float(self._least - least_input * self._added_by("input_tokens"))

    def dollars(self, counts: Counts, factor_for_tokens: float) -> float:
        dollars, rates = self._per_request, self._rates
        for unit, count in counts.items():
            if unit not in rates:
                rates[unit] = float(self._rate_of(unit))
            dollars += count * rates[unit] * (factor_for_tokens if unit.endswith("_tokens") else 1)
        return dollars

    def _rate_of(self, unit: str) -> Decimal:
        if unit != HALF_DAY_WRITES:
            return self._added_by(unit)
        # OpenAI bills these at twice the input, where it bills for writes at all.
        for_a_write = self._added_by("cache_write_tokens")
        return self._added_by("input_tokens") - for_a_write if for_a_write else Decimal(0)

    def _added_by(self, unit: str) -> Decimal:
        """Return what a unit costs beyond the wholes it is part of. For a cache read, that is
        negative.
        """
        if unit not in self._exact:
            counts = dict.fromkeys(_all_units(), 0) | dict.fromkeys((unit, *_wholes_of(unit)), 1)
            counts["input_tokens"] += self._least_input
            added = self._price_of(Usage(**counts)) - self._least
            self._exact[unit] = added - sum(map(self._added_by, _wholes_of(unit)))
        return self._exact[unit]


class PriceList:
    """A model at a provider, and those of its tariffs that have been needed."""

    def __init__(self, provider: Provider, model: ModelInfo) -> None:
        self._provider, self._model = provider, model
        variants = model.price_variants or []
        dated: list[Any] = [*(model.prices if isinstance(model.prices, list) else ()), *variants]
        self._periods = [each.constraint for each in dated if each.constraint]
        self._conditions = {pair for each in variants for pair in each.when.items()}
        tables = [model.prices, *(each.prices for each in dated)]
        prices = [price for each in tables for price in getattr(each, "__dict__", {}).values()]
        starts = {tier.start for price in prices for tier in getattr(price, "tiers", ())}
        self._tiers = sorted(starts)
        self._tariffs: dict[object, Tariff] = {}

    def dollars(self, charge: Charge, work: Work) -> float:
        counts, time = with_details(work), time_of_price(charge, self._model.id)
        context = _context(charge, work)
        if context:
            context = tuple(pair for pair in context if pair in self._conditions)
        tier = bisect_left(self._tiers, counts.get("input_tokens", 0))
        key = (tier, context, *[period.active(time) for period in self._periods])
        tariff = self._tariffs.get(key)
        if tariff is None:
            tariff = self._tariffs[key] = self._tariff(time, dict(context), tier)
        return tariff.dollars(counts, factor_for_tokens(charge, self._model.id))

    def _tariff(self, time: datetime, context: dict[str, str], tier: int) -> Tariff:
        def price_of(usage: Usage) -> Decimal:
            return self._model.calc_price(
                usage, self._provider, genai_request_timestamp=time, price_context=context
            ).total_price

        return Tariff(price_of, self._tiers[tier - 1] + 1 if tier else 0)


def _context(charge: Charge, work: Work) -> tuple[tuple[str, str], ...]:
    """Return the kind of service in genai-prices' words. An older log has it in the raw usage."""
    raw = charge.billing.raw_usage
    named = raw.get("service_tier") or raw.get("serviceTier") or raw.get("trafficType")
    tier, speed = charge.billing.service_tier or named, raw.get("speed")
    if not (tier or speed):
        return ()
    tier = as_text(tier).lower().removeprefix("on_demand_")
    speed = as_text(speed) if work.model == charge.model else ""
    return ("service_tier", tier), ("processing", tier), ("speed", speed)


@cache
def _all_units() -> set[str]:
    details = {unit for paths in detail_paths().values() for _, unit in paths}
    return {*TOKEN_UNITS, *details} - {HALF_DAY_WRITES}


@cache
def _wholes_of(unit: str) -> list[str]:
    """Return the units whose counts include this one. `Usage` refuses to guess exactly those."""
    part, wholes = Usage(**{unit: 1}), []
    for other in _all_units():
        try:
            getattr(part, other)
        except ValueError:
            wholes.append(other)
    return wholes


@lru_cache(maxsize=1024)
def price_list_of(model: str, url: str | None) -> PriceList | None:
    """Return a model's list prices at the provider that its URL names, or else its name."""
    if len(model) > _LONGEST_NAME:
        return None
    # Bedrock's price depends on the profile in the URL, which the answer's model leaves out.
    profile = bedrock_model_in(url or "")
    if profile and (price_list := _at_bedrock(profile)):
        return price_list
    usual = as_its_maker_spells_it(model)
    for name in dict.fromkeys((model, usual, without_version(usual))):
        if price_list := _price_list_named(name, url):
            return price_list
    return None


def _at_bedrock(name: str) -> PriceList | None:
    provider = find_provider_by_id(get_snapshot().providers, "aws")
    model = provider and _find(provider, name)
    return _price_list(provider, model) if provider and model else None


def _price_list_named(model: str, url: str | None) -> PriceList | None:
    if url:
        with suppress(LookupError):
            return _price_list(*get_snapshot().find_provider_model(model, None, None, url))
        if _LOCAL_SERVER.match(url):
            return None
    return _behind_a_gateway(model.lower())


def _behind_a_gateway(name: str) -> PriceList | None:
    """Find a model by its name alone.

    The address may as well be a local server's, so a name that is only similar will not do.
    """
    prefix, _, rest = name.partition("/")
    named = find_provider_by_id(get_snapshot().providers, prefix) if rest else None
    if named and named.model_match is None:  # It hosts the models of others, open ones too.
        model = _find(named, rest)
        if model:
            return _price_list(named, model)

    bare = name.rpartition("/")[2]
    if _BEDROCKS_NAME.match(bare):
        return _at_bedrock(bare)
    if bare.startswith("ft:"):  # This is one of OpenAI's, whose colons are no tag.
        name = bare
    elif _OPEN_WEIGHTS.search(name):
        return None

    for provider, spelling in _places_to_look(name, named, rest):
        if model := _find(provider, spelling):
            is_exact = spelling == model.id.lower() or not model.is_match(spelling + "?")
            if is_exact or _NEVER_LOCAL.search(spelling):
                return _price_list(provider, model)
    return None


def _places_to_look(name: str, named: Provider | None, rest: str) -> Iterator[tuple[Provider, str]]:
    """Yield providers with a spelling to try at each. `named` is the one in the name's prefix."""
    providers, bare = get_snapshot().providers, name.rpartition("/")[2]
    if named:
        yield named, rest
    prefix_can_go = named or _NEVER_LOCAL.search(bare)
    for spelling in (name, bare) if prefix_can_go else (name,):
        for provider in providers:
            if provider.model_match and provider.model_match.is_match(spelling):
                yield provider, spelling
    for provider in providers:
        if provider.id in _MAKERS_OF_OTHER_NAMES:
            yield provider, name


def _find(provider: Provider, name: str) -> ModelInfo | None:
    return provider.find_model(name, all_providers=get_snapshot().providers)


_price_lists: dict[tuple[str, int], PriceList] = {}


def _price_list(provider: Provider, model: ModelInfo) -> PriceList:
    """Return the one price list of this model at this provider. Many URLs and names share it."""
    key = provider.id, id(model)
    if key not in _price_lists:
        _price_lists[key] = PriceList(provider, model)
    return _price_lists[key]
