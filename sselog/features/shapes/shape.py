"""The shape of a request: its structure, with none of its text.

a provider's keys and enum values    the same
the caller's own keys                *0, *1 and so on
text                                 {"$string": rough size, "$lines": count}
an array                             {"$array": [samples], "$more": how many others}
JSON inside a string                 {"$json": its shape, "$pretty": true or false}
a tool's name                        {"$tool": a short hash}
a model, a number, a boolean         "$model", "$number", "$bool"
very deep nesting                    "$deep"
"""

import json
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

import orjson
from blake3 import blake3

from sselog.protocol.vocabulary import CALLER_OWNED, ENUMS, PROVIDER_KEYS

SAMPLES = 12
MAX_DEPTH = 32
_EXACT_UP_TO = 16
_TOOL_PARENTS = (
    "custom", "function", "function_call", "function_declarations", "function_response",
    "functionCall", "functionDeclarations", "functionResponse", "functions", "tool_choice", "tools",
)  # fmt: skip
_TOOL_TYPES = ("custom_tool_call", "function_call", "server_tool_use", "tool_use")
_PROVIDERS = {
    "anthropic.com": "anthropic", "azure.com": "azure", "deepseek.com": "deepseek",
    "googleapis.com": "google", "groq.com": "groq", "mistral.ai": "mistral",
    "openai.com": "openai", "openrouter.ai": "openrouter", "x.ai": "xai",
}  # fmt: skip


def shape_record(url: str, dialect: str, body: Any) -> dict[str, Any]:
    domain = ".".join((urlsplit(url).hostname or "").split(".")[-2:])
    record = {"provider": _PROVIDERS.get(domain, "other"), "dialect": dialect}
    record["shape"] = _shape(body, "", 0, anonymous=False)
    return {"digest": blake3(orjson.dumps(record)).hexdigest(8), **record}


def _shape(value: Any, key: str, depth: int, *, anonymous: bool) -> Any:
    if value is None:
        return None
    if isinstance(value, bool | int | float):
        return "$bool" if isinstance(value, bool) else "$number"
    if depth >= MAX_DEPTH:
        return "$deep"
    if isinstance(value, str):
        return value if not anonymous and value in ENUMS.get(key, ()) else _string(value, depth)
    if isinstance(value, list):
        samples = [_shape(item, key, depth + 1, anonymous=anonymous) for item in value[:SAMPLES]]
        return {"$array": samples} | _more(len(value))
    provided = [] if anonymous else sorted(value.keys() & PROVIDER_KEYS)
    shape = {name: _member(value, name, key, depth + 1) for name in provided}
    own = (item for name, item in value.items() if name not in shape)
    for number, item in enumerate(list(islice(own, SAMPLES))):
        shape[f"*{number}"] = _shape(item, "", depth + 1, anonymous=True)
    return shape | _more(len(value) - len(provided))


def _member(parent: dict[str, Any], key: str, parent_key: str, depth: int) -> Any:
    value = parent[key]
    if key == "model" and isinstance(value, str):
        return "$model"
    is_tool = parent_key in _TOOL_PARENTS or parent.get("type") in _TOOL_TYPES
    if key == "name" and is_tool and isinstance(value, str):
        return {"$tool": blake3(value.encode()).hexdigest(4)}
    is_callers = key in CALLER_OWNED or (key in ("input", "output") and isinstance(value, dict))
    return _shape(value, key, depth, anonymous=is_callers)


def _string(text: str, depth: int) -> dict[str, Any]:
    if text.lstrip().startswith(("{", "[")):
        try:
            inner = _shape(json.loads(text), "", depth + 1, anonymous=True)
            return {"$json": inner, "$pretty": "\n" in text.strip()}
        except (ValueError, RecursionError):
            pass
    size = len(text) if len(text) <= _EXACT_UP_TO else 1 << (len(text) - 1).bit_length()
    return {"$string": size} | ({"$lines": text.count("\n") + 1} if "\n" in text else {})


def _more(count: int) -> dict[str, int]:
    return {"$more": count - SAMPLES} if count > SAMPLES else {}
