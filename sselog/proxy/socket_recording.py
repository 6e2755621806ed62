"""Records the Responses API on a WebSocket, as if each `response.create` had been a POST.

Responses come in the order of their requests, within the lane that `stream_id` names. A client can
also steer a running response with more input. The server then puts that input before the next
request that goes on from the response, and makes that request itself unless it waits for a tool.
The recorded request has the input in the same place.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from sselog.large_json import read_json, read_outline, write_json
from sselog.protocol.dialects.base import Json, as_object, as_objects, as_text
from sselog.protocol.dialects.openai_responses import ENDINGS, STEER_FAILED
from sselog.protocol.http import EVENT_STREAM, RawRequest
from sselog.protocol.summary import Ending
from sselog.proxy.recording import Hooks, Recording

MAX_UNANSWERED = 256  # on one WebSocket, and as many steering messages and idle lanes

_PARENT = "previous_response_id"


class _Unanswered(NamedTuple):
    recording: Recording
    settings: Json  # its request, without the input


class SocketRecording:
    """Records the calls on one WebSocket. No fault gets out, so none closes the socket."""

    def __init__(self, hooks: Hooks, handshake: RawRequest) -> None:
        self._hooks, self._handshake = hooks, handshake
        self._lanes: dict[str, deque[_Unanswered]] = {}
        self._last_settings: dict[str, Json] = {}  # of each lane's latest finished response
        self._steers: deque[Json] = deque(maxlen=MAX_UNANSWERED)  # that no response has yet

    def sent(self, message: bytes) -> None:
        self._harmlessly(self._take_request, message)

    def received(self, message: bytes) -> None:
        self._harmlessly(self._take_event, message)

    def end(self, how: Ending, cause: str | None = None) -> None:
        while self._lanes:
            for each in self._lanes.popitem()[1]:
                each.recording.end(how, cause)

    def _harmlessly(self, take: Callable[[bytes, Json], None], message: bytes) -> None:
        try:
            take(message, as_object(read_outline(message)))
        except Exception as error:
            self._hooks.on_fault(error)

    def _take_request(self, message: bytes, request: Json) -> None:
        if request.get("type") == "response.steer":
            self._steers.append(request)
        if request.get("type") != "response.create":
            return
        if steered := self._take_steers(request.get(_PARENT)):
            whole = as_object(read_json(message))
            message = write_json(whole | {"input": steered + _as_items(whole.get("input"))})
        begun = self._begin(message, request)
        if sum(map(len, self._lanes.values())) < MAX_UNANSWERED:
            self._lanes.setdefault(as_text(request.get("stream_id")), deque()).append(begun)
        else:
            why = f"not recorded: {MAX_UNANSWERED} requests await their answers"
            begun.recording.end("failed", why)

    def _take_event(self, message: bytes, event: Json) -> None:
        kind, lane = as_text(event.get("type")), as_text(event.get("stream_id"))
        if kind == STEER_FAILED:
            self._forget_steer(as_object(event.get("steer")))
        elif kind == "response.created":
            self._begin_if_unasked(lane, as_object(event.get("response")))
        waiting = self._lanes.get(lane)
        if not waiting:
            return
        name = f"event: {kind}\n".encode() if kind and kind.isprintable() else b""
        waiting[0].recording.data(
            b"%sdata: %s\n\n" % (name, b"\ndata: ".join(message.splitlines()))
        )
        if kind == "error" or kind in ENDINGS:
            self._finish(lane, as_object(event.get("response")))

    def _finish(self, lane: str, response: Json) -> None:
        answered = self._lanes[lane].popleft()
        answered.recording.end("eof")
        if not self._lanes[lane]:
            del self._lanes[lane]
        self._last_settings.pop(lane, None)
        self._last_settings[lane] = answered.settings | {_PARENT: response.get("id")}
        if len(self._last_settings) > MAX_UNANSWERED:
            del self._last_settings[next(iter(self._last_settings))]

    def _begin_if_unasked(self, lane: str, response: Json) -> None:
        """Record a response that the server makes by itself, ahead of any waiting request."""
        settings = self._last_settings.get(lane, {"model": response.get("model")})
        parent = response.get(_PARENT, settings.get(_PARENT))
        steered = self._take_steers(parent)
        if steered or lane not in self._lanes:
            request = settings | {_PARENT: parent, "input": steered}
            begun = self._begin(write_json(request), request)
            self._lanes.setdefault(lane, deque()).appendleft(begun)

    def _begin(self, message: bytes, request: Json) -> _Unanswered:
        recording = Recording(self._hooks, self._handshake._replace(method="POST", content=message))
        recording.response(200, {"content-type": EVENT_STREAM})
        return _Unanswered(recording, {k: v for k, v in request.items() if k != "input"})

    def _take_steers(self, parent: Any) -> list[Json]:
        """Return the input that was queued for the successor of this response."""
        queued = [each for each in self._steers if parent and each.get(_PARENT) == parent]
        for each in queued:
            self._steers.remove(each)
        return [item for each in queued for item in _as_items(each.get("input"))]

    def _forget_steer(self, failed: Json) -> None:
        """Drop a steering message that was turned down. The event may spell it out differently."""
        alike = [each for each in self._steers if each.get(_PARENT) == failed.get(_PARENT)]
        same = [each for each in alike if each.get("input") == failed.get("input")]
        if alike:
            self._steers.remove((same or alike)[-1])


def _as_items(given: Any) -> list[Json]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else as_objects(given)
