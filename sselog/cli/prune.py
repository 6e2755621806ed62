from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sselog.errors import SettingError, SselogError

if TYPE_CHECKING:
    from sselog.read.turns.erasure import TagErasure


def command(
    log: Annotated[Path | None, typer.Option(metavar="PATH", help="The log's active file.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Delete rotated files older than this: 30d.")
    ] = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Delete the oldest until the log fits: 2G.")
    ] = None,
    sid: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase this session, by its whole id.")
    ] = None,
    tag: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Erase the turns with this tag. Repeats."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Delete old rotated files, or erase a session or a user's turns. Safe while agents write."""
    import json

    from sselog.logfiles import active_file, rotated_files
    from sselog.notices import say
    from sselog.settings import Settings
    from sselog.sink.archive import archive_lock
    from sselog.sink.erase import LOCK_TIMEOUT
    from sselog.units import format_size, parse_duration, parse_size

    settings = Settings.load(path=log)
    path = active_file(settings.path)
    age = _parsed("--older-than", older_than, parse_duration)
    size = _parsed("--max-size", max_size, parse_size)
    if tag and sid is not None:
        raise SettingError("give either --sid or --tag")
    if age is None and size is None and sid is None and not tag:
        age, size = settings.retention_age, settings.retention_bytes
        if age is None and size is None:
            raise SettingError("no retention is set; give --older-than, --max-size, --sid or --tag")
    changed = 0
    try:
        if not (path.exists() or rotated_files(path)):
            raise SselogError(f"no log at {path}")
        with archive_lock(path, LOCK_TIMEOUT):
            erased = _erase(path, sid, tag, settings.max_event_bytes, dry_run)
            for change in (*erased, *_delete(path, age, size, dry_run)):
                changed += 1
                if as_json:
                    print(json.dumps({**change, "dry_run": dry_run}))
                elif "records" in change:
                    verb = "would erase" if dry_run else "erased"
                    print(f"{verb} {change['records']} records from {change['file']}")
                else:
                    verb = "would delete" if dry_run else "deleted"
                    print(f"{verb} {change['file']} ({format_size(change['bytes'])})")
    except OSError as error:
        raise SselogError(f"cannot prune {path}: {error.strerror or error}") from error
    if not changed:
        say("nothing to prune")


def _parsed(flag: str, text: str | None, parse: Any) -> Any:
    try:
        if text is not None and flag == "--older-than" and text.strip().isdecimal():
            raise ValueError("expected a unit, as in 30d or 12h")  # seconds would be a bad guess
        return None if text is None else parse(text)
    except ValueError as error:
        raise SettingError(f"bad {flag}: {error}, got {text!r}") from None


def _delete(log: Path, age: float | None, size: int | None, dry_run: bool) -> Iterator[Any]:
    from sselog.sink.archive import delete, expired

    for path in expired(log, age, size):
        yield {"file": str(path), "bytes": path.stat().st_size}
        if not dry_run:
            delete(path)


def _erase(
    log: Path, sid: str | None, tag: list[str] | None, max_event_bytes: int, dry_run: bool
) -> Iterator[Any]:
    from sselog.notices import say
    from sselog.sink.erase import Eraser, require_session

    about: dict[str, Any]
    if tag:
        erasure, about = _erasure_of(log, tag), {"tag": tag}
        sid = erasure.turns[-1].sid if erasure.turns else max(erasure.strays.values())
        require_session(log, sid)  # also refuses files that cannot be rewritten
        eraser = Eraser(log, erasure.dooms, max_event_bytes, erasure.mends)
    elif sid is not None:
        require_session(log, sid)
        eraser = Eraser(log, lambda record: record.get("sid") == sid, max_event_bytes)
        about = {"sid": sid}
    else:
        return
    for path, records in eraser.count() if dry_run else eraser.erase():
        yield {"file": str(path), **about, "records": records}
    if eraser.unattributed:
        say(f"kept {eraser.unattributed} damaged lines that name no session; see `sselog verify`")


def _erasure_of(log: Path, tag: list[str]) -> "TagErasure":
    from sselog.notices import say
    from sselog.read.files.scan import Logs
    from sselog.read.turn_filter import TurnFilter
    from sselog.read.turns.erasure import TagErasure
    from sselog.units import counted

    wanted = TurnFilter.of(tag)
    assert wanted
    with Logs(log) as logs:
        erasure = TagErasure(logs, wanted)
    if logs.damaged.total():
        say("the log has damaged lines, which may hide a turn's tags; see `sselog verify`")
    if not (erasure.turns or erasure.strays):
        raise SselogError(f"no turn in {log} matches {wanted}")
    strays = f", and {counted(len(erasure.strays), 'stream')} in other turns"
    say(f"found {counted(len(erasure.turns), 'turn')}{strays if erasure.strays else ''}")
    return erasure
