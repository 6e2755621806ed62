from typing import Annotated, Any

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render import turn_tables
from sselog.cli.render.terminal import Screen, note, one_line
from sselog.errors import SettingError
from sselog.read.turns.model import Turn, cost_in
from sselog.read.turns.select import select_turns
from sselog.read.turns.totals import GROUPINGS, check_grouping, totals

_SORTS = {
    "time": (),
    "first-token": ("first_token_ms",),
    "wait": ("wait_ms",),
    "stall": ("max_gap_ms",),
    "duration": ("duration_ms",),
    "input": ("input_tokens",),
    "output": ("output_tokens",),
    "tokens": ("input_tokens", "output_tokens"),
    "cost": ("cost",),
    "cached": ("cache_share",),
    "retries": ("retries",),
    "failed": ("failed_calls",),
}


@reads_logs
def command(
    source: LogInput,
    sort: Annotated[
        str, typer.Option(metavar="KEY", help=f"{', '.join(_SORTS)}. The largest comes first.")
    ] = "time",
    by: Annotated[
        str | None, typer.Option(metavar="GROUP", help=f"Totals by {', '.join(GROUPINGS)}.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option("-n", min=0, metavar="N", help="Only the latest N, or with --sort the top N."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """One row per turn: its prompt, outcome, timing, tokens and cost."""
    keys, screen = _sort_keys(sort), Screen()
    if by is not None:
        check_grouping(by)
    with source.open() as (logs, filters):
        turns = select_turns(logs, filters)
        if not turns:
            note("no turn matches" if any(source.filters.values()) else "the log has no turns")
        elif by:
            sums = _ordered(totals(turns, by), keys, limit)
            turn_tables.print_totals(screen, sums, by, keys, as_json=as_json)
            if by.startswith("tag:") and not any(by[4:] in turn.tags for turn in turns):
                _note_known_tags(turns)
            if not as_json:
                turn_tables.note_unpriced(total.priced for total in sums)
        elif as_json:
            screen.print_json(turn.as_dict() for turn in _ordered(turns, keys, limit))
        else:
            turn_tables.print_turns(screen, shown := _ordered(turns, keys, limit), keys)
            turn_tables.note_unpriced(map(cost_in, shown))


def _note_known_tags(turns: list[Turn]) -> None:
    known = ", ".join(sorted({key for turn in turns for key in turn.tags}))
    note(f"no turn has that tag; they have {one_line(known, 200) or 'none'}")


def _sort_keys(name: str) -> tuple[str, ...]:
    """The JSON's keys will do as well."""
    known = _SORTS | {keys[0]: keys for keys in _SORTS.values() if len(keys) == 1}
    if name not in known:
        raise SettingError(f"bad sort: expected one of {', '.join(_SORTS)}, got {name!r}")
    return known[name]


def _ordered(rows: list[Any], keys: tuple[str, ...], limit: int | None) -> list[Any]:
    def size(row: Any) -> float:
        known = [value for key in keys if (value := getattr(row, key)) is not None]
        return float(sum(known)) if known else -1

    if keys:
        return sorted(rows, key=size, reverse=True)[:limit]
    return rows if limit is None else rows[max(0, len(rows) - limit) :]
