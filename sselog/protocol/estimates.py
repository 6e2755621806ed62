"""Estimates the tokens of a call whose provider did not report them.

A tokenizer would have to be downloaded, and most providers publish none. So the estimate goes by
the size of the text in UTF-8, which also allows for scripts that take more tokens to a character.
"""

from math import ceil
from typing import Any

from sselog.protocol.dialects.base import Usage, size_of
from sselog.protocol.requests import MESSAGE_KEYS, messages_of, unwrapped

BYTES_IN_A_TOKEN = 4.2
_TOKENS_AROUND_A_MESSAGE = 4
_TOKENS_BEFORE_AN_ANSWER = 3
_TOKENS_OF_AN_ATTACHMENT = 1000  # about what the providers count for one photograph
_MOST_VALUES = 100_000  # the writer's thread must not spend long on one request

_TEXT_KEYS = (*MESSAGE_KEYS, "instructions", "prompt", "system", "systemInstruction")
_SCHEMA_KEYS = ("functions", "response_format", "toolConfig", "tools")
_ATTACHMENT_KEYS = frozenset({
    "file_data", "fileData", "image", "image_url", "images", "inline_data", "inlineData",
    "input_audio", "source",
})  # fmt: skip
_UNREAD_KEYS = frozenset({
    "cache_control", "call_id", "encrypted_content", "id", "role", "signature", "thoughtSignature",
    "tool_call_id", "tool_use_id", "type",
})  # fmt: skip


def input_tokens_of(body: Any) -> int | None:
    """Return about how many tokens a model reads in a request, or None if it has no messages."""
    messages, body = messages_of(body), unwrapped(body)
    if not messages:
        return None
    size = size_of_texts([body.get(key) for key in _TEXT_KEYS], with_keys=False)
    size += size_of_texts([body.get(key) for key in _SCHEMA_KEYS], with_keys=True)
    framing = len(messages) * _TOKENS_AROUND_A_MESSAGE + _TOKENS_BEFORE_AN_ANSWER
    return ceil(size / BYTES_IN_A_TOKEN) + framing


def output_tokens_of(size: int, deltas: int) -> int:
    """Return about how many tokens an answer of this size has. A delta has at least one."""
    return max(deltas, ceil(size / BYTES_IN_A_TOKEN))


def filled_in(
    reported: Usage | None, input_tokens: int | None, output_tokens: int, *, has_ended: bool
) -> Usage | None:
    """Return the usage with estimates for what it lacks, or None if none is needed or possible."""
    usage = Usage(
        input_tokens=None,
        output_tokens=None,
        cache_read_tokens=None,
        cache_write_tokens=None,
        reasoning_tokens=None,
    )
    if reported and any(reported.values()):  # A usage of all noughts is a gateway's placeholder.
        if has_ended:
            return None
        usage = reported.copy()
    if usage["input_tokens"] is None:
        usage["input_tokens"] = input_tokens
    usage["output_tokens"] = max(usage["output_tokens"] or 0, output_tokens)
    return None if usage["input_tokens"] is None or usage == reported else usage


def size_of_texts(values: list[Any], *, with_keys: bool) -> float:
    """Return the bytes of all the text in these values. In a schema, the keys are text too."""
    size = 0.0
    for value in values:  # the list grows as it is read
        if isinstance(value, str):
            size += size_of(value)
        elif len(values) > _MOST_VALUES:
            continue
        elif isinstance(value, list):
            values += value
        elif isinstance(value, dict) and with_keys:
            values += (*value.keys(), *value.values())
        elif isinstance(value, dict):
            for key, member in value.items():
                if key in _ATTACHMENT_KEYS and member:
                    size += _TOKENS_OF_AN_ATTACHMENT * BYTES_IN_A_TOKEN
                elif key not in _UNREAD_KEYS:
                    values.append(member)
    return size
