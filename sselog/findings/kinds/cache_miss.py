"""A request paid the full price for 1,024 tokens or more that an earlier one had cached, or could.

The first cause that applies is named: caching was not asked for, the cache had expired, the model
changed, or the tools, system prompt or messages did. Otherwise it is unknown.

A conversation's first request counts only if it read nothing from the cache, though a request a
moment before had the same tools and nearly the same system prompt.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sselog.findings.cache_rules import HOUR, CacheRules, cache_rules_of
from sselog.findings.changes import first_change, tokens_kept
from sselog.findings.finding import Incident
from sselog.findings.ledger import Missed, is_cached_for_an_hour
from sselog.findings.traffic import Request, Traffic
from sselog.format import SIDE
from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.model_names import family_of
from sselog.units import format_duration

_LEAST_LOST = 1024  # tokens
_LEAST_SHARE = 0.05  # of the input, since tokens that are shared out by size are never exact
_DIALECTS_WITH_MARKS = ("anthropic-messages", "bedrock-converse")

_HEADLINES_AND_ADVICE = {
    "system": (
        "The cache missed because the system prompt changed",
        "Keep the system prompt fixed, and put what varies into the latest message.",
    ),
    "tools": (
        "The cache missed because the tools changed",
        "Send the same tools in the same order throughout a conversation.",
    ),
    "messages": (
        "The cache missed because the history was edited or compacted",
        "Only append to the history. If you must trim it, do so rarely and in large steps.",
    ),
    "model": (
        "The cache missed because the model changed",
        "Each model has its own cache. Keep to one in a conversation, or hand off to a sub-agent.",
    ),
    "expired": (
        "The cache expired between calls",
        "Ask for a longer life (Anthropic's `ttl`, OpenAI's `prompt_cache_options.ttl` or "
        "`prompt_cache_retention`), or start afresh after a break.",
    ),
    "not_requested": (
        "Input was sent again without asking to cache it",
        "Set `cache_control` on the last block that the next call will send again.",
    ),
    "unknown": (
        "The cache missed, and the log does not show why",
        "Look for a changed parameter, such as thinking or tool_choice, or for a gateway that "
        "spreads calls over accounts.",
    ),
}


class _Miss(NamedTuple):
    cause: str
    tokens: float
    detail: str
    is_measured: bool = False
    to_write: float = 0


def find(traffic: Traffic) -> Iterator[Incident]:
    with_hits = {each.stream.model for each in traffic.requests if each.tokens("cache_read")}
    unmarked: set[Request] = set()  # They would have written what the next one could have read.
    for request in traffic.requests:
        earlier, rules = request.earlier, cache_rules_of(request.stream.model)
        if not (earlier and rules and request.tokens("input")):
            continue
        rules = _with_the_life_asked_for(earlier, rules)
        miss = _not_requested(earlier, request, rules, is_first=earlier not in unmarked)
        if miss:
            unmarked.add(request)
        else:
            miss = _lost(earlier, request, rules)
        if miss is None:
            continue
        # A server that only borrows a model's name may have no cache at all.
        has_a_cache = rules.counts_writes or request.stream.model in with_hits
        if has_a_cache or miss.cause not in ("expired", "unknown"):
            yield _incident(earlier, request, miss)


def _not_requested(
    earlier: Request, request: Request, rules: CacheRules, *, is_first: bool
) -> _Miss | None:
    """Return the miss of what the earlier request could have had cached, but did not mark.

    The first of a run of such misses also bears the cost of the write that was left out.
    """
    if not (rules.needs_marks and request.window.blocks and _reports_its_cache(request)):
        return None
    if _idle(earlier, request) > rules.sure_seconds or _has_another_model(earlier, request):
        return None
    shared = request.window.blocks_shared_with(earlier.window)
    if _marked_what_is_shared(earlier, request, shared):
        return None

    is_intact = shared == len(earlier.window.blocks)
    reusable = earlier.tokens("input") if is_intact else sum(earlier.window.tokens[:shared])
    lost = min(reusable, request.tokens("input")) - request.tokens("cache_read")
    if reusable < rules.least_tokens or lost < _LEAST_LOST:
        return None
    to_write = lost if is_first else 0.0
    if request.goes_on:
        to_write += max(0.0, request.tokens("input") - reusable)
    return _Miss(
        "not_requested", lost, "the call before did not mark them for the cache", to_write=to_write
    )


def _marked_what_is_shared(earlier: Request, request: Request, shared: int) -> bool:
    """Return whether the earlier request asked to cache the blocks that both start with."""
    if request.goes_on:
        return _marks_its_conversation(earlier)
    if any(block.mark for block in earlier.window.blocks[:shared]):
        return True
    return shared == len(earlier.window.blocks) and _marks_its_conversation(earlier)


def _lost(earlier: Request, request: Request, rules: CacheRules) -> _Miss | None:
    """Return the miss of what the earlier request did put into the cache."""
    cached, read = _cached_by(earlier), request.tokens("cache_read")
    least = max(_LEAST_LOST, _LEAST_SHARE * request.tokens("input"))
    if min(cached, request.tokens("input")) - read < least or not _reports_its_cache(request):
        return None
    if not _is_comparable(earlier, request, rules):
        return None
    is_intact = request.window.extends(earlier.window)
    kept = cached if is_intact else tokens_kept(earlier.window, request.window, cached)
    lost = min(kept, request.tokens("input")) - read
    if kept < rules.least_tokens or lost < least:
        return None
    cause, detail = _cause(earlier, request, rules, kept)
    if not request.goes_on and cause not in ("system", "tools"):
        return None
    return _Miss(cause, lost, detail, is_measured=is_intact and rules.counts_writes)


def _is_comparable(earlier: Request, request: Request, rules: CacheRules) -> bool:
    """Return whether the request was meant to start like the earlier one.

    A title, a summary or a sub-agent's task is asked for in its own way, on purpose.
    """
    before, now = earlier.stream, request.stream
    if request.goes_on:
        return (before.purpose == SIDE) == (now.purpose == SIDE)
    tools, own_tools = ({block.name for block in each.window.head} for each in (earlier, request))
    is_like_work = (before.purpose, before.agent, tools) == (now.purpose, now.agent, own_tools)
    is_recent = _idle(earlier, request) <= rules.sure_seconds
    return is_like_work and is_recent and not request.tokens("cache_read")


def _cause(earlier: Request, request: Request, rules: CacheRules, kept: float) -> tuple[str, str]:
    idle = _idle(earlier, request)
    expired = "expired", f"the cache had been idle for {format_duration(idle)}"
    if idle > rules.longest_seconds:
        return expired
    if _has_another_model(earlier, request):
        return "model", f"{earlier.stream.model} was followed by {request.stream.model}"
    if _is_changed(earlier, request, rules, kept):
        return first_change(earlier.window, request.window)
    if idle > rules.sure_seconds:
        return expired
    return "unknown", f"the call before came {format_duration(idle)} earlier"


def _is_changed(earlier: Request, request: Request, rules: CacheRules, kept: float) -> bool:
    """Return whether a change in the request explains the miss."""
    shared = request.window.blocks_shared_with(earlier.window)
    if shared == len(earlier.window.blocks) or earlier.window.blocks[shared].value is None:
        return False
    before_it = earlier.window.unexplained + sum(earlier.window.tokens[:shared])
    if rules.counts_writes:  # Only a whole marked prefix can be read.
        return before_it < _cached_by(earlier) - 1
    return kept - before_it > rules.step


def _cached_by(request: Request) -> int:
    """Return how many tokens were in the cache after this request."""
    rules = cache_rules_of(request.stream.model)
    if rules is None or request.tokens("input") < rules.least_tokens:
        return 0
    if rules.counts_writes:
        return request.tokens("cache_read") + request.tokens("cache_write")
    return request.tokens("input") // rules.step * rules.step


def _reports_its_cache(request: Request) -> bool:
    """Return whether the cache's count can be trusted.

    Gateways drop the count, and some providers leave out one that is nought.
    """
    usage, dialect = request.stream.usage, request.stream.dialect
    has_count = usage is not None and usage["cache_read_tokens"] is not None
    return has_count or dialect in (*_DIALECTS_WITH_MARKS, "gemini")


def _marks_of(request: Request) -> list[Json]:
    marks = [block.mark for block in request.window.blocks if block.mark is not None]
    automatic = request.body.get("cache_control")
    return [*marks, as_object(automatic)] if automatic else marks


def _marks_its_conversation(request: Request) -> bool:
    blocks = reversed(request.window.conversation)
    is_marked = any(block.mark is not None and block.kind != "system" for block in blocks)
    return is_marked or bool(request.body.get("cache_control"))


def _with_the_life_asked_for(request: Request, rules: CacheRules) -> CacheRules:
    """Return the rules with the longer life for the cache that the request asked for, if any."""
    marks, options = _marks_of(request), as_object(request.body.get("prompt_cache_options"))
    life = (marks[-1].get("ttl") if marks else None) or options.get("ttl")
    if rules.needs_marks and (life == "1h" or is_cached_for_an_hour(request)):
        return rules._replace(sure_seconds=HOUR, longest_seconds=HOUR)
    if life == "12h":
        return rules._replace(sure_seconds=12 * HOUR)
    if request.body.get("prompt_cache_retention") == "24h":  # a limit, and no promise
        return rules._replace(longest_seconds=24 * HOUR)
    return rules


def _has_another_model(earlier: Request, request: Request) -> bool:
    return family_of(earlier.stream.model) != family_of(request.stream.model)


def _idle(earlier: Request, request: Request) -> float:
    return (request.stream.time - earlier.stream.time).total_seconds()


def _incident(earlier: Request, request: Request, miss: _Miss) -> Incident:
    headline, advice = _HEADLINES_AND_ADVICE[miss.cause]
    own, other = request.stream.id, earlier.stream.id
    can_compare = request.body and earlier.body
    return Incident(
        turn=request.turn,
        cause=miss.cause,
        headline=headline,
        evidence=f"One call paid again for {miss.tokens:,.0f} tokens: {miss.detail}.",
        advice=advice,
        example=["request", own, "--diff", other] if own and other and can_compare else None,
        claims=[Missed(request, miss.tokens, miss.to_write)],
        estimated=not miss.is_measured,
        weight=miss.tokens,
    )
