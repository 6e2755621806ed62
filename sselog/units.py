"""Sizes, counts and durations as people write them."""

import math
import re

_QUANTITY = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*")
_BYTES = {"": 1, "b": 1} | {
    letter + ending: 1024**power
    for power, letter in enumerate("kmgt", 1)
    for ending in ("", "b", "ib")
}
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_size(value: object) -> int:
    """Return the bytes in a number or a text such as ``256M``. Units are powers of 1024."""
    return int(_parse(value, dict(_BYTES), "a size such as 4096, 64K, 256M or 2G"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def parse_duration(value: object) -> float:
    """Return the seconds in a number, a timedelta or a text such as ``90s`` or ``30d``."""
    if hasattr(value, "total_seconds"):
        value = value.total_seconds()
    return _parse(value, _SECONDS, "a duration such as 500ms, 90s, 15m, 3h or 30d")


def format_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def _parse(value: object, units: dict[str, float], expected: str) -> float:
    amount = math.nan
    if isinstance(value, int | float) and not isinstance(value, bool):
        amount = value
    elif isinstance(value, str) and (match := _QUANTITY.fullmatch(value.lower())):
        amount = float(match[1]) * units.get(match[2], math.nan)
    if not 0 <= amount < math.inf:
        raise ValueError(f"expected {expected}")
    return amount
