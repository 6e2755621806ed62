"""Defines the summaries that readers give of a stream and of a turn."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from sselog.format import SIDE, turn_ref
from sselog.protocol.dialects.base import Json, Usage
from sselog.read.pricing.charges import Billing, Charge, ReadersPrices
from sselog.read.pricing.cost import Cost, cost_of, sum_of
from sselog.read.record import utc_text
from sselog.read.turns.locate import TurnKey

COMPLETE = "complete"
ANSWERED = (COMPLETE, "length", "refused", "aborted", "unknown")
UNFINISHED = "unfinished"
TOKEN_KEYS = tuple(Usage.__annotations__)

N = TypeVar("N", int, float)

_NEVER_SENT = re.compile(r"\w*(Connect(Error|Timeout|or|ionRefused)|PoolTimeout)")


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
    streamed: bool = True
    purpose: str | None = None  # of a call to a model: "main", "sub-agent" or "side"
    agent: str | None = None  # the name of the sub-agent that made it
    placed_by: str | None = None  # the rule that put it in its turn
    _requested_model: str | None = field(default=None, repr=False)
    _is_retried: bool = field(default=False, repr=False)  # another attempt followed it
    _is_counted: bool = field(default=True, repr=False)  # else another stream has its usage
    _is_failed_call: bool = field(default=False, repr=False)  # the last attempt of one
    # The id of a stream in an earlier turn's records, which handed over this one's answer.
    _copy: str | None = field(default=None, repr=False, compare=False)
    _unfinished_choices: dict[str, str] | None = field(default=None, repr=False)
    _billing: Billing = field(default=Billing(), repr=False)
    _prices: ReadersPrices = field(default_factory=ReadersPrices, repr=False)

    @property
    def cost(self) -> float | None:
        """US dollars."""
        return self._cost.dollars

    @property
    def cost_source(self) -> str | None:
        """`billed`, `custom`, `list` or `estimated`."""
        return self._cost.source

    @property
    def unpriced_reason(self) -> str | None:
        """Why it has no cost, though it may have cost something."""
        return self._cost.reason

    @property
    def cache_share(self) -> float | None:
        """How much of the input was read from the cache, from 0 to 1."""
        usage = self.usage
        return ratio(usage["cache_read_tokens"], usage["input_tokens"]) if usage else None

    @cached_property
    def _cost(self) -> Cost:
        charge = charge_of(self)
        return cost_of(charge, self._prices.prices) if charge else Cost()


class Feedback(NamedTuple):
    """What somebody said about a turn."""

    time: datetime
    score: float | None
    comment: str | None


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
    failed_calls: int = 0
    wait_ms: float | None = None
    tags: dict[str, str] = field(default_factory=dict)
    placed_by: str | None = None  # the weakest rule that put a call in it
    failed_tools: int = 0
    failed_agents: int = 0
    feedback: list[Feedback] = field(default_factory=list, repr=False)
    streams: list[Stream] = field(repr=False)
    charges: list[Charge] = field(repr=False)
    _key: TurnKey = field(default=TurnKey("", "", ""), repr=False, compare=False)
    # The index adds these three.
    _matches: list[str] = field(default_factory=list, repr=False, compare=False)  # of `--grep`
    _host: str | None = field(default=None, repr=False, compare=False)
    _place: int | None = field(default=None, repr=False)  # in a session whose turns' ids repeat
    _prices: ReadersPrices = field(default_factory=ReadersPrices, repr=False)

    @property
    def turn_ref(self) -> str | None:
        """Its id as one string, as `Session.turn_ref` gave it."""
        return turn_ref(self.sid, self.run, self.turn_id) if self.run else None

    @property
    def score(self) -> float | None:
        """The latest that its feedback gave."""
        scores = [each.score for each in self.feedback if each.score is not None]
        return scores[-1] if scores else None

    @property
    def cost(self) -> float | None:
        """US dollars. None if some usage has no price; a call with no usage adds nothing."""
        return None if self._cost.lacks_a_price else self._cost.dollars

    @property
    def cost_source(self) -> str | None:
        """The least certain of its calls' sources: `estimated`, `list`, `custom`, `billed`."""
        cost = self._cost
        return None if cost.lacks_a_price and not cost.estimated else cost.source

    @property
    def unpriced_calls(self) -> int:
        """How many requests may have cost something that is not known."""
        return len(self._cost.unpriced)

    @property
    def unpriced_reason(self) -> str | None:
        """`no usage`, `unknown model`, `unknown endpoint` or `no genai-prices`, or several."""
        return self._cost.reason

    @property
    def cache_share(self) -> float | None:
        """How much of the input was read from the cache, from 0 to 1."""
        return ratio(self.cache_read_tokens, self.input_tokens)

    @cached_property
    def _cost(self) -> Cost:
        """The sum of its charges. It is lazy, because loading the prices takes a moment."""
        return sum_of([cost_of(charge, self._prices.prices) for charge in self.charges])

    def as_dict(self) -> Json:
        """Return the turn as one flat object, with `t` for the time and a count of `streams`."""
        plain = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        derived = {name: getattr(self, name) for name in _DERIVED}
        return {"t": utc_text(self.time), **plain, "streams": len(self.streams), **derived}


