"""The options that every reading command takes: `--log` and the filters.

@reads_logs
def command(source: LogInput, as_json: AsJson = False) -> None:
    with source.open() as (logs, filters):
        ...
"""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any, cast

import typer

from sselog.cli.render.terminal import PROGRESS, note, one_line
from sselog.errors import SselogError, UnknownIdError
from sselog.read.files.scan import Logs
from sselog.read.filters import FilterKeywords, Filters
from sselog.read.index.select import select_by_id
from sselog.read.membership import prepare
from sselog.read.turns.model import Turn, number_of

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]

_FILTERS = {
    "sid": (str, "ID", "One session; a unique start or end of its id will do."),
    "hash": (str, "HASH", "One user message's hash, or a unique start or end of it."),
    "event": (list[str], "GLOB", "Events with this name, such as 'turn.*'. Repeats."),
    "since": (str, "TIME", "From this time on: 3h, yesterday, 14:30, 2026-03-01."),
    "until": (str, "TIME", "Before this time, or to the end of this day."),
    "pid": (int, "PID", "One process."),
    "cwd": (str, "DIR", "Sessions in this folder or below it."),
    "grep": (str, "TEXT", "Holding this text, in any case, even split across deltas."),
    "tag": (list[str], "KEY=VALUE", "Turns with this tag, such as user_id=42. Repeats."),
    "outcome": (list[str], "NAME", "Turns that ended so: error, length, incomplete… Repeats."),
    "model": (list[str], "GLOB", "Turns that called this model, of any date. Repeats."),
    "failed": (list[str], "WHAT", "Turns in which a call, a tool or an agent failed. Repeats."),
    "score": (str, "TEST", "Turns whose feedback has such a score: 1, '<0.5', '>=4'."),
}
_BY_PLACE = re.compile(r"(.+?)(?:__turn_)?(#\d+)")
_LOG_HELP = "A file, folder, glob or - for stdin. Repeats. A file brings its rotated siblings."


class LogInput:
    """What the user asked to read."""

    def __init__(self, paths: list[str] | None, filters: FilterKeywords) -> None:
        self.paths, self.filters = paths or None, filters

    @contextmanager
    def open(self, *, must_exist: bool = True) -> Iterator[tuple[Logs, Filters]]:
        """Open the logs, and complete the filters' ids. Afterwards, say what was skipped."""
        try:
            filters = Filters.of(self.filters)
            progress = PROGRESS if sys.stderr.isatty() else None
            with Logs(self.paths, progress=progress, must_exist=must_exist) as logs:
                # Following a pipe cannot wait for its end to learn the ids in it.
                yield logs, filters if logs.is_piped and not must_exist else prepare(logs, filters)
                sys.stdout.flush()
                for each in logs.take_notes():
                    note(each)
        except BrokenPipeError:  # `| head` has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit from None
        except (SselogError, OSError) as error:  # it may quote the log
            raise SselogError(one_line(str(error), 1000)) from None
        finally:
            PROGRESS.clear()


def reads_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Puts the options in the place of a command's first parameter, which gets their `LogInput`."""

    @wraps(command)
    def with_options(log: list[str] | None = None, **given: Any) -> None:
        filters = {name: given.pop(name, None) for name in _FILTERS}
        command(LogInput(log, cast(FilterKeywords, filters)), **given)

    _, *own = inspect.signature(command).parameters.values()
    added = [_parameter("log", list[str], "PATH", _LOG_HELP, None)]
    added += [_parameter(name, *about, "Filters") for name, about in _FILTERS.items()]
    with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
    return with_options


def _parameter(
    name: str, kind: Any, metavar: str, text: str, panel: str | None
) -> inspect.Parameter:
    option = typer.Option(f"--{name}", metavar=metavar, help=text, rich_help_panel=panel)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def select_named(logs: Logs, filters: Filters, wanted: str) -> list[Turn]:
    """Return the turns that a command's ID names."""
    by_place = _BY_PLACE.fullmatch(wanted)
    try:
        found = select_by_id(logs, filters, wanted)
    except UnknownIdError:
        if by_place is None:
            raise
        found = []
    if found or by_place is None:
        return found
    of_session = select_by_id(logs, filters, by_place[1])
    return [turn for turn in of_session if number_of(turn).lstrip("#") == by_place[2][1:]]
