"""Stands in for the transport of every httpx2 and httpx client."""

import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from sselog.protocol.http import Request
from sselog.replaying.active import going_live, library_for
from sselog.replaying.library import Library
from sselog.replaying.playback import Playback, mixed, named_error, playback_for
from sselog.taps.patch import Target


def targets(httpx: Any) -> Iterator[Target]:
    for kind in (httpx.Client, httpx.AsyncClient):
        yield kind, "_transport_for_url", _wrap


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    httpx = sys.modules[original.__module__.partition(".")[0]]

    @functools.wraps(original)
    def transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        in_process = hasattr(transport, "app")  # a test client, which calls the app under test
        library = None if in_process else library_for(str(url))
        return _Transport(transport, library, httpx) if library else transport

    return transport_for_url


class _Transport:
    def __init__(self, real: Any, library: Library, httpx: Any) -> None:
        self._real, self._library, self._httpx = real, library, httpx

    def handle_request(self, request: Any) -> Any:
        playback = self._playback_for(request, request.read())
        if playback is None:
            with going_live():
                return self._real.handle_request(request)
        body = mixed(_Body, self._httpx.SyncByteStream)(playback)
        if playback.recording.status is None:
            list(body)
        return self._response(body)

    async def handle_async_request(self, request: Any) -> Any:
        playback = self._playback_for(request, await request.aread())
        if playback is None:
            with going_live():
                return await self._real.handle_async_request(request)
        body = mixed(_Body, self._httpx.AsyncByteStream)(playback)
        if playback.recording.status is None:
            [chunk async for chunk in body]
        return self._response(body)

    def _playback_for(self, request: Any, content: bytes) -> Playback | None:
        asked = Request(request.method, str(request.url), request.headers.items(), content)
        return playback_for(self._library, asked, self._error_for)

    def _response(self, body: "_Body") -> Any:
        recording = body.playback.recording
        return self._httpx.Response(recording.status or 200, headers=recording.headers, stream=body)

    def _error_for(self, name: str, message: str) -> Exception:
        httpx = self._httpx
        return named_error(httpx, name, httpx.RequestError, httpx.ReadError)(message)


class _Body:
    def __init__(self, playback: Playback) -> None:
        self.playback = playback

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.playback)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        import anyio  # httpx's own dependency; it serves asyncio and trio

        while True:
            await anyio.sleep(self.playback.delay)
            chunk = self.playback.take()
            if not chunk:
                return
            yield chunk
