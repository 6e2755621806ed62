"""Translates the messages of one ASGI request for an `Exchange`."""

from collections.abc import Awaitable, Callable, MutableMapping
from time import monotonic
from typing import Any

from sselog.interrupts import reraise_interrupt
from sselog.protocol.http import RawRequest
from sselog.recording.pipeline import Pipeline
from sselog.recording.served import ServedRequest
from sselog.recording.stream import ending_of
from sselog.taps.exchange import Exchange

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

_BODY_KEPT = 32 * 2**20


async def run_recorded(
    app: App, scope: Scope, receive: Receive, send: Send, pipeline: Pipeline, served: ServedRequest
) -> None:
    """Run the app for one request, and record its response if that is a stream."""
    request = _Request(scope)
    exchange = Exchange(pipeline, request.take, served)
    wanted = left = False
    finished: float | None = None
    status = 0

    async def receive_and_note() -> Message:
        nonlocal left
        message = await receive()
        if message["type"] != "http.disconnect":
            request.add(message)
        elif not finished:
            left = True
            exchange.end("left")
        return message

    def note(message: Message) -> None:
        nonlocal wanted, finished, status
        if message["type"] == "http.response.start":
            status = message["status"]
            if not isinstance(message.get("headers", []), list | tuple):
                message["headers"] = list(message["headers"])  # reading would use it up
            if wanted := exchange.response(message["status"], _headers(message)):
                exchange.comes_undecoded()
            if left:
                exchange.end("left")
        elif message["type"] == "http.response.body":
            if wanted and (body := message.get("body")):
                exchange.data(bytes(body))
            if not message.get("more_body"):
                finished = monotonic()

    async def note_and_send(message: Message) -> None:
        try:
            note(message)
        except Exception as error:
            reraise_interrupt(error)
            pipeline.notices.fault(error)
        try:
            await send(message)
        except OSError:  # how newer servers say that the client has gone
            exchange.end("left", at=finished)
            raise

    try:
        await app(scope, receive_and_note, note_and_send)
    except BaseException as error:
        exchange.fail(error, at=finished)
        ending, cause = ending_of(error)
        # A stream has an end of its own, and a background task fails after the answer has gone.
        if ending == "failed" and not wanted and (finished is None or status >= 500):
            pipeline.note_failed_request(served, cause)
        raise
    if status >= 500 and not wanted:
        pipeline.note_failed_request(served, f"HTTP {status}")
    # Only now: `fastapi.sse` sends its last message even if the generator crashed.
    exchange.end("eof" if finished else "broke off", at=finished)


class _Request:
    """Collects the body as the app reads it, until the stream starts."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._headers = scope, _headers(scope)
        self._keeps_body = not self._headers.get("content-type", "").startswith("multipart/")
        has_length = self._headers.get("content-length", "0") != "0"
        self._is_whole = not has_length and "transfer-encoding" not in self._headers
        self._body = bytearray()

    def add(self, message: Message) -> None:
        if self._keeps_body and len(self._body) < _BODY_KEPT:
            self._body += message.get("body", b"")
            self._is_whole = not message.get("more_body")

    def take(self) -> RawRequest:
        scope, headers = self._scope, _headers(self._scope)
        origin = f"{scope.get('scheme', 'http')}://{headers.get('host', '')}"
        url = f"{origin}{scope.get('path')}?{scope.get('query_string', b'').decode('latin-1')}"
        content = bytes(self._body) if self._is_whole else None
        self._keeps_body, self._body = False, bytearray()
        return RawRequest(scope.get("method", ""), url, [*headers.items()], content)


def _headers(message: Message) -> dict[str, str]:
    pairs = message.get("headers", ())
    return {
        bytes(name).decode("latin-1").lower(): bytes(value).decode("latin-1")
        for name, value in pairs
    }
