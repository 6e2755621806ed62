"""Embeddings, from any provider. They have usage and vectors, but no answer."""

from typing import Any

import orjson

from sselog.format import hidden_marker
from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_object,
    as_objects,
    as_text,
    first_count,
    known_sum,
)

_HOLDERS = frozenset({
    "embedding", "embeddings", "embeddingsByType", "imageEmbedding", "textEmbedding",
    "videoEmbeddings",
})  # fmt: skip
_BASE64_KEYS = ("embedding", "base64")
_PACKED_KEYS = ("binary", "ubinary")  # eight dimensions in each number
_NUMBERS = (float, int, type(None))  # NaN is read as null
_DEEPEST = 8


class Embeddings(Dialect):
    name = "embeddings"

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        items = as_objects(body.get("data") or body.get("predictions"))
        is_empty = body.get("object") == "list" and "prompt_tokens" in as_object(body.get("usage"))
        holds = any(not _HOLDERS.isdisjoint(each) for each in (body, *items[:1]))
        return [body] if holds or is_empty else []

    def feed(self, event: str, data: Json) -> list[Piece]:
        self.note(data)
        self.ended = True
        counted = known_sum(  # Vertex AI counts each text, and Ollama and Titan have their keys
            as_object(as_object(each.get("embeddings")).get("statistics")).get("token_count")
            for each in as_objects(data.get("predictions"))
        ) or first_count(data.get("prompt_eval_count"), data.get("inputTextTokenCount"))
        billed = as_object(data.get("meta")).get("billed_units")
        self.raw_usage = (
            as_object(data.get("usage") or data.get("usageMetadata"))
            or (billed and {"billed_units": billed})
            or ({"prompt_tokens": counted} if counted else None)
        )
        return []

    def usage(self, raw: Json) -> Usage:
        counts = as_object(raw.get("billed_units")) or raw
        keys = ("prompt_tokens", "input_tokens", "promptTokenCount", "total_tokens")
        return Usage(
            input_tokens=first_count(*map(counts.get, keys)),
            output_tokens=0,
            cache_read_tokens=None,
            cache_write_tokens=None,
            reasoning_tokens=None,
        )


def without_vectors(body: Any) -> tuple[Any, Json]:
    """The body with markers for its vectors and texts; how many vectors, and how long at most."""
    lengths: list[int] = []

    def hide(value: Any, key: str, is_held: bool, depth: int) -> Any:
        if is_held and isinstance(value, str) and key in _BASE64_KEYS:
            lengths.append(len(value.rstrip("=")) * 3 // 4 // 4)  # of 32-bit floats
            return hidden_marker(len(value))
        if depth == 1 and key == "texts" and isinstance(value, list):  # Cohere sends them back
            return [hidden_marker(len(as_text(text).encode())) for text in value]
        if depth > _DEEPEST or not value:
            return value
        if isinstance(value, dict):
            return {
                inner: hide(item, inner, is_held or inner in _HOLDERS, depth + 1)
                for inner, item in value.items()
            }
        if not isinstance(value, list):
            return value
        if is_held and key != "shape" and all(type(item) in _NUMBERS for item in value[:4]):
            lengths.append(len(value) * (8 if key in _PACKED_KEYS else 1))
            return hidden_marker(len(orjson.dumps(value)))
        return [hide(item, key, is_held, depth + 1) for item in value]

    stored = hide(body, "", False, 0)
    return stored, {"vectors": len(lengths), "dimensions": max(lengths, default=None)}
