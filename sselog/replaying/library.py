"""The recordings of a log, handed out by fingerprint and in order."""

import math
import os.path
import threading
from collections import defaultdict, deque
from copy import copy
from itertools import pairwise
from typing import Any

from sselog.credentials import Masker
from sselog.errors import DivergenceError, SettingError, SselogError
from sselog.large_json import json_pieces
from sselog.protocol import endpoints, requests
from sselog.protocol.dialects.base import Json, as_count, as_object, as_objects, as_text
from sselog.protocol.fingerprint import fingerprint, fingerprint_of_bytes, parts_of
from sselog.protocol.http import EVENT_STREAM, MAX_RECORDED, Request
from sselog.protocol.left_out import body_credentials, without_body_credentials
from sselog.protocol.markers import without_ids
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.recorded import recorded_streams
from sselog.read.requests.find import SentCall
from sselog.read.requests.rebuild import rebuild
from sselog.replaying.recording import Recording

_SHOWN = 60


class Library:
    """Each recording is given out once. Threads can share it."""

    def __init__(self, logs: Logs, filters: Filters, speed: float | None) -> None:
        if speed is not None and not (isinstance(speed, int | float) and 0 < speed < math.inf):
            raise SettingError(f"bad speed: expected a number above 0, got {speed!r}")
        self.speed, self._logs = speed, logs
        self.divergences: list[DivergenceError] = []
        streams = [each for each in recorded_streams(logs, filters) if each.request.get("url")]
        found = sorted(map(Recording, streams), key=lambda each: each.began)
        # A log with both sides of an exchange has it twice.
        received = {each.fingerprint for each in found if each.request.get("direction") != "served"}
        self._recordings = [
            each
            for each in found
            if each.request.get("direction") != "served" or each.fingerprint not in received
        ]
        if not self._recordings:
            raise SselogError(
                "nothing to replay: no stream there has its request. Record with a tap, in the "
                "default envelope."
            )
        self._waiting: dict[tuple[str, bool], deque[Recording]] = defaultdict(deque)
        for recording in self._recordings:
            self._waiting[recording.fingerprint, recording.streamed].append(recording)
        for equal in self._waiting.values():
            for earlier, later in pairwise(equal):
                earlier.is_retried = (as_count(later.request.get("attempt")) or 1) > 1
        self._endpoints = {_endpoint_of(_sent(each)) for each in self._recordings}
        self._too_large = {each.fingerprint for each in self._recordings if each.is_too_large}
        self._fingerprints = {each.fingerprint for each in self._recordings}
        self._masker, self._lock = Masker(), threading.Lock()

    @property
    def unused(self) -> list[str]:
        return [each.name for each in self._recordings if not each.used]

    def could_hold(self, request: Request) -> bool:
        """Whether it goes to a model, wants a stream, or goes where a recorded request went."""
        names_model = not request.is_whole or endpoints.model_of(request.path, request.body)
        return bool(
            request.is_model_call
            or (request.dialect and names_model)
            or request.asks_to_stream
            or EVENT_STREAM in request.headers.get("accept", "")
            or _endpoint_of(request) in self._endpoints
        )

    def take(self, request: Request) -> Recording:
        try:
            key = fingerprint(request.method, request.target, request.body)
            if key not in self._fingerprints:  # by default it was taken with the masks
                request = self._masked(request)
                key = fingerprint(request.method, request.target, request.body)
        except (TypeError, RecursionError):
            raise self.diverge(
                f"no recording for {request.path}: its body is nested too deep"
            ) from None
        if self._too_large and request.content:
            exact = fingerprint_of_bytes(request.method, request.target, request.content)
            key = exact if exact in self._too_large else key
        # Only a model's calls are recorded without streaming.
        streamed = request.asks_to_stream or not request.is_model_call
        with self._lock:
            waiting = self._waiting.get((key, streamed))
            if not waiting and parts_of(request.target, {"stream": True}):
                # Here `stream` counts in the fingerprint, and a server may stream unasked.
                waiting = self._waiting.get((key, not streamed))
            recording = waiting.popleft() if waiting else None
        if recording is None:
            raise self.diverge(self._explain(request, key, streamed))
        recording.used = True
        if recording.refusal:
            raise self.diverge(f"refusing to replay {recording.name}: {recording.refusal}")
        return recording

    def diverge(self, message: str) -> DivergenceError:
        self.divergences.append(error := DivergenceError(message))
        return error

    def _masked(self, request: Request) -> Request:
        self._masker.learn([*request.credentials, *body_credentials(request.body)])
        masked = copy(request)
        masked.body = self._masker.value(request.body)
        return masked

    def _explain(self, request: Request, key: str, streamed: bool) -> str:
        opening = f"no recording for {request.method} {request.path}"
        if not any(each.fingerprint or each.refusal for each in self._recordings):
            return f"{opening}: the recorded requests' bodies could not be read"
        equal = [each for each in self._recordings if each.fingerprint == key]
        if same := [each for each in equal if each.streamed == streamed]:
            return f"{opening}: all {len(same)} of this request are used up, to {same[-1].name}"
        if equal:
            then, now = ("did not ask", "does") if streamed else ("asked", "does not")
            return f"{opening}: {equal[0].name} {then} to stream, and this request {now}"
        parts = parts_of(request.target, request.body)
        nearest = min(self._recordings, key=lambda each: _distance(request, parts, each))
        opening += f". The nearest is {nearest.name}"
        if nearest.request.get("privacy"):
            return f"{opening}, which is refused: {nearest.refusal}"
        if nearest.is_too_large:
            return (
                f"{opening}, whose body was not stored because it takes over "
                f"{MAX_RECORDED >> 20} MiB. Only a request with the very same bytes matches it"
            )
        found = _differences(request, parts, nearest, self._stored_body(nearest))
        return f"{opening}, which differs in " + "; ".join(found)

    def _stored_body(self, recording: Recording) -> Json:
        """Read only when it is needed. Empty if it was not stored, or the log has gone since."""
        if self._logs.is_piped:
            return {}
        try:
            return as_object(rebuild(self._logs, SentCall(recording.start, recording.request)).body)
        except (SselogError, OSError):
            return {}


