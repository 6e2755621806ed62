from typing import Annotated

import typer

from sselog.cli._options import Source, reads_logs


@reads_logs
def command(
    source: Source,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write the page.")
    ] = "report.html",
) -> None:
    """One offline HTML page: timelines, latency, tokens, cost and searchable transcripts."""
    from sselog.cli._figures import counted
    from sselog.cli._terminal import note
    from sselog.read.report.contents import gather
    from sselog.read.report.output import checked_target, write_page
    from sselog.read.report.page import render
    from sselog.units import format_size

    with source.open() as (logs, filters):
        target = checked_target(output, logs)
        contents = gather(logs, filters)
        size = write_page(target, render(contents))
        for each in contents.left_out:
            note(each)
        note(f"wrote {output}: {counted(len(contents.rows), 'turn')}, {format_size(size)}")
