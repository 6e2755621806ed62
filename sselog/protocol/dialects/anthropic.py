"""Anthropic Messages. Ends with `message_stop`. Usage is cumulative, field by field."""

from typing import Any

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_count,
    as_object,
    as_objects,
    as_text,
    call_pieces,
    json_text,
    known_sum,
    merged,
    remember,
    total,
)

_EVENTS = ("message_start", "message_delta", "content_block_start", "content_block_delta")
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_ANSWERING = ("message", "fallback_message")  # the iterations that the top-level counts may cover
_BEDROCK_METRICS = {
    "input_tokens": "inputTokenCount",
    "output_tokens": "outputTokenCount",
    "cache_read_input_tokens": "cacheReadInputTokenCount",
    "cache_creation_input_tokens": "cacheWriteInputTokenCount",
}


class AnthropicMessages(Dialect):
    name = "anthropic-messages"
    counts_tokens = True

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[str, tuple[str, bool]] = {}  # (call, by the provider) by block index
        self._block = 1

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        return data.get("type", event) in _EVENTS and any(
            isinstance(data.get(key), dict) for key in ("message", "delta", "content_block")
        )

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        is_one = body.get("type") == "message" or ("stop_reason" in body and "content" in body)
        return [{"type": "message_start", "message": body}] if is_one else []

    def feed(self, event: str, data: Json) -> list[Piece]:
        kind = data.get("type", event)
        if kind == "content_block_delta" and not (self.wants_content or self._calls):
            delta = as_object(data.get("delta"))
            self.measure(delta.get("text") or delta.get("thinking"))
            return []
        index = str(data.get("index"))
        match kind:
            case "content_block_delta":
                delta = as_object(data.get("delta"))
                if index not in self._calls:
                    return self._content(delta)
                call, by_provider = self._calls[index]
                part = as_text(delta.get("partial_json"))
                return call_pieces(call, None, None, part, by_provider=by_provider)
            case "content_block_start":
                return self._start_block(index, as_object(data.get("content_block")))
            case "content_block_stop":
                call, _ = self._calls.pop(index, ("", False))
                if data.get("incomplete") is True:
                    return [Piece("withdrawn", "", call, block=0 if call else self._block)]
            case "message_start":
                message = as_object(data.get("message"))
                self.ended = False
                self.note(message)
                self._update(message, message.get("usage"))
                blocks = enumerate(as_objects(message.get("content")))
                return [
                    piece for at, block in blocks for piece in self._start_block(str(at), block)
                ]
            case "message_delta":
                made = as_count(as_object(data.get("usage")).get("output_tokens"))
                if made == 0 and self.raw_usage and self.raw_usage.get("output_tokens") == 1:
                    self.raw_usage["output_tokens"] = 0  # a message starts with a nominal token
                self._update(as_object(data.get("delta")), data.get("usage"))
            case "message_stop":
                self.ended = True
                self._update({}, data.get("usage"))
                self._fill_in(as_object(data.get("amazon-bedrock-invocationMetrics")))
        return []

    def usage(self, raw: Json) -> Usage:
        given, read, written = (_with_iterations(raw, key) for key in _INPUTS)
        details = as_object(raw.get("output_tokens_details"))
        return Usage(
            input_tokens=total(given, read, written),
            output_tokens=_with_iterations(raw, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=as_count(details.get("thinking_tokens")),
        )

    def _start_block(self, index: str, block: Json) -> list[Piece]:
        kind = as_text(block.get("type"))
        self._block += 1
        self._calls.pop(index, None)
        if kind.endswith("tool_use"):
            call_id, by_provider = as_text(block.get("id")) or None, kind != "tool_use"
            call = str(call_id) if by_provider else f"{index}:{call_id}"  # results name the id
            remember(self._calls, index, (call, by_provider))
            named = Piece("call", as_text(block.get("name")), call, call_id, by_provider)
            given = block.get("input") or None
            return [named, *call_pieces(call, None, None, given, by_provider=by_provider)]
        if kind.endswith("_tool_result") and self.wants_content:
            call = as_text(block.get("tool_use_id"))
            return [Piece("result", json_text(_legible(block.get("content"))), call, call, True)]
        if kind == "fallback":
            self.model = as_text(as_object(block.get("to")).get("model")) or self.model
        return self._content(block)

    def _content(self, part: Json) -> list[Piece]:
        if text := as_text(part.get("text")):
            return [Piece("text", text, block=self._block)]
        thought = as_text(part.get("thinking"))
        return [Piece("reasoning", thought, block=self._block)] if thought else []

    def _update(self, message: Json, reported: object) -> None:
        if reason := as_text(message.get("stop_reason")):
            details = as_object(message.get("stop_details"))
            said = (as_text(details.get(key)) for key in ("category", "explanation"))
            self.stop(reason, ": ".join(filter(None, said)))
        usage, earlier = as_object(reported), self.raw_usage or {}
        inputs = {key: usage[key] for key in _INPUTS if usage.get(key) is not None}
        # Where the input is counted anew, as after a compaction, its zeros are meant.
        changed = (count != earlier.get(key) for key, count in inputs.items() if count)
        if any(changed) or (usage.get("iterations") and any(inputs.values())):
            earlier = earlier | inputs
            if inputs.get("cache_creation_input_tokens") == 0:
                earlier.pop("cache_creation", None)
        self.raw_usage = merged(earlier, usage) or None
        self.service_tier = as_text(usage.get("service_tier")) or self.service_tier
        for iteration in as_objects(usage.get("iterations")):
            if iteration.get("type") == "fallback_message":
                self.model = as_text(iteration.get("model")) or self.model

    def _fill_in(self, metrics: Json) -> None:
        """Bedrock reports some counts only in its own closing metrics."""
        counts = {ours: metrics.get(theirs) for ours, theirs in _BEDROCK_METRICS.items()}
        self._update({}, counts | (self.raw_usage or {}))


def _with_iterations(raw: Json, key: str) -> int | None:
    """Return a count with the work that the top level leaves out, such as compaction."""
    iterations = as_objects(raw.get("iterations"))
    answering = known_sum(each.get(key) for each in iterations if each.get("type") in _ANSWERING)
    besides = (each.get(key) for each in iterations if each.get("type") not in _ANSWERING)
    main = as_count(raw.get(key))
    return known_sum([max(main or 0, answering) if answering else main, *besides])


def _legible(content: Any) -> Any:
    """Return a search result without the encrypted copy of its page."""
    if isinstance(content, list):
        return list(map(_legible, content))
    if isinstance(content, dict):
        return {key: value for key, value in content.items() if not key.startswith("encrypted_")}
    return content