def _sent(recording: Recording) -> Request:
    return Request(as_text(recording.request.get("method")), recording.request["url"], (), b"")


def _endpoint_of(request: Request) -> str:
    return f"{request.method} {endpoints.endpoint_of(request.path)}"


def _endpoints(request: Request, recording: Recording) -> tuple[str, str]:
    return _endpoint_of(_sent(recording)), _endpoint_of(request)


def _changed(parts: dict[str, str], recording: Recording) -> list[str]:
    recorded = as_object(recording.request.get("parts"))
    return sorted(
        key for key in parts.keys() | recorded.keys() if parts.get(key) != recorded.get(key)
    )


def _messages(request: Request, recording: Recording) -> tuple[str, str]:
    """The recorded messages, and those of the request that correspond to them."""
    sent = requests.messages_of(request.body)
    sent = sent if "params" in recording.request else requests.new_messages(sent)
    return _text(as_objects(recording.request.get("messages"))), _text(sent)


def _distance(request: Request, parts: dict[str, str], recording: Recording) -> tuple[Any, ...]:
    then, now = _messages(request, recording)
    alike = _shared_start(then, now) + _shared_start(then[::-1], now[::-1])
    other_endpoint = len(set(_endpoints(request, recording))) > 1
    return other_endpoint, then != now, len(_changed(parts, recording)), recording.used, -alike


def _differences(
    request: Request, parts: dict[str, str], recording: Recording, stored: Json
) -> list[str]:
    recorded, found = recording.request, []
    if len(set(endpoints := _endpoints(request, recording))) > 1:
        found.append(f"the endpoint: {_contrast(*endpoints)}")
    known = {"model": recorded.get("model"), **as_object(recorded.get("params")), **stored}
    sent = as_object(without_body_credentials(request.body))
    for key in _changed(parts, recording):
        then, now = _messages(request, recording)
        if key not in as_object(recorded.get("parts")) or key not in parts:
            found.append(f"{key}, which is {'new' if key in parts else 'missing'}")
        elif key in known:
            then, now = _text(known[key]), _text(sent.get(key))
            found.append(f"{key}: {_contrast(then, now) if then != now else 'a credential'}")
        elif key not in requests.MESSAGE_KEYS or recorded.get("messages") is None:
            found.append(key)
        elif then != now:
            found.append(f"{key}: {_contrast(then, now)}")
        else:
            found.append(f"{key}, before the newest ones, which are all that the log has")
    return found or ["its path or query, which the log does not keep whole"]


def _text(value: Any) -> str:
    return without_ids(b"".join(json_pieces(value, sort_keys=True))).decode()


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - these are not paths


def _contrast(then: str, now: str) -> str:
    start = max(_shared_start(then, now) - _SHOWN // 2, 0)
    then, now = (
        "…" * bool(start) + text[start : start + _SHOWN] + "…" * (len(text) > start + _SHOWN)
        for text in (then, now)
    )
    return f"recorded {then}, now {now}"
