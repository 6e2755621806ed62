import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from sselog.cli._engine import DEFAULT_MEMORY, Memory, running_engine
from sselog.cli._options import AsJson, LogInput
from sselog.cli.render.terminal import Screen, note
from sselog.errors import SettingError, SselogError

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_.-]")
_LONGEST_NAME = 100
_LOG_HELP = "What to export: a file with its rotated siblings, a folder, a glob or -. Repeats."
_NAME_HELP = "For a large fleet: compare only with earlier exports of this name, not with all."
_TEXT_HELP = "Also the tables answers and tool_calls, which take longer."


def command(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="Hosts can share it.")],
    log: Annotated[list[str] | None, typer.Option(metavar="PATH", help=_LOG_HELP)] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help=_NAME_HELP)] = None,
    text: Annotated[bool, typer.Option("--text", help=_TEXT_HELP)] = False,
    as_json: AsJson = False,
    memory: Memory = DEFAULT_MEMORY,
) -> None:
    """Write events, streams and turns as Parquet, by day. A rerun adds only what is new.

    If retention deletes the start of a turn, the export keeps the turn whole,
    across pauses of up to 7 days. A change of prices reaches only the runs
    that have gained records. After an upgrade, new columns are added to this
    host's older files, where they are null, except that `streamed` is true.

    Hosts can share a folder, but must not export the same log at the same
    moment. If you use --name, give each host a lasting one from its first
    export on. A Codex-style log needs the same TZ at each export, and two
    hosts with the same sid and pid count as one.
    """
    if not folder or "://" in folder:
        raise SettingError(f"bad DIR: expected a local or mounted folder, got {folder!r}")
    if name is not None and (_NOT_IN_A_NAME.search(name) or not 0 < len(name) <= _LONGEST_NAME):
        expected = f"up to {_LONGEST_NAME} letters, digits, dots, - or _"
        raise SettingError(f"bad --name: expected {expected}, got {name!r}")
    own = name or _NOT_IN_A_NAME.sub("-", socket.gethostname())[:_LONGEST_NAME] or "host"
    path, screen = Path(os.path.expanduser(folder)), Screen()
    with LogInput(log, {}).open() as (logs, _), running_engine(memory) as engine, _alone(path, own):
        from sselog.read.tables.columns import ALL_SCHEMAS, SCHEMAS
        from sselog.read.tables.destination import Destination
        from sselog.read.tables.export import Export

        destination = Destination(path, own, sees_all=name is None)
        changes = Export(engine, destination).run(logs, text=text)
        tables = ALL_SCHEMAS if text else SCHEMAS
        for table in tables:
            written, replaced = changes.written[table], changes.removed[table]
            if as_json:
                screen.print_json([{"table": table, "written": written, "replaced": replaced}])
            else:
                of_them = f", replacing {replaced:,}" if replaced else ""
                screen.print(f"{table:{max(map(len, tables))}}  {written:,} written{of_them}")


@contextmanager
def _alone(folder: Path, name: str) -> Iterator[None]:
    """Two exports at once would both find the same rows new."""
    from sselog.sink.locking import locked

    lock = folder / f".{name}.lock"
    try:
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(lock, timeout=0))
            except TimeoutError:
                note(f"waiting for another export to {folder}")
                stack.enter_context(locked(lock))
            yield
    except (SselogError, BrokenPipeError):
        raise
    except OSError as error:
        raise SselogError(f"cannot export to {folder}: {error.strerror or error}") from None
