"""A response's headers said that nine tenths of a rate limit or more were used.

The sessions that used it are those with calls to the same host within the limit's period. Their
shares go by tokens, or by requests, and leave out whatever else the account was used for.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sselog.findings.finding import Incident
from sselog.findings.rate_limits import LimitState, limits_in
from sselog.findings.traffic import Request, Traffic
from sselog.units import format_duration

_NEAR = 0.9
_MOST_SESSIONS = 3


def find(traffic: Traffic) -> Iterator[Incident]:
    near: defaultdict[str, list[tuple[Request, LimitState]]] = defaultdict(list)
    for request in traffic.requests:
        for limit_state in limits_in(request.headers, request.stream.time):
            if limit_state.used >= _NEAR:
                near[limit_state.name].append((request, limit_state))
    for name, limit_states in near.items():
        at_peak, peak = max(reversed(limit_states), key=lambda each: each[1].used)
        evidence = _state_of(at_peak, peak) + _users_of(at_peak, peak, traffic)
        state = "reached" if peak.used >= 1 else "nearly reached"
        for request, limit_state in limit_states:
            yield Incident(
                turn=request.turn,
                cause=name,
                headline=f"The rate limit on {name} was {state}",
                evidence=evidence,
                advice="Spread the work out, trim the largest sessions, or ask for a higher limit.",
                weight=limit_state.used + (request is at_peak),
            )


def _state_of(request: Request, limit_state: LimitState) -> str:
    of_what = f" of {limit_state.limit:,.0f}" if limit_state.limit else ""
    state = f"It was at {limit_state.used:.0%}{of_what}"
    if limit_state.resets is None:
        return f"{state}."
    wait = format_duration(max(0.0, (limit_state.resets - request.stream.time).total_seconds()))
    return (
        f"{state}, to reset {wait} later, at {limit_state.resets.astimezone():%Y-%m-%d %H:%M:%S}."
    )


def _users_of(at_peak: Request, limit_state: LimitState, traffic: Traffic) -> str:
    since, until = limit_state.counts_since(at_peak.stream.time), at_peak.stream.time
    used = Counter[str]()
    for request in traffic.requests:
        if since <= request.stream.time <= until and _host_of(request) == _host_of(at_peak):
            used[request.turn.sid] += _use_by(request, limit_state.name)
    if not used.total():
        return ""
    shares = [f"{sid} {n / used.total():.0%}" for sid, n in used.most_common(_MOST_SESSIONS) if n]
    return f" Estimated shares of the selected sessions: {', '.join(shares)}."


def _use_by(request: Request, limit: str) -> int:
    if "requests" in limit:
        return 1
    read = request.tokens("cache_read") if "input" in limit else 0  # Anthropic leaves these out.
    inputs = 0 if "output" in limit else max(0, request.tokens("input") - read)
    return inputs + (0 if "input" in limit else request.tokens("output"))


def _host_of(request: Request) -> list[str]:
    return (request.stream.url or "").split("/")[2:3]
