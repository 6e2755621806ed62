"""Taps the sessions of requests, which its plain functions use too.

`send` spans a call with its redirects. Every way of reading goes through urllib3's response, which
is watched by changing its class: methods set on the instance would form a cycle, and so keep a
dropped response's connection open.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import RawRequest
from sselog.taps.patch import Target
from sselog.taps.sending import Body, Sending, UnwatchableError, content_of

CLIENTS = ("Session",)


def targets(requests: Any) -> Iterator[Target]:
    yield requests.Session, "send", _wrap_send
    yield requests.sessions.SessionRedirectMixin, "get_redirect_target", _wrap_redirect_target


def describe(request: Any) -> RawRequest:
    headers = [(_text(name), _text(value)) for name, value in request.headers.items()]
    return RawRequest(request.method, request.url, headers, content_of(request.body))


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _sending_of(request: Any) -> Sending | None:
    """The call that this request is a hop of. A request's copies share its hooks."""
    sending = Sending.current()
    hooks = getattr(sending and sending.request, "hooks", None)
    return sending if hooks is not None and hooks is getattr(request, "hooks", None) else None


def _wrap_send(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def send(session: Any, request: Any, **keywords: Any) -> Any:
        if _sending_of(request) or not hasattr(request, "body"):  # requests refuses the latter
            return original(session, request, **keywords)
        with Sending(session, request) as sending:
            sending.begin(describe)
            response = original(session, request, **keywords)
        sending.answered(response, _watch)
        return response

    return send


def _wrap_redirect_target(original: Callable[..., Any]) -> Callable[..., Any]:
    """The last moment before `send` reads a body that its caller does not stream."""

    @functools.wraps(original)
    def get_redirect_target(session: Any, resp: Any) -> Any:
        target = original(session, resp)
        if not target and _is_urllib3s(resp.raw) and (sending := _sending_of(resp.request)):
            sending.answered(resp, _watch)
        return target

    return get_redirect_target


def _is_urllib3s(raw: object) -> bool:
    """A stand-in, such as vcrpy's, lacks members that watching needs."""
    return issubclass(type(raw), sys.modules["urllib3"].HTTPResponse)


def _watch(response: Any, body: Body) -> None:
    if response._content is not False:  # a hook or a mock has read it
        body.was_read(response._content or b"")
        return
    raw = response.raw
    if not _is_urllib3s(raw):
        body.finish("left")
        raise UnwatchableError(
            f"cannot watch a body that requests streams from a {type(raw).__name__}; "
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
