"""AG-UI, the protocol between an agent and its front end. Ends with RUN_FINISHED or RUN_ERROR."""

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_object,
    as_objects,
    as_text,
    call_pieces,
    describe_error,
    json_text,
    known_sum,
    pieces,
)

_FAMILIES = ("RUN_STARTED", "RUN_FINISHED", "RUN_ERROR", "TEXT_MESSAGE_", "TOOL_CALL_")
_REASONING = (
    "REASONING_MESSAGE_CONTENT", "REASONING_MESSAGE_CHUNK", "THINKING_TEXT_MESSAGE_CONTENT",
)  # fmt: skip


class AgUi(Dialect):
    name = "ag-ui"

    def __init__(self) -> None:
        super().__init__()
        self._call = ""
        self._assistant_speaks = True

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        return as_text(data.get("type")).startswith(_FAMILIES)

    def feed(self, event: str, data: Json) -> list[Piece]:
        kind, delta = as_text(data.get("type")), data.get("delta")
        if not (self.wants_content or kind.startswith(("RUN_", "TOOL_CALL_"))):
            return []
        if kind.startswith("TEXT_MESSAGE_"):
            if kind.endswith("START") or data.get("role"):
                self._assistant_speaks = data.get("role") in (None, "assistant")
            return pieces("text", delta) if self._assistant_speaks else []
        if kind in _REASONING:
            return pieces("reasoning", delta)
        if kind.startswith("TOOL_CALL_"):
            call = self._call = as_text(data.get("toolCallId")) or self._call
            if kind == "TOOL_CALL_RESULT":
                return [Piece("result", json_text(data.get("content")), call, call)]
            return call_pieces(call, data.get("toolCallName"), call, as_text(delta))
        if kind.startswith("RUN_"):
            self.ended = kind != "RUN_STARTED"
            self.response_id = as_text(data.get("runId")) or self.response_id
            outcome = data.get("outcome")
            if reason := as_text(as_object(outcome).get("type", outcome)):
                self.stop(reason)
            if kind == "RUN_ERROR":
                self.error = describe_error({**data, "type": None})
            self._note_usage(as_objects(data.get("usage")))
        return []

    def usage(self, raw: Json) -> Usage:
        def summed(key: str) -> int | None:
            return known_sum(entry.get(key) for entry in as_objects(raw.get("usage")))

        return Usage(
            input_tokens=summed("inputTokens"),
            output_tokens=summed("outputTokens"),
            cache_read_tokens=summed("cachedInputTokens"),
            cache_write_tokens=summed("cacheWriteInputTokens"),
            reasoning_tokens=summed("reasoningTokens"),
        )

    def _note_usage(self, entries: list[Json]) -> None:
        """A run reports one entry for each model that it used."""
        if entries:
            self.raw_usage = {"usage": entries}
            models = {as_text(entry.get("model")) for entry in entries}
            self.model = (models.pop() or None) if len(models) == 1 else None
