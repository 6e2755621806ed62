"""Stands in for the adapters of requests. `http.client` reads a recording as its socket."""

import functools
import io
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import Request
from sselog.replaying.active import library_for
from sselog.replaying.library import Library
from sselog.replaying.playback import Playback, named_error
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
        playback = Playback(self._library, Request(*describe(request)), self._error_for)
        if playback.recording.status is None:
            list(playback)
        self._is_answered = True
        wire = sys.modules["http.client"].HTTPResponse(_Socket(playback), method=request.method)
        wire.begin()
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
        if self._is_answered:  # urllib3 and requests make their own errors of a socket's
            return (TimeoutError if "Timeout" in name else ConnectionResetError)(message)
        errors = sys.modules["requests"].exceptions
        return named_error(errors, name, errors.RequestException, errors.ConnectionError)(message)


class _Socket(io.RawIOBase):
    def __init__(self, playback: Playback) -> None:
        self._pieces = _on_the_wire(playback)
        self._unread = memoryview(b"")

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size


def _on_the_wire(playback: Playback) -> Iterator[bytes]:
    recording = playback.recording
    headers = recording.headers | {"transfer-encoding": "chunked"}
    lines = [f"HTTP/1.1 {recording.status or 200}", *map(": ".join, headers.items()), "", ""]
    yield "\r\n".join(lines).encode()
    for chunk in playback:
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield b"0\r\n\r\n"
