from typing import TYPE_CHECKING, Annotated

import typer

from sselog.cli._options import AsJson, Source, reads_logs
from sselog.errors import SettingError, SselogError

if TYPE_CHECKING:
    from sselog.read.filters import Filters
    from sselog.read.scan import Logs
    from sselog.read.transcript import Transcript


@reads_logs
def command(
    source: Source,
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
    from sselog.cli._terminal import Screen
    from sselog.cli._transcripts import print_markdown, print_plain

    if markdown and as_json:
        raise SettingError("give either --markdown or --json")
    screen = Screen()
    with source.open() as (logs, filters):
        found = _find(logs, filters, wanted)
        if as_json:
            screen.print_json(transcript.as_dict() for transcript in found)
        else:
            (print_markdown if markdown else print_plain)(screen, found)


def _find(logs: "Logs", filters: "Filters", wanted: str | None) -> "list[Transcript]":
    from sselog.read.filters import Filters
    from sselog.read.select import last_transcript, select_transcripts, transcripts_by_id

    if wanted is not None:
        found = transcripts_by_id(logs, filters, wanted)
    elif filters != Filters():
        found = select_transcripts(logs, filters)
    elif last := last_transcript(logs):
        found = [last]
    else:
        raise SselogError("the log has no turns")
    if not found:
        raise SselogError("no turn matches" + (f" {wanted}" if wanted else ""))
    return found
