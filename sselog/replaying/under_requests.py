"""Stands in for the adapters of requests."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import Request
from sselog.replaying.active import going_live, library_for
from sselog.replaying.library import Library
from sselog.replaying.playback import named_error, playback_for
from sselog.replaying.wire import response_of, socket_error
from sselog.taps.patch import Target
from sselog.taps.requests_clients import describe


def targets(requests: Any) -> Iterator[Target]:
    yield requests.Session, "get_adapter", _wrap


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def get_adapter(session: Any, url: str) -> Any:
        adapter = original(session, url)
        library = library_for(url)
        return _Adapter(adapter, library) if library else adapter

    return get_adapter


class _Adapter:
    def __init__(self, real: Any, library: Library) -> None:
        self._real, self._library = real, library
        self._is_answered = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def send(self, request: Any, **keywords: Any) -> Any:
        playback = playback_for(self._library, Request(*describe(request)), self._error_for)
        if playback is None:
            with going_live():
                return self._real.send(request, **keywords)
        if playback.recording.status is None:
            list(playback)
        self._is_answered = True
        wire = response_of(playback, request.method)
        raw = sys.modules["urllib3"].HTTPResponse(
            wire,
            wire.getheaders(),
            wire.status,
            preload_content=False,
            decode_content=False,
            original_response=wire,
        )
        return sys.modules["requests"].adapters.HTTPAdapter.build_response(self, request, raw)

    def _error_for(self, name: str, message: str) -> Exception:
        if self._is_answered:
            return socket_error(name, message)
        errors = sys.modules["requests"].exceptions
        return named_error(errors, name, errors.RequestException, errors.ConnectionError)(message)
