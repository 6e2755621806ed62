"""A query's rows as text. DuckDB does the converting, since it has types that Python lacks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import duckdb
import orjson

from sselog.format import parse_json
from sselog.read.tables.engine import rows_of

Cells = tuple[str | None, ...]

_NUMBER = re.compile(r"u?(tiny|small|big|huge)?int(eger)?|float|double|decimal|bignum")
_ZONED_TIME = "timestamp with time zone"
# As `t` is written in the log, with more digits only where the time has them.
_ISO_TIME = r"regexp_replace(strftime({}, '%Y-%m-%dT%H:%M:%S.%fZ'), '000Z$', 'Z')"
_NOT_ONE_LINE_OF_JSON = re.compile(r"NaN|Infinity|[\r\n]")
_ROWS_AT_ONCE = 512


class Heading(NamedTuple):
    """One column of a result."""

    name: str
    is_number: bool
    is_time: bool


def headings(result: duckdb.DuckDBPyRelation) -> list[Heading]:
    """Names that a query repeats get a number, so that no key of a JSON row hides another."""
    found: dict[str, Heading] = {}
    for given, kind in zip(result.columns, result.types, strict=True):
        name, number = given, 0
        while name in found or (number and name in result.columns):
            number += 1
            name = f"{given}_{number}"
        found[name] = Heading(name, bool(_NUMBER.fullmatch(kind.id)), kind.id == _ZONED_TIME)
    return list(found.values())


def text_rows(result: duckdb.DuckDBPyRelation) -> Iterator[Cells]:
    return _rows(result, "{}::varchar")


def json_rows(result: duckdb.DuckDBPyRelation) -> Iterator[bytes]:
    keys = [orjson.dumps(heading.name).decode() + ":" for heading in headings(result)]
    for row in _rows(result, "to_json({})::varchar"):
        pairs = (key + _json_value(cell) for key, cell in zip(keys, row, strict=True))
        yield f"{{{','.join(pairs)}}}".encode()


def _json_value(text: str | None) -> str:
    if text and text[0] != '"' and _NOT_ONE_LINE_OF_JSON.search(text):
        return orjson.dumps(parse_json(text)).decode()
    return text or "null"


def _rows(result: duckdb.DuckDBPyRelation, conversion: str) -> Iterator[Cells]:
    cells = [
        conversion.format(_ISO_TIME.format(f"#{at}") if heading.is_time else f"#{at}")
        + f" as cell{at}"
        for at, heading in enumerate(headings(result), 1)
    ]
    return rows_of(result.project(", ".join(cells)), _ROWS_AT_ONCE)
