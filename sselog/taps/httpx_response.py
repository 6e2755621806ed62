"""Watches one response's decoded bytes as its owner reads them.

The reading and closing methods are overridden on the instance until the stream ends. httpx
closes a response before an error or the end of the body reaches its reader, so a close from
inside a read decides nothing.
"""

import asyncio
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from sselog.protocol.http import is_compressed
from sselog.recording.stream import Stream
from sselog.recording.summary import Ending


def watch(response: Any, streams: list[Stream], *, is_async: bool, is_error: bool) -> None:
    watcher = _Watcher(response, streams, is_async, is_error)
    if response.is_closed or response.is_stream_consumed:  # a hook or a mock has read it
        watcher.feed(getattr(response, "_content", b""))
        watcher.finish("eof")
    else:
        watcher.take_over()


class _Watcher:
    def __init__(
        self, response: Any, streams: list[Stream], is_async: bool, is_error: bool
    ) -> None:
        self.reader: object = None  # the thread or task that is inside a read
        self._response, self._streams = response, streams
        self._is_async = is_async
        self._feeds = [each.summary.note_error_body if is_error else each.feed for each in streams]
        self.feed: Callable[[bytes], None] = self._feeds[0] if len(streams) == 1 else self._feed_all
        self._replaced: dict[str, Any] = {}
        self._owner: object = None

    def take_over(self) -> None:
        prefix = "a" if self._is_async else ""
        encoded = is_compressed(self._response.headers)
        self._replace(f"{prefix}iter_bytes", self._reading, False)
        self._replace(f"{prefix}iter_raw", self._reading, encoded)
        self._replace(f"{prefix}close", self._closing)
        weakref.finalize(self._response, _finish_all, self._streams, "left").atexit = False

    def claim(self, iterator: object) -> bool:
        """Only the first iterator to be read gets the body; any other gets httpx's error."""
        self._owner = self._owner or id(iterator)
        return self._owner == id(iterator)

    def finish(self, ending: Ending) -> None:
        _finish_all(self._streams, ending)
        self._restore()

    def fail(self, error: BaseException) -> None:
        for stream in self._streams:
            stream.fail(error)
        self._restore()

    def _feed_all(self, chunk: bytes) -> None:
        for feed in self._feeds:
            feed(chunk)

    def _replace(self, name: str, method: Callable[..., Any], *fixed: Any) -> None:
        original = getattr(self._response, name)

        def replacement(*arguments: Any, **keywords: Any) -> Any:
            return method(lambda: original(*arguments, **keywords), *fixed)

        self._replaced[name] = (replacement, vars(self._response).get(name))
        setattr(self._response, name, replacement)

    def _restore(self) -> None:
        attributes = vars(self._response)
        while self._replaced:
            name, (ours, earlier) = self._replaced.popitem()
            if attributes.get(name) is ours:
                del attributes[name]
                attributes |= {name: earlier} if earlier else {}

    def _reading(self, original: Callable[[], Any], compressed: bool) -> Any:
        if self._owner:
            return original()
        if compressed:
            self.feed = lambda chunk: None
            for stream in self._streams:
                stream.note_unreadable("its compressed bytes were read raw")
        return _AsyncChunks(original(), self) if self._is_async else _Chunks(original(), self)

    def _closing(self, original: Callable[[], Any]) -> Any:
        if self.reader is None or self.reader != (
            _task() if self._is_async else threading.get_ident()
        ):
            self.finish("left")
        return original()


def _finish_all(streams: list[Stream], ending: Ending) -> None:
    for stream in streams:
        stream.finish(ending)


def _task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:  # trio
        return True


class _Reading:
    """Not a generator: a second layer of async generators would race httpx's own clean-up."""

    def __init__(self, chunks: Any, watcher: _Watcher) -> None:
        self._chunks, self._watcher = chunks, watcher
        self._owns = False

    def __del__(self) -> None:
        self._leave()

    def _leave(self) -> None:
        if self._owns:
            self._watcher.finish("left")


class _Chunks(_Reading, Generator[bytes, None, None]):
    def __next__(self) -> bytes:
        watcher = self._watcher
        self._owns = self._owns or watcher.claim(self)
        if not self._owns:
            return next(self._chunks)  # type: ignore[no-any-return]
        watcher.reader = threading.get_ident()
        try:
            chunk: bytes = next(self._chunks)
        except StopIteration:
            watcher.finish("eof")
            raise
        except BaseException as error:
            watcher.fail(error)
            raise
        watcher.reader = None
        watcher.feed(chunk)
        return chunk

    def send(self, value: None) -> bytes:
        return next(self)

    def throw(self, *exception: Any) -> bytes:
        self._leave()
        return self._chunks.throw(*exception)  # type: ignore[no-any-return]


class _AsyncChunks(_Reading, AsyncGenerator[bytes, None]):
    async def __anext__(self) -> bytes:
        watcher = self._watcher
        self._owns = self._owns or watcher.claim(self)
        if not self._owns:
            return await anext(self._chunks)  # type: ignore[no-any-return]
        watcher.reader = _task()
        try:
            chunk: bytes = await anext(self._chunks)
        except StopAsyncIteration:
            watcher.finish("eof")
            raise
        except BaseException as error:
            watcher.fail(error)
            raise
        watcher.reader = None
        watcher.feed(chunk)
        return chunk

    async def asend(self, value: None) -> bytes:
        return await anext(self)

    async def athrow(self, *exception: Any) -> bytes:
        self._leave()
        return await self._chunks.athrow(*exception)  # type: ignore[no-any-return]

    async def aclose(self) -> None:
        self._leave()
        await self._chunks.aclose()
