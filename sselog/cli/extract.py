from pathlib import Path
from typing import Annotated

import typer

from sselog.cli._options import LogInput, reads_logs, select_named
from sselog.cli.render.terminal import note, one_line
from sselog.errors import SettingError, SselogError
from sselog.read.filters import Filters
from sselog.slices import extract
from sselog.units import counted, format_size

_FLAWS_SHOWN = 5


@reads_logs
def command(
    source: LogInput,
    wanted: Annotated[
        str, typer.Argument(metavar="ID", help="A turn or a session, as `show` takes it.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The new log to write.")
    ],
) -> None:
    """Write a turn or a session as a small log of its own, for a test or a bug report."""
    if str(output) == "-":
        raise SettingError("-o takes a file; `sselog tail --raw` prints records")
    with source.open() as (logs, filters):
        turns = select_named(logs, filters, wanted)
        if not turns:
            raise SselogError(f"no turn matches {wanted}")
        sid = turns[0].sid
        names_the_session = sid.startswith(wanted) or sid.endswith(wanted)
        whole_session = names_the_session and filters == Filters()
        masked, flaws = extract(logs, turns, output, whole_session=whole_session)
    if masked:
        note(f"masked {counted(masked, 'credential')}, which the log itself still holds")
    for flaw in flaws[:_FLAWS_SHOWN]:
        note(one_line(flaw, 1000))
    if len(flaws) > _FLAWS_SHOWN:
        note(f"there are {len(flaws) - _FLAWS_SHOWN} more such flaws")
    size = format_size(output.stat().st_size)
    note(f"wrote {output}: {counted(len(turns), 'turn')}, {size}")
