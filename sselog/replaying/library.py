"""The recordings of a log, handed out by fingerprint and in order."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Iterable
from copy import copy
from itertools import pairwise

from sselog.credentials import Masker
from sselog.errors import DivergenceError, SettingError, SselogError
from sselog.protocol import endpoints
from sselog.protocol.dialects.base import Json, as_count, as_object
from sselog.protocol.fingerprint import fingerprint, fingerprint_of_bytes, parts_of
from sselog.protocol.http import EVENT_STREAM, MAX_RECORDED, Request
from sselog.protocol.left_out import body_credentials
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.recorded import recorded_streams
from sselog.read.requests.find import SentCall
from sselog.read.requests.rebuild import Builder, is_stored
from sselog.replaying.differences import Ignored, Pattern, differences, distance, endpoint_of
from sselog.replaying.recording import Recording


def recordings_in(logs: Logs, filters: Filters) -> list[Recording]:
    """Return the streams that have their requests, oldest first."""
    streams = [each for each in recorded_streams(logs, filters) if each.request.get("url")]
    found = sorted(map(Recording, streams), key=lambda each: each.began)
    # A log with both sides of an exchange has it twice.
    received = {each.fingerprint for each in found if not each.was_served}
    return [each for each in found if not each.was_served or each.fingerprint not in received]


def refusals_in(logs: Logs) -> list[str]:
    """Say, for each call that cannot be replayed, why not."""
    calls = (each for each in recordings_in(logs, Filters()) if not each.was_served)
    refused = (each for each in calls if each.refusal)
    return [f"{each.name} cannot be replayed: {each.refusal}" for each in refused]


class Library:
    """The recordings that a replay can give out, each of them once.

    Threads can share it. With no `logs`, it is empty.
    """

    def __init__(
        self,
        logs: Logs | None,
        filters: Filters,
        speed: float | None,
        ignore: Pattern | Iterable[Pattern] = (),
        *,
        goes_live: bool = False,
    ) -> None:
        if speed is not None and not (isinstance(speed, int | float) and 0 < speed < math.inf):
            raise SettingError(f"bad speed: expected a number above 0, got {speed!r}")
        self.speed, self._logs, self._goes_live = speed, logs, goes_live
        self._ignored = Ignored(ignore)
        self.divergences: list[DivergenceError] = []
        self.live_calls: list[str] = []  # why each was not replayed
        self._recordings = recordings_in(logs, filters) if logs else []
        if logs and not self._recordings:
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
        self._endpoints = {endpoint_of(each.sent) for each in self._recordings}
        self._too_large = {each.fingerprint for each in self._recordings if each.is_too_large}
        self._fingerprints = {each.fingerprint for each in self._recordings}
        self._bodies = self._read_bodies(self._recordings) if self._ignored.patterns else {}
        self._masker, self._lock = Masker(), threading.Lock()

    @property
    def unused(self) -> list[str]:
        return [each.name for each in self._recordings if not each.used]

    def could_hold(self, request: Request) -> bool:
        """Return whether a tap records such a request, or one has gone to the same endpoint."""
        names_model = endpoints.model_of(request.path, request.body)
        return bool(
            request.is_model_call
            or request.is_a_poll
            or request.may_be_billed_unread
            or (request.dialect and names_model)
            or request.asks_to_stream
            or EVENT_STREAM in request.headers.get("accept", "")
            or endpoint_of(request) in self._endpoints
        )

    def take(self, request: Request) -> Recording | None:
        """Return the request's recording, or None if it is to go to its provider.

        Raise `DivergenceError` if it can do neither.
        """
        try:
            return self._recording_for(request)
        except DivergenceError as miss:
            if not (self._goes_live and self.could_hold(request)):
                self.divergences.append(miss)
                raise
            self.live_calls.append(str(miss))
            return None

    def diverge(self, message: str) -> DivergenceError:
        error = DivergenceError(message)
        self.divergences.append(error)
        return error

    def _recording_for(self, request: Request) -> Recording:
        try:
            as_stored, key = self._identify(request)
        except (TypeError, RecursionError):
            message = f"no recording for {request.path}: its body is nested too deep"
            raise DivergenceError(message) from None
        # Only a model's calls are recorded without streaming.
        streamed = request.asks_to_stream or not request.is_model_call
        forms = [streamed]
        if parts_of(request.target, {"stream": True}):
            # Here `stream` counts in the fingerprint, and a server may stream unasked.
            forms.append(not streamed)
        with self._lock:
            recording = self._take_equal(key, forms) or self._take_similar(as_stored, forms)
        if recording is None:
            raise DivergenceError(self._explain(as_stored, key, streamed))
        if not recording.refusal:
            recording.prepare_for(request)
        if recording.refusal:
            raise DivergenceError(f"refusing to replay {recording.name}: {recording.refusal}")
        return recording

    def _identify(self, request: Request) -> tuple[Request, str]:
        """Return the request as a recorder would have seen it, and its fingerprint."""
        key = fingerprint(request.method, request.target, request.body)
        if key not in self._fingerprints:  # by default it was taken with the masks
            request = self._masked(request)
            key = fingerprint(request.method, request.target, request.body)
        if self._too_large and request.content:
            exact = fingerprint_of_bytes(request.method, request.target, request.content)
            key = exact if exact in self._too_large else key
        return request, key

    def _masked(self, request: Request) -> Request:
        self._masker.learn([*request.credentials, *body_credentials(request.body)])
        masked = copy(request)
        masked.body = self._masker.value(request.body)
        return masked

    def _take_equal(self, key: str, forms: list[bool]) -> Recording | None:
        for streamed in forms:
            if waiting := self._waiting.get((key, streamed)):
                waiting[0].used = True
                return waiting.popleft()
        return None

    def _take_similar(self, request: Request, forms: list[bool]) -> Recording | None:
        """Take the oldest recording that differs only in what is ignored."""
        if not self._ignored.patterns:
            return None
        parts = parts_of(request.target, request.body)
        for each in self._recordings:
            if each.used or each.streamed not in forms:
                continue
            if self._ignored.is_all_that_differs(request, parts, each, self._bodies.get(each, {})):
                return self._take_equal(each.fingerprint, [each.streamed])
        return None

    def _explain(self, request: Request, key: str, streamed: bool) -> str:
        """Say why no recording fits a request, and how the nearest one differs from it."""
        opening = f"no recording for {request.method} {request.path}"
        if not self._recordings:
            return opening
        equal = [each for each in self._recordings if each.fingerprint == key]
        if same := [each for each in equal if each.streamed == streamed]:
            return f"{opening}: all {len(same)} of this request are used up, to {same[-1].name}"
        if equal:
            then, now = ("did not ask", "does") if streamed else ("asked", "does not")
            return f"{opening}: {equal[0].name} {then} to stream, and this request {now}"
        parts = parts_of(request.target, request.body)
        nearest = min(self._recordings, key=lambda each: distance(request, parts, each))
        clause = self._why_it_does_not_fit(nearest, request, parts)
        return f"{opening}. The nearest is {nearest.name}, {clause}"

    def _why_it_does_not_fit(
        self, nearest: Recording, request: Request, parts: dict[str, str]
    ) -> str:
        """Return a relative clause, to follow the recording's name."""
        if nearest.request.get("privacy") or not nearest.fingerprint:
            return f"which is refused: {nearest.refusal}"
        if nearest.is_too_large:
            return (
                "whose body was not stored because it takes over "
                f"{MAX_RECORDED >> 20} MiB. Only a request with the very same bytes matches it"
            )
        stored = self._bodies.get(nearest, {})
        if not stored and self._logs and not self._logs.is_piped:  # A pipe has closed by now.
            stored = self._read_bodies([nearest]).get(nearest, {})
        ignored = self._ignored
        if ignored.patterns and ignored.is_all_that_differs(request, parts, nearest, stored):
            return "which is used up" if nearest.used else "which disagrees on whether to stream"
        found = differences(request, parts, nearest, stored, ignored)
        return "which differs in " + "; ".join(found)

    def _read_bodies(self, recordings: list[Recording]) -> dict[Recording, Json]:
        """Return the bodies of their requests, as far as the log has them and is still there."""
        calls = {each: SentCall(each.start, each.request) for each in recordings}
        calls = {each: call for each, call in calls.items() if is_stored(call)}
        if self._logs is None or not calls:
            return {}
        try:
            builder = Builder(self._logs, list(calls.values()))
            return {each: as_object(builder.body_of(call)) for each, call in calls.items()}
        except (SselogError, OSError):
            return {}
