"""One reply as each provider sends it. The frameworks read these, and the fuzzers bend them."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

Event = tuple[str, Any]  # the `event` field, and the data: text as it is, anything else as JSON


class Reply(NamedTuple):
    text: str = ""
    call: tuple[str, dict[str, Any]] | None = None  # a tool's name and arguments, in place of text
    hit_limit: bool = False
    input_tokens: int = 20
    output_tokens: int = 7
    id: str = "1"

    @property
    def arguments(self) -> str:
        return json.dumps(self.call[1]) if self.call else ""

    @property
    def parts(self) -> list[str]:
        return re.findall(r".{1,6}", self.arguments or self.text, re.DOTALL)


def encode(events: Iterable[Event]) -> Iterator[bytes]:
    for name, data in events:
        if not isinstance(data, str):
            data = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
        lines = [f"event: {name}"] * bool(name) + [f"data: {line}" for line in data.split("\n")]
        yield ("\n".join(lines) + "\n\n").encode(errors="backslashreplace")


def chat(reply: Reply, model: str) -> Iterator[Event]:
    head = {"id": f"chatcmpl-{reply.id}", "object": "chat.completion.chunk", "created": 1}
    head["model"] = model

    def chunk(delta: dict[str, Any], reason: str | None = None) -> Event:
        return "", head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk({"role": "assistant"})
    if reply.call:
        call = {"index": 0, "id": f"call_{reply.id}", "type": "function"}
        yield chunk({"tool_calls": [call | {"function": {"name": reply.call[0], "arguments": ""}}]})
    for part in reply.parts:
        arguments = {"tool_calls": [{"index": 0, "function": {"arguments": part}}]}
        yield chunk(arguments if reply.call else {"content": part})
    yield chunk({}, "length" if reply.hit_limit else "tool_calls" if reply.call else "stop")
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    yield "", head | {"choices": [], "usage": usage | {"total_tokens": sum(usage.values())}}
    yield "", "[DONE]"


def responses(reply: Reply, model: str) -> Iterator[Event]:
    for number, (kind, keys) in enumerate(_responses(reply, model)):
        yield f"response.{kind}", {"type": f"response.{kind}", "sequence_number": number, **keys}


def _responses(reply: Reply, model: str) -> Iterator[Event]:
    response = {"id": f"resp_{reply.id}", "object": "response", "created_at": 1, "model": model}
    response |= {"status": "in_progress", "output": [], "tools": [], "tool_choice": "auto"}
    response["parallel_tool_calls"] = True
    yield "created", {"response": response}
    item: dict[str, Any] = {"id": f"item_{reply.id}", "status": "completed"}
    place: dict[str, Any] = {"item_id": item["id"], "output_index": 0}
    if reply.call:
        item |= {"type": "function_call", "call_id": f"call_{reply.id}", "name": reply.call[0]}
        yield "output_item.added", {"output_index": 0, "item": item | {"arguments": ""}}
        for part in reply.parts:
            yield "function_call_arguments.delta", place | {"delta": part}
        yield "function_call_arguments.done", place | {"arguments": reply.arguments}
        item["arguments"] = reply.arguments
    else:
        item |= {"type": "message", "role": "assistant"}
        place |= {"content_index": 0, "logprobs": []}
        content = {"type": "output_text", "text": "", "annotations": []}
        yield "output_item.added", {"output_index": 0, "item": item | {"content": []}}
        yield "content_part.added", place | {"part": content}
        for part in reply.parts:
            yield "output_text.delta", place | {"delta": part}
        yield "output_text.done", place | {"text": reply.text}
        item["content"] = [content | {"text": reply.text}]
    yield "output_item.done", {"output_index": 0, "item": item}
    usage: dict[str, Any] = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    status = "incomplete" if reply.hit_limit else "completed"
    details = {"reason": "max_output_tokens"} if reply.hit_limit else None
    final = {"status": status, "incomplete_details": details, "output": [item], "usage": usage}
    yield status, {"response": response | final}


def messages(reply: Reply, model: str) -> Iterator[Event]:
    def event(kind: str, **keys: Any) -> Event:
        return kind, {"type": kind, **keys}

    message = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": model}
    usage = {"input_tokens": reply.input_tokens, "output_tokens": 1}
    yield event("message_start", message=message | {"content": [], "usage": usage})
    block: dict[str, Any] = {"type": "text", "text": ""}
    if reply.call:
        block = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.call[0], "input": {}}
    yield event("content_block_start", index=0, content_block=block)
    kind, key = ("input_json_delta", "partial_json") if reply.call else ("text_delta", "text")
    for part in reply.parts:
        yield event("content_block_delta", index=0, delta={"type": kind, key: part})
    yield event("content_block_stop", index=0)
    reason = "max_tokens" if reply.hit_limit else "tool_use" if reply.call else "end_turn"
    usage = {"output_tokens": reply.output_tokens}
    yield event("message_delta", delta={"stop_reason": reason}, usage=usage)
    yield event("message_stop")


def gemini(reply: Reply, model: str) -> Iterator[Event]:
    parts: list[Any] = [{"text": part} for part in reply.parts]
    if reply.call:
        parts = [{"functionCall": {"name": reply.call[0], "args": reply.call[1]}}]
    for number, part in enumerate(parts, 1):
        candidate: dict[str, Any] = {"content": {"role": "model", "parts": [part]}}
        usage = {"promptTokenCount": reply.input_tokens}
        if number == len(parts):
            candidate["finishReason"] = "MAX_TOKENS" if reply.hit_limit else "STOP"
            usage["candidatesTokenCount"] = reply.output_tokens
        usage["totalTokenCount"] = sum(usage.values())
        yield "", {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}


def whole_chat(reply: Reply, model: str) -> dict[str, Any]:
    *_, (_, finish), (_, last), _ = chat(reply, model)
    message: dict[str, Any] = {"role": "assistant", "content": reply.text or None}
    if reply.call:
        function = {"name": reply.call[0], "arguments": reply.arguments}
        message["tool_calls"] = [
            {"id": f"call_{reply.id}", "type": "function", "function": function}
        ]
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": finish["choices"][0]["finish_reason"],
    }
    return last | {"object": "chat.completion", "choices": [choice]}


def whole_responses(reply: Reply, model: str) -> dict[str, Any]:
    *_, (_, last) = responses(reply, model)
    return last["response"]


def whole_messages(reply: Reply, model: str) -> dict[str, Any]:
    start, opening, *_, closing, _ = (data for _, data in messages(reply, model))
    content = {"input": reply.call[1]} if reply.call else {"text": reply.text}
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    whole = {"content": [opening["content_block"] | content], "usage": usage}
    return start["message"] | closing["delta"] | whole


def whole_gemini(reply: Reply, model: str) -> dict[str, Any]:
    *_, (_, last) = gemini(reply, model)
    if not reply.call:
        last["candidates"][0]["content"]["parts"] = [{"text": reply.text}]
    return last
