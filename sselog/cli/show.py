import re
from functools import partial
from typing import Annotated

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render.terminal import Screen
from sselog.cli.render.transcripts import print_markdown, print_plain
from sselog.errors import SettingError, SselogError, UnknownIdError
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.tail import last_turn
from sselog.read.turns.model import number_of
from sselog.read.turns.phases import TimedTranscriptBuilder
from sselog.read.turns.select import Selection, read_turns, select, select_by_id

_BY_PLACE = re.compile(r"(.+?)(?:__turn_)?(#\d+)")


@reads_logs
def command(
    source: LogInput,
    wanted: Annotated[
        str | None,
        typer.Argument(
            metavar="[ID]",
            help="A hash, session, turn_ref, SESSION__turn_N or SESSION#N. Default: the last turn.",
        ),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    served: Annotated[
        bool, typer.Option("--served", help="Show what your server sent to the user.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """The transcript of a turn or a session: prompt, reasoning, answer and tool calls."""
    if markdown and as_json:
        raise SettingError("give either --markdown or --json")
    screen = Screen()
    with source.open() as (logs, filters):
        if wanted is not None:
            selection, if_none = _select(logs, filters, wanted), f"no turn matches {wanted}"
        elif filters != Filters():
            selection, if_none = select(logs, filters), "no turn matches"
        else:
            selection, if_none = last_turn(logs), "the log has no turns"
        read = dict(read_turns(logs, selection, partial(TimedTranscriptBuilder, served=served)))
        if not (found := [read[turn.key] for turn in selection.turns]):
            raise SselogError(if_none)
        if as_json:
            screen.print_json(transcript.as_dict() for transcript in found)
        else:
            (print_markdown if markdown else print_plain)(screen, found)


def _select(logs: Logs, filters: Filters, wanted: str) -> Selection:
    try:
        found = select_by_id(logs, filters, wanted)
    except UnknownIdError:
        if not _BY_PLACE.fullmatch(wanted):
            raise
        found = Selection([], None)
    if found.turns or not (by_place := _BY_PLACE.fullmatch(wanted)):
        return found
    found = select_by_id(logs, filters, by_place[1])
    return found._replace(turns=[e for e in found.turns if number_of(e.row) == by_place[2]])
