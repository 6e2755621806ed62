"""The names that a span's figures have. `gen_ai.*` are the conventions', and `sselog.*` ours."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.dialects.tasks import TASKS
from sselog.protocol.endpoints import EMBEDDINGS, OTHER, dialect_of
from sselog.protocol.options import NAMES
from sselog.read.pricing.charges import Charge
from sselog.read.turns.calls import Call
from sselog.read.turns.model import Stream, Turn, cost_in, token_sums

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"

_TOKENS = {
    "gen_ai.usage.input_tokens": "input_tokens",
    "gen_ai.usage.output_tokens": "output_tokens",
    "gen_ai.usage.cache_read.input_tokens": "cache_read_tokens",
    # The conventions have had both names, and receivers know one or the other.
    "gen_ai.usage.cache_write.input_tokens": "cache_write_tokens",
    "gen_ai.usage.cache_creation.input_tokens": "cache_write_tokens",
    "gen_ai.usage.reasoning.output_tokens": "reasoning_tokens",
}
_PROVIDERS_BY_HOST = {
    ".amazonaws.com": "aws.bedrock",
    "api.anthropic.com": "anthropic",
    "api.cohere.com": "cohere",
    "api.openai.com": "openai",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.perplexity.ai": "perplexity",
    "api.x.ai": "x_ai",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
    ".openai.azure.com": "azure.ai.openai",
}
UNKNOWN_PROVIDER = "unknown"
# Many providers serve these, and the conventions have no names for them.
_TASKS = [str(task.name) for task in TASKS] + [OTHER]
_PROVIDERS_BY_DIALECT = dict.fromkeys(_TASKS, UNKNOWN_PROVIDER) | {
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gen_ai",
    "mistral": "mistral_ai",
    EMBEDDINGS: "openai",
}
_OPERATIONS = {name: name for name in (*_TASKS, EMBEDDINGS)} | {"gemini": "generate_content"}
_USUAL_PORTS = {"http": 80, "https": 443}
_SHORTEST_QUOTE = 20
_MADE_UP_SID = re.compile(r"[cp][a-km-np-z2-9]{11}")  # the conventions want only real ids
_WHOLE_OPTIONS = ("max_tokens", "seed", "choice.count")


def of_every_span(turn: Turn, *, content: bool) -> Json:
    tags = {k: v for k, v in turn.tags.items() if content or not _repeats(turn.prompt or "", v)}
    named = {f"sselog.tag.{key}": value for key, value in tags.items()}
    return named | {
        "session.id": turn.sid or None,
        "gen_ai.conversation.id": None if _MADE_UP_SID.fullmatch(turn.sid) else turn.sid or None,
        "user.id": tags.get("user_id"),
    }


def _repeats(prompt: str, tag: str) -> bool:
    """Return whether a tag is the prompt or its start. Many programs bind the question."""
    return prompt.startswith(tag) and len(tag) >= min(len(prompt), _SHORTEST_QUOTE)


def of_turn(turn: Turn) -> Json:
    """Return a turn's attributes. They lack tokens and cost, which receivers add up themselves."""
    return {
        OPERATION: "invoke_agent",
        "sselog.user_msg_hash": turn.user_msg_hash,
        "sselog.outcome": turn.outcome,
        "sselog.wait_ms": turn.wait_ms,
        "sselog.failed_calls": turn.failed_calls,
        "sselog.dropped": turn.dropped or None,
        "sselog.ver": turn.ver,
    }


def of_call(call: Call) -> Json:
    first, last = call[0].row, call[-1].ending.row
    host, port, dialect = _server_of(last)
    return {
        OPERATION: _OPERATIONS.get(dialect or "", "chat"),
        PROVIDER: _provider_at(host or "", dialect),
        "gen_ai.request.model": call[0].request.model or last.model,
        "gen_ai.request.stream": last.streamed,
        "gen_ai.response.model": last.model,
        "gen_ai.response.id": call[-1].response_id,
        "gen_ai.response.finish_reasons": last.stop_reason and [last.stop_reason],
        "gen_ai.response.time_to_first_chunk": _seconds_to_first_chunk(first, call[-1].row),
        "server.address": host,
        "server.port": port,
        "sselog.purpose": call[-1].row.purpose,
        "sselog.retries": len(call) - 1,
        "sselog.max_gap_ms": last.max_gap_ms,
        **of_attempt(last),
    }


def _server_of(stream: Stream) -> tuple[str | None, int | None, str | None]:
    """Return the host, the port and the dialect, as far as the stream's URL shows them."""
    host, port, dialect = None, None, stream.dialect
    with suppress(ValueError):
        url = urlsplit(stream.url or "")
        host, dialect = url.hostname, dialect_of(url.path) or dialect
        port = url.port or _USUAL_PORTS.get(url.scheme)
    return host, port, dialect


def _provider_at(host: str, dialect: str | None) -> str:
    """Name the provider by its host, or else by the dialect that it speaks."""
    for ending, provider in _PROVIDERS_BY_HOST.items():
        if host.endswith(ending):
            return provider
    family = (dialect or UNKNOWN_PROVIDER).partition("-")[0]
    return _PROVIDERS_BY_DIALECT.get(family, family)


def of_request(start: Json) -> Json:
    """Return the parameters that the payload of a `sselog.stream_start` has."""
    options = as_object(start.get("options"))
    given = {name: options[name] for name in NAMES if type(options.get(name)) in (int, float)}
    return {
        f"gen_ai.request.{name}": value if name in _WHOLE_OPTIONS else float(value)
        for name, value in given.items()
    }


def of_attempt(stream: Stream) -> Json:
    return {
        "sselog.stream": stream.id,
        "sselog.outcome": stream.outcome,
        "http.response.status_code": stream.status,
    }


def of_usage(turn: Turn, charges: list[Charge]) -> Json:
    sums, cost = token_sums(charges), cost_in(turn, charges)
    found: Json = {name: sums[key] for name, key in _TOKENS.items()}
    if not cost.lacks_a_price:
        found["sselog.cost_usd"] = cost.dollars
    if cost.estimated or not cost.lacks_a_price:  # it also marks tokens that have no price
        found["sselog.cost_source"] = cost.source
    return found


def _seconds_to_first_chunk(first: Stream, last: Stream) -> float | None:
    """Return the wait for the last attempt's first event, counted from the first attempt."""
    if not last.streamed or last.first_event_ms is None:
        return None
    return max(0.0, (last.time - first.time).total_seconds()) + last.first_event_ms / 1000
