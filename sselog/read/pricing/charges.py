"""What a call used, in the units that have prices, and what its provider says that it billed."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property
from math import ceil
from typing import Any, NamedTuple, cast

from sselog.protocol.dialects.base import (
    Json,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    total,
)
from sselog.protocol.endpoints import OTHER
from sselog.protocol.http import REPLAYED
from sselog.protocol.prices import Prices

Counts = dict[str, int]  # by genai-prices' names of units; a whole includes its parts

_TICKS_PER_DOLLAR = 10**10
_MOST_DOLLARS = 1e9  # of one call; more is no amount, and sums of such would overflow
# The units of `Usage`, which the dialects have worked out already.
TOKEN_UNITS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_tokens",
    "cache_write_tokens": "cache_write_tokens",
    "output_reasoning_tokens": "reasoning_tokens",
}
_LITELLMS_HOUR = [
    "prompt_tokens_details", "cache_creation_token_details", "ephemeral_1h_input_tokens",
]  # fmt: skip
# Gateways mix these formats, and no field means two things in them, so all are looked for.
_EXTRACTORS = {
    "aws": ("default",),
    "anthropic": ("default",),
    "google": ("default",),
    "openai": ("chat", "images", "realtime"),
    "perplexity": ("default", "responses"),
}
# What calls that are not billed by the token report. Images have no list price, but a user's.
_OTHER_UNITS = {
    "characters": "input_characters",
    "pages_processed": "input_document_pages",
    "prompt_audio_seconds": "audio_seconds",
    "search_units": "rerank_searches",
    "seconds": "audio_seconds",
}
_TOKENLESS_KEYS = frozenset({*_OTHER_UNITS, "images"})
HALF_DAY_WRITES = "cache_write_12h_tokens"  # a unit that genai-prices does not have
_CACHE_STATUSES = ("cf-aig-cache-status", "helicone-cache", "x-portkey-cache-status")


@dataclass
class ReadersPrices:
    """The reader's own `prices` setting, which is loaded when a cost is first asked for."""

    @cached_property
    def prices(self) -> Prices:
        from sselog.settings import load_prices

        return load_prices()


class Billing(NamedTuple):
    """What a stream's end holds for its cost, besides its tokens."""

    raw_usage: Json = {}  # noqa: RUF012 - never changed
    service_tier: str = ""
    stored_prices: Any = None  # the writer's setting
    is_final: bool = False  # the answer ended, so a count that it lacks is nought
    estimate: Usage | None = None  # stands in for a usage that is missing or stops short
    is_free: bool = False  # no model ran for it
    is_unread: bool = False  # it went to an endpoint that sselog does not know


class Charge(NamedTuple):
    """What one request used. `usage` is None where the provider did not say."""

    model: str | None
    url: str | None
    time: datetime
    usage: Usage | None
    billing: Billing = Billing()
    agent: str | None = None  # the name of the sub-agent that made it


class Work(NamedTuple):
    """What one model did in one pass. A call can take several."""

    model: str | None
    counts: Counts
    raw_usage: Json


def billing_in(end: Json, *, is_final: bool) -> Billing:
    """Return what the payload of a `sselog.stream_end` says about the bill."""
    estimate = None
    if counts := as_object(end.get("estimated_usage")):
        estimate = cast(Usage, {key: as_count(counts.get(key)) for key in Usage.__annotations__})
    return Billing(
        as_object(end.get("raw_usage")),
        as_text(end.get("service_tier")),
        end.get("prices"),
        is_final,
        estimate,
        _is_free(end),
        end.get("dialect") == OTHER,
    )


def _is_free(end: Json) -> bool:
    """Return whether the answer repeats an earlier one, so that no model ran for it."""
    headers = as_object(end.get("headers"))
    return end.get("billed_earlier") is True or REPLAYED in headers or _is_a_cache_hit(headers)


def _is_a_cache_hit(headers: Json) -> bool:
    """Return whether a gateway answered from its own cache, with the first answer's usage."""
    for name in _CACHE_STATUSES:
        if name in headers:
            return as_text(headers[name]).upper().endswith("HIT")
    return "x-litellm-cache-key" in headers


def billed_amount(raw: Json) -> float | None:
    """Return the US dollars that xAI, Perplexity or OpenRouter report in a usage."""
    if ticks := as_count(raw.get("cost_in_usd_ticks")):  # Azure passes the field on, always as 0.
        return ticks / _TICKS_PER_DOLLAR
    cost = raw.get("cost")
    if cost is None:
        return None
    currency = as_text((as_object(cost) or raw).get("currency"))
    if currency.upper() not in ("", "USD"):
        return None
    if isinstance(cost, dict):
        return _dollars(cost.get("total_cost"))
    amount = _dollars(cost)
    if amount is None or raw.get("is_byok") is not True:
        return amount
    # With the user's own key, that is only OpenRouter's fee, and the provider bills the rest.
    rest = _dollars(as_object(raw.get("cost_details")).get("upstream_inference_cost"))
    return None if rest is None else amount + rest


