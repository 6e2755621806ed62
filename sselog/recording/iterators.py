"""The iterators that `rec.stream` returns.

They are classes, not generators: a generator that never started cannot see its own closing,
and an async one is finalised late, in another context.
"""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

from sselog.recording.stream import Stream

Item = TypeVar("Item")


class _Passthrough(Generic[Item]):
    def __init__(self, source: Any, stream: Stream) -> None:
        self._source, self._stream = source, stream
        self._items: Any = None

    def __del__(self) -> None:
        self._stream.finish("left")


class RecordedIterator(_Passthrough[Item], Iterator[Item]):
    def __next__(self) -> Item:
        try:
            if self._items is None:
                self._items = iter(self._source)
            item: Any = next(self._items)
        except StopIteration:
            self._stream.finish("eof")
            raise
        except BaseException as error:
            self._stream.fail(error)
            raise
        if type(item) is bytes:
            self._stream.feed(item)
        else:
            self._stream.feed_any(item)
        return item  # type: ignore[no-any-return]

    def close(self) -> None:
        """Ends the recording, and closes the source if it can be closed."""
        self._stream.finish("left")
        if close := getattr(self._source, "close", None):
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class RecordedAsyncIterator(_Passthrough[Item], AsyncIterator[Item]):
    async def __anext__(self) -> Item:
        try:
            if self._items is None:
                self._items = aiter(self._source)
            item: Item = await anext(self._items)
        except StopAsyncIteration:
            self._stream.finish("eof")
            raise
        except BaseException as error:
            self._stream.fail(error)
            raise
        self._stream.feed_any(item)
        return item

    async def aclose(self) -> None:
        """Ends the recording, and closes the source if it can be closed."""
        self._stream.finish("left")
        close = getattr(self._source, "aclose", None) or getattr(self._source, "close", None)
        if close and hasattr(closing := close(), "__await__"):
            await closing

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


class _RecordedEitherWay(RecordedIterator[Item], RecordedAsyncIterator[Item]):
    pass


def record_items(chunks: Iterable[Item] | AsyncIterable[Item], stream: Stream) -> Any:
    if isinstance(chunks, str | bytes | bytearray):
        chunks = [chunks]  # type: ignore[list-item]
    stream.start()
    if not isinstance(chunks, AsyncIterable):
        return RecordedIterator(chunks, stream)
    if isinstance(chunks, Iterable):
        return _RecordedEitherWay(chunks, stream)
    return RecordedAsyncIterator(chunks, stream)
