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
from sselog.read.index.reading import read_turns
from sselog.read.index.select import in_order, last_turn, select_by_id, select_turns
from sselog.read.turns.model import Turn, number_of
from sselog.read.turns.phases import TimedTranscriptBuilder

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
            turns, if_none = _select(logs, filters, wanted), f"no turn matches {wanted}"
        elif filters != Filters():
            turns, if_none = select_turns(logs, filters), "no turn matches"
        else:
            turns, if_none = last_turn(logs), "the log has no turns"
        new_reader = partial(TimedTranscriptBuilder, served=served)
        found = in_order(turns, read_turns(logs, turns, new_reader))
        if not found:
            raise SselogError(if_none)
        if as_json:
            screen.print_json(transcript.as_dict() for transcript in found)
        else:
            (print_markdown if markdown else print_plain)(screen, found)


def _select(logs: Logs, filters: Filters, wanted: str) -> list[Turn]:
    by_place = _BY_PLACE.fullmatch(wanted)
    try:
        found = select_by_id(logs, filters, wanted)
    except UnknownIdError:
        if by_place is None:
            raise
        found = []
    if found or by_place is None:
        return found
    of_session = select_by_id(logs, filters, by_place[1])
    return [turn for turn in of_session if number_of(turn) == by_place[2]]
