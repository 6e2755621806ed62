"""What is kept of the request that caused a stream."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

from sselog import format
from sselog.processors.selection import wrap
from sselog.protocol import requests
from sselog.recording.prompts import Asked

if TYPE_CHECKING:
    from sselog.recording.core import Core

# Allow-lists, because a secret can hide under any name.
_HEADERS = frozenset({
    "accept", "anthropic-beta", "anthropic-version", "content-type", "last-event-id",
    "mcp-protocol-version", "openai-beta", "traceparent", "user-agent", "x-request-id",
    "x-stainless-retry-count",
})  # fmt: skip
_QUERY_KEYS = frozenset({"alt", "api-version", "beta", "starting_after", "stream"})
_URL = re.compile(r"https?://[^\s'\"<>]+")
# Hosted MCP servers and gateways take their key as a long opaque path segment.
_KEY_IN_PATH = re.compile(
    r"/(?:(?:sk|pk|gsk|xai|key)[-_][\w-]{16,}|[A-Za-z0-9_=]{32,}|AIza[\w-]{30,})(?=/|$)"
)


class Request:
    def __init__(
        self, method: str, url: str, headers: Iterable[tuple[str, str]], content: bytes
    ) -> None:
        self.method, self.url = method, _public_url(url)
        self.path, query = urlsplit(self.url).path, parse_qsl(urlsplit(self.url).query)
        self.headers = {name.lower(): value for name, value in headers if name.lower() in _HEADERS}
        self.body = format.parse_json(content) if content else None
        self.identity = hash((method, self.url, content))
        self.dialect = requests.dialect_of(self.path)
        self.asks_to_stream = (
            (isinstance(self.body, dict) and self.body.get("stream") is True)
            or ("alt", "sse") in query
            or ("stream", "true") in query
        )

    @property
    def attempt(self) -> int | None:
        retries = self.headers.get("x-stainless-retry-count", "")
        return int(retries) + 1 if retries.isdecimal() and len(retries) < 9 else None


def without_credentials(text: str) -> str:
    """Errors quote the URLs that they failed on."""
    return _URL.sub(lambda match: _public_url(match[0]), text)


def _public_url(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return "[a malformed URL]"
    query = [pair for pair in parse_qsl(parts.query) if pair[0] in _QUERY_KEYS]
    host, path = parts.netloc.rpartition("@")[2], _KEY_IN_PATH.sub("/[key]", parts.path)
    return urlunsplit((parts.scheme, host, path, urlencode(query), ""))


def describe_start(
    core: "Core", sid: str, request: Request | None
) -> tuple[dict[str, Any], Asked | None]:
    """The payload of `sselog.stream_start`, and what the request says about its turn."""
    payload: dict[str, Any] = dict.fromkeys(("method", "url", "model", "attempt", "headers"))
    payload |= {"attempt": 1, "messages": None}
    if request is None:
        return payload, None
    messages = requests.messages_of(request.body)
    payload |= {
        "method": request.method,
        "url": request.url,
        "model": requests.model_of(request.path, request.body),
        "headers": request.headers,
    }
    if core.settings.requests == "new":
        payload["messages"] = requests.new_messages(messages)
    elif core.settings.requests == "full":
        payload |= {"messages": messages, "params": requests.params_of(request.body)}
    prompt, message = requests.latest_prompt(messages), None
    if prompt:
        data = wrap(format.USER_MESSAGE, {"message": prompt.text, "source": "request"})
        message = core.entries.encode(sid, format.USER_MESSAGE, data).as_message(data)
    follows = request.body.get("previous_response_id") if isinstance(request.body, dict) else None
    is_new = bool(prompt and prompt.is_new)
    return payload, Asked(message, is_new, request.identity, request.attempt, str(follows))
