"""Taps the sessions of requests, which its plain functions use too.

`send` spans a call with its redirects.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import RawRequest
from sselog.taps import urllib3_response
from sselog.taps.patch import Target
from sselog.taps.sending import Body, Sending, content_of, text_of

CLIENTS = ("Session",)


def targets(requests: Any) -> Iterator[Target]:
    yield requests.Session, "send", _wrap_send
    yield requests.sessions.SessionRedirectMixin, "get_redirect_target", _wrap_redirect_target


def describe(request: Any) -> RawRequest:
    headers = [(text_of(name), text_of(value)) for name, value in request.headers.items()]
    return RawRequest(request.method, request.url, headers, content_of(request.body))


def _sending_of(request: Any) -> Sending | None:
    """Return the call that this request is a hop of. A request's copies share its hooks."""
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
    """Catch the last moment before `send` reads a body that its caller does not stream."""

    @functools.wraps(original)
    def get_redirect_target(session: Any, resp: Any) -> Any:
        target = original(session, resp)
        if target or not urllib3_response.can_watch(resp.raw):
            return target
        if sending := _sending_of(resp.request):
            sending.answered(resp, _watch)
        return target

    return get_redirect_target


def _watch(response: Any, body: Body) -> None:
    if response._content is False:
        urllib3_response.watch(response.raw, body, "requests")
    else:  # a hook or a mock has read it
        body.was_read(response._content or b"")
