"""What was said, in the JSON forms of the GenAI conventions."""

import json

from sselog import format as fmt
from sselog.protocol.answer import Answer, StreamedToolCall
from sselog.protocol.dialects.base import Json, as_text
from sselog.protocol.dialects.stop_reasons import OUTCOMES, UNKNOWN
from sselog.protocol.requests import latest_prompt, new_messages, tool_results
from sselog.read.turns.content import instructions_in
from sselog.read.turns.model import ANSWERED, COMPLETE

_MOST_BYTES = 2**16  # of one text
_DEEPEST = 100  # arguments that nest further would overflow the encoder's stack, and stay text
_FINISH_REASONS = {COMPLETE: "stop", "refused": "content_filter", "truncated": "error"}


def text_message(role: str, text: str | None, **more: str) -> str | None:
    return _encoded([{"role": role, "parts": _text("text", text), **more}] if text else [])


def asked(messages: list[Json]) -> str | None:
    """Return the new messages of a request. Whole histories would make a trace quadratic."""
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


def answered(answers: list[Answer], outcome: str, unfinished: Json) -> str | None:
    """Return a message for each choice. `unfinished` has the stop reasons of further choices."""
    found = []
    for answer in answers:
        for index, choice in ((0, answer), *answer.choices.items()):
            own = outcome
            if index and outcome in ANSWERED:
                own = OUTCOMES.get(as_text(unfinished.get(str(index), "stop")), UNKNOWN)
            reason = "tool_call" if own == COMPLETE and choice.tool_calls else finish_reason(own)
            if parts := _parts(choice):
                found.append({"role": "assistant", "parts": parts, "finish_reason": reason})
    return _encoded(found)


def finish_reason(outcome: str) -> str:
    """Return the conventions' word for an outcome. Where they have none, sselog's own stays."""
    return _FINISH_REASONS.get(outcome, outcome)


def shortened(text: str) -> str:
    encoded = text.encode(errors="replace")
    if len(encoded) <= _MOST_BYTES:
        return text
    kept = encoded[:_MOST_BYTES].decode(errors="ignore")
    return kept + fmt.cut_marker(len(encoded) - len(kept.encode()))


def _parts(answer: Answer) -> list[Json]:
    return [
        *_text("reasoning", answer.reasoning),
        *(part for call in answer.provider_calls for part in _providers_call(call)),
        *_text("text", answer.text),
        *_text("text", answer.refusal),
        *map(_tool_call, answer.tool_calls),
    ]


def _text(kind: str, text: str | None) -> list[Json]:
    return [{"type": kind, "content": shortened(text)}] if text else []


def _tool_call(call: StreamedToolCall) -> Json:
    text = shortened(call.arguments_raw or "{}")
    arguments = fmt.parse_json(text, text)
    if _is_deeper(arguments, _DEEPEST):
        arguments = text
    return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}


def _providers_call(call: StreamedToolCall) -> list[Json]:
    given = {"type": call.name, "arguments": _tool_call(call)["arguments"]}
    parts = [
        {"type": "server_tool_call", "id": call.id, "name": call.name, "server_tool_call": given}
    ]
    if call.result is not None:
        kind, result = "server_tool_call_response", shortened(call.result)
        parts.append({"type": kind, "id": call.id, kind: {"type": call.name, "result": result}})
    return parts


def _is_deeper(value: object, levels: int) -> bool:
    inside = value.values() if isinstance(value, dict) else value if type(value) is list else ()
    return any(not levels or _is_deeper(each, levels - 1) for each in inside)


def _encoded(messages: list[Json]) -> str | None:
    return json.dumps(messages, ensure_ascii=False, separators=(",", ":")) if messages else None
