"""Taps `http.client`, and so urllib and httplib2.

A response is watched by changing its class, as one of urllib3 is.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import RawRequest
from sselog.taps.patch import Target
from sselog.taps.sending import Body, Sending, content_of, text_of, url_at

CLIENTS = ("HTTPConnection",)


def targets(http_client: Any) -> Iterator[Target]:
    yield http_client.HTTPConnection, "request", wrap_request
    yield http_client.HTTPConnection, "getresponse", wrap_getresponse


def describe(
    connection: Any, method: str, url: str, body: Any = None, headers: Any = None, **options: Any
) -> RawRequest:
    """Describe the request that `HTTPConnection.request` makes of these arguments."""
    scheme = "https" if connection.default_port == 443 else "http"
    host = connection._tunnel_host or connection.host  # behind a proxy, `host` is the proxy
    port = connection._tunnel_port or connection.port
    pairs = [(text_of(name), text_of(value)) for name, value in (headers or {}).items()]
    return RawRequest(method, url_at(scheme, host, port, url), pairs, content_of(body))


def wrap_request(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def request(connection: Any, *arguments: Any, **keywords: Any) -> Any:
        if Sending.current():  # a library on top of this one has the call
            return original(connection, *arguments, **keywords)
        with Sending(connection) as sending:
            sending.begin(lambda _: describe(connection, *arguments, **keywords))
            result = original(connection, *arguments, **keywords)
        if sending.is_watched:
            connection._sselog_sending = sending
        return result

    return request


def wrap_getresponse(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def getresponse(connection: Any, *arguments: Any, **keywords: Any) -> Any:
        sending = vars(connection).pop("_sselog_sending", None)
        if sending is None:
            return original(connection, *arguments, **keywords)
        with sending:
            response = original(connection, *arguments, **keywords)
        sending.answered(response, _watch)
        return response

    return getresponse


def _watch(response: Any, body: Body) -> None:
    body.comes_undecoded()
    body.leave_with(response)
    response._sselog_body, response._sselog_reader = body, None
    response.__class__ = _watched(response.__class__)
    if response.length == 0:  # nobody need read it
        body.finish("eof")


@functools.cache
def _watched(kind: Any) -> type:
    def reading(name: str) -> Callable[..., bytes]:
        def read(response: Any, *arguments: Any, **keywords: Any) -> bytes:
            step = functools.partial(getattr(kind, name), response, *arguments, **keywords)
            return _record(response, step)

        return read

    def readinto(response: Any, buffer: Any) -> int:
        def step() -> bytes:
            size = kind.readinto(response, buffer)
            return bytes(memoryview(buffer).cast("B")[:size])

        return len(_record(response, step))

    def close(response: Any) -> None:
        response._sselog_body.finish("left")
        kind.close(response)

    members = {name: reading(name) for name in ("read", "read1", "readline")}
    return type(
        kind.__name__, (kind,), {"__slots__": (), "readinto": readinto, "close": close, **members}
    )


def _record(response: Any, read: Callable[[], bytes]) -> bytes:
    if response._sselog_reader == threading.get_ident():  # `readline` can go through `read`
        return read()
    body = response._sselog_body
    response._sselog_reader = threading.get_ident()
    try:
        data = read()
    except BaseException as error:
        if partial := getattr(error, "partial", None):  # what came before an `IncompleteRead`
            body.feed(partial)
        body.fail(error)
        raise
    finally:
        response._sselog_reader = None
    if data:
        body.feed(data)
    if response.isclosed() or response.length == 0:
        body.finish("broke off" if response.length else "eof")
    return data
