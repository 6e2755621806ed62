"""Taps httpx2 and httpx clients, and so the SDKs that are built on them.

The patch sits just below `Client.send`, because the OpenAI SDK reads ordinary responses
differently once `send` itself is wrapped. A transport would see only compressed bytes, and a
response hook would miss failed connections.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from sselog.interrupts import reraise_interrupt
from sselog.protocol.http import RawRequest
from sselog.taps.httpx_response import watch
from sselog.taps.patch import Target
from sselog.taps.sending import Sending

CLIENTS = ("Client", "AsyncClient")


def targets(httpx: Any) -> Iterator[Target]:
    for kind, wrap in ((httpx.Client, _wrap_sync), (httpx.AsyncClient, _wrap_async)):
        yield kind, "_send_handling_auth" if hasattr(kind, "_send_handling_auth") else "send", wrap
    base = httpx.AsyncClient.__base__
    if hasattr(base, "_build_redirect_request"):
        yield base, "_build_redirect_request", _wrap_redirect


def _describe(request: Any) -> RawRequest:
    try:
        content = request.content
    except RuntimeError as error:  # a streamed upload, which only its sender may read
        reraise_interrupt(error)
        content = _form_without_files(request.stream)
    return RawRequest(request.method, str(request.url), [*request.headers.items()], content)


def _form_without_files(stream: Any) -> bytes | None:
    """Return a form's body without its files. One of the other fields names the model."""
    if not hasattr(stream, "boundary"):
        return None
    parts = [
        field.render_headers() + (b"" if hasattr(field, "file") else field.render_data())
        for field in stream.fields
    ]
    boundary: bytes = b"--" + stream.boundary
    return b"".join(b"%s\r\n%s\r\n" % (boundary, part) for part in parts) + boundary + b"--"


def _wrap_sync(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def send(client: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        with Sending(client, request) as sending:
            sending.begin(_describe)
            response = original(client, request, *arguments, **keywords)
        sending.answered(response, functools.partial(watch, is_async=False))
        return response

    return send


def _wrap_async(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    async def send(client: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        with Sending(client, request) as sending:
            sending.begin(_describe)
            response = await original(client, request, *arguments, **keywords)
        sending.answered(response, functools.partial(watch, is_async=True))
        return response

    return send


def _wrap_redirect(original: Callable[..., Any]) -> Callable[..., Any]:
    """Note each redirect's request, so that a tapped transport knows it as the same call."""

    @functools.wraps(original)
    def build_redirect_request(*arguments: Any, **keywords: Any) -> Any:
        request = original(*arguments, **keywords)
        if sending := Sending.current():
            sending.request = request
        return request

    return build_redirect_request
