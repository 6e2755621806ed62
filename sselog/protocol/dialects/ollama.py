"""Ollama's own `/api/chat` and `/api/generate`. They end with the line in which `done` is true."""

from sselog.protocol.dialects.base import (
    Dialect,
    Json,
    Piece,
    Usage,
    as_count,
    as_object,
    as_objects,
    call_pieces,
    pieces,
)

_COUNTS = ("prompt_eval_count", "eval_count")


class Ollama(Dialect):
    name = "ollama"
    counts_tokens = True

    def __init__(self) -> None:
        super().__init__()
        self._call_count = 0

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        has_content = isinstance(data.get("message"), dict) or "response" in data
        return has_content and "model" in data and isinstance(data.get("done"), bool)

    @staticmethod
    def events_of(body: Json) -> list[Json]:
        if not Ollama.recognises("", body):
            return []
        # When its runner gives up, Ollama sends what it has so far, with no reason.
        return [body if body["done"] else body | {"done": True, "done_reason": "abort"}]

    def feed(self, event: str, data: Json) -> list[Piece]:
        self.note(data)
        message = as_object(data.get("message"))
        found = pieces("reasoning", message.get("thinking") or data.get("thinking"))
        found += pieces("text", message.get("content") or data.get("response"))
        for call in as_objects(message.get("tool_calls")):  # each comes whole
            self._call_count += 1
            function, key = as_object(call.get("function")), str(self._call_count)
            found += call_pieces(
                key, function.get("name"), call.get("id"), function.get("arguments")
            )
        if data.get("done") is True:
            self.raw_usage = {key: data[key] for key in _COUNTS if key in data} or None
            self.end(data.get("done_reason"))
        return found

    def usage(self, raw: Json) -> Usage:
        return Usage(
            input_tokens=as_count(raw.get("prompt_eval_count")),
            output_tokens=as_count(raw.get("eval_count")),
            cache_read_tokens=None,
            cache_write_tokens=None,
            reasoning_tokens=None,
        )
