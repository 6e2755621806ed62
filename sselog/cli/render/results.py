"""Prints a query's rows as a table or as CSV."""

import re
import sys
from collections.abc import Iterator
from itertools import chain, islice

from sselog.cli.render.table import Column, print_table
from sselog.cli.render.terminal import Screen, note, one_line, safe
from sselog.read.tables.results import Cells, Heading

MOST_TABLE_ROWS = 1000
_WIDEST_CELL = 200
# Spreadsheets skip leading blanks, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[-=+@－＝＋＠]")


def print_rows(screen: Screen, headings: list[Heading], rows: Iterator[Cells]) -> None:
    if headings[-1].name == "explain_value":  # a drawing, over many lines
        for row in rows:
            screen.print(safe(row[-1] or ""))
        return
    shown = [[_start_of(cell) for cell in row] for row in islice(rows, MOST_TABLE_ROWS)]
    if not shown:
        note("no rows")
        return
    columns = [
        Column(
            one_line(heading.name, 40),
            [row[at] for row in shown],
            right=heading.is_number,
            most=_WIDEST_CELL,
            elastic=not (heading.is_number or heading.is_time),
            spare=at,
        )
        for at, heading in enumerate(headings)
    ]
    if left_out := print_table(screen, columns):
        note(f"no room for {', '.join(left_out)}; --json and --csv give every column")
    if next(rows, None) is not None:
        note(f"these are the first {MOST_TABLE_ROWS:,} rows; --json and --csv give all")


def print_csv(screen: Screen, headings: list[Heading], rows: Iterator[Cells]) -> None:
    """Numbers are bare, null is empty, and all else is quoted."""

    def line_of(row: Cells) -> str:
        cells = zip(headings, row, strict=True)
        return ",".join(
            "" if cell is None else cell if heading.is_number else _quoted(cell)
            for heading, cell in cells
        )

    lines = chain([",".join(_quoted(heading.name) for heading in headings)], map(line_of, rows))
    if sys.stdout.isatty():
        for line in lines:
            screen.print(safe(line))
    else:
        screen.print_stored(line.encode() for line in lines)


def _start_of(cell: str | None) -> str:
    return (cell or "-")[: 10 * _WIDEST_CELL]


def _quoted(text: str) -> str:
    return '"' + "'" * bool(_FORMULA.match(text)) + text.replace('"', '""') + '"'
