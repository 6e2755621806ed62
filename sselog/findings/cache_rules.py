"""How each provider documents its prompt cache. A model that is not here is not judged."""

import re
from functools import lru_cache
from typing import NamedTuple

from sselog.protocol.model_names import as_its_maker_spells_it

HOUR = 3600


class CacheRules(NamedTuple):
    """One family of models' cache."""

    least_tokens: int  # a shorter prefix is never cached
    needs_marks: bool = False  # else the provider caches by itself
    counts_writes: bool = False  # so the bill says how much was cached, up to a breakpoint
    step: int = 1  # a hit is a whole number of these
    sure_seconds: float = 300  # of idleness, for which it is kept
    longest_seconds: float = HOUR  # for which it may be


def _claude(least_tokens: int) -> CacheRules:
    return CacheRules(least_tokens, needs_marks=True, counts_writes=True, longest_seconds=300)


_GPT_WITH_BREAKPOINTS = CacheRules(
    1024, counts_writes=True, sure_seconds=1800, longest_seconds=24 * HOUR
)


# The first that fits applies. A model that is newer than this table gets its maker's largest
# minimum, which can only hide a finding.
_RULES = (
    (r"claude-(3-5-|3-)haiku|claude-sonnet-4-6", _claude(2048)),
    (r"claude-3|claude-sonnet-4(-5|-0|-\d{8}|$)|claude-opus-4(-1|-0|-\d{8}|$)", _claude(1024)),
    (r"claude", _claude(4096)),
    (r"(^|[/:])gpt-(5\.[6-9]|[6-9])", _GPT_WITH_BREAKPOINTS),
    (r"(^|[/:])(gpt-(4o|4\.1|5)|o[1-9](-|$))", CacheRules(1024, step=128)),
    (r"gemini-2\.5", CacheRules(2048)),
    (r"gemini-[3-9]", CacheRules(4096)),
)


@lru_cache(1024)
def cache_rules_of(model: str | None) -> CacheRules | None:
    name = as_its_maker_spells_it(model or "")
    return next((rules for pattern, rules in _RULES if re.search(pattern, name)), None)
