"""An HTTP request, with whatever could be a credential in its URL or headers set apart."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from math import inf
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit, urlunsplit

from sselog.credentials.names import is_secret_key, looks_generated
from sselog.large_json import LARGE, TooHeavyError, read_json, read_outline
from sselog.protocol.compression import CannotUnpackError, Unpacker, UnpacksTooLargeError
from sselog.protocol.endpoints import (
    OLLAMA,
    OTHER,
    answer_named_in,
    dialect_of,
    is_model_call,
    streams_unasked,
)
from sselog.protocol.media import fields_of_form, is_a_form
from sselog.protocol.providers import is_a_providers, may_be_billed

EVENT_STREAM = "text/event-stream"
REPLAYED = "x-sselog-replayed"  # the header of a response that came from a log
MAX_RECORDED = 32 * 2**20  # of a request's body, as JSON and once it is parsed

# Allow-lists, because a secret can hide under any name.
_HEADERS = frozenset({
    "accept", "amz-sdk-request", "anthropic-beta", "anthropic-version", "content-type",
    "last-event-id", "mcp-protocol-version", "openai-beta", "traceparent", "user-agent",
    "x-request-id", "x-stainless-retry-count",
})  # fmt: skip
_RESPONSE_HEADERS = re.compile(
    r"content-type|location|retry-after(?:-ms)?|(?:x-|apim-|x-amzn-|x-goog-)?request-?id"
    r"|(?:x-|anthropic-)?ratelimit[\w-]{0,48}|anthropic-(?:priority|fast)-[\w-]{1,40}"
    r"|cf-aig-cache-status|helicone-cache|x-portkey-cache-status|x-litellm-cache-key"
    r"|x-amzn-bedrock-(?:in|out)put-token-count|x-amzn-bedrock-content-type|x-amzn-errortype"
    r"|x-codex-(?:primary|secondary)-(?:used-percent|reset-at|window-minutes)"
    rf"|{REPLAYED}"
)
_LONGEST_HEADER = 2048
_QUERY_KEYS = frozenset({"alt", "api-version", "beta", "starting_after", "stream"})
_CREDENTIALS = (
    "access_token",
    "api-key",
    "api_key",
    "apikey",
    "key",
    "password",
    "sig",
    "signature",
    "token",
)
_CREDENTIAL_HEADER = re.compile(
    r"authorization|(?<!idempotency-)(?<!websocket-)key|password|secret|token", re.IGNORECASE
)
_AWS_ATTEMPT = re.compile(r"attempt=(\d{1,8})\b")
_STREAM_KEY = re.compile(rb'"stream"\s*:\s*true')
_URL = re.compile(r"https?://[^\s'\"<>]+")
# Hosted MCP servers and gateways take their key as a long opaque path segment.
_KEY_IN_PATH = re.compile(
    r"/(?:(?:sk|pk|gsk|xai|key)[-_][\w-]{16,}|[A-Za-z0-9_=]{32,}|AIza[\w-]{30,})(?=/|$)"
)


class RawRequest(NamedTuple):
    """A request as it was sent, credentials and all. Nothing here parses its body."""

    method: str
    url: str
    headers: list[tuple[str, str]]
    content: bytes | None  # None where the body could not be seen

    @property
    def dialect(self) -> str | None:
        return dialect_of(self._address)

    @property
    def _address(self) -> str:
        return self.url.partition("#")[0].partition("?")[0]

    def header(self, wanted: str) -> str | None:
        return next((value for name, value in self.headers if name.lower() == wanted), None)

    def may_be_a_call(self) -> bool:
        if self.method == "GET":
            return answer_named_in(self._address) is not None
        if self.method != "POST":
            return False
        if self.dialect:
            return True
        is_known = is_a_providers(self.url, self.header("user-agent") or "")
        return is_known and may_be_billed(urlsplit(self.url).path)

    def may_ask_to_stream(self) -> bool:
        in_url = "alt=sse" in self.url or "stream=true" in self.url
        in_url = in_url or streams_unasked(self._address, None)
        return in_url or _STREAM_KEY.search(self.content or b"") is not None


class Request:
    """A `RawRequest`, parsed. Of a body that passes `limit`, `body` is only an outline."""

    def __init__(
        self,
        method: str,
        url: str,
        headers: Iterable[tuple[str, str]],
        content: bytes | None,
        limit: float = inf,
    ) -> None:
        self.method, self.url = method, _public_url(url)
        self.path, query = urlsplit(self.url).path, parse_qsl(urlsplit(self.url).query)
        self.target = _target(url)  # for digests only
        given = {name.lower(): value for name, value in headers}
        self.headers = {name: value for name, value in given.items() if name in _HEADERS}
        self.credentials = [*_credentials_in_headers(given), *credentials_in_url(url)]
        self.is_too_large = False
        if content and (encoding := encoding_of(given)):
            try:
                content = Unpacker(encoding).feed(content)
            except CannotUnpackError as error:
                content, self.is_too_large = None, isinstance(error, UnpacksTooLargeError)
        self.content = content
        self.body = self._read(content, limit) if content else None
        self.is_small = len(content or b"") <= LARGE  # so orjson may get any part of it whole
        self.is_whole = content is not None and not self.is_too_large
        self._is_a_providers = is_a_providers(self.url, given.get("user-agent", ""))
        self.dialect = dialect_of(self.path)
        if self.dialect == OLLAMA and not self.is_model_call:  # many web apps have an /api/chat
            self.dialect = None
        self.asks_to_stream = (
            (isinstance(self.body, dict) and self.body.get("stream") is True)
            or ("alt", "sse") in query
            or ("stream", "true") in query
            or (self.dialect is not None and streams_unasked(self.path, self.body))
        )
        if self.may_be_billed_unread and not self.asks_to_stream:
            self.dialect = OTHER

    @cached_property
    def is_model_call(self) -> bool:
        if self.dialect in (None, OTHER) or self.method != "POST":
            return False
        if self.content is None and (self.is_too_large or self._is_a_providers):
            return True  # only the path is known
        return is_model_call(self.path, self.body)

    @property
    def is_a_poll(self) -> bool:
        """Whether it fetches an answer by its id, as for one that runs in the background."""
        answer = answer_named_in(self.path) if self.method == "GET" else None
        return answer is not None and (self._is_a_providers or answer.startswith("resp_"))

    @property
    def may_be_billed_unread(self) -> bool:
        """Whether it goes to a provider's endpoint that may run a model, and is no known call."""
        is_posted = self.method == "POST" and self._is_a_providers
        return is_posted and not self.is_model_call and may_be_billed(self.path)

    @property
    def attempt(self) -> int | None:
        if by_aws := _AWS_ATTEMPT.search(self.headers.get("amz-sdk-request", "")):
            return int(by_aws[1])
        retries = self.headers.get("x-stainless-retry-count", "")
        return int(retries) + 1 if retries.isdecimal() and len(retries) < 9 else None

    def _read(self, content: bytes, limit: float) -> Any:
        if is_a_form(content_type := self.headers.get("content-type", "")):
            return fields_of_form(content, content_type)
        if len(content) <= limit:
            with suppress(TooHeavyError):
                body = read_json(content, heaviest=limit)
                return content.decode("utf-8", "replace") if body is None else body
        self.is_too_large = True
        return read_outline(content)


