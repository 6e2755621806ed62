"""A configuration reduced to what decides how a process runs, with no secret in it."""

import json
import re
from collections.abc import Mapping, Set
from dataclasses import fields
from pathlib import Path
from typing import Any

import orjson
from blake3 import blake3

from sselog.events.values import to_json
from sselog.settings import Settings

Described = dict[str, Any]

_UNORDERED = ("events", "redact_identifiers", "redact_patterns", "watch")
_DIGESTED = ("config", "redact", "redact_identifiers", "redact_patterns")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")


def describe(settings: Settings) -> Described:
    """Each setting as JSON. Those that can hold a secret are a digest, or None if empty."""
    described: Described = {}
    for name in (each.name for each in fields(Settings)):
        value = _plain(getattr(settings, name))
        if name == "events":
            value = [prefix.removesuffix("*") for prefix in value]
        if name == "redact":  # only callables see each other's results
            ordered = [rule for rule in value if isinstance(rule, dict)]
            value = [*sorted({rule for rule in value if isinstance(rule, str)}), *ordered]
        value = sorted(set(value)) if name in _UNORDERED else value
        described[name] = digest_of(value) if name in _DIGESTED else value
    return described


def in_effect(described: Described) -> Described:
    """Without the settings of features that are off."""
    idle: set[str] = set()
    if not described.get("prices"):
        idle |= {"prices"}
    if described["shape_log"] is None:
        idle |= {"shape_log_max"}
    if described["rotate_bytes"] is None or described["path"] == "-":
        idle |= {"rotate_bytes", "compress"}
    if described["path"] == "-":
        idle |= {"retention_age", "retention_bytes"}
    return {name: value for name, value in described.items() if name not in idle}


def config_hash(described: Described, watched: Mapping[str, str | None]) -> str:
    settings = in_effect(described)
    # A digest of a few names could be reversed by guessing, and this hash goes in the log.
    settings["redact_identifiers"] = settings["redact_identifiers"] is not None
    return blake3(orjson.dumps([settings, watched], option=orjson.OPT_SORT_KEYS)).hexdigest()


def digest_of(value: Any) -> str | None:
    """The same whatever the key order, and whether an empty value is there or not."""
    if (value := _without_empties(orjson.loads(to_json(_plain(value))))) is None:
        return None
    return blake3(_ADDRESS.sub("", json.dumps(value, sort_keys=True)).encode()).hexdigest(16)


def _plain(value: Any, depth: int = 0) -> Any:
    if depth > 32:
        return value
    if isinstance(value, Mapping):
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, Set):
        return sorted((_plain(item, depth + 1) for item in value), key=to_json)
    if isinstance(value, re.Pattern):
        return f"{value.flags}/{value.pattern}"
    if callable(value):
        return {"callable": getattr(value, "__qualname__", type(value).__qualname__)}
    return str(value) if isinstance(value, Path) else value


def _without_empties(value: Any) -> Any:
    if isinstance(value, dict):
        kept = {key: _without_empties(item) for key, item in value.items()}
        value = {key: item for key, item in kept.items() if item is not None}
    elif isinstance(value, list):
        value = [_without_empties(item) for item in value]
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value in ("", [], {}) else value
