"""The tables of what was said: `answers` and `tool_calls`. They need every delta to be read."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from sselog.read.tables.columns import TEXT_SCHEMAS, text_table
from sselog.read.tables.events import grouped
from sselog.read.turns.model import Turn
from sselog.read.turns.transcript import Transcript

_Row = tuple[Turn, dict[str, Any]]


def text_pieces(table: str, transcripts: Iterable[Transcript]) -> Iterator[pa.Table]:
    """Yield a text table a few megabytes at a time, in the order of the transcripts."""
    rows_of = _answer if table == "answers" else _tool_calls
    rows = ((each.turn, row) for each in transcripts for row in rows_of(each))
    return (text_table(TEXT_SCHEMAS[table], group) for group in grouped(rows, _size))


def _answer(transcript: Transcript) -> Iterator[dict[str, Any]]:
    yield {kind: transcript.joined(kind) for kind in ("text", "reasoning", "refusal")}


def _tool_calls(transcript: Transcript) -> Iterator[dict[str, Any]]:
    steps = (step for step in transcript.steps if step.kind == "tool_call" and not step.retried)
    for number, step in enumerate(steps, 1):
        if call := step.call:
            yield {
                "number": number,
                "agent": step.agent,
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments_raw,
                "result": call.result,
                "is_error": call.is_error,
            }


def _size(row: _Row) -> int:
    return 256 + sum(len(value) for value in row[1].values() if isinstance(value, str))