def _dollars(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _MOST_DOLLARS else None


def work_of(charge: Charge) -> list[Work]:
    """Return the work that a charge is for, or nothing if too little is known to price it.

    There are several pieces for Anthropic's iterations, since each has its own model and tier.
    """
    usage: Any = charge.usage
    raw = charge.billing.raw_usage
    input_tokens = usage["input_tokens"] if usage else None
    if not input_tokens and not _TOKENLESS_KEYS.isdisjoint(raw):
        return [Work(charge.model, {}, raw)]
    if input_tokens is None:
        return []
    searches = as_object(raw.get("server_tool_use")).values()
    is_a_gateways_placeholder = not (any(usage.values()) or any(searches))
    if is_a_gateways_placeholder:
        return []
    if iterations := as_objects(raw.get("iterations")):
        return _iterated(charge.model, raw, iterations)
    if usage["output_tokens"] is None and not charge.billing.is_final:
        return []

    counts = {unit: usage[key] for unit, key in TOKEN_UNITS.items() if usage.get(key)}
    cached = counts.get("cache_read_tokens", 0) + counts.get("cache_write_tokens", 0)
    if cached > input_tokens:  # Some gateways leave them out of the input.
        counts["input_tokens"] = cached + input_tokens
    return [Work(charge.model, counts, raw)]


def _iterated(model: str | None, raw: Json, iterations: list[Json]) -> list[Work]:
    kinds = [each.get("type") for each in iterations]
    if "fallback_message" in kinds:  # an attempt that declined before any output is mostly free
        iterations = [
            each
            for each in iterations
            if each.get("type") != "message" or each.get("output_tokens")
        ]
    # Only the top level counts searches. Its tokens repeat those of the messages.
    searches = {"server_tool_use": raw.get("server_tool_use")}
    if "message" in kinds or "fallback_message" in kinds:
        parts = [*iterations[:-1], iterations[-1] | searches]
    else:
        parts = [*iterations, raw]
    return [Work(as_text(each.get("model")) or model, _tokens_in(each), each) for each in parts]


def _tokens_in(iteration: Json) -> Counts:
    read = as_count(iteration.get("cache_read_input_tokens")) or 0
    written = as_count(iteration.get("cache_creation_input_tokens")) or 0
    return {
        "input_tokens": total(iteration.get("input_tokens"), read, written) or 0,
        "output_tokens": as_count(iteration.get("output_tokens")) or 0,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
    }


def with_details(work: Work) -> Counts:
    """Return the work's counts with those beyond `TOKEN_UNITS`, such as audio and searches."""
    counts, paths = dict(work.counts), detail_paths()
    for key, value in work.raw_usage.items():
        if value and key in paths:
            for steps, unit in paths[key]:
                if count := _count_at(steps, value):
                    counts[unit] = counts.get(unit, 0) + count
    if hour := _count_at(_LITELLMS_HOUR, work.raw_usage):
        counts.setdefault("cache_write_1h_tokens", hour)
    if cited := counts.get("output_citation_tokens"):  # Perplexity's output leaves them out
        counts["output_tokens"] = counts.get("output_tokens", 0) + cited
    return counts


def _count_at(steps: list[Any], value: Any) -> int | None:
    for step in steps:
        if isinstance(step, str):
            value = as_object(value).get(step)
        else:
            items = as_objects(value)
            value = next((x for x in items if step.match.is_match(as_text(x.get(step.field)))), 0)
    if isinstance(value, float) and 0 < value < 2**53:  # seconds
        return ceil(value)
    return as_count(value)


@cache
def detail_paths() -> dict[str, list[tuple[list[Any], str]]]:
    """Map each key of a provider's usage to the counts below it: their paths and their units."""
    from genai_prices.data import providers
    from genai_prices.types import ArrayMatch, ClauseEquals

    known: list[tuple[Any, str]] = [
        (mapping.path, mapping.dest)
        for provider in providers
        for extractor in provider.extractors or ()
        if extractor.api_flavor in _EXTRACTORS.get(provider.id, ())
        for mapping in extractor.mappings
    ]
    # It has prices for these, but no paths: file searches, gateways' images, and Interactions.
    known.append((["server_tool_use", "file_search_requests"], "storage_searches"))
    known.append((["prompt_tokens_details", "image_tokens"], "input_image_tokens"))
    known.append((["completion_tokens_details", "image_tokens"], "output_image_tokens"))
    known += _OTHER_UNITS.items()
    for details in ("input_tokens_details", "prompt_tokens_details"):
        known.append(([details, "cache_write_tokens_details", "ttl_12h_tokens"], HALF_DAY_WRITES))
    for kind in ("audio", "image", "video"):
        of_kind = ArrayMatch("array-match", "modality", ClauseEquals(kind))
        known += [
            # Gemini's embeddings spell this key without the "s" that its answers have.
            (["promptTokenDetails", of_kind, "tokenCount"], f"input_{kind}_tokens"),
            (["input_tokens_by_modality", of_kind, "tokens"], f"input_{kind}_tokens"),
            (["output_tokens_by_modality", of_kind, "tokens"], f"output_{kind}_tokens"),
            (["cached_tokens_by_modality", of_kind, "tokens"], f"cache_{kind}_read_tokens"),
        ]
    paths = defaultdict(list)
    for path, unit in known:
        if unit not in TOKEN_UNITS:
            key, *steps = [path] if isinstance(path, str) else path
            paths[key].append((steps, unit))
    return dict(paths)
