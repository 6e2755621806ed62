"""A request's fingerprint: equal for requests that ask a model the same thing.

It is the hex BLAKE3 of `{"body": ..., "endpoint": "METHOD path"}`, taken after redaction, as
compact JSON with sorted keys and unescaped UTF-8. It is in users' logs, so it must never change.

At one of `_ENDPOINTS`, the path is only that ending, after `/models/NAME` if it names a model or a
deployment. The body loses its `_OPERATIONAL` fields, and outside arrays its nulls, and 1.0 is 1.
Anywhere else the path counts whole, with its sorted query less the credentials, and the body is its
JSON, else its text, else null.

A body that is too large to keep is not parsed whole, so its fingerprint is the hex BLAKE3 of
"METHOD path", a line feed and the body's own bytes.
"""

from typing import Any

from blake3 import blake3

from sselog.large_json import json_pieces
from sselog.protocol.endpoints import endpoint_of
from sselog.protocol.markers import pieces_without_ids

_OPERATIONAL = frozenset({
    "extra_headers", "labels", "metadata", "prompt_cache_key", "prompt_cache_retention",
    "request_id", "safety_identifier", "service_tier", "store", "stream", "stream_options",
    "timeout", "user",
})  # fmt: skip
# Any other request counts in full, also at a model's endpoint that sselog has learnt of since.
_ENDPOINTS = (
    "/chat/completions", "/responses", "/messages", ":streamRawPredict", ":streamGenerateContent",
    ":generateContent",
)  # fmt: skip
_MAX_PARTS = 40


def fingerprint(method: str, target: str, body: Any, *, is_small: bool = False) -> str:
    """`target` is the path with its query; `body` is parsed JSON, else the text."""
    asked = {"body": _significant(target, body), "endpoint": _endpoint(method, target)}
    return _digest(asked, is_small).hexdigest()


def fingerprint_of_bytes(method: str, target: str, content: bytes) -> str:
    return blake3(f"{_endpoint(method, target)}\n".encode()).update(content).hexdigest()


def parts_of(target: str, body: Any, *, is_small: bool = False) -> dict[str, str]:
    """A short digest of each field, so that a mismatch can be explained without the request."""
    body = _significant(target, body)
    fields = sorted(body.items()) if isinstance(body, dict) else [("body", body)]
    return {key: _digest(value, is_small).hexdigest(4) for key, value in fields[:_MAX_PARTS]}


def _is_reduced(target: str) -> bool:
    return target.partition("?")[0].rstrip("/").endswith(_ENDPOINTS)


def _endpoint(method: str, target: str) -> str:
    path = endpoint_of(target.partition("?")[0]) if _is_reduced(target) else target
    return f"{method.upper()} {path}"


def _digest(value: Any, is_small: bool) -> blake3:
    digest = blake3()
    for piece in pieces_without_ids(json_pieces(value, sort_keys=True, is_small=is_small)):
        digest.update(piece)
    return digest


def _significant(target: str, body: Any) -> Any:
    """Only for a model's own API is it known which fields make no difference."""
    if not (isinstance(body, dict) and _is_reduced(target)):
        return body
    return _settings({key: value for key, value in body.items() if key not in _OPERATIONAL})


def _settings(members: dict[str, Any]) -> dict[str, Any]:
    """Null is the same as absent, and 1.0 as 1, in objects that no array encloses."""
    return {key: _setting(value) for key, value in members.items() if value is not None}


def _setting(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return _settings(value) if isinstance(value, dict) else value
