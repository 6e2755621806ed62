import sys
from pathlib import Path
from typing import Annotated

import typer

from sselog.cli._engine import DEFAULT_MEMORY, Memory, running_engine
from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render.terminal import Screen
from sselog.errors import SettingError
from sselog.format import well_formed
from sselog.read.files.decode import BrokenArchiveError, text_chunks


@reads_logs
def command(
    source: LogInput,
    query: Annotated[
        str | None, typer.Argument(metavar="QUERY", help="In DuckDB's dialect of SQL.")
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="PATH", help="A file with the query.")
    ] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    memory: Memory = DEFAULT_MEMORY,
) -> None:
    """Query events, streams, turns, answers and tool_calls: sselog sql "from turns"

    The log can be larger than memory, because the tables are copied to a
    private temporary folder. A query cannot load extensions. In CSV, text
    that a spreadsheet would take for a formula gets a leading apostrophe.
    Count sessions in `turns`, because `events` also has the sid
    sselog.request_parts.
    """
    if as_json and as_csv:
        raise SettingError("give --json or --csv, not both")
    if (query is None) == (file is None):
        raise SettingError('give one query, such as "select * from turns", or --file')
    text, screen = _text_of(file) if file else well_formed(query or ""), Screen()
    # A query of other files, such as an export's, needs no log.
    opened = source.open(must_exist=source.paths is not None)
    with opened as (logs, filters), running_engine(memory) as engine:
        from sselog.cli.render.results import print_csv, print_rows
        from sselog.read.tables.query import Database
        from sselog.read.tables.results import headings, json_rows, text_rows

        for result in Database(engine, logs, filters).results(text):
            if as_json:
                screen.print_stored(json_rows(result))
            else:
                (print_csv if as_csv else print_rows)(screen, headings(result), text_rows(result))
            sys.stdout.flush()  # the next statement may take long


def _text_of(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            return b"".join(text_chunks(file, str(path))).decode()
    except OSError as error:
        raise SettingError(f"cannot read {path}: {error.strerror or error}") from None
    except (UnicodeDecodeError, BrokenArchiveError):
        raise SettingError(f"cannot read {path}: it is not UTF-8 or UTF-16 text") from None
