"""Anthropic Messages. Ends with `message_stop`. Usage is cumulative, field by field."""

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    json_text,
    pieces,
    total,
)

_EVENTS = ("message_start", "message_delta", "content_block_start", "content_block_delta")
_LIMITS = ("max_tokens", "model_context_window_exceeded")
_BEDROCK_METRICS = {
    "input_tokens": "inputTokenCount",
    "output_tokens": "outputTokenCount",
    "cache_read_input_tokens": "cacheReadInputTokenCount",
    "cache_creation_input_tokens": "cacheWriteInputTokenCount",
}


class AnthropicMessages(Dialect):
    name = "anthropic-messages"

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[str, str] = {}  # by block index; server-side tools are left out

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        return data.get("type", event) in _EVENTS and any(
            isinstance(data.get(key), dict) for key in ("message", "delta", "content_block")
        )

    def feed(self, event: str, data: Json) -> list[Piece]:
        kind = data.get("type", event)
        if kind == "content_block_delta" and not self.wants_content:
            return []
        index = str(data.get("index"))
        match kind:
            case "content_block_delta":
                delta = as_object(data.get("delta"))
                if index in self._calls:
                    return pieces("arguments", delta.get("partial_json"), self._calls[index])
                return _content(delta)
            case "content_block_start":
                return self._start_block(index, as_object(data.get("content_block")))
            case "message_start":
                message = as_object(data.get("message"))
                self.ended = False
                self.model = as_text(message.get("model")) or None
                self._update(message, message.get("usage"))
                blocks = enumerate(as_objects(message.get("content")))
                return [
                    piece for at, block in blocks for piece in self._start_block(str(at), block)
                ]
            case "message_delta":
                self._update(as_object(data.get("delta")), data.get("usage"))
            case "message_stop":
                self.ended = True
                self._update({}, data.get("usage"))
                self._fill_in(as_object(data.get("amazon-bedrock-invocationMetrics")))
        return []

    def usage(self, raw: Json) -> Usage:
        read, written = raw.get("cache_read_input_tokens"), raw.get("cache_creation_input_tokens")
        details = as_object(raw.get("output_tokens_details"))
        return Usage(
            input_tokens=total(raw.get("input_tokens"), read, written),
            output_tokens=as_count(raw.get("output_tokens")),
            cache_read_tokens=as_count(read),
            cache_write_tokens=as_count(written),
            reasoning_tokens=as_count(details.get("thinking_tokens")),
        )

    def _start_block(self, index: str, block: Json) -> list[Piece]:
        if block.get("type") != "tool_use":
            self._calls.pop(index, None)
            return _content(block)
        call_id = as_text(block.get("id")) or None
        call = self._calls[index] = f"{index}:{call_id}"
        given = json_text(block["input"]) if block.get("input") else ""
        return [
            Piece("call", as_text(block.get("name")), call, call_id),
            *pieces("arguments", given, call),
        ]

    def _update(self, message: Json, usage: object) -> None:
        self.stop_reason = as_text(message.get("stop_reason")) or self.stop_reason
        self.hit_limit = self.stop_reason in _LIMITS
        if known := {key: value for key, value in as_object(usage).items() if value is not None}:
            self.raw_usage = (self.raw_usage or {}) | known

    def _fill_in(self, metrics: Json) -> None:
        """Bedrock reports some counts only in its own closing metrics."""
        counts = {ours: metrics.get(theirs) for ours, theirs in _BEDROCK_METRICS.items()}
        self._update({}, counts | (self.raw_usage or {}))


def _content(part: Json) -> list[Piece]:
    return pieces("text", part.get("text")) or pieces("reasoning", part.get("thinking"))
