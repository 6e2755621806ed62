"""Watches one response's decoded bytes as its owner reads them.

The reading and closing methods are overridden on the instance until the stream ends. httpx
closes a response before an error or the end of the body reaches its reader, so a close from
inside a read decides nothing.
"""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from sselog.protocol.summary import Ending
from sselog.taps.sending import Body


def watch(response: Any, body: Body, *, is_async: bool) -> None:
    if response.is_closed or response.is_stream_consumed:  # a hook or a mock has read it
        body.was_read(getattr(response, "_content", b""))
    else:
        _Watcher(response, body, is_async).take_over()


class _Watcher:
    def __init__(self, response: Any, body: Body, is_async: bool) -> None:
        self.reader: object = None  # the thread or task that is inside a read
        self.feed = body.feed
        self._response, self._body = response, body
        self._is_async = is_async
        self._replaced: dict[str, Any] = {}
        self._owner: object = None

    def take_over(self) -> None:
        prefix = "a" if self._is_async else ""
        self._replace(f"{prefix}iter_bytes", self._reading, False)
        self._replace(f"{prefix}iter_raw", self._reading, True)
        self._replace(f"{prefix}close", self._closing)
        self._body.leave_with(self._response)

    def claim(self, iterator: object) -> bool:
        """Only the first iterator to be read gets the body; any other gets httpx's error."""
        if self._owner is None:
            self._owner = id(iterator)
            self._body.leave_with(iterator)
        return self._owner == id(iterator)

    def finish(self, ending: Ending) -> None:
        self._body.finish(ending)
        self._restore()

    def fail(self, error: BaseException) -> None:
        self._body.fail(error)
        self._restore()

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

    def _reading(self, original: Callable[[], Any], raw: bool) -> Any:
        if self._owner:
            return original()
        if raw:
            self._body.comes_undecoded()
        return _AsyncChunks(original(), self) if self._is_async else _Chunks(original(), self)

    def _closing(self, original: Callable[[], Any]) -> Any:
        if self.reader is None or self.reader != (
            _task() if self._is_async else threading.get_ident()
        ):
            self.finish("left")
        return original()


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
