"""Moments as people name them."""

import re
from datetime import UTC, date, datetime, time, timedelta

from sselog.errors import SettingError
from sselog.units import parse_duration

Moment = str | datetime | date | timedelta

_DAYS_AGO = {"today": 0, "yesterday": 1}
_UNITS = re.compile(r"(?<![a-z])(?:(s)ec(?:ond)?|(m)in(?:ute)?|(h)(?:ou)?r|(d)ay|(w)eek)s?$")


def parse_moment(value: Moment, option: str, *, end_of_day: bool = False) -> datetime:
    """A time without a zone is local. A day stands for its start, or for the next day's."""
    try:
        moment = _read(value.strip().lower()) if isinstance(value, str) else value
        if isinstance(moment, timedelta):
            return datetime.now(UTC) - moment
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment + timedelta(days=end_of_day), time())
        return moment.astimezone(UTC)
    except (ValueError, OverflowError, OSError, TypeError):
        expected = "3h, yesterday, 14:30, 2026-03-01 or 2026-03-01T14:30Z"
        raise SettingError(
            f"bad {option}: expected a time such as {expected}, got {value!r}"
        ) from None


def _read(text: str) -> datetime | date | timedelta:
    if text == "now":
        return timedelta()
    if text in _DAYS_AGO:
        return date.today() - timedelta(days=_DAYS_AGO[text])
    if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
        return datetime.combine(date.today(), time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", text)))
    if re.match(r"\d{4}([-/]\d\d[-/]\d\d|\d{4})(?![\d.]*[smhdw])", text):
        iso = text.upper().replace("/", "-")
        return date.fromisoformat(iso) if len(iso) <= 10 else datetime.fromisoformat(iso)
    if text[-1:].isdigit():  # a bare number could be a year, seconds or records
        raise ValueError
    short = _UNITS.sub(r"\1\2\3\4\5", text.removeprefix("-").removesuffix("ago").strip())
    return timedelta(seconds=parse_duration(short))
