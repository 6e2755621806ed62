"""Feeds what is relayed to exchanges. No fault in that gets out, so none fails a request."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from sselog.large_json import read_outline
from sselog.protocol.dialects.openai_responses import ENDINGS
from sselog.protocol.http import EVENT_STREAM, RawRequest
from sselog.protocol.summary import Ending
from sselog.taps.exchange import Exchange

MAX_UNANSWERED = 256  # on one WebSocket


class Hooks(NamedTuple):
    open_exchange: Callable[[RawRequest], Exchange]
    on_fault: Callable[[Exception], None]


class Recording:
    """Of one request and its response. The first ending counts."""

    def __init__(self, hooks: Hooks, request: RawRequest) -> None:
        self._on_fault = hooks.on_fault
        self._exchange: Exchange | None = None
        try:
            self._exchange = hooks.open_exchange(request)
        except Exception as error:
            self._on_fault(error)

    def insist(self) -> None:
        self._harmlessly(lambda exchange: exchange.insist())

    def response(self, status: int, headers: Mapping[str, str]) -> None:
        def begin(exchange: Exchange) -> None:
            if exchange.response(status, headers):
                exchange.comes_undecoded()
            else:
                self._exchange = None

        self._harmlessly(begin)

    def data(self, chunk: bytes) -> None:
        self._harmlessly(lambda exchange: exchange.data(chunk))

    def end(self, how: Ending, cause: str | None = None) -> None:
        self._harmlessly(lambda exchange: exchange.end(how, cause))
        self._exchange = None

    def fail(self, error: BaseException) -> None:
        self._harmlessly(lambda exchange: exchange.fail(error))
        self._exchange = None

    def _harmlessly(self, step: Callable[[Exchange], None]) -> None:
        if self._exchange is not None:
            try:
                step(self._exchange)
            except Exception as error:
                self._on_fault(error)


class SocketRecording:
    """Of the Responses API on a WebSocket, as if each `response.create` had been a POST.

    Responses come in the order of their requests, within the lane that `stream_id` names.
    """

    def __init__(self, hooks: Hooks, handshake: RawRequest) -> None:
        self._hooks, self._handshake = hooks, handshake
        self._lanes: dict[str, deque[Recording]] = {}

    def sent(self, message: bytes) -> None:
        kind, lane = _kind_and_lane(message)
        if kind != "response.create":
            return
        recording = Recording(self._hooks, self._handshake._replace(method="POST", content=message))
        recording.response(200, {"content-type": EVENT_STREAM})
        if sum(map(len, self._lanes.values())) < MAX_UNANSWERED:
            self._lanes.setdefault(lane, deque()).append(recording)
        else:
            recording.end("failed", f"not recorded: {MAX_UNANSWERED} requests await their answers")

    def received(self, message: bytes) -> None:
        kind, lane = _kind_and_lane(message)
        if waiting := self._lanes.get(lane):
            name = f"event: {kind}\n".encode() if kind and kind.isprintable() else b""
            waiting[0].data(b"%sdata: %s\n\n" % (name, b"\ndata: ".join(message.splitlines())))
            if kind == "error" or kind in ENDINGS:
                waiting.popleft().end("eof")
            if not waiting:
                del self._lanes[lane]

    def end(self, how: Ending, cause: str | None = None) -> None:
        while self._lanes:
            for recording in self._lanes.popitem()[1]:
                recording.end(how, cause)


def _kind_and_lane(message: bytes) -> tuple[str, str]:
    event = read_outline(message)
    members = event if isinstance(event, dict) else {}
    kind, lane = members.get("type"), members.get("stream_id")
    return kind if isinstance(kind, str) else "", lane if isinstance(lane, str) else ""
