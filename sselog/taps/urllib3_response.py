"""Watches a response of urllib3, through which requests and botocore read every body.

It is watched by changing its class. Methods set on the instance would form a cycle, and so keep a
dropped response's connection open.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sselog.taps.sending import Body, UnwatchableError


def can_watch(raw: object) -> bool:
    """Return whether this is urllib3's own response, and no stand-in such as vcrpy's."""
    return issubclass(type(raw), sys.modules["urllib3"].HTTPResponse)


def watch(raw: Any, body: Body, library: str) -> None:
    if not can_watch(raw):
        body.finish("left")
        raise UnwatchableError(
            f"cannot watch a body that {library} streams from a {type(raw).__name__}; "
            "such calls are recorded without their answers"
        )
    body.leave_with(raw)
    raw._sselog_body, raw._sselog_reader = body, None
    raw.__class__ = _watched(raw.__class__)


@functools.cache
def _watched(kind: Any) -> type:
    def read(
        raw: Any, amt: Any = None, decode_content: Any = None, *more: Any, **named: Any
    ) -> Any:
        step = functools.partial(kind.read, raw, amt, decode_content, *more, **named)
        return _read_some(raw, step, decode_content, is_all=amt is None or amt < 0)

    def read1(raw: Any, amt: Any = None, decode_content: Any = None) -> Any:
        step = functools.partial(kind.read1, raw, amt, decode_content)
        return _read_some(raw, step, decode_content, is_all=False)

    def read_chunked(raw: Any, amt: Any = None, decode_content: Any = None) -> Iterator[bytes]:
        chunks = kind.read_chunked(raw, amt, decode_content)
        step = functools.partial(next, chunks, None)
        try:
            while (chunk := _record(raw, step, decode_content)) is not None:
                yield chunk
        except GeneratorExit:  # on which urllib3 closes the connection
            raw._sselog_body.finish("left")
            chunks.close()
            raise
        raw._sselog_body.finish("eof")

    def stream(raw: Any, *arguments: Any, **keywords: Any) -> Iterator[bytes]:
        yield from kind.stream(raw, *arguments, **keywords)
        if raw.isclosed():
            raw._sselog_body.finish("eof")

    def close(raw: Any) -> None:
        # From inside a read it decides nothing: the error is yet to reach the reader.
        if raw._sselog_reader != threading.get_ident():
            raw._sselog_body.finish("left")
        kind.close(raw)

    ours = (read, read1, read_chunked, stream, close)
    members = {each.__name__: each for each in ours if hasattr(kind, each.__name__)}
    return type(kind.__name__, (kind,), {"__slots__": (), **members})


def _read_some(raw: Any, read: Callable[[], Any], decode: bool | None, *, is_all: bool) -> Any:
    data = _record(raw, read, raw.decode_content if decode is None else decode)
    may_hold_more = data and not is_all and (raw._decoder or getattr(raw, "_decoded_buffer", None))
    if raw.isclosed() and not raw.length_remaining and not may_hold_more:
        raw._sselog_body.finish("eof")
    return data


def _record(raw: Any, read: Callable[[], Any], decode: bool | None) -> Any:
    body = raw._sselog_body
    raw._sselog_reader = threading.get_ident()
    try:
        data = read()
    except BaseException as error:
        body.fail(error)
        raise
    finally:
        raw._sselog_reader = None
    if data:
        if not decode:
            body.comes_undecoded()
        body.feed(data)
    return data