def is_event_stream(headers: Mapping[str, str]) -> bool:
    return headers.get("content-type", "").lower().startswith(EVENT_STREAM)


def encoding_of(headers: Mapping[str, str]) -> str | None:
    """How a body is compressed, if it is."""
    encoding = headers.get("content-encoding", "")
    return None if encoding.lower() in ("", "identity") else encoding


def public_headers(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Of a response's: its type, a redirect's target, the request's id and the rate limits."""
    given = {name.lower(): value[:_LONGEST_HEADER] for name, value in pairs}
    if "location" in given:
        given["location"] = _public_url(given["location"])
    return {name: value for name, value in given.items() if _RESPONSE_HEADERS.fullmatch(name)}


def _credentials_in_headers(headers: Mapping[str, str]) -> Iterator[str]:
    for name, value in headers.items():
        if name == "cookie":
            cookies = (cookie.partition("=")[2].strip() for cookie in value.split(";"))
            yield from (cookie for cookie in cookies if looks_generated(cookie[:128]))
        elif _CREDENTIAL_HEADER.search(name):
            yield value.rpartition(" ")[2]  # without a scheme such as Bearer


def credentials_in_url(url: str) -> Iterator[str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    yield unquote(parts.password or parts.username or "")
    yield from (key.lstrip("/") for key in _KEY_IN_PATH.findall(parts.path))
    for name, value in parse_qsl(parts.query):
        if name.lower() in _CREDENTIALS or is_secret_key(name):
            yield value


def without_credentials(text: str) -> str:
    """Errors quote the URLs that they failed on."""
    return _URL.sub(lambda match: _public_url(match[0]), text)


def _target(url: str) -> str:
    """The path and the query, sorted, without the parameters that authenticate."""
    path, _, query = re.sub(r"^\w+://[^/?#]*", "", url).partition("#")[0].partition("?")
    pairs = [
        pair
        for pair in parse_qsl(query, keep_blank_values=True)
        if pair[0].lower() not in _CREDENTIALS
    ]
    return (unquote(path) or "/") + (f"?{urlencode(sorted(pairs))}" if pairs else "")


def _public_url(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return "[a malformed URL]"
    query = [pair for pair in parse_qsl(parts.query) if pair[0] in _QUERY_KEYS]
    host, path = parts.netloc.rpartition("@")[2], _KEY_IN_PATH.sub("/[key]", parts.path)
    return urlunsplit((parts.scheme, host, path, urlencode(query), ""))
