from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

import typer

from sselog.errors import SettingError

_LOG_HELP = "A log with its rotated files, an export, a folder or a glob. Repeats."


def command(
    log: Annotated[list[str] | None, typer.Option(metavar="PATH", help=_LOG_HELP)] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Delete the records older than this: 30d.")
    ] = None,
    max_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Delete rotated files until each log fits: 2G."),
    ] = None,
    sid: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase this session, by its whole id.")
    ] = None,
    tag: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Erase the turns with this tag. Repeats."),
    ] = None,
    secrets: Annotated[
        bool, typer.Option("--secrets", help="Mask the stored credentials, and list them.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Delete old records, erase a user, or mask credentials. Safe while agents write.

    Without options, it applies the retention settings. It finds old records
    by the first one in each file, so it can miss some in a file that you have
    joined from others out of order.

    --tag erases the turns that `sselog turns` lists for that tag, any that
    follow them with no prompt or user of their own, and calls that were made
    with the tag in someone else's turn. It cannot find a turn whose tag is in
    a damaged or deleted line; use --sid for that. In a Codex-style log, it
    leaves the events of a call that overlaps another in someone else's turn.

    Erasure keeps the parts of requests that other turns need, such as a
    shared system prompt. It replaces the active file, so tail -F and log
    shippers read that file anew. Erasing from an export needs the query
    extra, and room in TMPDIR for a copy of its events. Files in zstd, and
    those that are not plain JSON Lines in UTF-8, are refused.

    With --secrets, a prompt that changes gets a new hash, so `sselog verify`
    still passes.
    """
    from sselog.notices import say
    from sselog.pruning.actions import Change, Pruner
    from sselog.pruning.stores import find_stores
    from sselog.settings import Settings
    from sselog.units import parse_duration, parse_size

    settings = Settings.load()
    age = _parsed("--older-than", older_than, parse_duration)
    size = _parsed("--max-size", max_size, parse_size)
    if tag and sid is not None:
        raise SettingError("give either --sid or --tag")
    asks_for_nothing = (age, size, sid) == (None, None, None) and not (tag or secrets)
    if asks_for_nothing:
        age, size = settings.retention_age, settings.retention_bytes
        if age is None and size is None:
            options = "--older-than, --max-size, --sid, --tag or --secrets"
            raise SettingError(f"no retention is set; give {options}")
    pruner = Pruner(find_stores(log or None), settings.max_event_bytes, dry_run=dry_run)
    steps: list[Iterator[Change]] = []
    if tag:
        steps.append(pruner.erase_tagged(tag))
    if sid is not None:
        steps.append(pruner.erase_session(sid))
    if age is not None or size is not None:
        steps.append(pruner.retain(age, size))
    if secrets:
        steps.append(pruner.mask_secrets())
    changes = _make_and_print(chain(*steps), dry_run=dry_run, as_json=as_json)
    if not changes:
        say("found no credential" if secrets else "nothing to prune")
    elif any("kind" in change for change in changes):
        say("replace these credentials: copies of the log may still have them")


def _make_and_print(
    pending: Iterator[dict[str, Any]], *, dry_run: bool, as_json: bool
) -> list[dict[str, Any]]:
    """Make the changes, and only then print them, so that `| head` cannot stop the work."""
    import json

    changes = []
    try:
        for change in pending:
            changes.append(change)
    finally:
        for change in changes:
            print(json.dumps({**change, "dry_run": dry_run}) if as_json else _text(change, dry_run))
    return changes


def _text(change: dict[str, Any], dry_run: bool) -> str:
    from sselog.cli.render.terminal import one_line
    from sselog.units import counted, format_size

    file = one_line(change["file"], 1000)
    if "kind" in change:
        place = f"{change['event']} of session {change['sid']}, turn {change['turn_id']}"
        times = counted(change["copies"], "time")
        return one_line(f"{change['t'][:10]}  {change['kind']}: {times}, first in {place}", 1000)
    if "masked" in change:
        verb = "would mask" if dry_run else "masked"
        return f"{verb} {counted(change['masked'], 'record')} in {file}"
    if "records" in change:
        verb = "would erase" if dry_run else "erased"
        return f"{verb} {counted(change['records'], 'record')} from {file}"
    verb = "would delete" if dry_run else "deleted"
    return f"{verb} {file} ({format_size(change['bytes'])})"


def _parsed(flag: str, text: str | None, parse: Any) -> Any:
    try:
        if text is not None and flag == "--older-than" and text.strip().isdecimal():
            raise ValueError("expected a unit, as in 30d or 12h")  # seconds would be a bad guess
        return None if text is None else parse(text)
    except ValueError as error:
        raise SettingError(f"bad {flag}: {error}, got {text!r}") from None
