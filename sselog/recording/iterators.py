"""The iterators that `rec.stream` returns.

They are classes, not generators: a generator that never started cannot see its own closing,
and an async one is finalised late, in another context.
"""

import weakref
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR, CO_ITERABLE_COROUTINE
from traceback import walk_tb
from typing import Any, Generic, Self, TypeVar

from sselog.interrupts import is_interrupt
from sselog.protocol.summary import Ending
from sselog.recording.pipeline import Pipeline
from sselog.recording.stream import StreamHandle, ending_of

Item = TypeVar("Item")


class _Recorded(Generic[Item]):
    def __init__(self, source: Any, pipeline: Pipeline, sid: str) -> None:
        self._source, self._pipeline, self._sid = source, pipeline, sid
        self._items: Any = None
        self._start(None)

    def _start(self, earlier: StreamHandle | None) -> None:
        self._stream = StreamHandle(self._pipeline, "given", self._sid, earlier)
        self._failed = False
        # Not `__del__`, which would run after every stream and swallow a signal's exception.
        self._leave = weakref.finalize(self, self._stream.finish, "left")
        self._leave.atexit = False
        self._stream.start()

    def _take(self, item: Any) -> None:
        if self._failed:  # the source has recovered from what looked like its end
            self._start(self._stream)
        self._stream.feed_any(item)

    def _finish(self, ending: Ending, cause: str | None = None) -> None:
        self._stream.finish(ending, cause)
        self._leave.detach()

    def _note_error(self, error: BaseException) -> None:
        if _is_timeout(error) and not _has_killed_a_generator(error):
            self._stream.note_timeout(*ending_of(error))
        else:
            self._failed |= self._stream.open
            self._finish(*ending_of(error))


def _is_timeout(error: BaseException) -> bool:
    """Whether it only says that the next item has not come yet."""
    names = [kind.__name__ for kind in type(error).__mro__]
    waiting = any("Timeout" in name or name in ("Empty", "BlockingIOError") for name in names)
    return waiting or is_interrupt(error)


def _has_killed_a_generator(error: BaseException) -> bool:
    """Those that only implement an `await` do not count."""
    return any(
        frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR)
        and not (
            frame.f_code.co_flags & CO_ITERABLE_COROUTINE or frame.f_code.co_name == "__await__"
        )
        for frame, _ in walk_tb(error.__traceback__)
    )


class RecordedIterator(_Recorded[Item], Iterator[Item]):
    """Yields its source's items unchanged, and records them."""

    def __next__(self) -> Item:
        try:
            if self._items is None:
                self._items = iter(self._source)
            item: Any = next(self._items)
        except StopIteration:
            self._finish("eof")
            raise
        except BaseException as error:
            self._note_error(error)
            raise
        if type(item) is bytes and not self._failed:
            self._stream.feed(item)
        else:
            self._take(item)
        return item  # type: ignore[no-any-return]

    def close(self) -> None:
        """Ends the recording, and closes the source if it can be closed."""
        self._leave()
        if close := getattr(self._source, "close", None):
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class RecordedAsyncIterator(_Recorded[Item], AsyncIterator[Item]):
    """The same for an async source."""

    async def __anext__(self) -> Item:
        try:
            if self._items is None:
                self._items = aiter(self._source)
            item: Any = await anext(self._items)
        except StopAsyncIteration:
            self._finish("eof")
            raise
        except BaseException as error:
            self._note_error(error)
            raise
        if type(item) is bytes and not self._failed:
            self._stream.feed(item)
        else:
            self._take(item)
        return item  # type: ignore[no-any-return]

    async def aclose(self) -> None:
        """Ends the recording, and closes the source if it can be closed."""
        self._leave()
        close = getattr(self._source, "aclose", None) or getattr(self._source, "close", None)
        if close and hasattr(closing := close(), "__await__"):
            await closing

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class _RecordedEitherWay(RecordedIterator[Item], RecordedAsyncIterator[Item]):
    pass


def record_items(chunks: Iterable[Item] | AsyncIterable[Item], pipeline: Pipeline, sid: str) -> Any:
    if isinstance(chunks, str | bytes | bytearray):
        chunks = [chunks]  # type: ignore[list-item]
    if not isinstance(chunks, AsyncIterable):
        return RecordedIterator(chunks, pipeline, sid)
    if isinstance(chunks, Iterable):
        return _RecordedEitherWay(chunks, pipeline, sid)
    return RecordedAsyncIterator(chunks, pipeline, sid)
