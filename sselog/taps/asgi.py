"""Records the event streams that an ASGI app serves."""

from collections.abc import Awaitable, Callable, MutableMapping
from time import monotonic
from typing import Any

from sselog.errors import SettingError
from sselog.processors.selection import as_id
from sselog.protocol.http import Request, is_compressed, is_event_stream
from sselog.recorder import Recorder, installed
from sselog.recording import binding
from sselog.recording.core import Core
from sselog.recording.prompts import ServedRequest, serving
from sselog.recording.stream import Stream
from sselog.recording.summary import Ending

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

_RECORDED = "sselog.recorded"
_BODY_KEPT = 32 * 2**20


class ASGIMiddleware:
    """Records every `text/event-stream` response. Other responses pass untouched.

    A stream's session is the first of: the one that its endpoint enters or logs a user message
    in; ``session(scope)``; the `session_header` of the request; a new one for that request.
    """

    def __init__(
        self,
        app: App,
        recorder: Recorder | None = None,
        *,
        session: Callable[[Scope], object] | None = None,
        session_header: str | None = None,
    ) -> None:
        recorder = recorder or installed()
        if recorder is None:
            raise SettingError("ASGIMiddleware needs recorder=, or sselog.install() before it")
        self.app = app
        self._core = recorder._core
        self._session = session
        self._header = session_header.lower().encode() if session_header else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        core = self._core
        if scope["type"] != "http" or core.closed or _RECORDED in scope:
            return await self.app(scope, receive, send)
        scope[_RECORDED] = True
        named = self._named_session(scope)
        request = ServedRequest(core.ledger, named)
        earlier = serving.get()
        serving.set(request)
        binding.bind(request, core.reader.sid_var, named or ...)
        response = _Response(core, request, scope, receive, send)
        try:
            await self.app(scope, response.receive, response.send)
        except BaseException as error:
            response.end("failed" if isinstance(error, Exception) else "left", error)
            raise
        else:
            # Only now: `fastapi.sse` sends its last message even if the generator crashed.
            response.end("eof" if response.finished else "broke off")
        finally:
            binding.unbind(request)
            serving.set(earlier)
            request.over = True
            scope.pop(_RECORDED, None)
            for sid in filter(core.ledger.peek, request.ends):
                core.end_session(sid)
        return None

    def _named_session(self, scope: Scope) -> str | None:
        try:
            if self._session and (sid := self._session(scope)) is not None:
                return as_id(sid)
        except Exception as error:
            self._core.ledger.note_error(error)
        for name, value in scope.get("headers", ()):
            if name.lower() == self._header and value:
                return as_id(value.decode("utf-8", "replace"))
        # uvicorn can run a request in a copy of the context of the one before it.
        bound, earlier = self._core.reader.sid_var.get(), serving.get()
        leaked = earlier is not None and any(bound is each for each in earlier.bound)
        return None if leaked else self._core.reader.sid()


class _Response:
    def __init__(
        self,
        core: Core,
        request: ServedRequest,
        scope: Scope,
        receive: Receive,
        send: Send,
    ) -> None:
        self.finished = False
        self._core, self._request, self._scope = core, request, scope
        self._receive, self._send = receive, send
        self._stream = Stream(core, "server", request.sid)
        self._is_sse = self._started = self._left = self._compressed = False
        headers = _headers(scope)
        self._keeps_body = not headers.get("content-type", "").startswith("multipart/")
        self._has_whole_body = (
            headers.get("content-length", "0") == "0" and "transfer-encoding" not in headers
        )
        self._body = bytearray()

    async def receive(self) -> Message:
        message = await self._receive()
        if message["type"] == "http.disconnect" and not self.finished:
            self._left = True
            self.end("left")
        elif self._keeps_body and not self._started and len(self._body) < _BODY_KEPT:
            self._body += message.get("body", b"")
            self._has_whole_body = not message.get("more_body")
        return message

    async def send(self, message: Message) -> None:
        try:
            self._observe(message)
        except Exception as error:
            self._core.ledger.note_error(error)
        try:
            await self._send(message)
        except OSError:  # how newer servers say that the client has gone
            self.end("left")
            raise

    def end(self, ending: Ending, error: BaseException | None = None) -> None:
        if self._is_sse:
            self._start()
            self._stream.finish(ending, error)

    def _observe(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            if not isinstance(message.get("headers", []), list | tuple):
                message["headers"] = list(message["headers"])  # reading would use it up
            headers = _headers(message)
            self._is_sse = is_event_stream(headers)
            self._compressed = is_compressed(headers)
            self._stream.summary.status = message["status"]
            if self._left:
                self.end("left")
        elif message["type"] == "http.response.body" and self._is_sse:
            # Not before the first bytes: an endpoint's generator has logged its prompt by then.
            if body := message.get("body"):
                self._start()
                self._stream.feed(b"" if self._compressed else bytes(body))
            if not message.get("more_body"):
                self.finished, self._stream.summary.last_byte = True, monotonic()

    def _start(self) -> None:
        if self._started:
            return
        self._started = True
        bound = self._core.reader.sid()  # an async endpoint may have bound it by itself
        if bound and self._request.sid == self._request.own_sid != bound:
            self._request.enter_session(bound)
        scope, headers = self._scope, _headers(self._scope)
        query = scope.get("query_string", b"").decode("latin-1")
        url = (
            f"{scope.get('scheme', 'http')}://{headers.get('host', '')}{scope.get('path')}?{query}"
        )
        content = bytes(self._body) if self._has_whole_body else None
        request = Request(scope.get("method", ""), url, headers.items(), content)
        self._stream.start(request)
        if self._core.shapes and request.dialect and content:
            self._core.shapes.offer(url, request.dialect, content)
        self._body.clear()
        if self._compressed:
            self._stream.note_unreadable("it is compressed; put the middleware inside that step")


def _headers(message: Message) -> dict[str, str]:
    pairs = message.get("headers", ())
    return {
        bytes(name).decode("latin-1").lower(): bytes(value).decode("latin-1")
        for name, value in pairs
    }
