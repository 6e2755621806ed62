"""What a request to a model says: its messages, its prompt and its tool results."""

import re
from typing import Any, NamedTuple

from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text, json_text
from sselog.protocol.endpoints import is_old_cohere

_CONTENT_TYPES = ("text", "image", "audio", "video", "document")
_OLD_COHERE_ROLES = {"USER": "user", "CHATBOT": "assistant", "SYSTEM": "system", "TOOL": "tool"}
MESSAGE_KEYS = ("messages", "input", "contents")
ATTACHMENT = "[attachment]"
_MEDIA_TYPES = (
    "document",
    "file",
    "image",
    "image_url",
    "input_audio",
    "input_file",
    "input_image",
)
_MEDIA_KEYS = frozenset({  # Gemini's and Bedrock's
    "fileData", "file_data", "inlineData", "inline_data", "audio", "document", "image", "video",
})  # fmt: skip
_MODELS_ITEMS = ("reasoning", "item_reference", "model_output", "thought", "mcp_approval_request")
_RESULT_KEYS = ({"functionResponse"}, {"function_response"}, {"toolResult"})
_MOST_FILE_MESSAGES = 16  # after one round of tools
# The result that a framework makes up for an answer in JSON. A person's next prompt follows it.
_RUN_ENDED = re.compile(r'(\{"\w+": ?")?(Final result processed\.|Returning structured response:)')
# OpenAI's formats have no flag for a tool that failed. Frameworks and Codex use these words.
_TOOL_FAILED = re.compile(
    r'\A(?:Error:|An error occurred while running the tool|\{"error": ?["{])'
    r"|^(?:Exit code:|Process exited with code) -?[1-9]",
    re.MULTILINE,
)
_TOOL_FAILED_ENDINGS = ("Fix the errors and try again.", "Please fix your mistakes.")
_TOOLS_FILE = "<pyai:tool_result"  # pydantic-ai puts it last, even after that prompt


class ToolResult(NamedTuple):
    call_id: str | None
    name: str | None
    text: str
    is_error: bool = False


class Prompt(NamedTuple):
    text: str
    position: int  # its place among the messages
    is_new: bool  # nothing from the model follows it


def unwrapped(body: Any) -> Json:
    """Code Assist puts Gemini's request inside one of its own."""
    return as_object(as_object(body).get("request")) or as_object(body)


def messages_of(body: Any) -> list[Json]:
    """The conversation in a request's body, in the provider's own form."""
    body = unwrapped(body)
    for key in MESSAGE_KEYS:
        given = body.get(key)
        if isinstance(given, str):
            return [{"role": "user", "content": given}]
        if given:
            items = [given] if isinstance(given, dict) else as_objects(given)
            is_bare = key == "input" and items and all(map(_is_content, items))
            return [{"role": "user", "content": items}] if is_bare else items
    if is_old_cohere(body):
        return _old_cohere_messages(body)
    if entries := as_objects(body.get("inputs")):  # Mistral's conversations
        return entries
    prompt = body.get("prompt") or body.get("inputText") or as_text(body.get("inputs"))
    prompts = prompt if isinstance(prompt, list) else [prompt]
    return [{"role": "user", "content": text} for text in prompts if as_text(text)]


def _is_content(item: Json) -> bool:
    return item.get("type") in _CONTENT_TYPES and "role" not in item


def _old_cohere_messages(body: Json) -> list[Json]:
    """Version 1 of Cohere's chat spreads a conversation over three keys."""
    messages: list[Json] = []
    for entry in [*as_objects(body.get("chat_history")), body | {"role": "USER"}]:
        role = _OLD_COHERE_ROLES.get(as_text(entry.get("role")))
        if entry.get("message") or role == "assistant":
            calls = {"tool_calls": entry["tool_calls"]} if entry.get("tool_calls") else {}
            messages.append({"role": role, "content": entry.get("message")} | calls)
        for result in as_objects(entry.get("tool_results")):
            name = as_object(result.get("call")).get("name")
            messages.append({"role": "tool", "name": name, "content": result.get("outputs")})
    return messages


def params_of(body: Any) -> Json:
    """Everything in a request's body but its conversation."""
    return {key: value for key, value in as_object(body).items() if key not in MESSAGE_KEYS}


def new_messages(messages: list[Json]) -> list[Json]:
    """The messages after the model's last one. The start of a prefilled answer is kept."""
    end = len(messages) - 1 if messages and _is_prefill(messages[-1]) else len(messages)
    start = end
    while start and not is_from_model(messages[start - 1]):
        start -= 1
    return messages[start:]


