"""Embeddings, from any provider. They have usage and vectors, but no answer."""

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_object,
    as_objects,
    first_count,
    known_sum,
)

_HOLDERS = frozenset({
    "embedding", "embeddings", "embeddingsByType", "imageEmbedding", "textEmbedding",
    "videoEmbeddings",
})  # fmt: skip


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
