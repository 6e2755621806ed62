"""Reads a response's rate-limit headers, in the forms of Anthropic, OpenAI and their imitators."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sselog.protocol.dialects.base import Json, as_text
from sselog.units import parse_duration

_FORMS = (
    re.compile(r"anthropic-ratelimit-(?P<name>.+)-(?P<field>limit|remaining|reset|utilization)"),
    re.compile(r"(?:x-)?ratelimit-(?P<field>limit|remaining|reset)(?:-(?P<name>.+))?"),
    re.compile(r"x-(?P<name>codex-\w+)-(?P<field>used-percent|reset-at|window-minutes)"),
)
_PERIOD_IN_A_NAME = re.compile(r"\d{1,2}[hd](?![a-z])|day|hour")
_DURATION_PART = re.compile(r"\d{1,9}(?:\.\d+)?(?:ms|[dhms])")  # as in 6m0s
_LONGEST_WAIT = 10**8  # seconds; a larger number is a Unix time
_LONGEST_PERIOD = timedelta(days=366)


class LimitState(NamedTuple):
    """How one limit stood."""

    name: str
    used: float  # from 0 to 1
    limit: float | None
    resets: datetime | None
    period: timedelta

    def counts_since(self, now: datetime) -> datetime:
        """Return the time from which use counts against the limit.

        A plan's window ends at its reset. Other limits fill up again all the time.
        """
        if self.limit is None and self.resets is not None:
            return self.resets - self.period
        return now - self.period


def limits_in(headers: Json, now: datetime) -> Iterator[LimitState]:
    limits: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for header, value in headers.items():
        for form in _FORMS:
            if named := form.fullmatch(header):
                limits[named["name"] or "requests"][named["field"]] = as_text(value)
    for name, fields in limits.items():
        used = _share_used(fields)
        if used is not None:
            resets = _time_in(fields.get("reset") or fields.get("reset-at") or "", now)
            yield LimitState(
                name, used, _number(fields.get("limit")), resets, _period(name, fields)
            )


def _share_used(fields: dict[str, str]) -> float | None:
    limit, remaining = _number(fields.get("limit")), _number(fields.get("remaining"))
    if limit and remaining is not None:
        return 1 - remaining / limit
    percent = _number(fields.get("used-percent"))
    return _number(fields.get("utilization")) if percent is None else percent / 100


def _period(name: str, fields: dict[str, str]) -> timedelta:
    if minutes := _number(fields.get("window-minutes")):
        return timedelta(seconds=min(60 * minutes, _LONGEST_PERIOD.total_seconds()))
    named = _PERIOD_IN_A_NAME.search(name)
    period = named[0] if named else "1m"
    return timedelta(seconds=parse_duration({"day": "1d", "hour": "1h"}.get(period, period)))


def _time_in(text: str, now: datetime) -> datetime | None:
    """Parse a date, a Unix time in seconds or milliseconds, or a time to wait."""
    number, parts = _number(text), _DURATION_PART.findall(text)
    try:
        if parts and "".join(parts) == text:
            time = now + timedelta(seconds=sum(map(parse_duration, parts)))
        elif number is None:
            time = datetime.fromisoformat(text).astimezone(UTC)
        elif number < _LONGEST_WAIT:
            time = now + timedelta(seconds=number)
        else:
            time = datetime.fromtimestamp(number / 1000 if number > 10**11 else number, UTC)
    except (ValueError, OverflowError, OSError):
        return None
    return time if abs(time - now) <= _LONGEST_PERIOD else None


def _number(text: str | None) -> float | None:
    """Parse a header's number. The -1 that some servers send for no limit gives None."""
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None
