"""Stands in for the connections of `http.client`, and so of urllib."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import Request
from sselog.replaying.active import library_for
from sselog.replaying.playback import Playback
from sselog.replaying.wire import response_of, socket_error
from sselog.taps.patch import Target
from sselog.taps.stdlib_clients import describe


def targets(http_client: Any) -> Iterator[Target]:
    yield http_client.HTTPConnection, "request", _wrap_request
    yield http_client.HTTPConnection, "getresponse", _wrap_getresponse


def _wrap_request(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def request(connection: Any, *arguments: Any, **keywords: Any) -> Any:
        sent = describe(connection, *arguments, **keywords)
        library = library_for(sent.url)
        if library is None:
            return original(connection, *arguments, **keywords)
        connection._sselog_replayed = Playback(library, Request(*sent), socket_error), sent.method
        return None

    return request


def _wrap_getresponse(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def getresponse(connection: Any, *arguments: Any, **keywords: Any) -> Any:
        replayed = vars(connection).pop("_sselog_replayed", None)
        return response_of(*replayed) if replayed else original(connection, *arguments, **keywords)

    return getresponse
