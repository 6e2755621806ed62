"""Prices what the incidents lay claim to. Each dollar goes to the first incident that claims it.

A request's input is billed in three stretches: read from the cache, written to it, and plain. A
cache miss claims only what its tokens cost beyond a read, and leaves the read's price to whichever
incident put those tokens there. Tokens that were needless to begin with are no loss of the cache's.
"""

from functools import cached_property
from typing import Any, NamedTuple

from sselog.findings.traffic import Request
from sselog.protocol.dialects.base import Usage, as_object
from sselog.read.pricing.charges import Billing, Charge
from sselog.read.pricing.cost import cost_of
from sselog.read.turns.model import charge_of


class Whole(NamedTuple):
    """A claim to all that a request cost, because it need not have been made."""

    request: Request


class Missed(NamedTuple):
    """A claim for tokens that could have come from the cache, after writing `to_write` more."""

    request: Request
    tokens: float
    to_write: float = 0


class Carried(NamedTuple):
    """A claim for needless tokens in a request. `start` is how many came before them."""

    request: Request
    start: float
    tokens: float


Claim = Whole | Missed | Carried


class Rates(NamedTuple):
    """Dollars for one input token."""

    read: float
    written: float
    plain: float


class Ledger:
    """Keeps a bill for each request, with what has not been claimed yet."""

    def __init__(self) -> None:
        self._bills: dict[Request, _Bill] = {}

    def dollars_for(self, claims: list[Claim]) -> float | None:
        """Grant these claims and return their sum, or None if none of them has a price."""
        prices = [price for price in map(self._price, claims) if price is not None]
        return sum(prices) if prices else None

    def _price(self, claim: Claim) -> float | None:
        if claim.request not in self._bills:
            self._bills[claim.request] = _Bill(claim.request)
        bill = self._bills[claim.request]
        if bill.left is None:
            return None
        if isinstance(claim, Whole):
            price = bill.left
        elif bill.rates is None:
            return None
        elif not bill.left:
            return 0.0
        elif isinstance(claim, Missed):
            price = bill.take_miss(bill.rates, claim)
        else:
            price = bill.take_carried(bill.rates, claim)
        price = min(price, bill.left)
        bill.left -= max(0.0, price)
        return price


class _Bill:
    """What one request cost, and which of its tokens have been claimed."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.left = request.stream.cost  # what nobody has claimed
        self._read_until: float = request.tokens("cache_read")
        self._written_until = self._read_until + request.tokens("cache_write")
        self._carried: set[tuple[float, float]] = set()  # the start and end of each claimed block

    def price_of(self, rates: Rates, start: float, end: float) -> float:
        """Return what the input's tokens from `start` to `end` were billed at."""
        read = max(0.0, min(end, self._read_until) - start)
        plain = max(0.0, end - max(start, self._read_until, self._written_until))
        return (
            read * rates.read + (end - start - read - plain) * rates.written + plain * rates.plain
        )

    def take_carried(self, rates: Rates, claim: Carried) -> float:
        stretch = claim.start, claim.start + claim.tokens
        if stretch in self._carried:
            return 0.0
        self._carried.add(stretch)
        return self.price_of(rates, *stretch)

    def take_miss(self, rates: Rates, claim: Missed) -> float:
        start, end = self._read_until, self._read_until + claim.tokens
        lost = self._beyond_a_read(rates, start, end)
        for carried_from, carried_until in self._carried:
            lost -= self._beyond_a_read(rates, max(start, carried_from), min(end, carried_until))
        self._read_until = end
        return lost - claim.to_write * (rates.written - rates.plain)

    def _beyond_a_read(self, rates: Rates, start: float, end: float) -> float:
        if end <= start:
            return 0.0
        return self.price_of(rates, start, end) - (end - start) * rates.read

    @cached_property
    def rates(self) -> Rates | None:
        """The price of a token in each stretch.

        A rate can depend on the input's length, so the whole input is priced in each of the three
        ways.
        """
        charge, tokens = charge_of(self._request.stream), self._request.tokens("input")
        if charge is None or not tokens:
            return None
        raw: Any = {"speed": charge.billing.raw_usage.get("speed")}
        for_writes = dict(raw)
        if is_cached_for_an_hour(self._request):
            for_writes["cache_creation"] = {"ephemeral_1h_input_tokens": tokens}
        read = self._dollars(charge, raw, read=tokens)
        written = self._dollars(charge, for_writes, written=tokens)
        plain = self._dollars(charge, raw)
        if read is None or written is None or plain is None:
            return None
        return Rates(read / tokens, written / tokens, plain / tokens)

    def _dollars(self, charge: Charge, raw: Any, read: int = 0, written: int = 0) -> float | None:
        usage = Usage(
            input_tokens=self._request.tokens("input"),
            output_tokens=0,
            cache_read_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=None,
        )
        billing = Billing(raw, charge.billing.service_tier, charge.billing.stored_prices, True)
        as_if = charge._replace(usage=usage, billing=billing)
        return cost_of(as_if, self._request.stream._prices.prices).dollars


def is_cached_for_an_hour(request: Request) -> bool:
    """Return whether the bill shows a one-hour cache. A log without text has the bill too."""
    writes = as_object(request.stream._billing.raw_usage.get("cache_creation"))
    return bool(writes.get("ephemeral_1h_input_tokens"))
