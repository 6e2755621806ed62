"""Stands in for the network under every httpx2 and httpx client."""

import functools
import sys
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from typing import Any, Self

from sselog.errors import DivergenceError
from sselog.protocol.http import Request
from sselog.read.files.discover import Paths
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.turns.ids import resolve
from sselog.replaying.library import Library
from sselog.replaying.recording import Recording
from sselog.taps.patch import Patch, http_libraries

_active: list["Replay"] = []


def replay(
    log: Paths, *, sid: str | None = None, speed: float | None = None, allow: Collection[str] = ()
) -> "Replay":
    """A context manager in which the SDKs get their answers from `log`, and not the network.

    `speed=1` keeps the recorded pace. `allow` lists hosts, as "name" or "name:port", that are
    still reached. Any other request with no recording raises `DivergenceError`.
    """
    with Logs(log) as logs:
        return Replay(Library(logs, resolve(logs, Filters.of({"sid": sid})), speed), allow)


class Replay:
    """While it is entered, HTTP clients are answered from its recordings."""

    def __init__(self, library: Library, allow: Collection[str]) -> None:
        self._library = library
        self._allow = {allow} if isinstance(allow, str) else set(allow)
        self._patches: list[Patch] = []

    @property
    def unused(self) -> list[str]:
        """The names of the recordings that no request has asked for."""
        return self._library.unused

    @property
    def divergences(self) -> list[DivergenceError]:
        """Every divergence so far, even those that the program caught."""
        return self._library.divergences[:]

    def __enter__(self) -> Self:
        _active.append(self)
        self._patches = [
            Patch.apply(kind, "_transport_for_url", _wrap)
            for library in http_libraries()
            for kind in (library.Client, library.AsyncClient)
        ]
        return self

    def __exit__(self, *exception: object) -> None:
        _active.remove(self)
        while self._patches:
            self._patches.pop().release()


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    library = sys.modules[original.__module__.partition(".")[0]]

    @functools.wraps(original)
    def transport_for_url(client: Any, url: Any) -> Any:
        transport = original(client, url)
        in_process = hasattr(transport, "app")  # a test client, which calls the app under test
        if not _active or in_process or {url.host, url.netloc.decode()} & _active[-1]._allow:
            return transport
        return _Transport(_active[-1]._library, library)

    return transport_for_url


class _Transport:
    def __init__(self, recordings: Library, library: Any) -> None:
        self._recordings, self._library = recordings, library

    def handle_request(self, request: Any) -> Any:
        body = self._body_for(request, request.read(), self._library.SyncByteStream)
        if body.recording.status is None:
            list(body)
        return self._library.Response(
            body.recording.status or 200, headers=body.recording.headers, stream=body
        )

    async def handle_async_request(self, request: Any) -> Any:
        body = self._body_for(request, await request.aread(), self._library.AsyncByteStream)
        if body.recording.status is None:
            [chunk async for chunk in body]
        return self._library.Response(
            body.recording.status or 200, headers=body.recording.headers, stream=body
        )

    def _body_for(self, request: Any, content: bytes, stream_type: type) -> "_Body":
        try:
            recording = self._recordings.take(
                Request(request.method, str(request.url), (), content)
            )
        except DivergenceError as error:
            raise _past_the_sdks(error) from None
        body: _Body = _subclass(_Body, stream_type)(recording, self._recordings, self._library)
        return body


class _Body:
    def __init__(self, recording: Recording, recordings: Library, library: Any) -> None:
        self.recording, self._recordings, self._library = recording, recordings, library
        self._began = time.monotonic()

    def __iter__(self) -> Iterator[bytes]:
        for at, content in self.recording.chunks:
            if wait := self._wait(at):
                time.sleep(wait)
            yield content
        time.sleep(self._wait(self.recording.duration))
        self._end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        import anyio  # httpx's own dependency; it serves asyncio and trio

        for at, content in self.recording.chunks:
            await anyio.sleep(self._wait(at))
            yield content
        await anyio.sleep(self._wait(self.recording.duration))
        self._end()

    def _wait(self, at: float) -> float:
        speed = self._recordings.speed
        return max(self._began + at / speed - time.monotonic(), 0) if speed else 0

    def _end(self) -> None:
        recording = self.recording
        if recording.was_abandoned:
            message = f"the program read past the point where it left {recording.name}"
            raise _past_the_sdks(self._recordings.diverge(message))
        if recording.failure:
            name, _, message = recording.failure.partition(": ")
            kind = getattr(self._library, name, None)
            known = isinstance(kind, type) and issubclass(kind, self._library.RequestError)
            raise (kind if known and kind else self._library.ReadError)(message)


@functools.cache
def _subclass(ours: type, theirs: type) -> Any:
    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__})


def _past_the_sdks(error: DivergenceError) -> DivergenceError:
    """The Anthropic SDK retries any error but its own, as if the connection had failed."""
    anthropic = sys.modules.get("anthropic")
    return _subclass(DivergenceError, anthropic.AnthropicError)(*error.args) if anthropic else error
