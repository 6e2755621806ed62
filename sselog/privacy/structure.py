"""Reduces a JSON value to its structure: each text becomes a marker that gives its size."""

import re
from functools import lru_cache
from typing import Any

import orjson

from sselog.credentials.names import is_secret_key, looks_generated
from sselog.format import hidden_marker
from sselog.privacy.rules import emails, secrets
from sselog.protocol.vocabulary import ALL_ENUM_VALUES

_TOKEN = re.compile(r"[\w./:@+=-]{0,128}", re.ASCII)
_KEY = re.compile(r"[a-z_$][\w$-]{0,63}", re.ASCII)

# A provider fills these with words of its own; anyone else's must be known words.
_ENUM_KEYS = frozenset({
    "finishReason", "finish_reason", "level", "native_finish_reason", "object", "reason", "role",
    "service_tier", "serviceTier", "status", "stop_reason", "type",
    "inference_geo", "modality", "search_context_size", "trafficType",
    "blockReason", "currency", "event_type", "kind", "speed", "state", "toolType",
    "done_reason", "stopReason", "ttl",
})  # fmt: skip
_ID_KEYS = frozenset({
    "call_id", "item_id", "messageId", "model", "modelVersion", "responseId", "tool_call_id",
    "tool_use_id", "toolCallId", "toolUseId",
})  # fmt: skip
_TOOL_PARENTS = frozenset({"custom", "function", "functionCall", "functionResponse", "toolUse"})
_TOOL_TYPES = ("tool_use", "server_tool_use", "function", "function_call")
# Under these even keys and numbers are content: a caller's own data, or the tokens themselves.
_OPAQUE_KEYS = frozenset({
    "args", "arguments", "input", "labels", "logprobs", "logprobsResult", "metadata",
    "partialArgs", "result", "properties", "snapshot", "structuredContent", "token", "tokens",
    "object", "parsed", "parsed_arguments", "partial",
    "document", "documents", "messageMetadata", "tool_output", "tool_results",
})  # fmt: skip
_TOKEN_NUMBER = re.compile(r"(?:^|_)(?:id|token|byte|char)$")
_LARGE_NUMBER = re.compile(r"created|_at$|time|tokens$|Count$|nanos|_[mn]s$|bytes|size|usd_ticks$")


def hidden(text: str) -> str:
    return hidden_marker(len(text.encode("utf-8", "replace"))) if text else text


def is_token(text: str) -> bool:
    """Whether it may stay as an id or a name: one word, and no key or address that rules know."""
    return _TOKEN.fullmatch(text) is not None and _reveals_nothing(text)


@lru_cache(1024)
def _reveals_nothing(token: str) -> bool:
    return not (any(secrets(token)) or any(emails(token)))


@lru_cache(1024)
def _is_made_of_words(token: str) -> bool:
    return not looks_generated(token) and _reveals_nothing(token)


def _is_name(text: str, form: re.Pattern[str] = _TOKEN) -> bool:
    return form.fullmatch(text) is not None and _is_made_of_words(text)


def structure_of(value: Any, name: str = "", *, from_provider: bool = False) -> Any:
    """Return a value without its content. `name` is the event's, which may stay as its `type`."""
    return _Hider(name if _reveals_nothing(name[:128]) else "", from_provider).hide(
        value, "", {}, ""
    )


class _Hider:
    def __init__(self, name: str, from_provider: bool) -> None:
        self._name, self._from_provider = name, from_provider

    def hide(self, value: Any, key: str, parent: dict[str, Any], parent_key: str) -> Any:
        """Return the value with a marker in the place of everything that could be content."""
        if isinstance(value, str):
            return value if self.keeps(value, key, parent, parent_key) else hidden(value)
        if value is None or isinstance(value, bool) or value in ({}, []):
            return value
        if isinstance(value, int | float):
            return value if _is_a_harmless_number(value, key) else _as_size(value)
        if _is_opaque(value, key, parent, parent_key) and not self._is_providers(
            value, key, parent
        ):
            return _as_size(value)
        if isinstance(value, list):
            if any(type(item) is int for item in value):  # bytes or token ids
                return _as_size(value)
            return [self.hide(item, key, {}, parent_key) for item in value]
        return {
            inner if _is_name(inner, _KEY) else f"*{at}": self.hide(item, inner, value, key)
            for at, (inner, item) in enumerate(value.items())
        }

    def _is_providers(self, value: Any, key: str, parent: dict[str, Any]) -> bool:
        """Return whether a key that mostly holds content has the provider's own structure here."""
        if not self._from_provider:
            return False
        if key == "result":
            return "jsonrpc" in parent
        return key == "tokens" and _is_usage(value)

    def keeps(self, text: str, key: str, parent: dict[str, Any], parent_key: str) -> bool:
        """Return whether a text can stay: a known word, a tool's name or an id."""
        if key in _ENUM_KEYS:
            is_known = text == self._name or text in ALL_ENUM_VALUES
            return is_known or (self._from_provider and _is_name(text))
        is_tool = parent_key in _TOOL_PARENTS or parent.get("type") in _TOOL_TYPES
        if key in ("toolCallName", "toolName") or (key == "name" and is_tool):
            return _is_name(text)
        is_id = key in _ID_KEYS or (key == "id" and (is_tool or self._from_provider))
        return is_token(text) if is_id else text == "[DONE]"


def _is_a_harmless_number(number: float, key: str) -> bool:
    """Return whether it is a count or a time. An account's number or a token's id is content."""
    if _TOKEN_NUMBER.search(key) or is_secret_key(key):
        return False
    return abs(number) < 10**7 or _LARGE_NUMBER.search(key) is not None


def _is_opaque(value: Any, key: str, parent: dict[str, Any], parent_key: str) -> bool:
    """Return whether even the keys and numbers inside a list or an object are content."""
    if key == "response" and parent_key in ("functionResponse", "toolResponse"):
        return True
    return key in _OPAQUE_KEYS or _is_callers(value, key, parent) or is_secret_key(key)


def _is_callers(value: Any, key: str, parent: dict[str, Any]) -> bool:
    if key == "parameters":  # a tool's schema, but in Cohere's version 1 its arguments
        return "name" in parent and "description" not in parent and "properties" not in value
    return key in ("data", "output") and (
        isinstance(value, dict)
        or "toolCallId" in parent
        or str(parent.get("type")).startswith("data-")  # the AI SDK's own parts
    )


def _is_usage(value: Any) -> bool:
    return isinstance(value, dict) and all(key.endswith("_tokens") for key in value)


def _as_size(value: Any) -> str:
    return hidden_marker(len(orjson.dumps(value)))
