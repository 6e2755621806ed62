import json
import pkgutil
import re
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from sselog.cli._options import AsJson
from sselog.cli.render.terminal import Screen, note, one_line
from sselog.errors import SettingError, SselogError
from sselog.textfiles import read_text

command = typer.Typer(
    help="Test redaction against the shapes of real requests.", no_args_is_help=True
)

_FAILURES_SHOWN = 3  # of each check, for each shape and person


@command.command()
def replay(
    file: Annotated[Path | None, typer.Argument(help="By default, the shape_log setting.")] = None,
    rule: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:NAME", help="Add a callable rule from your code. Repeats."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fill each shape with invented people, redact it, and report what is left or damaged.

    Shapes are collected from Messages, Chat Completions, Responses and Gemini
    requests. The invented names are given as the session's identifiers, and
    each person's address, phone, card and API key are left to your rules.
    With no rules set, the built-in ones are tested.

    It exits with 1 if an identifier is left, ordinary text is damaged, JSON
    inside a string breaks, or a rule raises. A shape of over 100,000 values
    or about eight million characters also fails.
    """
    from sselog.features.shapes.people import PEOPLE
    from sselog.features.shapes.replay import UnusableShapeError
    from sselog.features.shapes.replay import replay as replay_shape

    settings, screen = _settings_with(rule or []), Screen()
    file = file or settings.shape_log
    if file is None:
        raise SettingError("name the shapes file, or set shape_log")
    shapes, failed = _read_shapes(file), set()
    for digest, shape in shapes:
        shown: Counter[tuple[str, str]] = Counter()
        try:
            for person, check, path in replay_shape(shape, settings):
                failed.add(digest)
                shown[person, check] += 1
                if shown[person, check] > _FAILURES_SHOWN:
                    continue
                if as_json:
                    screen.print_json(
                        [{"digest": digest, "person": person, "check": check, "path": path}]
                    )
                else:
                    screen.print(f"{one_line(digest)}  {person:14}  {check:15}  {path}")
        except UnusableShapeError as error:
            failed.add(digest)
            note(f"refused the shape {digest}: {error}")
    note(
        f"{len(shapes)} shapes, {len(PEOPLE)} people, 2 fillings each: {len(failed)} shapes failed"
    )
    raise typer.Exit(1 if failed else 0)


def _settings_with(rules: list[str]) -> Any:
    from sselog.settings import BUILT_IN_RULES, Settings

    settings = replace(Settings.load(), content="full")
    if not settings.hides_text:
        note("these settings mask credentials at most, so all the built-in rules are tested")
        settings = replace(settings, redact=BUILT_IN_RULES)
    sys.path.insert(0, "")
    try:
        return replace(settings, redact=(*settings.redact, *map(pkgutil.resolve_name, rules)))
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingError(f"bad --rule: {error}") from None


def _read_shapes(file: Path) -> list[tuple[str, Any]]:
    """Read shapes from JSON Lines, or from what `jq .` and `jq -s .` make of those."""
    try:
        text = read_text(file, limit=256 * 2**20)
    except (OSError, ValueError) as error:
        raise SselogError(
            f"cannot read {file}: {getattr(error, 'strerror', None) or error}"
        ) from None
    shapes: list[tuple[str, Any]] = []
    at, start, decoder = 0, re.compile(r"[^\s\x1a\ufeff]"), json.JSONDecoder()
    line, counted = 1, 0
    while found := start.search(text, at):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, at = decoder.raw_decode(text, found.start())
            records = value if isinstance(value, list) else [value]
            shapes += [(str(record["digest"]), record["shape"]) for record in records]
        except (ValueError, TypeError, KeyError, RecursionError):
            if not shapes and not text.startswith('{"digest"', found.start()):
                raise SselogError(f"{file} is not a shape log: see line {line}") from None
            shapes.append((f"on line {line}", "torn"))
            at = text.find("\n", found.start()) + 1 or len(text)
    if not shapes:
        raise SselogError(f"{file} holds no shapes, so nothing was tested")
    return shapes
