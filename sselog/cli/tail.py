import sys
import time
from collections.abc import Callable, Iterable
from typing import Annotated

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render.live import LiveView
from sselog.cli.render.terminal import PROGRESS, Screen, note, reader_has_left
from sselog.errors import SettingError
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.matching import matching_records
from sselog.read.record import Record
from sselog.read.tail import POLL_SECONDS, Follower, last_records


@reads_logs
def command(
    source: LogInput,
    follow: Annotated[
        bool, typer.Option("-f", "--follow", help="Go on printing as the log grows.")
    ] = False,
    count: Annotated[
        int, typer.Option("-n", min=0, metavar="N", help="Start with the last N records.")
    ] = 500,
    everything: Annotated[bool, typer.Option("--all", help="Start at the beginning.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Print the lines as stored.")] = False,
    as_json: AsJson = False,
) -> None:
    """The end of the log as flowing text, or with -f what is being said right now.

    With -f, it misses and repeats nothing across rotation and pruning. It
    holds back up to 16 MiB of records until their turn shows the wanted tag
    or model. It refuses --outcome, --failed and --score, which only a
    finished turn has.

    "(from the request)" marks a prompt that was taken from an unstreamed
    request, so it may not be the user's own.
    """
    if raw and as_json:
        raise SettingError("give either --raw or --json")
    screen = Screen()
    with source.open(must_exist=not follow) as (logs, filters):
        view = LiveView(screen, every_event=bool(filters.events or filters.grep))

        stored_lines = _stored_lines_in(logs, filters) if raw else None

        def show(records: Iterable[Record]) -> None:
            if stored_lines:
                screen.print_stored(stored_lines(records))
            elif as_json:
                screen.print_json(record.as_dict() for record in records)
            else:
                view.show(records)

        if follow:
            if filters.sid != source.filters["sid"]:  # a session yet to start may have been meant
                note(f"following session {filters.sid}")
            _follow(logs, filters, None if everything else count, show)
        elif everything:
            show(matching_records(logs, filters))
        else:
            show(last_records(logs, filters, count))
        view.close()


def _stored_lines_in(logs: Logs, filters: Filters) -> Callable[[Iterable[Record]], Iterable[bytes]]:
    """Return what turns records into lines. Whole turns also get their requests' parts."""
    picks_single_events = bool(filters.events or filters.grep)
    if filters == Filters() or picks_single_events or logs.is_piped:
        return lambda records: (record.raw for record in records)
    from sselog.slices import Slice  # It loads much that `tail` does not need.

    return Slice(logs).lines_for


def _follow(
    logs: Logs, filters: Filters, last: int | None, show: Callable[[Iterable[Record]], None]
) -> None:
    follower = Follower(logs, filters, last)
    if not any(log.path.exists() for log in logs.logs) and not logs.is_piped:
        note(f"waiting for {', '.join(map(str, logs.paths))}")
    try:
        while not (follower.ended or reader_has_left()):
            # A pipe's records come when they come, so each is shown at once.
            for batch in (
                ([each] for each in follower.poll()) if logs.is_piped else [follower.poll()]
            ):
                show(batch)
                sys.stdout.flush()
            PROGRESS.clear()
            for each in logs.take_notes():
                note(each)
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:  # the usual way to stop
        pass
    finally:
        follower.close()
