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
    """Write the page of `sselog ui` as one offline HTML file."""
    with source.open() as (logs, filters):
        target = checked_target(output, logs)
        contents = gather(logs, filters)
        size = write_page(target, render(contents))
        for each in contents.left_out:
            note(each)
        note(f"wrote {output}: {counted(len(contents.rows), 'turn')}, {format_size(size)}")
