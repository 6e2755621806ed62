"""One HTTP request and its response, from any library. It alone decides what is recorded.

- A response of type `text/event-stream` is recorded.
- A client's call to a model is recorded from the moment it is sent. With `calls="streams"`, it
  must ask to stream. So is a poll for a background response, and a POST that a provider may bill.
- Any other request of a client's that wants a stream is recorded if it fails or is refused.
- The proxy also records any request that it could not deliver, without its body.
- A request to the proxy of `sselog run` is left to that proxy, if it writes the same log.

It runs on the host's threads, so it only guesses from the raw request. The drain confirms.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module

from sselog.protocol.framings import AWS_DECODER, is_aws_events
from sselog.protocol.hints import HintReader
from sselog.protocol.http import EVENT_STREAM, RawRequest, encoding_of, is_event_stream
from sselog.protocol.summary import Ending
from sselog.recording.pipeline import Pipeline
from sselog.recording.served import ServedRequest
from sselog.recording.stream import StreamHandle, ending_of
from sselog.recording.stream_recorder import Reason
from sselog.sink.inbox import NOTE
from sselog.taps import proxied


class Exchange:
    """One request and its response. Make it when the request is sent, or when it arrives.

    `request` returns what is known of the request so far.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        request: Callable[[], RawRequest],
        served: ServedRequest | None = None,
        read_hints: HintReader | None = None,
    ) -> None:
        self._pipeline, self._request, self._served = pipeline, request, served
        sid = served.own_sid if served else pipeline.current_sid()
        self._stream = StreamHandle(pipeline, "server" if served else "client", sid)
        self._stream.recorder.read_hints = read_hints
        self._status: int | None = None
        self._headers: list[tuple[str, str]] = []
        self._encoding: str | None = None
        self._is_sse = self._is_packed = False
        self._is_waiting = False  # for a served stream's first bytes
        self._is_proxied = bool(proxied.URL and not served) and proxied.is_recorded_there(
            request().url, pipeline.settings.path
        )
        if not (served or self._is_proxied):
            self._start_if_a_call(request())

    def response(self, status: int, headers: Mapping[str, str]) -> bool:
        """Take the response's status and headers, and return whether its body is wanted."""
        self._status = status
        self._is_sse, self._encoding = is_event_stream(headers), encoding_of(headers)
        if self._is_sse or self._stream.open or status >= 300:
            self._headers = [*headers.items()]
        if self._stream.open and is_aws_events(headers):
            with suppress(ImportError):  # the stream's end then says that it could not be read
                import_module(AWS_DECODER)
        if self._served:  # by its first bytes, an endpoint's generator has logged its prompt
            self._is_waiting = self._is_sse
            return self._is_sse
        self._start(answered=True)
        return self._stream.open

    def comes_undecoded(self) -> None:
        """Say that the chunks will be as they were on the wire, and so perhaps compressed."""
        self._is_packed = self._encoding is not None

    def data(self, chunk: bytes) -> None:
        if self._is_waiting:
            self._start(answered=True)
        if self._is_packed:
            self._is_packed = False
            self._pipeline.inbox.put(NOTE, 0, self._stream.recorder.note_encoding, self._encoding)
        self._stream.feed(chunk)

    def end(self, how: Ending, cause: str | None = None, at: float | None = None) -> None:
        """End the response. `at` is when its last byte passed, on the monotonic clock."""
        if self._is_waiting:
            self._start(answered=True)
        self._stream.finish(how, cause, at)

    def fail(
        self, error: BaseException, status: int | None = None, at: float | None = None
    ) -> None:
        """End it on an exception, which may have come in the place of any response."""
        if self._status is None and not self._served:
            self._status = status
            self._start(answered=False)
        self.end(*ending_of(error), at)

    def lose_sight(self, why: str) -> None:
        """Say that sselog itself is about to end it, so that neither side is blamed."""
        self._pipeline.inbox.put(NOTE, 0, self._stream.recorder.note_blind_spot, why)

    def insist(self) -> None:
        """Have a request that is about to fail recorded, even if it is no call and no stream."""
        if not self._is_proxied:
            request = self._request()
            self._start_if_a_stream_was_wanted(request)
            self._stream.start(request._replace(content=None), Reason.WAS_NOT_DELIVERED)

    def _start(self, *, answered: bool) -> None:
        pipeline, stream, request = self._pipeline, self._stream, self._request()
        self._is_waiting = False
        if self._is_proxied:
            return
        if self._served and (bound := pipeline.calls.sid()):
            self._served.note_bound(bound)
            pipeline.inbox.put(NOTE, 0, self._served.adopt_session, bound)
        if self._is_sse:
            stream.start(request)
        elif not answered or (self._status or 0) >= 300:
            self._start_if_a_stream_was_wanted(request)
        if stream.open and self._status is not None:
            pipeline.inbox.put(NOTE, 0, stream.recorder.note_response, self._status, self._headers)
        if request.content and not pipeline.inbox.is_full:
            pipeline.inbox.put(NOTE, len(request.content), self._tell_observers, request, answered)

    def _start_if_a_call(self, request: RawRequest) -> None:
        if self._pipeline.settings.calls == "all" and request.may_be_a_call():
            self._stream.start(request, Reason.MAY_BE_A_CALL)
        elif request.dialect and request.may_ask_to_stream():
            self._stream.start(request, Reason.MAY_ASK_TO_STREAM)

    def _start_if_a_stream_was_wanted(self, request: RawRequest) -> None:
        if request.header("accept") == EVENT_STREAM:
            self._stream.start(request)
        elif request.may_ask_to_stream():
            self._stream.start(request, Reason.MAY_ASK_TO_STREAM)

    def _tell_observers(self, request: RawRequest, answered: bool) -> None:
        for observer in self._pipeline.observers:
            observer.request(self._stream.recorder.sid, request, answered=answered)
