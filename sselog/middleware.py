"""The ASGI middleware: which session each request belongs to."""

from collections.abc import Callable

from sselog.errors import SettingError
from sselog.events.event import as_id
from sselog.interrupts import reraise_interrupt
from sselog.recorder import Recorder, installed
from sselog.recording import binding
from sselog.recording.served import ServedRequest, serving
from sselog.sink.inbox import NOTE
from sselog.taps.asgi import App, Receive, Scope, Send, run_recorded

_RECORDED = "sselog.recorded"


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
        self._pipeline = recorder._pipeline
        self._session = session
        self._header = session_header.lower().encode() if session_header else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pipeline = self._pipeline
        if scope["type"] != "http" or pipeline.closed or _RECORDED in scope:
            return await self.app(scope, receive, send)
        scope[_RECORDED] = True
        named = self._named_session(scope)
        request, earlier = ServedRequest(pipeline.sequencer.sessions, named), serving.get()
        pipeline.inbox.put(NOTE, 0, request.begin)
        serving.set(request)
        binding.bind(request, pipeline.calls.sid_var, named or ...)
        try:
            return await run_recorded(self.app, scope, receive, send, pipeline, request)
        finally:
            binding.unbind(request)
            serving.set(earlier)
            request.over = True
            scope.pop(_RECORDED, None)
            pipeline.inbox.put(NOTE, 0, request.end)

    def _named_session(self, scope: Scope) -> str | None:
        try:
            if self._session and (sid := self._session(scope)) is not None:
                return as_id(sid)
        except Exception as error:
            reraise_interrupt(error)
            self._pipeline.notices.fault(error)
        for name, value in scope.get("headers", ()):
            if name.lower() == self._header and value:
                return as_id(value.decode("utf-8", "replace"))
        # uvicorn can run a request in a copy of the context of the one before it.
        bound, earlier = self._pipeline.calls.sid_var.get(), serving.get()
        leaked = earlier is not None and any(bound is each for each in earlier.bound)
        return None if leaked else self._pipeline.calls.sid() or None