def latest_prompt(messages: list[Json]) -> Prompt | None:
    """The last thing that the user said, as opposed to what a tool returned."""
    first_new = len(messages) - len(new_messages(messages))
    for position in reversed(range(len(messages))):
        message = messages[position]
        is_users = "parts" in message or message.get("type") == "user_input"
        role = message.get("role", "user" if is_users else None)
        if role == "user" and not _is_from_a_tool(messages, position):
            text = text_of(message.get("content", message.get("parts")))
            return Prompt(text or ATTACHMENT, position, position >= first_new)
    return None


def has_attachment(message: Json) -> bool:
    parts = as_objects(message.get("content", message.get("parts")))
    return any(part.get("type") in _MEDIA_TYPES or _MEDIA_KEYS & part.keys() for part in parts)


def _is_from_a_tool(messages: list[Json], position: int) -> bool:
    """Where a result can only be text, a tool's screenshot follows it as a user's message."""
    message = messages[position]
    if _holds_only_results(message):
        return True
    text = text_of(message.get("content", message.get("parts")))
    if has_attachment(message):
        latest = messages[max(position - _MOST_FILE_MESSAGES, 0) : position + 1]
        results = tool_results(new_messages(latest))
    else:
        results = tool_results([message])
        if not text:
            return bool(results)
    if text.startswith(_TOOLS_FILE):
        return bool(results)
    return bool(results) and not any(_RUN_ENDED.match(each.text) for each in results)


def _holds_only_results(message: Json) -> bool:
    """A long tool loop has hundreds of such messages, and their texts need not be read."""
    parts = as_objects(message.get("content", message.get("parts")))
    for part in parts:
        if not (part.get("type") == "tool_result" or part.keys() in _RESULT_KEYS):
            return False
    return bool(parts)


def tool_results(messages: list[Json]) -> list[ToolResult]:
    found = []
    for message in messages:
        if message.get("role") in ("tool", "function") and "parts" not in message:
            call_id = message.get("tool_call_id", message.get("toolCallId"))
            name = message.get("name", message.get("tool_name"))
            found.append(_result(call_id, name, message.get("content")))
        elif message.get("type") == "function.result":
            found.append(_result(message.get("tool_call_id"), None, message.get("result")))
        elif as_text(message.get("type")).endswith("_call_output"):
            found.append(_result(message.get("call_id"), None, message.get("output")))
        elif message.get("type") == "tool_search_output":
            found.append(_result(message.get("call_id"), None, message.get("tools")))
        elif message.get("type") == "mcp_approval_response":
            verdict = "approved" if message.get("approve") else "denied"
            found.append(_result(message.get("approval_request_id"), None, verdict))
        for part in [message, *as_objects(message.get("content", message.get("parts")))]:
            reply = as_object(part.get("functionResponse", part.get("function_response")))
            if reply:
                found.append(_result(reply.get("id"), reply.get("name"), reply.get("response")))
            elif part.get("type") == "function_result":
                result = _result(part.get("call_id"), part.get("name"), part.get("result"))
                found.append(_flagged(result, part))
            elif part.get("type") == "tool_result":
                result = _result(part.get("tool_use_id"), None, part.get("content"))
                found.append(_flagged(result, part))
            elif given := as_object(part.get("toolResult")):
                result = _result(given.get("toolUseId"), None, given.get("content"))
                flag = {"error": True, "success": False}.get(as_text(given.get("status")))
                found.append(_flagged(result, {"is_error": flag}))
    return found


def _result(call_id: Any, name: Any, content: Any) -> ToolResult:
    text = text_of(content) or (json_text(content) if content else "")
    is_error = bool(as_object(content).get("error") or _TOOL_FAILED.search(text[:200]))
    is_error |= text.endswith(_TOOL_FAILED_ENDINGS)
    return ToolResult(as_text(call_id) or None, as_text(name) or None, text, is_error)


def _flagged(result: ToolResult, part: Json) -> ToolResult:
    """Where the dialect has a flag for it, that counts above the text."""
    flag = part.get("is_error")
    return result._replace(is_error=flag) if isinstance(flag, bool) else result


def text_of(content: Any) -> str:
    texts = [as_text(part.get("text")) for part in as_objects(content)]
    return as_text(content) or "\n".join(filter(None, texts))


def is_from_model(message: Json) -> bool:
    kind = as_text(message.get("type"))
    if message.get("role") in ("assistant", "model"):
        return True
    return kind.endswith("_call") or kind in _MODELS_ITEMS


def _is_prefill(message: Json) -> bool:
    content = message.get("content")
    only_text = all(
        part.get("type") == "text" or part.keys() == {"text"} for part in as_objects(content)
    )
    return message.get("role") == "assistant" and only_text and not message.get("tool_calls")
