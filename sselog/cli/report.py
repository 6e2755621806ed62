from typing import Annotated

import typer

from sselog.cli._options import LogInput, reads_logs
from sselog.cli.render.terminal import note
from sselog.units import counted, format_size
from sselog.web.contents import gather
from sselog.web.output import checked_target, write_page
from sselog.web.page import render


@reads_logs
def command(
    source: LogInput,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page.")
    ] = "report.html",
) -> None:
    """Write the page of `sselog ui` as one offline HTML file.

    Every selected turn is in the list and the totals. Beyond 10,000 turns, 20
    MiB of transcripts or 5 MiB of timings, the earliest turns keep only their
    figures. Beyond 2,000 requests, 10 MiB of them on the page or 256 MiB as
    sent, the earliest are left out. A text is cut at 1,000,000 characters,
    and a transcript at 4 MiB. The command says what it left out.

    A report's findings are those of all its turns, and it does not show what
    filled a call's context.
    """
    with source.open() as (logs, filters):
        target = checked_target(output, logs)
        contents = gather(logs, filters)
        size = write_page(target, render(contents))
        for each in contents.left_out:
            note(each)
        note(f"wrote {output}: {counted(len(contents.rows), 'turn')}, {format_size(size)}")
