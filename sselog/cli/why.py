from typing import Annotated

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs, select_named
from sselog.cli.render.terminal import Screen, note
from sselog.read.filters import Filters
from sselog.read.index.select import select_turns


@reads_logs
def command(
    source: LogInput,
    wanted: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="A session or turn, as for show. Default: all."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option("-n", min=1, metavar="N", help="Only the top N. Default: 10, or all as JSON."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """What wasted the money and the time, and what to change."""
    from sselog.cli.render.findings import print_search
    from sselog.findings.search import search

    screen = Screen()
    with source.open() as (logs, filters):
        turns = (
            select_turns(logs, filters) if wanted is None else select_named(logs, filters, wanted)
        )
        if not turns:
            is_unfiltered = filters == Filters() and wanted is None
            note("the log has no turns" if is_unfiltered else "no turn matches")
            return
        found = search(logs, turns)
        if as_json:
            screen.print_json(finding.as_dict() for finding in found.findings[:limit])
        else:
            options = [word for path in source.paths or () for word in ("--log", path)]
            print_search(screen, found, limit or 10, options)
