"""A stream stood still for 10 seconds in the middle of its text, or for 30 before its first event.

Other pauses are left alone, because a model is silent while it thinks or writes a tool's arguments.

An event is timed when the program reads it. If the program had stopped reading, the events that
piled up then come all at once. If the provider had stopped, they go on at their usual pace.
"""

from collections.abc import Iterator
from itertools import pairwise

from sselog.findings.finding import Incident
from sselog.findings.traffic import STALL_SECONDS, Request, Traffic
from sselog.format import MAIN
from sselog.read.turns.model import COMPLETE
from sselog.units import format_duration

_SECONDS_BEFORE_THE_START = 30
_EVENTS_FOR_A_PACE = range(5, 51)
_SLOWEST_BURST = 0.002  # seconds for an event

_HEADLINES_AND_ADVICE = {
    "provider": (
        "The provider stalled",
        "Set a read timeout, so that such a call is given up and sent again.",
    ),
    "program": (
        "The program stopped reading a stream",
        "Move slow work out of the loop that reads the stream, and off its event loop. "
        "A gateway that holds events back looks the same.",
    ),
    "unknown": (
        "A stream stalled, at the provider or in the program",
        "Set a read timeout. If that never fires, look for slow work in the loop that reads.",
    ),
}


def find(traffic: Traffic) -> Iterator[Incident]:
    for call in traffic.calls:
        request = call[-1]  # The time of the other attempts counts under retries.
        if seconds := _silence_until_stopped(request):
            yield _incident(request, "provider", seconds, "until the person stopped it")
        if request.stream._is_failed_call:
            continue
        if seconds := _silence_at_the_start(request):
            yield _incident(request, "provider", seconds, "before its first event")
        times = [time for time, _ in request.events]
        for at, ((time, has_text), (resumed, goes_on)) in enumerate(pairwise(request.events), 1):
            if has_text and goes_on and resumed - time >= STALL_SECONDS:
                cause, sign = _whose_pause(times[:at], times[at:])
                yield _incident(request, cause, resumed - time, f"after event {at:,}{sign}")


def _silence_until_stopped(request: Request) -> float | None:
    """Return the seconds for which an answer had stood still when the person stopped it."""
    stream = request.stream
    was_stopped = stream.outcome == "abandoned" and request.turn.outcome == "aborted"
    if not was_stopped or stream.purpose != MAIN:
        return None
    ended = (stream.duration_ms or 0) / 1000
    if stream.streamed and not stream.events:
        return ended if ended >= _SECONDS_BEFORE_THE_START else None
    if not request.events:
        return None
    last, has_text = request.events[-1]
    return ended - last if has_text and ended - last >= STALL_SECONDS else None


def _silence_at_the_start(request: Request) -> float | None:
    stream = request.stream
    seconds = (stream.first_event_ms or 0) / 1000
    is_known_not_to_think = stream.outcome == COMPLETE and not request.tokens("reasoning")
    is_long = stream.streamed and seconds >= _SECONDS_BEFORE_THE_START
    return seconds if is_long and is_known_not_to_think else None


def _whose_pause(before: list[float], after: list[float]) -> tuple[str, str]:
    """Return the cause of a pause and the sign of it, from the events' pace on either side."""
    most = _EVENTS_FOR_A_PACE[-1]
    usual, then = _pace_of(before[-most:]), _pace_of(after[:most])
    if then is not None and then > _SLOWEST_BURST:
        return "provider", ", and then went on event by event"
    if then is not None and usual is not None and usual > 2 * _SLOWEST_BURST:
        return "program", ", and then the waiting events came all at once"
    return "unknown", ""


def _pace_of(times: list[float]) -> float | None:
    if len(times) not in _EVENTS_FOR_A_PACE:
        return None
    return (times[-1] - times[0]) / (len(times) - 1)


def _incident(request: Request, cause: str, seconds: float, where: str) -> Incident:
    headline, advice = _HEADLINES_AND_ADVICE[cause]
    model = request.stream.model or "a model"
    return Incident(
        turn=request.turn,
        cause=cause,
        headline=headline,
        evidence=f"An answer of {model} stood still for {format_duration(seconds)} {where}.",
        advice=advice,
        seconds=seconds,
    )
