"""What a request and an answer say about the conversation that they are part of.

Most facts are kept as digests, so that remembering one takes no room and keeps no text. A digest
is Python's `hash`, and means nothing outside its process.
"""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from sselog.format import parse_json
from sselog.large_json import json_pieces
from sselog.protocol import endpoints, requests
from sselog.protocol.answer import StreamedToolCall
from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text, json_text
from sselog.protocol.http import Request
from sselog.protocol.left_out import ACCOUNT_ID
from sselog.protocol.requests import Prompt
from sselog.tags import tags_in

Digest = int

_FOLLOWS = ("previous_response_id", "previous_interaction_id", "continuationToken")
_ID_IN_PATH = re.compile(r"/(?:responses|interactions|conversations)/([^/]+)$")
_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")
_ARGUMENTS = ("arguments", "args", "input")
_SHORTEST_UNIQUE_ID = 8  # Some servers number each answer's tool calls from 0.
_QUOTED = 80  # This many characters are kept of a text, to tell whether another quotes it.
_LATEST = 32  # This many count of a long tool loop's messages, and of one call's arguments.
_ASKS_FOR_A_TITLE = re.compile(
    r"\b(?:write|generate|create|give|suggest|make|produce)\b[^.\n]{0,40}\btitle\b|\Atitle\b"
    r"|\b(?:title|name) (?:for |of )?(?:this|the) (?:chat|conversation)",
    re.IGNORECASE,
)


class Evidence(NamedTuple):
    """The facts of one request that the rules for turns go by."""

    prompt: str | None  # the user's latest text
    is_new: bool  # the model has not answered that text yet
    is_first: bool  # nor anything before it
    prompt_before: str | None  # the user's text before a new prompt
    is_embedding: bool
    embedded_text: str | None  # if it is an embedding of one text
    has_instructions: bool
    has_tools: bool
    forces_a_tool: bool  # which is mostly a way to get an answer in JSON, and is never run
    asks_for_json: bool
    asks_for_a_title: bool
    streamed: bool
    attempt: int | None  # as the SDK counts it
    model: str | None
    body: Digest  # equal for equal JSON
    history: Digest  # the messages up to the prompt
    history_before: Digest | None  # the messages up to the prompt before it
    instructions: Digest  # the system prompt's text, which is the same in any provider's form
    setup: Digest  # that, the model and its tools
    sender: Digest  # whom it says that it is for
    follows: list[Digest]  # ids that only one earlier answer can have had
    tool_ids: list[Digest]  # of the tool calls since the prompt
    tool_calls: list[Digest]  # their names and arguments

    @property
    def is_plain(self) -> bool:
        """Whether it neither streams nor offers tools, as is usual for side work."""
        return not (self.streamed or self.has_tools)


