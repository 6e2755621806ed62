"""The numbers with which a request steers its model, under one name whatever the dialect."""

from typing import Any

from sselog.protocol.dialects.base import as_object
from sselog.protocol.requests import unwrapped

# The names are those of OpenTelemetry's conventions.
_SPELLINGS = {
    "max_tokens": (
        "max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens",
        "num_predict",
    ),
    "temperature": ("temperature",),
    "top_p": ("top_p", "topP"),
    "top_k": ("top_k", "topK"),
    "frequency_penalty": ("frequency_penalty", "frequencyPenalty"),
    "presence_penalty": ("presence_penalty", "presencePenalty"),
    "seed": ("seed", "random_seed"),
    "choice.count": ("n", "candidateCount"),
}  # fmt: skip
_HOLDERS = (
    "generationConfig",
    "generation_config",
    "inferenceConfig",
    "options",
    "completion_args",
)
NAMES = tuple(_SPELLINGS)


def options_of(body: Any) -> dict[str, float]:
    body = unwrapped(body)
    holders = [body, *(as_object(body.get(key)) for key in _HOLDERS)]
    return {
        name: holder[key]
        for holder in filter(None, holders)
        for name, keys in _SPELLINGS.items()
        for key in keys
        if type(holder.get(key)) in (int, float)
    }
