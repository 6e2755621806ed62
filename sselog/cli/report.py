from typing import Annotated

import typer

from sselog.cli._options import LogInput, reads_logs
from sselog.cli.render.terminal import note
from sselog.read.report.contents import gather
from sselog.read.report.output import checked_target, write_page
from sselog.read.report.page import render
from sselog.units import counted, format_size


@reads_logs
def command(
    source: LogInput,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page.")
    ] = "report.html",
) -> None:
    """One offline HTML page: timelines, latency, tokens, cost and searchable transcripts."""
    with source.open() as (logs, filters):
        target = checked_target(output, logs)
        contents = gather(logs, filters)
        size = write_page(target, render(contents))
        for each in contents.left_out:
            note(each)
        note(f"wrote {output}: {counted(len(contents.rows), 'turn')}, {format_size(size)}")
