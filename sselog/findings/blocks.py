"""Cuts a request into blocks, in the order that providers cache them: tools, system, messages."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text
from sselog.protocol.estimates import BYTES_IN_A_TOKEN, size_of_texts
from sselog.protocol.requests import (
    has_attachment,
    is_from_model,
    messages_of,
    tool_results,
    unwrapped,
)

Kind = Literal["tools", "system", "prompts", "answers", "results", "files", "reminders"]

_SYSTEM_KEYS = ("system", "instructions", "preamble", "systemInstruction", "system_instruction")
_SYSTEM_ROLES = ("system", "developer")
_GROUPS_OF_TOOLS = ("tools", "functionDeclarations", "function_declarations")
_TYPES_OF_OWN_TOOLS = (None, "function", "custom")
_MARKS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
# Claude Code's first block can change with each call, and is no part of the cached prompt.
_BILLING_HEADER = "x-anthropic-billing-header:"
_TOKENS_AROUND_A_BLOCK = 3


@dataclass(slots=True, eq=False)
class Block:
    """A tool's definition, a piece of the system prompt, or a piece of a message."""

    kind: Kind
    value: Any  # None for an answer that the provider holds
    digest: int  # equal for blocks that a cache takes for equal
    weight: float  # about its tokens, going by its size
    mark: Json | None = None  # asks the provider to cache all up to here
    name: str | None = None  # of the tool that it defines or answers for, if it says
    calls: tuple[tuple[str, str], ...] = ()  # the id and name of each tool call in it
    call_id: str | None = None  # of the tool call that it answers


class Cutter:
    """Cuts requests into blocks. Rebuilt requests share their objects, so each is cut once."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], tuple[Any, list[Block]]] = {}  # by identity and use

    def head_of(self, body: Any) -> list[Block]:
        """Return the tools and the system prompt that stand outside the messages."""
        body = unwrapped(body)
        tools = body.get("tools") or body.get("functions")
        tools = tools or as_object(body.get("toolConfig")).get("tools")
        system = next(filter(None, map(body.get, _SYSTEM_KEYS)), None)
        return self._cut(tools, "tools") + self._cut(system, "system")

    def conversation_of(self, body: Any, *, is_its_start: bool) -> list[Block]:
        """Return the blocks of a request's messages.

        At the start of a conversation, messages in a system role count as the system prompt.
        """
        blocks: list[Block] = []
        for message in messages_of(body):
            is_its_start = is_its_start and message.get("role") in _SYSTEM_ROLES
            blocks += self._cut(message, "system" if is_its_start else "message")
        return blocks

    def _cut(self, value: Any, use: str) -> list[Block]:
        if not value:
            return []
        key = id(value), use
        if key not in self._seen:
            blocks = (
                _blocks_of_tools(value)
                if use == "tools"
                else _blocks_of_message(value, is_system=use == "system")
            )
            try:
                self._seen[key] = value, list(blocks)  # Keeping the value keeps its identity.
            except (orjson.JSONEncodeError, RecursionError):  # No writer nests a request so deep.
                return []
        return self._seen[key][1]


def held_answer(response_id: str, tokens: int) -> Block:
    """Return a block that stands for an answer which a later request only names."""
    return Block("answers", None, hash(response_id), tokens)


def _blocks_of_tools(given: Any) -> Iterator[Block]:
    for tool in as_objects(given):
        if group := next(filter(None, map(tool.get, _GROUPS_OF_TOOLS)), None):
            yield from _blocks_of_tools(group)
        elif not tool.get("defer_loading"):  # Such a tool takes no room until it is searched for.
            block = _block("tools", "", tool)
            if tool.get("type") in _TYPES_OF_OWN_TOOLS:
                about = as_object(tool.get("function") or tool.get("toolSpec")) or tool
                block.name = _visible(as_text(about.get("name")))
            yield block


def _blocks_of_message(message: Any, *, is_system: bool) -> Iterator[Block]:
    if not isinstance(message, dict):
        message = {"content": message}
    if message.get("type") == "additional_tools":
        yield from _blocks_of_tools(message.get("tools"))
        return
    role, is_answer = as_text(message.get("role")), is_from_model(message)
    for part in _parts_of(message):
        if is_system:
            if not as_text(part.get("text")).startswith(_BILLING_HEADER):
                yield _block("system", role, part)
        elif role in _SYSTEM_ROLES:
            yield _block("reminders", role, part)
        elif is_answer:
            block = _block("answers", role, part)
            block.calls = tuple(_calls_in(part))
            yield block
        elif results := tool_results([part]):
            block = _block("results", role, part)
            block.call_id, block.name = results[0].call_id, _visible(results[0].name)
            yield block
        else:
            yield _block("files" if has_attachment({"content": [part]}) else "prompts", role, part)


def _parts_of(message: Json) -> list[Json]:
    content = message.get("content", message.get("parts"))
    is_a_result = message.get("role") in ("tool", "function") and "parts" not in message
    if is_a_result or not content:
        return [message]
    # A mark needs a block to sit on, so programs turn a text into a block and back.
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)
    calls = message.get("tool_calls")
    return [*parts, {"tool_calls": calls}] if calls else parts


def _calls_in(part: Json) -> Iterator[tuple[str, str]]:
    inner = (as_object(part.get(key)) for key in ("toolUse", "functionCall"))
    for call in (part, *inner, *as_objects(part.get("tool_calls"))):
        name = as_text(call.get("name") or as_object(call.get("function")).get("name"))
        if _visible(name):
            yield as_text(call.get("call_id") or call.get("id") or call.get("toolUseId")), name


def _visible(name: str | None) -> str | None:
    """Return a name, or None where a log without text has only its size."""
    return name if name and not fmt.HIDDEN_MARKER.fullmatch(name) else None


def _block(kind: Kind, role: str, part: Json) -> Block:
    value = {key: member for key, member in part.items() if key not in _MARKS}
    is_plain_text = value.keys() == {"type", "text"}  # whose keys come in either order
    text = orjson.dumps(value["text"] if is_plain_text else value)
    size = size_of_texts([value], with_keys=kind == "tools")
    if b"[sselog hid " in text:
        markers = fmt.HIDDEN_MARKER.finditer(text.decode())
        size += sum(int(marker[1]) - len(marker[0]) for marker in markers)
    weight = max(0.0, size) / BYTES_IN_A_TOKEN + _TOKENS_AROUND_A_BLOCK
    return Block(kind, value, hash((role, text)), weight, _mark_in(part))


def _mark_in(part: Json) -> Json | None:
    for holder in (part, *as_objects(part.get("content"))):
        for key in _MARKS:
            if holder.get(key):
                return as_object(holder[key])
    return None
