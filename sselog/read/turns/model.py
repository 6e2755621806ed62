"""The summaries that readers give: of a stream, and of a turn."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from sselog.protocol.dialects.base import Json, Usage
from sselog.read.record import utc_text
from sselog.read.turns.cost import cost_of

COMPLETE = "complete"
UNFINISHED = "unfinished"
TOKEN_KEYS = tuple(Usage.__annotations__)

N = TypeVar("N", int, float)


class Charge(NamedTuple):
    """Tokens that one request used."""

    model: str | None
    url: str | None
    time: datetime
    usage: Usage


@dataclass(kw_only=True)
class Stream:
    """One tapped stream. If it has no `sselog.stream_end`, the figures come from its events."""

    time: datetime
    id: str | None = None
    direction: str | None = None
    url: str | None = None
    model: str | None = None
    dialect: str | None = None
    attempt: int = 1
    outcome: str = UNFINISHED
    status: int | None = None
    error: str | None = None
    stop_reason: str | None = None
    events: int | None = None
    bytes: int | None = None
    truncated: bool = False
    first_event_ms: float | None = None
    first_token_ms: float | None = None
    max_gap_ms: float | None = None
    duration_ms: float | None = None
    usage: Usage | None = None

    @property
    def cost(self) -> float | None:
        return cost_of(self.model, self.url, self.time, self.usage) if self.usage else None


@dataclass(kw_only=True)
class Turn:
    """A prompt and all that followed from it. What the log does not tell is None."""

    time: datetime
    sid: str
    run: str | None
    turn_id: str
    user_msg_hash: str | None
    pid: int | None
    cwd: str | None
    ver: str | None
    prompt: str | None
    model: str | None
    outcome: str
    error: str | None
    stop_reason: str | None
    retries: int
    dropped: int
    first_token_ms: float | None
    max_gap_ms: float | None
    duration_ms: float
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    streams: list[Stream] = field(repr=False)
    charges: list[Charge] = field(repr=False)

    @cached_property
    def cost(self) -> float | None:
        """US dollars. Loading the prices takes a moment, so it waits until this is asked for."""
        costs = [cost_of(*charge) for charge in self.charges]
        return None if None in costs else known_sum(costs)

    def as_dict(self) -> Json:
        """One flat object, with `t` for the time and the number of `streams`."""
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        return {"t": utc_text(self.time), **plain, "cost": self.cost, "streams": len(self.streams)}


_PLAIN_FIELDS = [f.name for f in fields(Turn) if f.name not in ("time", "streams", "charges")]


def known_sum(values: Iterable[N | None]) -> N | None:
    known: list[Any] = [value for value in values if value is not None]
    return round(sum(known), 10) if known else None


def known_max(values: Iterable[N | None]) -> N | None:
    return max((value for value in values if value is not None), default=None)


def is_from_a_model(stream: Stream) -> bool:
    return stream.direction != "served" and bool(stream.dialect or stream.model)


def ms_between(start: datetime, end: datetime) -> float:
    return milliseconds(end - start)


def milliseconds(span: timedelta) -> float:
    """Never negative, though a clock can be set back."""
    return round(max(0.0, span.total_seconds() * 1000), 3)
