"""Decides whether one HTTP exchange is a stream, and starts its recording if so.

A request to a known endpoint that asks to stream is recorded from the moment it is sent. Any
other is recorded only if its response is `text/event-stream`, or if it asked to stream and failed.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from sselog.protocol.http import EVENT_STREAM, Request, is_event_stream
from sselog.protocol.requests import dialect_of
from sselog.recording.core import Core
from sselog.recording.stream import Stream
from sselog.taps.httpx_response import watch


class Exchange:
    """No method raises."""

    def __init__(self, cores: Iterable[Core], request: Any) -> None:
        self._cores, self._sent = list(cores), request
        self._streams: list[Stream] = []
        self._started = False
        self._safely(self._begin)

    def failed(self, error: BaseException) -> None:
        self._safely(self._fail, error)

    def answered(self, response: Any, *, is_async: bool) -> None:
        self._safely(self._answer, response, is_async)

    def _safely(self, step: Callable[..., None], *arguments: Any) -> None:
        try:
            if self._cores:
                step(*arguments)
        except Exception as error:
            self._cores[0].ledger.note_error(error)

    @cached_property
    def _content(self) -> bytes:
        return _content_of(self._sent) or b""

    @cached_property
    def _request(self) -> Request:
        sent = self._sent
        return Request(sent.method, str(sent.url), sent.headers.items(), _content_of(sent))

    def _asks_to_stream(self) -> bool:
        query = self._sent.url.query
        mentions = b'"stream"' in self._content or b"alt=sse" in query or b"stream=true" in query
        return mentions and self._request.asks_to_stream

    def _wanted_a_stream(self) -> bool:
        return self._sent.headers.get("accept") == EVENT_STREAM or self._asks_to_stream()

    def _begin(self) -> None:
        self._streams = [Stream(core, "client", core.current_sid()) for core in self._cores]
        if self._asks_to_stream() and self._request.dialect:
            self._start()
        for core in self._cores:
            if core.shapes and (dialect := dialect_of(self._sent.url.path)):
                core.shapes.offer(str(self._sent.url), dialect, self._content)

    def _start(self) -> None:
        if not self._started:
            self._started = True
            for stream in self._streams:
                stream.start(self._request)

    def _fail(self, error: BaseException) -> None:
        if self._wanted_a_stream():
            self._start()
            status = getattr(getattr(error, "response", None), "status_code", None)
            for stream in self._streams:
                stream.summary.status = status if isinstance(status, int) else None
                stream.fail(error)

    def _answer(self, response: Any, is_async: bool) -> None:
        is_sse = is_event_stream(response.headers)
        refused = response.status_code >= 300
        if self._started or is_sse or (refused and self._wanted_a_stream()):
            self._start()
            for stream in self._streams:
                stream.summary.status = response.status_code
            watch(response, self._streams, is_async=is_async, is_error=refused and not is_sse)
        for core in self._cores:  # only now is it known that the request reached the other side
            core.receipts.note_request(core.current_sid(), self._content)


def _content_of(request: Any) -> bytes | None:
    try:
        return request.content  # type: ignore[no-any-return]
    except RuntimeError:  # a streamed upload, which only its sender may read
        return None
