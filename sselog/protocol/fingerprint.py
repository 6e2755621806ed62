"""A request's fingerprint: equal for requests that ask a model the same thing.

The canonical form is stored in users' logs, by its digest, and must never change.
docs/replay.md defines it.
"""

from typing import Any

import orjson
from blake3 import blake3

from sselog.protocol.requests import endpoint_of

_OPERATIONAL = frozenset({
    "extra_headers", "labels", "metadata", "prompt_cache_key", "prompt_cache_retention",
    "request_id", "safety_identifier", "service_tier", "store", "stream", "stream_options",
    "timeout", "user",
})  # fmt: skip
_MAX_PARTS = 40


def canonical_form(method: str, path: str, body: Any) -> bytes:
    if isinstance(body, dict):
        body = _significant(body)
    form = {"body": body, "endpoint": f"{method.upper()} {endpoint_of(path)}"}
    return orjson.dumps(form, option=orjson.OPT_SORT_KEYS)


def fingerprint(method: str, path: str, body: Any) -> str:
    """`body` is parsed JSON, else the text."""
    return blake3(canonical_form(method, path, body)).hexdigest()


def parts_of(body: Any) -> dict[str, str]:
    """A short digest of each field, so that a mismatch can be explained without the request."""
    fields = sorted(_significant(body).items()) if isinstance(body, dict) else [("body", body)]
    return {
        key: blake3(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest(4)
        for key, value in fields[:_MAX_PARTS]
    }


def _significant(body: dict[str, Any]) -> dict[str, Any]:
    return _settings({key: value for key, value in body.items() if key not in _OPERATIONAL})


def _settings(members: dict[str, Any]) -> dict[str, Any]:
    """Null is the same as absent, and 1.0 as 1, in objects that no array encloses."""
    return {key: _setting(value) for key, value in members.items() if value is not None}


def _setting(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return _settings(value) if isinstance(value, dict) else value
