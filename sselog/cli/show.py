from typing import Annotated

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render.terminal import Screen
from sselog.cli.render.transcripts import print_markdown, print_plain
from sselog.errors import SettingError, SselogError
from sselog.read.filters import Filters
from sselog.read.tail import last_turn
from sselog.read.turns.select import select, select_by_id, transcripts


@reads_logs
def command(
    source: LogInput,
    wanted: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]", help="A hash, a session or SESSION__turn_N; by default the last turn."
        ),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: AsJson = False,
) -> None:
    """The transcript of a turn or a session: prompt, reasoning, answer and tool calls."""
    if markdown and as_json:
        raise SettingError("give either --markdown or --json")
    screen = Screen()
    with source.open() as (logs, filters):
        if wanted is not None:
            selection, if_none = select_by_id(logs, filters, wanted), f"no turn matches {wanted}"
        elif filters != Filters():
            selection, if_none = select(logs, filters), "no turn matches"
        else:
            selection, if_none = last_turn(logs), "the log has no turns"
        if not (found := transcripts(logs, selection)):
            raise SselogError(if_none)
        if as_json:
            screen.print_json(transcript.as_dict() for transcript in found)
        else:
            (print_markdown if markdown else print_plain)(screen, found)