def evidence_of(request: Request, *, streamed: bool) -> Evidence:
    body = requests.unwrapped(request.body)
    is_embedding = request.dialect in endpoints.BEFORE_A_PROMPT  # or placed as one is
    messages = [] if request.dialect in endpoints.WITHOUT_A_PROMPT else requests.messages_of(body)
    prompt = requests.latest_prompt(messages) or _stored_prompt(body, messages)
    until = prompt.position + 1 if prompt else 0
    before = requests.latest_prompt(messages[: until - 1]) if prompt and prompt.is_new else None
    since = messages[until:][-_LATEST:]
    # A new prompt can come beside a tool's result.
    answered = [*requests.new_messages(messages[:until]), *since]
    tool_ids = [each.call_id for each in requests.tool_results(answered) if each.call_id]
    earlier_answers = _answers_named_by(request.path, body)
    named = [*tool_ids, *(as_text(message.get("id")) for message in since)]
    unique_ids = [each for each in reversed(named) if len(each) >= _SHORTEST_UNIQUE_ID]
    instructions = instructions_of(body, messages)
    forces_a_tool = _forces_a_tool(body)
    digest_of = partial(digest, is_small=request.is_small)
    return Evidence(
        prompt=prompt and prompt.text,
        is_new=bool(prompt and prompt.is_new and not body.get("continuationToken")),
        is_first=not earlier_answers and len(requests.new_messages(messages)) == len(messages),
        prompt_before=before and before.text,
        is_embedding=is_embedding,
        embedded_text=_only_text_in(body.get("input")) if is_embedding else None,
        has_instructions=bool(instructions),
        has_tools=bool(body.get("tools") or as_object(body.get("toolConfig")).get("tools")),
        forces_a_tool=forces_a_tool,
        asks_for_json=forces_a_tool or _names_a_json_format(body),
        asks_for_a_title=asks_for_a_title(instructions, prompt.text if prompt else ""),
        streamed=streamed,
        attempt=request.attempt,
        model=endpoints.model_of(request.path, request.body),
        body=digest_of("body", request.method, request.target, request.body),
        history=digest_of("history", messages[:until]),
        history_before=digest_of("history", messages[: before.position + 1]) if before else None,
        instructions=digest_of("instructions", instructions),
        setup=digest_of("setup", request.path, instructions, body.get("model"), body.get("tools")),
        sender=digest_of("sender", body.get("user"), body.get("metadata")),
        follows=digests_of_ids([*earlier_answers, *unique_ids][:_LATEST]),
        tool_ids=digests_of_ids(tool_ids),
        tool_calls=[digest_of("call", *call) for call in _calls_in(since, depth=6)],
    )


def instructions_of(body: Json, messages: list[Json]) -> str:
    """Return the text of the system prompt, wherever the dialect has it."""
    found = [body.get(key) for key in _INSTRUCTIONS]
    found += [m.get("content") for m in messages[:4] if m.get("role") in ("system", "developer")]
    texts = (requests.text_of(as_object(each).get("parts", each)) for each in found)
    return "\n".join(filter(None, texts))


def asks_for_a_title(*texts: str) -> bool:
    """Whether one of a request's texts opens by asking for the title of a chat."""
    return any(_ASKS_FOR_A_TITLE.search(text, 0, 100) for text in texts)


def _stored_prompt(body: Json, messages: list[Json]) -> Prompt | None:
    """Describe a prompt that the provider keeps, if the request has nothing else to say."""
    stored = as_object(body.get("prompt"))
    if messages or not stored.get("id"):
        return None
    variables = json_text(stored["variables"]) if stored.get("variables") else ""
    return Prompt(f"[stored prompt {stored['id']}] {variables}".strip(), 0, is_new=True)


def _answers_named_by(path: str, body: Json) -> list[str]:
    names = [as_text(body.get(key)) for key in _FOLLOWS]
    return list(filter(None, [*names, *_ID_IN_PATH.findall(path)]))


def _only_text_in(given: Any) -> str | None:
    is_a_list_of_one = isinstance(given, list) and len(given) == 1
    return as_text(given[0] if is_a_list_of_one else given) or None


def _names_a_json_format(body: Json) -> bool:
    formats = [body.get("response_format"), body.get("output_format")]
    formats += [as_object(body.get(key)).get("format") for key in ("text", "output_config")]
    kinds = [as_object(each).get("type") for each in formats]
    kinds.append(as_object(body.get("generationConfig")).get("responseMimeType"))
    return any("json" in as_text(kind) for kind in kinds)


def tags_of(request: Request) -> dict[str, str]:
    body = as_object(request.body)
    given = {"user": body.get("user")} | as_object(body.get("metadata"))
    return tags_in({key: value for key, value in given.items() if value != ACCOUNT_ID})


def digest(*facts: Any, is_small: bool = False) -> Digest:
    try:
        return hash(tuple(map(hash, json_pieces(facts, sort_keys=True, is_small=is_small))))
    except TypeError:  # nested too deep to write
        return hash(facts[0])


def text_digest(text: str) -> Digest:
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


def digests_of_ids(ids: Iterable[str | None]) -> list[Digest]:
    return [hash(("id", each)) for each in ids if each]


def call_digest(call: StreamedToolCall) -> Digest:
    return digest("call", call.name, call.arguments)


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
