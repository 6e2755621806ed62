"""Stands in for aiohttp's connections.

A chunk is fed only when its reader waits for one, since an error would overtake those unread.
"""

import asyncio
import functools
import sys
from collections.abc import Callable, Iterator
from http.client import responses
from types import SimpleNamespace
from typing import Any

from sselog.protocol.http import Request
from sselog.replaying.active import library_for
from sselog.replaying.playback import Playback, mixed, named_error, playback_for
from sselog.taps.aiohttp_clients import describe, note_connecting
from sselog.taps.patch import Target


def targets(aiohttp: Any) -> Iterator[Target]:
    yield aiohttp.BaseConnector, "connect", _wrap


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    aiohttp = sys.modules["aiohttp"]

    @functools.wraps(original)
    async def connect(connector: Any, req: Any, *arguments: Any, **keywords: Any) -> Any:
        note_connecting(req)  # a tap's own patch may lie below this one
        library = library_for(str(req.url))
        if library is None:
            return await original(connector, req, *arguments, **keywords)
        asked = Request(*describe(req))
        playback = playback_for(library, asked, functools.partial(_error_for, req))
        if playback is None:
            return await original(connector, req, *arguments, **keywords)
        if playback.recording.status is None:
            await asyncio.sleep(playback.delay)
            playback.take()
        loop = asyncio.get_running_loop()
        protocol = mixed(_Protocol, aiohttp.client_proto.ResponseHandler)(loop)
        protocol.playback, protocol.transport = playback, _Nowhere()
        protocol.force_close()  # it must never join the pool
        return aiohttp.connector.Connection(connector, req.connection_key, protocol, loop)

    return connect


def _error_for(request: Any, name: str, message: str) -> Exception:
    aiohttp = sys.modules["aiohttp"]
    default = TimeoutError if "Timeout" in name else aiohttp.ClientPayloadError
    kind = named_error(aiohttp, name, aiohttp.ClientError, default)
    if issubclass(kind, aiohttp.ClientConnectorError):
        return kind(request.connection_key, OSError(None, message))
    return (default if issubclass(kind, aiohttp.ClientResponseError) else kind)(message)


class _Nowhere(asyncio.Transport):
    def _ignore(self, *arguments: Any, **keywords: Any) -> None:
        pass

    write = writelines = close = abort = pause_reading = resume_reading = _ignore

    def is_closing(self) -> bool:
        return False


class _Protocol:
    playback: Playback

    def set_response_params(self, *, timer: Any = None, **options: Any) -> None:
        self._request_timer = timer

    def pause_reading(self, *arguments: Any, **keywords: Any) -> None:
        pass

    resume_reading = pause_reading

    async def read(self) -> tuple[Any, Any]:
        aiohttp, multidict = sys.modules["aiohttp"], sys.modules["multidict"]
        status, headers = self.playback.recording.status or 200, self.playback.recording.headers
        head = SimpleNamespace(
            version=aiohttp.HttpVersion11,
            code=status,
            reason=responses.get(status, ""),
            headers=multidict.CIMultiDictProxy(multidict.CIMultiDict(headers)),
            raw_headers=tuple((name.encode(), value.encode()) for name, value in headers.items()),
        )
        reader = mixed(_Reader, aiohttp.StreamReader)
        loop = asyncio.get_running_loop()
        return head, reader(self, 2**20, timer=self._request_timer, loop=loop)


class _Reader:
    async def _wait(self: Any, func_name: str) -> None:
        playback = self._protocol.playback
        with self._timer:
            await asyncio.sleep(playback.delay)
        if self.exception():  # it was closed meanwhile
            raise self.exception()
        try:
            chunk = playback.take()
        except Exception as error:
            self.set_exception(error)
            raise
        if chunk:
            self.feed_data(chunk)
        else:
            self.feed_eof()
