"""The command line. Each public module here is one command, named after its file.

A command module has a function ``command`` and the title of its help ``PANEL``. It imports
what does the work inside that function, which keeps ``sselog --help`` quick.
"""

import pkgutil
import sys
from importlib import import_module

import typer

from sselog.errors import SselogError


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]
    chosen = [name for name in sys.argv[1:2] if name in names]
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in chosen or names:
        module = import_module(f"{__name__}.{name}")
        if isinstance(module.command, typer.Typer):
            app.add_typer(module.command, name=name, rich_help_panel=module.PANEL)
        else:
            context = getattr(module, "CONTEXT", None)
            app.command(name, rich_help_panel=module.PANEL, context_settings=context)(
                module.command
            )
    try:
        app(prog_name="sselog")
    except SselogError as error:
        print(f"sselog: {error}", file=sys.stderr)
        sys.exit(2)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("sselog", version("sselog"))
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """The flight recorder for LLM agents' streams."""
