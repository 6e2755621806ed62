"""The limits of `turns --fail-if`, such as "cost>5"."""

import re
from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

from sselog.errors import SettingError
from sselog.read.turn_filter import Comparison
from sselog.read.turns.tools import ToolTotal
from sselog.read.turns.totals import Total

_EXPRESSION = re.compile(r"\s*(\w+)\s*([<>=!].*)")
_NUMERIC = (int, float, int | None, float | None)


class Limit(NamedTuple):
    """A test of one column of the totals."""

    column: str
    test: Comparison

    @classmethod
    def of(cls, given: str, row: type[Total] | type[ToolTotal]) -> "Limit":
        columns = [each.name for each in fields(row) if each.type in _NUMERIC]
        parsed = _EXPRESSION.fullmatch(given)
        if parsed is None:
            raise SettingError(f"bad --fail-if: expected a test such as 'cost>5', got {given!r}")
        if parsed[1] not in columns:
            known = ", ".join(columns)
            raise SettingError(f"bad --fail-if: expected one of {known}, got {parsed[1]!r}")
        return cls(parsed[1], Comparison.of("--fail-if", parsed[2]))

    def __str__(self) -> str:
        return f"{self.column}{self.test}"


def breaches(
    limits: Sequence[Limit], groups: Sequence[Total | ToolTotal], by: Sequence[str]
) -> list[str]:
    """Return a line for each group that passes each limit."""
    lines = []
    for limit in limits:
        for group in groups:
            value = getattr(group, limit.column)
            if limit.test.holds_for(value):
                keys = (f"{name} {key or '-'}" for name, key in zip(by, group.key, strict=True))
                lines.append(f"{limit}: it is {value:,.10g} for {', '.join(keys) or 'the total'}")
    return lines
