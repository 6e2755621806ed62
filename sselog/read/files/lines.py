"""From the blocks of one file to its records and damaged lines."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from sselog.read.files.blocks import LineBlock
from sselog.read.files.prefilter import EVERY_LINE, Prefilter
from sselog.read.record import CUT_OFF, Record, parse_line

_UNFILTERED_BYTES = 2**16
_MOST_LINES_BEFORE_A_RECORD = 10_000


class Line(NamedTuple):
    """A line that is not blank. A damaged one can still hold whole records."""

    number: int  # right only where no prefilter is used
    records: list[Record]
    problem: str | None


class NotALogError(Exception):
    """No line near the start of a file is a record."""


def parsed_lines(blocks: Iterable[LineBlock], prefilter: Prefilter = EVERY_LINE) -> Iterator[Line]:
    """The start is never filtered, because it shows whether the file is a log at all."""
    number, seen, found = 0, 0, False
    for block in blocks:
        number = block.line - 1 if block.line else number
        if block.problem:
            number += 1
            yield Line(number, [], block.problem)
            continue
        applied = prefilter if found and seen > _UNFILTERED_BYTES else EVERY_LINE
        seen += len(block.text)
        for text in applied.lines(block.text):
            number += 1
            records, problem = parse_line(text)
            if records or problem:
                found = found or bool(records)
                yield Line(number, records, problem)


def lines_of_a_log(lines: Iterator[Line]) -> Iterator[Line]:
    """The same lines, once one of them has shown that they are a log's."""
    held: list[Line] = []
    for line in lines:
        held.append(line)
        if line.records or len(held) > _MOST_LINES_BEFORE_A_RECORD:
            break
    if held and not held[-1].records and held[0].problem != CUT_OFF:
        raise NotALogError(f"it is not an SSE log (line {held[0].number}: {held[0].problem})")
    return chain(held, lines)
