"""Taps aiohttp's sessions.

`_request` spans a call with its redirects, and the connector is the first to see the finished
request. The response's reader has slots, so it is watched by changing its class.
"""

import functools
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import RawRequest
from sselog.taps.patch import Target
from sselog.taps.sending import Body, Sending, content_of

CLIENTS = ("ClientSession",)


def targets(aiohttp: Any) -> Iterator[Target]:
    yield aiohttp.ClientSession, "_request", _wrap_request
    yield aiohttp.BaseConnector, "connect", _wrap_connect


def describe(request: Any) -> RawRequest:
    value = getattr(request.body, "_value", None)  # None in a multipart body
    content = content_of(request.body if value is None else value)
    headers = [(str(name), value) for name, value in request.headers.items()]
    if request.compress:  # that is done as it is sent, so this content is still plain
        headers = [pair for pair in headers if pair[0].lower() != "content-encoding"]
    return RawRequest(request.method, str(request.url), headers, content)


def note_connecting(request: Any) -> None:
    if (sending := Sending.current()) and sending.request is None:
        sending.request = request
        sending.begin(describe)


def _wrap_connect(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def connect(connector: Any, req: Any, *arguments: Any, **keywords: Any) -> Any:
        note_connecting(req)
        return await original(connector, req, *arguments, **keywords)

    return connect


def _wrap_request(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def request(session: Any, *arguments: Any, **keywords: Any) -> Any:
        with Sending(session) as sending:
            response = await original(session, *arguments, **keywords)
        sending.answered(response, functools.partial(_watch, session, keywords))
        return response

    return request


def _watch(session: Any, options: dict[str, Any], response: Any, body: Body) -> None:
    decompress = options.get("auto_decompress")
    if not (session.auto_decompress if decompress is None else decompress):
        body.comes_undecoded()
    reader = response.content
    if reader.at_eof():  # it is empty, or a middleware has read it
        body.was_read(response._body or b"")
        return
    reader._buffer = _Buffer(reader._buffer, body, reader._cursor - reader._buffer_offset)
    body.leave_with(reader._buffer)
    reader.__class__ = _watched(reader.__class__)
    notify = weakref.WeakMethod(response._notify_content)  # `close` and `release` call it

    def leave() -> None:
        body.finish("left")
        if original := notify():
            original()

    response._notify_content = leave


class _Buffer(deque[bytes]):
    """The reader's buffer, with room for what the reader has no slots for."""

    def __init__(self, chunks: deque[bytes], body: Body, recorded: int) -> None:
        super().__init__(chunks)
        self.body, self.recorded = body, recorded


@functools.cache
def _watched(kind: Any) -> type:
    # The other ways to read are built on these.
    reads = ("read", "readany", "readchunk", "readuntil")
    members = {name: _noting_the_end(getattr(kind, name)) for name in reads}
    members["_read_nowait_chunk"] = _recording(kind._read_nowait_chunk)
    return type(kind.__name__, (kind,), {"__slots__": (), **members})


def _noting_the_end(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def read(reader: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            data = await original(reader, *arguments, **keywords)
        except Exception as error:
            # After any other error, as after a cancellation, the owner can read on.
            if error is reader.exception() or isinstance(error, TimeoutError):
                reader._buffer.body.fail(error)
            raise
        if reader.at_eof():
            reader._buffer.body.finish("eof")
        return data

    return read


def _recording(original: Callable[..., Any]) -> Callable[..., Any]:
    """A chunk is recorded whole once any of it is read, as it is under httpx's `iter_lines`."""

    def read_nowait_chunk(reader: Any, size: int) -> Any:
        buffer, start = reader._buffer, reader._cursor - reader._buffer_offset
        if fresh := buffer[0][buffer.recorded - start :]:
            buffer.recorded += len(fresh)
            buffer.body.feed(bytes(fresh))
        return original(reader, size)

    return read_nowait_chunk
