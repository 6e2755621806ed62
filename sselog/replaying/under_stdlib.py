"""Stands in for the connections of `http.client`, and so of urllib."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import Request
from sselog.replaying.active import going_live, library_for
from sselog.replaying.playback import playback_for
from sselog.replaying.wire import response_of, socket_error
from sselog.taps.patch import Target
from sselog.taps.stdlib_clients import describe, wrap_getresponse, wrap_request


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
        playback = playback_for(library, Request(*sent), socket_error)
        if playback is None:
            with going_live():
                return original(connection, *arguments, **keywords)
        connection._sselog_replayed = playback, sent.method
        # A tap's own patch may lie below this one, where it would miss the call.
        return wrap_request(_send_nothing)(connection, *arguments, **keywords)

    return request


def _send_nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def _wrap_getresponse(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def getresponse(connection: Any, *arguments: Any, **keywords: Any) -> Any:
        replayed = vars(connection).pop("_sselog_replayed", None)
        if replayed is None:
            return original(connection, *arguments, **keywords)
        return wrap_getresponse(lambda _: response_of(*replayed))(connection)

    return getresponse
