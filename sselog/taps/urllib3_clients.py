"""Taps urllib3 where a program uses it directly, as clients made from an OpenAPI file do."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import RawRequest
from sselog.taps import urllib3_response
from sselog.taps.patch import Target
from sselog.taps.sending import Body, Sending, content_of, text_of, url_at

CLIENTS = ("HTTPConnectionPool",)


def targets(urllib3: Any) -> Iterator[Target]:
    yield urllib3.HTTPConnectionPool, "urlopen", wrap_urlopen


def describe(
    pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *more: Any, **keys: Any
) -> RawRequest:
    """Describe the request that `urlopen` makes of these arguments."""
    given = pool.headers if headers is None else headers
    pairs = [(text_of(name), text_of(value)) for name, value in given.items()]
    return RawRequest(
        method, url_at(pool.scheme, pool.host, pool.port, url), pairs, content_of(body)
    )


def wrap_urlopen(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def urlopen(pool: Any, *arguments: Any, **keywords: Any) -> Any:
        if Sending.current():  # requests or botocore has the call, or it is urllib3's own retry
            return original(pool, *arguments, **keywords)
        with Sending(pool) as sending:
            sending.begin(lambda _: describe(pool, *arguments, **keywords))
            response = original(pool, *arguments, **keywords)
        sending.answered(response, _watch)
        return response

    return urlopen


def _watch(response: Any, body: Body) -> None:
    if getattr(response, "_body", None) is None:
        urllib3_response.watch(response, body, "urllib3")
        return
    if not response.decode_content:
        body.comes_undecoded()
    body.was_read(response._body)  # `urlopen` reads it, unless it is told not to preload
