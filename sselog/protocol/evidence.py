"""What a request and an answer say about the conversation that they are part of.

A clue is the hash of one fact, so that remembering it takes no room and keeps no text.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sselog.format import parse_json
from sselog.large_json import json_pieces
from sselog.protocol import requests
from sselog.protocol.answer import StreamedToolCall
from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text
from sselog.protocol.http import Request
from sselog.protocol.left_out import ACCOUNT_ID
from sselog.tags import tags_in

Clue = int

_FOLLOWS = ("previous_response_id", "previous_interaction_id", "continuationToken")
_ID_IN_PATH = re.compile(r"/(?:responses|interactions)/([^/]+)$")
_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")
_ARGUMENTS = ("arguments", "args", "input")
_SHORTEST_UNIQUE_ID = 8  # some servers number each answer's tool calls from 0
_QUOTED = 80  # characters that are kept of a text, to tell whether another quotes it
_LATEST = 32  # of a long tool loop's messages, and of the texts in one call's arguments


class Evidence(NamedTuple):
    """Of one request."""

    prompt: str | None  # the user's latest text
    is_new: bool  # the model has not answered it yet
    is_first: bool  # nor anything before it
    is_embedding: bool
    has_tools: bool
    forces_a_tool: bool  # which is mostly a way to get an answer in JSON, and is never run
    streamed: bool
    attempt: int | None  # as the SDK counts it
    body: Clue  # equal for equal JSON
    history: Clue  # the messages up to the prompt
    history_before: Clue | None  # and up to the prompt before it
    prompt_before: Clue  # that one's text, which is the same in any provider's form
    instructions: Clue  # the system prompt
    setup: Clue  # that, the model and its tools
    sender: Clue  # whom it says that it is for
    follows: list[Clue]  # ids that only one earlier answer can have had
    tool_ids: list[Clue]  # of the tool calls since the prompt
    tool_calls: list[Clue]  # their names and arguments

    @property
    def may_be_a_side_call(self) -> bool:
        return not (self.streamed or self.has_tools)


def evidence_of(request: Request, *, streamed: bool) -> Evidence:
    body = requests.unwrapped(request.body)
    messages = [] if request.dialect == requests.EMBEDDINGS else requests.messages_of(body)
    prompt = requests.latest_prompt(messages)
    until = prompt.position + 1 if prompt else 0
    before = requests.latest_prompt(messages[: until - 1]) if prompt and prompt.is_new else None
    since = messages[until:][-_LATEST:]
    # A new prompt can come beside a tool's result.
    answered = [*requests.new_messages(messages[:until]), *since]
    tool_ids = [each.call_id for each in requests.tool_results(answered) if each.call_id]
    in_path = _ID_IN_PATH.search(request.path)
    follows = [as_text(body.get(key)) for key in _FOLLOWS] + [in_path[1] if in_path else ""]
    named = [*tool_ids, *(as_text(message.get("id")) for message in since)]
    unique = [*filter(None, follows), *(n for n in named[::-1] if len(n) >= _SHORTEST_UNIQUE_ID)]
    system = [each for each in messages[:4] if each.get("role") in ("system", "developer")]
    instructions = clue("instructions", system, *map(body.get, _INSTRUCTIONS))
    return Evidence(
        prompt=prompt and prompt.text,
        is_new=bool(prompt and prompt.is_new and not body.get("continuationToken")),
        is_first=not any(follows) and len(requests.new_messages(messages)) == len(messages),
        is_embedding=request.dialect == requests.EMBEDDINGS,
        has_tools=bool(body.get("tools")),
        forces_a_tool=_forces_a_tool(body),
        streamed=streamed,
        attempt=request.attempt,
        body=clue("body", request.method, request.target, request.body),
        history=clue("history", messages[:until]),
        history_before=clue("history", messages[: before.position + 1]) if before else None,
        prompt_before=clue("before", before and before.text.strip()),
        instructions=instructions,
        setup=clue("setup", request.path, instructions, body.get("model"), body.get("tools")),
        sender=clue("sender", body.get("user"), body.get("metadata")),
        follows=ids_as_clues(unique[:_LATEST]),
        tool_ids=ids_as_clues(tool_ids),
        tool_calls=[clue("call", *call) for call in _calls_in(since, depth=6)],
    )


def tags_of(request: Request) -> dict[str, str]:
    body = as_object(request.body)
    given = {"user": body.get("user")} | as_object(body.get("metadata"))
    return tags_in({key: value for key, value in given.items() if value != ACCOUNT_ID})


def clue(*facts: Any) -> Clue:
    try:
        return hash(tuple(map(hash, json_pieces(facts, sort_keys=True))))
    except TypeError:  # nested too deep to write
        return hash(facts[0])


def text_clue(text: str) -> Clue:
    return hash(text.strip())


def start_of(text: str) -> str:
    return text.strip()[:_QUOTED]


def quotes(text: str, start: str) -> bool:
    """Whether a text holds the start of another, and not as a part of a longer word."""
    at = -1
    while start and (at := text.find(start, at + 1)) >= 0:
        end = at + len(start)
        goes_on = len(start) < _QUOTED and text[end : end + 1].isalnum()
        if not (goes_on or text[max(at - 1, 0) : at].isalnum()):
            return True
    return False


def ids_as_clues(ids: Iterable[str | None]) -> list[Clue]:
    return [hash(("id", each)) for each in ids if each]


def call_clue(call: StreamedToolCall) -> Clue:
    return clue("call", call.name, call.arguments)


def texts_given_in(call: StreamedToolCall) -> list[str]:
    """What a tool could hand to a model as its prompt: any text in its arguments, or all."""
    found, pending = [call.arguments_raw], [call.arguments]
    for value in pending:
        if isinstance(value, dict | list) and len(pending) < _LATEST**2:
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and value.strip():
            found.append(value)
    return sorted(found, key=len, reverse=True)[:_LATEST]


def _forces_a_tool(body: Json) -> bool:
    """Whether the model must call a tool, and has no choice of which."""
    choice, tools = body.get("tool_choice"), as_objects(body.get("tools"))
    gemini = as_object(as_object(body.get("toolConfig")).get("functionCallingConfig"))
    if gemini.get("mode") == "ANY":
        declared = [each for tool in tools for each in as_objects(tool.get("functionDeclarations"))]
        allowed = gemini.get("allowedFunctionNames")
        return len(allowed if allowed and isinstance(allowed, list) else declared) == 1
    kind = as_object(choice).get("type", choice)
    return kind in ("function", "tool") or (kind in ("required", "any") and len(tools) == 1)


def _calls_in(values: Iterable[Any], depth: int) -> Iterator[tuple[str, Any]]:
    """Every dialect has a tool call as an object with a name and arguments, at some depth."""
    for value in values if depth else ():
        if isinstance(value, list):
            yield from _calls_in(value, depth - 1)
        elif isinstance(value, dict):
            yield from _call_in(value) or _calls_in(value.values(), depth - 1)


def _call_in(value: Json) -> list[tuple[str, Any]]:
    given = next((value[key] for key in _ARGUMENTS if key in value), None)
    if given is None or not (name := as_text(value.get("name"))):
        return []
    return [(name, parse_json(given or "{}") if isinstance(given, str) else given)]
