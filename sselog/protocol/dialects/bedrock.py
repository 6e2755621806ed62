"""Bedrock's Converse, and the older models that InvokeModel serves in formats of their own.

Claude's answers through InvokeModel are in Anthropic's dialect, and Nova's are like Converse's.
"""

from collections.abc import Mapping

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
    first_count,
    json_text,
    merged,
    pieces,
    remember,
    total,
)

_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "messageStop", "metadata")
_METRICS = "amazon-bedrock-invocationMetrics"
_COUNTS_IN_METRICS = {"inputTokens": "inputTokenCount", "outputTokens": "outputTokenCount"}
_COUNTS_IN_HEADERS = {
    "inputTokens": "x-amzn-bedrock-input-token-count",
    "outputTokens": "x-amzn-bedrock-output-token-count",
}


class BedrockConverse(Dialect):
    """The Converse API. A stream ends with `messageStop`, and its usage comes after that."""

    name = "bedrock-converse"
    counts_tokens = True

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[str, tuple[str, bool]] = {}  # (call, by the provider) by block index

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        kind, fields = _unwrapped(event, data)
        return kind in _EVENTS and ("role" in fields or "contentBlockIndex" in fields)

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        if "stopReason" not in body or "output" not in body:
            return []
        events: list[Json] = [{"messageStart": {"role": "assistant"}}]
        message = as_object(as_object(body["output"]).get("message"))
        for at, block in enumerate(as_objects(message.get("content"))):
            events.append({"contentBlockStart": {"contentBlockIndex": at, "start": block}})
            events.append({"contentBlockDelta": {"contentBlockIndex": at, "delta": block}})
        return [*events, {"messageStop": body}, {"metadata": body}]

    def feed(self, event: str, data: Json) -> list[Piece]:
        kind, fields = _unwrapped(event, data)
        index = str(fields.get("contentBlockIndex"))
        match kind:
            case "contentBlockDelta":
                return self._content(index, as_object(fields.get("delta")))
            case "contentBlockStart":
                return self._start_block(index, as_object(fields.get("start")))
            case "messageStop":
                self.end(fields.get("stopReason"))
            case "metadata":
                self.raw_usage = as_object(fields.get("usage")) or None
                self.service_tier = (
                    as_text(as_object(fields.get("serviceTier")).get("type")) or None
                )
        return []

    def usage(self, raw: Json) -> Usage:
        return usage_of(raw)

    def _start_block(self, index: str, block: Json) -> list[Piece]:
        if result := as_object(block.get("toolResult")):  # of a tool that Bedrock has run
            remember(self._calls, index, (as_text(result.get("toolUseId")), True))
        use = as_object(block.get("toolUse"))
        if not use:
            return []
        call_id, by_provider = as_text(use.get("toolUseId")), use.get("type") == "server_tool_use"
        remember(self._calls, index, (call_id or index, by_provider))
        return call_pieces(
            call_id or index, use.get("name"), call_id, None, by_provider=by_provider
        )

    def _content(self, index: str, part: Json) -> list[Piece]:
        call, by_provider = self._calls.get(index, (index, False))
        if "toolUse" in part:
            given = as_object(part["toolUse"]).get("input")
            return call_pieces(call, None, None, given, by_provider=by_provider)
        if "toolResult" in part:
            return [Piece("result", json_text(part["toolResult"]), call, call, True)]
        thought = as_object(part.get("reasoningContent"))
        thought = as_object(thought.get("reasoningText")) or thought
        found = pieces("reasoning", thought.get("text")) + pieces("text", part.get("text"))
        for cited in as_objects(as_object(part.get("citationsContent")).get("content")):
            found += pieces("text", cited.get("text"))
        return found


class BedrockText(Dialect):
    """Llama, Titan and Mistral. Each event has some text, and the last one a stop reason."""

    name = "bedrock-text"
    counts_tokens = True

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        return _completion_in(data) is not None

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        return [body] if _completion_in(body) else []

    def feed(self, event: str, data: Json) -> list[Piece]:
        if metrics := as_object(data.get(_METRICS)):
            counts = {ours: metrics.get(theirs) for ours, theirs in _COUNTS_IN_METRICS.items()}
            self.raw_usage = merged(self.raw_usage, counts)
        text, reason = _completion_in(data) or ("", "")
        if reason:
            self.end(reason)
        return pieces("text", text)

    def usage(self, raw: Json) -> Usage:
        return usage_of(raw)


def counts_in(headers: Mapping[str, str]) -> Json:
    """Return the usage that InvokeModel gives in its headers, whatever the model's format."""
    given = {key: headers.get(name, "")[:15] for key, name in _COUNTS_IN_HEADERS.items()}
    return {key: int(count) for key, count in given.items() if count.isdecimal()}


def usage_of(raw: Json) -> Usage:
    """Convert Bedrock's usage. Its input leaves out cached tokens, which Nova names its own way."""
    read = first_count(raw.get("cacheReadInputTokens"), raw.get("cacheReadInputTokenCount"))
    written = first_count(raw.get("cacheWriteInputTokens"), raw.get("cacheWriteInputTokenCount"))
    return Usage(
        input_tokens=total(raw.get("inputTokens"), read, written),
        output_tokens=as_count(raw.get("outputTokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=None,
    )


def _unwrapped(event: str, data: Json) -> tuple[str, Json]:
    """Return an event's kind and fields. A frame names it in a header; Nova and boto3, in a key."""
    if event in _EVENTS:
        return event, data
    kind = next((key for key in _EVENTS if isinstance(data.get(key), dict)), "")
    return kind, as_object(data.get(kind))


def _completion_in(data: Json) -> tuple[str, str] | None:
    """Return the text and the stop reason, or None if the event is in another dialect."""
    if "generation" in data and "stop_reason" in data:
        return as_text(data["generation"]), as_text(data["stop_reason"])
    for part in (data, *as_objects(data.get("results") or data.get("outputs"))[:1]):
        if "outputText" in part:
            return as_text(part["outputText"]), as_text(part.get("completionReason"))
        if part is not data and "text" in part and "stop_reason" in part:
            return as_text(part["text"]), as_text(part["stop_reason"])
    return None
