"""Mistral's conversations. They end with `conversation.response.done`.

Its other endpoints for text, agents' completions too, are in OpenAI's dialect.
"""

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
    describe_error,
    json_text,
    total,
)
from sselog.protocol.dialects.openai_chat import pieces_in

_STARTED, _DONE = "conversation.response.started", "conversation.response.done"


class MistralConversation(Dialect):
    name = "mistral-conversations"
    counts_tokens = True

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        return data.get("type") in (_STARTED, "message.output.delta")

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        if body.get("object") != "conversation.response":
            return []
        started = {"type": _STARTED, "conversation_id": body.get("conversation_id")}
        done = {"type": _DONE, "usage": body.get("usage")}
        return [started, *as_objects(body.get("outputs")), done]

    def feed(self, event: str, data: Json) -> list[Piece]:
        kind, key = as_text(data.get("type")), as_text(data.get("id"))
        self.model = as_text(data.get("model")) or self.model
        name, arguments = data.get("name"), data.get("arguments")
        if kind.startswith("message.output"):
            content = data.get("content")
            return pieces_in([content] if isinstance(content, dict) else content)
        if kind.startswith("function.call"):
            call_id = as_text(data.get("tool_call_id"))
            return call_pieces(call_id or key, name, call_id, arguments)
        if kind.startswith("tool.execution"):
            found = call_pieces(key, name, key, arguments, by_provider=True)
            if data.get("info"):
                found.append(Piece("result", json_text(data["info"]), key, key, True))
            return found
        if kind == _STARTED:
            self.other_ids = [as_text(data.get("conversation_id"))]
        elif kind == _DONE:
            self.raw_usage, self.ended = as_object(data.get("usage")) or None, True
        elif kind == "conversation.response.error":
            self.error = self.error or describe_error(data | {"type": None})
        return []

    def usage(self, raw: Json) -> Usage:
        """Convert the usage. The prompt's count leaves out what a connector found."""
        return Usage(
            input_tokens=total(raw.get("prompt_tokens"), raw.get("connector_tokens")),
            output_tokens=as_count(raw.get("completion_tokens")),
            cache_read_tokens=None,
            cache_write_tokens=None,
            reasoning_tokens=None,
        )
