from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render.table import Column, print_table
from sselog.cli.render.terminal import Screen, note
from sselog.errors import SettingError, SselogError
from sselog.read.delivery import deliveries
from sselog.read.receipts import receipts
from sselog.read.recorded import recorded_streams


@reads_logs
def command(
    source: LogInput,
    transcript: Annotated[
        Path | None, typer.Option(metavar="FILE", help="First look for markers in this transcript.")
    ] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="A client's log: say which served streams arrived."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List delivery receipts, or compare a server's streams with what a client received.

    A receipt holds the text's length, never its content. Markers are looked
    for in the last 4 MiB of a transcript.

    With --against, it exits with 1 unless every stream arrived whole. With
    privacy on, it can compare only the events' structure and sizes.
    """
    if against and transcript:
        raise SettingError("give --transcript or --against, not both")
    if against:
        _compare(source, against, as_json)
        return
    if transcript:
        _observe(source, transcript)
    with source.open() as (logs, filters):
        columns = ("t", "id", "level", "via", "sid", "turn_id", "length")
        _print(receipts(logs, filters), columns, "no receipts", as_json)


def _observe(source: LogInput, transcript: Path) -> None:
    from sselog.recorder import Recorder
    from sselog.settings import Settings

    log, *others = source.paths or [str(Settings.load().path)]
    if others or not Path(log).is_file() or log.endswith((".gz", ".zst")):
        raise SettingError(f"--transcript appends to one existing log file, which {log} is not")
    with source.open() as (logs, _):  # a file that is no log must not be appended to
        first = next(logs.records(), None)
    envelope = "codex" if first and first.run is None else "sselog"
    with Recorder(log, transcript="off", envelope=envelope) as recorder:
        note(f"{len(recorder.observe(transcript))} newly observed")


def _compare(source: LogInput, against: list[str], as_json: bool) -> None:
    with source.open() as server, LogInput(against, {}).open() as client:
        rows = deliveries(recorded_streams(*server), recorded_streams(*client))
        if not rows:
            raise SselogError("--log has no served streams: it must be the server's log")
        columns = ("t", "stream", "sid", "turn_id", "delivered", "events_arrived", "events_sent")
        _print(rows, (*columns, "last_event", "note"), "", as_json)
    raise typer.Exit(any(row.delivered != "whole" for row in rows))


_STYLES = {
    "whole": "green",
    "observed": "green",
    "part": "yellow",
    "emitted": "yellow",
    "none": "red",
}
_SPARE = {"t": 4, "turn_id": 3, "last_event": 2, "sid": 1}


def _print(rows: list[Any], keys: tuple[str, ...], if_empty: str, as_json: bool) -> None:
    if as_json:
        Screen().print_json(map(asdict, rows))
    elif not rows:
        note(if_empty)
    else:
        columns = [
            Column(
                {"t": "TIME"}.get(key, key.removeprefix("events_").removesuffix("_id").upper()),
                ["" if (value := getattr(row, key)) is None else str(value) for row in rows],
                right=key.startswith(("events_", "length")),
                style=(lambda text: _STYLES.get(text, "")) if key in ("level", "delivered") else "",
                most=60 if key == "note" else 32,
                spare=_SPARE.get(key, 0),
            )
            for key in keys
        ]
        print_table(Screen(), columns)
