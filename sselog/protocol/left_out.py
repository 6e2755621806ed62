"""What is left out of a stored request even with no privacy setting."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import orjson

from sselog.credentials.names import is_secret_key, looks_generated
from sselog.format import hidden_marker
from sselog.protocol.dialects.base import as_object
from sselog.protocol.http import Request, credentials_in_url, without_credentials
from sselog.protocol.requests import MESSAGE_KEYS

CREDENTIAL = "[sselog left out a credential]"
ACCOUNT_ID = "[sselog left out an account id]"

_ACCOUNT_KEYS = ("client_metadata", "project", "safety_identifier", "user")
# Inside a text the quotes would have backslashes, so this cannot change what the model said.
_ECHOED_ID = re.compile(r'("safety_identifier": ?")[^"\\]+(?=")')
_PROJECT_IN_URL = re.compile(r"/projects/[^/]+(?=/locations/)")

_CREDENTIAL_NAME = re.compile(
    r"(?:headers|authorization|authentication|auth_?config|credentials?|password|secrets?|cookies?"
    r"|connection_?string|(?:api|access|secret|private|subscription)[_-]?key(?:_?id|_?string)?"
    r"|(?:access|api|auth|authorization|azure_ad|bearer|id|refresh|session)[_-]?token"
    r"|^token|^auth|^env)$",
    re.IGNORECASE,
)
_URL_NAME = re.compile(r"(?:url|uri|endpoint|api_base)$", re.IGNORECASE)
# In a schema such names are those of a tool's arguments.
_SCHEMAS = frozenset({"$defs", "definitions", "input_schema", "properties", "schema"})
_DEEPEST = 16
_EMBEDDED = frozenset({*MESSAGE_KEYS, "content", "images", "inputs", "inputText", "instances",
                       "prompt", "requests", "texts"})  # fmt: skip
_EMBEDDING_OPTIONS = frozenset({"model", "role", "task_type", "taskType", "type"})


def without_body_credentials(value: Any, depth: int = 0) -> Any:
    """Return a body with a marker for each credential outside its conversation and schemas."""
    if depth < _DEEPEST and isinstance(value, list):
        return [without_body_credentials(item, depth + 1) for item in value]
    if depth < _DEEPEST and isinstance(value, dict):
        return {key: _member(key, member, depth) for key, member in value.items()}
    return value


def body_credentials(body: Any) -> Iterator[str]:
    """Yield the secret values among those that `without_body_credentials` leaves out."""
    outside = {key: value for key, value in as_object(body).items() if key not in MESSAGE_KEYS}
    yield from _secrets_left_out(outside, without_body_credentials(outside), "")


def _secrets_left_out(sent: Any, kept: Any, name: str) -> Iterator[str]:
    if sent == kept:
        return
    if isinstance(sent, dict):
        for key, member in sent.items():
            yield from _secrets_left_out(member, as_object(kept).get(key), key)
    elif isinstance(sent, list):
        for item, kept_item in zip_longest(sent, kept if isinstance(kept, list) else ()):
            yield from _secrets_left_out(item, kept_item, name)
    elif isinstance(sent, str) and _URL_NAME.search(name[-32:]):
        yield from credentials_in_url(sent)
    elif isinstance(sent, str) and (is_secret_key(name) or looks_generated(sent[:128])):
        yield sent.rpartition(" ")[2]  # without a scheme such as Bearer


def leave_out_account_ids(request: Request) -> None:
    """Remove the account ids from a proxied request, whose sender did not ask for a log."""
    request.url = _PROJECT_IN_URL.sub("/projects/[id]", request.url)
    body = as_object(request.body)
    for members, keys in ((body, _ACCOUNT_KEYS), (as_object(body.get("metadata")), ["user_id"])):
        members.update({key: ACCOUNT_ID for key in keys if members.get(key)})


def without_echoed_ids(text: str) -> str:
    """Return an OpenAI response without the id of the account that it was for."""
    return _ECHOED_ID.sub(rf"\1{ACCOUNT_ID}", text) if "safety_identifier" in text else text


def without_embedded_texts(body: Any) -> Any:
    """Return an embedding request with the size of each text in its place."""
    if not isinstance(body, dict):
        return _sizes(body)
    return {key: _sizes(value) if key in _EMBEDDED else value for key, value in body.items()}


def _member(key: str, value: Any, depth: int) -> Any:
    is_conversation = key in MESSAGE_KEYS and depth < 2
    if is_conversation or key in _SCHEMAS or not (value and isinstance(value, str | list | dict)):
        return value
    if _CREDENTIAL_NAME.search(key[-32:]):
        return CREDENTIAL
    if isinstance(value, str) and _URL_NAME.search(key[-32:]):
        public = without_credentials(value)
        return value if public == value else f"{public} {CREDENTIAL}"
    return without_body_credentials(value, depth + 1)


def _sizes(value: Any) -> Any:
    if isinstance(value, str):
        return hidden_marker(len(value.encode()))
    if isinstance(value, dict):
        return {
            key: member if key in _EMBEDDING_OPTIONS else _sizes(member)
            for key, member in value.items()
        }
    if not isinstance(value, list):
        return value
    if any(isinstance(item, int | float) for item in value):  # tokens
        return hidden_marker(len(orjson.dumps(value)))
    return [_sizes(item) for item in value]
