"""How the place where a call ran changes its price. The table of genai-prices has one price only.

Each rule is from its provider's page on prices or on data residency.

Tokens cost 10% more with Anthropic's `inference_geo` `us`, on a region's host of OpenAI or xAI, and
outside Vertex AI's `global` location. On Bedrock, a profile that is not global has a price of its
own for some models.
"""

import re
from datetime import UTC, datetime
from functools import lru_cache

from sselog.read.pricing.charges import Charge

_PREMIUM = 1.1
_OPENAIS_REGION = re.compile(r"https://[a-z]{2}\.api\.openai\.com/")
_XAIS_REGION = re.compile(r"https://us\.api\.x\.ai/")
_VERTEX = re.compile(r"/publishers/[^/]+/models/|^https://[^/]*aiplatform\.")
_VERTEXS_REGION = re.compile(r"/locations/(?!global/)|^https://[\w-]+-aiplatform\.")
_GENERATION = re.compile(r"(gpt|claude|gemini)-(?:[a-z]+-)?(\d)(?:[.-](\d)(?!\d))?")

# From this day the Gemini API answers these models' calls with others, at the others' prices.
_REROUTED = ("gemini-2.5-flash", "gemini-2.5-pro")
_EVE_OF_REROUTING = datetime(2026, 11, 30, tzinfo=UTC)
_START_OF_GEMINIS_PREMIUM = datetime(2026, 7, 1, tzinfo=UTC)


def factor_for_tokens(charge: Charge, model_id: str) -> float:
    """Return by how much the list price of each token is multiplied."""
    if charge.billing.raw_usage.get("inference_geo") == "us":
        return _PREMIUM
    if model_id.startswith("gemini") and charge.time < _START_OF_GEMINIS_PREMIUM:
        return 1.0
    return _PREMIUM if _has_a_premium(charge.url or "", model_id) else 1.0


def time_of_price(charge: Charge, model_id: str) -> datetime:
    """Return the time whose list price applies. Vertex AI keeps the models that were rerouted."""
    if model_id in _REROUTED and _is_on_vertex(charge):
        return min(charge.time, _EVE_OF_REROUTING)
    return charge.time


def _is_on_vertex(charge: Charge) -> bool:
    """Behind a gateway, a field of the usage or a prefix of the name still tells."""
    has_its_field = "trafficType" in charge.billing.raw_usage
    has_its_prefix = (charge.model or "").startswith("vertex")
    return has_its_field or has_its_prefix or bool(_VERTEX.search(charge.url or ""))


@lru_cache(maxsize=1024)
def _has_a_premium(url: str, model_id: str) -> bool:
    if _XAIS_REGION.match(url):
        return True
    if _OPENAIS_REGION.match(url):  # for models that came out on or after 5 March 2026
        return _is_at_least(model_id, "gpt", (5, 4))
    if _VERTEX.search(url) and _VERTEXS_REGION.search(url):
        is_released_gemini = _is_at_least(model_id, "gemini", (3, 0)) and "preview" not in model_id
        return is_released_gemini or _is_at_least(model_id, "claude", (4, 5))
    return False


def _is_at_least(model_id: str, family: str, generation: tuple[int, int]) -> bool:
    named = _GENERATION.match(model_id)
    if named is None or named[1] != family:
        return False
    return (int(named[2]), int(named[3] or 0)) >= generation
