"""What a request to a model says: its dialect, its messages, its prompt and its tool results."""

import re
from typing import Any, NamedTuple

from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text, json_text

EMBEDDINGS = "embeddings"

_ENDPOINTS = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic-messages",
    ":streamRawPredict": "anthropic-messages",
    ":streamGenerateContent": "gemini",
    ":generateContent": "gemini",
    "/embeddings": EMBEDDINGS,
}
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
MESSAGE_KEYS = ("messages", "input", "contents")
_ATTACHMENT = "[attachment]"


class ToolResult(NamedTuple):
    call_id: str | None
    name: str | None
    text: str


class Prompt(NamedTuple):
    text: str
    position: int  # its place among the messages
    is_new: bool  # nothing from the model follows it


def dialect_of(path: str) -> str | None:
    return next((name for end, name in _ENDPOINTS.items() if path.rstrip("/").endswith(end)), None)


def endpoint_of(path: str) -> str:
    """The part of a path that says what is asked for, without a gateway's or version's prefix."""
    path = path.rstrip("/")
    ending = next((end for end in _ENDPOINTS if path.endswith(end)), None)
    model = _MODEL_IN_PATH.search(path)
    return path if ending is None else (f"/models/{model[1]}" if model else "") + ending


def model_of(path: str, body: Any) -> str | None:
    in_path = _MODEL_IN_PATH.search(path)
    return as_text(as_object(body).get("model")) or (in_path[1] if in_path else None)


def is_model_call(path: str, body: Any) -> bool:
    """For a path that has a dialect. Chat services and forms have `/messages` and `/responses`."""
    return model_of(path, body) is not None and bool(messages_of(body))


def messages_of(body: Any) -> list[Json]:
    """The conversation in a request's body, in the provider's own form."""
    body = as_object(as_object(body).get("request")) or as_object(body)
    for key in MESSAGE_KEYS:
        given = body.get(key)
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        if given:
            return [given] if isinstance(given, dict) else as_objects(given)
    return []


def params_of(body: Any) -> Json:
    """Everything in a request's body but its conversation."""
    return {key: value for key, value in as_object(body).items() if key not in MESSAGE_KEYS}


def new_messages(messages: list[Json]) -> list[Json]:
    """The messages after the model's last one. The start of a prefilled answer is kept."""
    end = len(messages) - 1 if messages and _is_prefill(messages[-1]) else len(messages)
    start = end
    while start and not _is_from_model(messages[start - 1]):
        start -= 1
    return messages[start:]


def latest_prompt(messages: list[Json]) -> Prompt | None:
    """The last thing that the user said, as opposed to what a tool returned."""
    first_new = len(messages) - len(new_messages(messages))
    for position in reversed(range(len(messages))):
        message = messages[position]
        role = message.get("role", "user" if "parts" in message else None)
        if role == "user" and not tool_results([message]):
            text = _text_of(message.get("content", message.get("parts")))
            return Prompt(text or _ATTACHMENT, position, position >= first_new)
    return None


def tool_results(messages: list[Json]) -> list[ToolResult]:
    found = []
    for message in messages:
        if message.get("role") in ("tool", "function") and "parts" not in message:
            call_id = message.get("tool_call_id", message.get("toolCallId"))
            found.append(_result(call_id, message.get("name"), message.get("content")))
        elif as_text(message.get("type")).endswith("_call_output"):
            found.append(_result(message.get("call_id"), None, message.get("output")))
        for part in as_objects(message.get("content", message.get("parts"))):
            reply = as_object(part.get("functionResponse", part.get("function_response")))
            if reply:
                found.append(_result(reply.get("id"), reply.get("name"), reply.get("response")))
            elif part.get("type") == "tool_result":
                found.append(_result(part.get("tool_use_id"), None, part.get("content")))
    return found


def _result(call_id: Any, name: Any, content: Any) -> ToolResult:
    text = _text_of(content) or (json_text(content) if content else "")
    return ToolResult(as_text(call_id) or None, as_text(name) or None, text)


def _text_of(content: Any) -> str:
    texts = [as_text(part.get("text")) for part in as_objects(content)]
    return as_text(content) or "\n".join(filter(None, texts))


def _is_from_model(message: Json) -> bool:
    kind = as_text(message.get("type"))
    return message.get("role") in ("assistant", "model") or (
        kind.endswith("_call") or kind in ("reasoning", "item_reference")
    )


def _is_prefill(message: Json) -> bool:
    content = message.get("content")
    only_text = all(part.get("type") == "text" for part in as_objects(content))
    return message.get("role") == "assistant" and only_text and not message.get("tool_calls")
