import os
from pathlib import Path
from typing import Annotated, Any

import typer

from sselog.cli._options import AsJson
from sselog.cli.render.table import Column, print_table
from sselog.cli.render.terminal import Screen, note, one_line
from sselog.errors import SettingError, SselogError
from sselog.logfiles import active_file, rotated_files
from sselog.read.files.discover import size_of
from sselog.units import counted, format_size

_SHOWN = ("pid", "host", "cwd", "ver", "sessions", "dropped", "config_hash")
_STYLES = {"current": "green", "restart required": "yellow", "invalid": "red"}


def command(
    log: Annotated[Path | None, typer.Option(metavar="PATH", help="The log's active file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the log's size and its live writers, and which of them need a restart.

    A writer is `invalid` if one of its files can no longer be read. TOML,
    JSON, INI and .env files are compared by meaning, so comments and the
    order of keys make no difference. So is YAML, if PyYAML is installed. You
    can watch files of up to 16 MiB, and folders or globs of up to 1,000
    files.

    Each writer keeps its settings in a private .writer file beside the log,
    with `config` and the redaction rules only as hashes.
    """
    from sselog.features.drift.status_file import live_notes, read_note
    from sselog.features.drift.verdict import judge
    from sselog.settings import Settings, default_path

    problem = None
    try:
        log = log or Settings.load().path
    except SettingError as error:  # writers that started before it broke are still of interest
        log, problem = Path(os.environ.get("SSELOG_PATH") or default_path()), str(error)
        note(problem)
    path = active_file(log)
    try:
        rotated = [size_of(each.path) for each in rotated_files(path)]
        writers = [
            {key: getattr(each, key) for key in _SHOWN} | judge(each)._asdict()
            for each in filter(None, map(read_note, live_notes(path)))
        ]
        status = {
            "path": str(path),
            "exists": path.exists(),
            "bytes": size_of(path),
            "rotated_files": len(rotated),
            "rotated_bytes": sum(rotated),
            "writers": sorted(writers, key=lambda writer: writer["pid"]),
        }
    except OSError as error:
        raise SselogError(f"cannot look at {path}: {error.strerror}") from None
    if as_json:
        Screen().print_json([status])
    else:
        _print(status)
    raise typer.Exit(bool(problem) or any(writer["state"] != "current" for writer in writers))


def _print(status: dict[str, Any]) -> None:
    screen, writers = Screen(), status["writers"]
    size = format_size(status["bytes"]) if status["exists"] else "not written yet"
    if status["rotated_files"]:
        size += f", and {format_size(status['rotated_bytes'])} in "
        size += counted(status["rotated_files"], "rotated file")
    screen.print(f"{screen.paint(one_line(status['path'], 4096), 'bold')}  {size}")
    if not writers:
        screen.print("no live writers")
        return

    def cells(key: str) -> list[str]:
        return ["" if writer[key] is None else str(writer[key]) for writer in writers]

    columns = [
        Column("PID", cells("pid"), right=True),
        Column("VERSION", cells("ver")),
        Column("SESSIONS", cells("sessions"), right=True),
        Column("DROPS", cells("dropped"), right=True),
        Column("CONFIG", cells("state"), style=lambda state: _STYLES.get(state, "")),
        Column("CWD", cells("cwd"), most=200, elastic=True),
    ]
    print_table(screen, columns)
    for writer in writers:
        for reason in writer["reasons"]:
            screen.print(f"{writer['pid']}: {one_line(reason, 1000)}")
