"""What was said, in the JSON forms of the GenAI conventions."""

import json

from sselog import format as fmt
from sselog.protocol.answer import Answer, StreamedToolCall
from sselog.protocol.dialects.base import Json, as_text
from sselog.protocol.requests import latest_prompt, new_messages, tool_results
from sselog.read.turns.content import instructions_in

_MOST_BYTES = 2**16  # of one text
_DEEPEST = 100  # arguments that nest further would overflow the encoder's stack, and stay text


def said(role: str, text: str | None, **more: str) -> str | None:
    return _encoded([{"role": role, "parts": _text("text", text), **more}] if text else [])


def asked(messages: list[Json]) -> str | None:
    """What is new in a request. Its whole history would make a conversation's spans quadratic."""
    found: list[Json] = []
    for message in new_messages(messages):
        results = [
            {"type": "tool_call_response", "id": each.call_id, "response": shortened(each.text)}
            for each in tool_results([message])
        ]
        if results:
            found.append({"role": "tool", "parts": results})
            if beside := "\n".join(instructions_in([message])):
                found.append({"role": "user", "parts": _text("text", beside)})
        elif prompt := latest_prompt([message | {"role": "user"}]):
            role = as_text(message.get("role")) or "user"
            found.append({"role": role, "parts": _text("text", prompt.text)})
    return _encoded(found)


def answered(answers: list[Answer], finish_reason: str) -> str | None:
    """A message for each choice."""
    choices = (choice for each in answers for choice in (each, *each.choices.values()))
    return _encoded(
        [
            {"role": "assistant", "parts": parts, "finish_reason": finish_reason}
            for parts in map(_parts, choices)
            if parts
        ]
    )


def shortened(text: str) -> str:
    encoded = text.encode(errors="replace")
    if len(encoded) <= _MOST_BYTES:
        return text
    kept = encoded[:_MOST_BYTES].decode(errors="ignore")
    return kept + fmt.cut_marker(len(encoded) - len(kept.encode()))


def _parts(answer: Answer) -> list[Json]:
    return [
        *_text("reasoning", answer.reasoning),
        *map(_tool_call, answer.provider_calls),
        *_text("text", answer.text),
        *_text("text", answer.refusal),
        *map(_tool_call, answer.tool_calls),
    ]


def _text(kind: str, text: str | None) -> list[Json]:
    return [{"type": kind, "content": shortened(text)}] if text else []


def _tool_call(call: StreamedToolCall) -> Json:
    arguments = fmt.parse_json(text := shortened(call.arguments_raw or "{}"), text)
    if _is_deeper(arguments, _DEEPEST):
        arguments = text
    return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}


def _is_deeper(value: object, levels: int) -> bool:
    inside = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return any(not levels or _is_deeper(each, levels - 1) for each in inside)


def _encoded(messages: list[Json]) -> str | None:
    return json.dumps(messages, ensure_ascii=False, separators=(",", ":")) if messages else None
