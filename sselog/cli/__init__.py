"""The command line. Each public module here is one command, named after its file.

Only the command that is run is imported. `--help` imports them all, so each leaves slow libraries
until it runs.
"""

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from sselog.errors import SselogError

# The help lists the commands in this order, under the manual's own headings.
_PANELS = {
    "Record": ("run", "proxy", "record"),
    "Watch": ("tail", "ui", "turns", "show", "report"),
    "Ask why": ("why", "request", "sql", "export", "otel"),
    "Test": ("extract", "replay"),
    "Upkeep": ("prune", "verify", "status", "receipts", "shapes"),
}


def main() -> None:
    panels = {name: panel for panel, names in _PANELS.items() for name in names}
    app = typer.Typer(
        cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
    )
    app.callback()(_root)
    for name in panels.keys() & sys.argv[1:2] or panels:
        command = import_module(f"{__name__}.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panels[name])
        else:
            # What follows the program in `sselog run` is the program's.
            context = {"allow_interspersed_args": name != "run"}
            summary, details = _help_of(command)
            register = app.command(
                name,
                help=summary,
                epilog=details,
                rich_help_panel=panels[name],
                context_settings=context,
            )
            register(command)
    try:
        app(prog_name="sselog")
    except SselogError as error:
        print(f"sselog: {error}", file=sys.stderr)
        sys.exit(2)


def _help_of(command: Callable[..., None]) -> tuple[str, str]:
    """Split a command's docstring into its summary and the details, which follow the options."""
    paragraphs = (inspect.getdoc(command) or "").split("\n\n")
    summary, *details = [paragraph.replace("\n", " ") for paragraph in paragraphs]
    return summary, "\n\n".join(details)


class _Commands(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        _hide_types_of_flags(self)
        return super().main(*arguments, **options)


def _hide_types_of_flags(command: Any) -> None:
    """Keep Typer from printing `<bool>` after each flag in the help."""
    for parameter in command.get_params(command.context_class(command)):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for subcommand in getattr(command, "commands", {}).values():
        _hide_types_of_flags(subcommand)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("sselog", version("sselog"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """The flight recorder for LLM agents.

    Record with `sselog run python agent.py`, watch with `sselog tail -f`, and
    then ask `sselog why`. A turn is one prompt and all the work that it causes.
    A session is one conversation or job.
    """