_NOT_PLAIN = ("time", "streams", "charges", "feedback")
_PUBLIC_FIELDS = [each.name for each in fields(Turn) if not each.name.startswith("_")]
_PLAIN_FIELDS = [*(name for name in _PUBLIC_FIELDS if name not in _NOT_PLAIN), "cost"]
_DERIVED = ("cost_source", "unpriced_calls", "unpriced_reason", "cache_share", "score", "turn_ref")


def charge_of(stream: Stream) -> Charge | None:
    """Return what a provider may bill for this stream, or None if it cost nothing."""
    if not stream._is_counted or is_a_warm_up(stream):
        return None
    has_usage = stream.usage or stream._billing.raw_usage
    if not has_usage and not _reached_a_model(stream):
        return None
    usage = stream._billing.estimate or stream.usage
    return Charge(stream.model, stream.url, stream.time, usage, stream._billing, stream.agent)


def _reached_a_model(stream: Stream) -> bool:
    """Return whether the request was for a model, was sent, and was not turned away."""
    if not is_from_a_model(stream):
        return False
    if stream.status is None:
        return not _NEVER_SENT.match(stream.error or "")
    return stream.status < 300


def cost_in(turn: Turn, charges: list[Charge] | None = None) -> Cost:
    """Return the cost of all of a turn's charges, or only of these."""
    if charges is None or charges == turn.charges:
        return turn._cost
    return sum_of([cost_of(charge, turn._prices.prices) for charge in charges])


def stream_ids(turn: Turn) -> list[str]:
    """Return the ids of the turn's streams, with any whose records are in another turn."""
    return [name for stream in turn.streams for name in (stream.id, stream._copy) if name]


def number_of(turn: Turn) -> str:
    """Return the turn's number for the screen.

    Each process counts for itself. So where a session's ids repeat, this is `#N`, by time.
    """
    return f"#{turn._place}" if turn._place else turn.turn_id


def token_sums(charges: Iterable[Charge]) -> dict[str, Any]:
    sums: dict[str, Any] = dict.fromkeys(TOKEN_KEYS)
    for charge in charges:
        usage: Any = charge.usage or {}
        for key, count in usage.items():
            if count is not None:
                sums[key] = (sums[key] or 0) + count
    return sums


def ratio(part: int | None, whole: int | None) -> float | None:
    """Return a part of a whole as a number from 0 to 1, or None if either is unknown."""
    return round(min(1.0, part / whole), 4) if whole and part is not None else None


def known_max(values: Iterable[N | None]) -> N | None:
    return max((value for value in values if value is not None), default=None)


def is_a_warm_up(stream: Stream) -> bool:
    """Return whether the call only sent tools ahead, as Codex does, and generated nothing."""
    usage: Any = stream.usage
    is_empty = stream.streamed and stream.outcome == COMPLETE and stream.first_token_ms is None
    return stream.purpose == SIDE and is_empty and bool(usage) and not any(usage.values())


def is_from_a_model(stream: Stream) -> bool:
    return stream.direction != "served" and bool(stream.dialect or stream.model)


def ms_between(start: datetime, end: datetime) -> float:
    return milliseconds(end - start)


def milliseconds(span: timedelta) -> float:
    """Return a span in milliseconds. It is never negative, though a clock can be set back."""
    return round(max(0.0, span.total_seconds() * 1000), 3)
