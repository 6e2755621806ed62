"""OpenAI Chat Completions, and the servers that imitate it.

Ends with `[DONE]`, or once every choice has a finish reason: some servers send only one of
the two. The answer is choice 0.
"""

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
    first_count,
    json_text,
    pieces,
)

_LIMITS = ("length", "model_length", "max_tokens")


class OpenAIChat(Dialect):
    name = "openai-chat"

    def __init__(self) -> None:
        super().__init__()
        self._unfinished: set[int] = set()
        self._calls: dict[str, tuple[str, str]] = {}  # the latest (call, id) at each index
        self._calls_by_id: dict[str, str] = {}
        self._call_count = 0

    @staticmethod
    def recognises(event: str, data: Json) -> bool:
        if data.get("object") in ("chat.completion.chunk", "text_completion"):
            return True
        return any("delta" in choice for choice in as_objects(data.get("choices")))

    def feed(self, event: str, data: Json) -> list[Piece]:
        self.model = as_text(data.get("model")) or self.model
        self._note_usage(data.get("usage") or as_object(data.get("x_groq")).get("usage"))
        found: list[Piece] = []
        for choice in as_objects(data.get("choices")):
            index = as_count(choice.get("index")) or 0
            self._note_usage(choice.get("usage"))
            content = self._content(choice) if index == 0 else []
            found += content
            if reason := as_text(choice.get("finish_reason")):
                self._finish(index, reason, choice.get("error"))
            elif content or not self.ended:  # filter reports trail the finish, and add nothing
                self._unfinished.add(index)
                self.ended = False
        return found

    def usage(self, raw: Json) -> Usage:
        given = as_object(raw.get("prompt_tokens_details"))
        made = as_object(raw.get("completion_tokens_details"))
        prompt, output = as_count(raw.get("prompt_tokens")), as_count(raw.get("completion_tokens"))
        reasoning = first_count(made.get("reasoning_tokens"), raw.get("reasoning_tokens"))
        # xAI and some others count reasoning beside the completion; their total shows it.
        if prompt is not None and output is not None and reasoning:
            beside = raw.get("total_tokens") == prompt + output + reasoning
            output += reasoning if beside else 0
        return Usage(
            input_tokens=prompt,
            output_tokens=output,
            cache_read_tokens=first_count(
                given.get("cached_tokens"),
                raw.get("prompt_cache_hit_tokens"),
                raw.get("cached_tokens"),
                raw.get("cache_read_input_tokens"),
            ),
            cache_write_tokens=first_count(
                given.get("cache_write_tokens"), raw.get("cache_creation_input_tokens")
            ),
            reasoning_tokens=reasoning,
        )

    def _note_usage(self, usage: Any) -> None:
        self.raw_usage = as_object(usage) or self.raw_usage

    def _finish(self, index: int, reason: str, error: Any) -> None:
        self._unfinished.discard(index)
        self.ended = not self._unfinished
        if index == 0:
            self.stop_reason, self.hit_limit = reason, reason in _LIMITS
        if reason == "error":
            self.error = self.error or as_text(as_object(error).get("message")) or "error"

    def _content(self, choice: Json) -> list[Piece]:
        delta = as_object(choice.get("delta"))
        reasoning = as_text(delta.get("reasoning_content")) or as_text(delta.get("reasoning"))
        reasoning = reasoning or "".join(
            as_text(detail.get("text") or detail.get("summary"))
            for detail in as_objects(delta.get("reasoning_details"))
        )
        found = pieces("reasoning", reasoning)
        found += _parts(delta.get("content") if delta else choice.get("text"))
        found += pieces("refusal", delta.get("refusal"))
        for call in as_objects(delta.get("tool_calls")):
            found += self._tool_call(call)
        if isinstance(delta.get("function_call"), dict):
            found += self._tool_call({"function": delta["function_call"]})
        return found

    def _tool_call(self, delta: Json) -> list[Piece]:
        index, call_id = str(delta.get("index")), as_text(delta.get("id"))
        function = as_object(delta.get("function") or delta.get("custom"))
        name = as_text(function.get("name"))
        call, known_id = self._calls.get(index, ("", ""))
        if call_id and known_id and call_id != known_id:
            # A new id at the same index is another call, unless it has no name to go with it.
            call = self._calls_by_id.get(f"{index}:{call_id}", "" if name else call)
        if not call:
            self._call_count += 1
            call = self._calls_by_id[f"{index}:{call_id}"] = str(self._call_count)
        self._calls[index] = (call, call_id or known_id)
        arguments = function.get("arguments", function.get("input"))
        found = [Piece("call", name, call, call_id or None)] if name else []
        return found + pieces("arguments", "" if arguments is None else json_text(arguments), call)


def _parts(content: Any) -> list[Piece]:
    found = pieces("text", content)
    for part in as_objects(content):
        thinking = part.get("thinking")
        thinking = as_text(thinking) or "".join(
            as_text(inner.get("text")) for inner in as_objects(thinking)
        )
        found += pieces("reasoning", thinking) or pieces("text", part.get("text"))
    return found
