"""Taps botocore, and so boto3. Only the calls to Bedrock's models are recorded."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from sselog.protocol.http import RawRequest
from sselog.taps import urllib3_response
from sselog.taps.patch import Target
from sselog.taps.sending import Body, Sending, content_of, text_of

CLIENTS = ("URLLib3Session",)


def targets(httpsession: Any) -> Iterator[Target]:
    yield httpsession.URLLib3Session, "send", _wrap_send


def _describe(request: Any) -> RawRequest:
    headers = [(text_of(name), text_of(value)) for name, value in request.headers.items()]
    # An upload to S3 has no use here, and can be huge.
    content = content_of(request.body) if request.method == "POST" else None
    return RawRequest(request.method, request.url, headers, content)


def _wrap_send(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def send(session: Any, request: Any) -> Any:
        with Sending(session, request) as sending:
            sending.begin(_describe)
            response = original(session, request)
        sending.answered(response, _watch)
        return response

    return send


def _watch(response: Any, body: Body) -> None:
    if response._content is None:
        urllib3_response.watch(response.raw, body, "botocore")
    else:  # `send` reads every body that its caller does not stream
        body.comes_undecoded()
        body.was_read(response._content)
