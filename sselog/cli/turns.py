from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from typing import Annotated, Any

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render import turn_tables
from sselog.cli.render.terminal import Screen, note, one_line
from sselog.errors import SettingError
from sselog.read.files.scan import Logs
from sselog.read.turns.model import Turn, cost_in
from sselog.read.turns.select import Selection, read_turns, select
from sselog.read.turns.tools import ToolUseReader, tool_totals
from sselog.read.turns.totals import GROUPINGS, check_grouping, totals
from sselog.units import counted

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
    "score": ("score",),
}
_SORTS_OF_TOOLS = {
    "time": (),
    "calls": ("calls",),
    "failed": ("errors",),
    "duration": ("duration_ms",),
    "size": ("result_bytes",),
}
_MUCH_GUESSING = 0.2  # of the turns


@reads_logs
def command(
    source: LogInput,
    sort: Annotated[
        str, typer.Option(metavar="KEY", help=f"{', '.join(_SORTS)}. The largest comes first.")
    ] = "time",
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="GROUP", help=f"Totals by {', '.join(GROUPINGS)}. Repeats."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option("-n", min=0, metavar="N", help="Only the latest N, or with --sort the top N."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """One row per turn: its prompt, outcome, timing, tokens and cost."""
    by, screen = list(dict.fromkeys(by or ())), Screen()
    check_grouping(by)
    keys = _sort_keys(sort, _SORTS_OF_TOOLS if "tool" in by else _SORTS)
    with source.open() as (logs, filters):
        selection = select(logs, filters)
        turns = [each.row for each in selection.turns]
        if not turns:
            note("no turn matches" if any(source.filters.values()) else "the log has no turns")
        elif by:
            sum_up = _way_to_sum_up(logs, selection, by)
            groups = _ordered(sum_up(by), keys, limit)
            if as_json:
                screen.print_json(turn_tables.totals_as_json(groups, by))
            elif overall := sum_up(()):
                turn_tables.print_totals(screen, groups, overall[0], by, keys)
                turn_tables.note_unpriced(each.priced for each in overall if "tool" not in by)
            else:
                note("no tool was called in these turns")
            _note_unknown_tags(turns, by)
        elif as_json:
            screen.print_json(turn.as_dict() for turn in _ordered(turns, keys, limit))
        else:
            shown = _ordered(turns, keys, limit)
            turn_tables.print_turns(screen, shown, keys)
            turn_tables.note_unpriced(map(cost_in, shown))
        if not as_json:
            _note_guesses(turns)


def _way_to_sum_up(
    logs: Logs, selection: Selection, by: list[str]
) -> Callable[[Sequence[str]], list[Any]]:
    """Tools need every delta to be read, which the other groups do not."""
    if "tool" not in by:
        return partial(totals, [each.row for each in selection.turns])
    uses = dict(read_turns(logs, selection, ToolUseReader))
    return partial(tool_totals, [use for turn in selection.turns for use in uses[turn.key]])


def _note_unknown_tags(turns: list[Turn], by: list[str]) -> None:
    known = {key for turn in turns for key in turn.tags}
    if any(name.startswith("tag:") and name.removeprefix("tag:") not in known for name in by):
        note(f"no turn has that tag; they have {one_line(', '.join(sorted(known)), 200) or 'none'}")


def _note_guesses(turns: list[Turn]) -> None:
    guessed = sum(turn.placed_by == "guess" for turn in turns)
    if guessed > _MUCH_GUESSING * len(turns):
        note(
            f"{guessed:,} of {counted(len(turns), 'turn')} guessed; to be sure, bind a request_id "
            "in structlog's context, set turn_key, or log turn.user_message"
        )


def _sort_keys(name: str, sorts: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    """The JSON's keys will do as well."""
    known = {**sorts, **{keys[0]: keys for keys in sorts.values() if len(keys) == 1}}
    if name not in known:
        raise SettingError(f"bad sort: expected one of {', '.join(sorts)}, got {name!r}")
    return known[name]


def _ordered(rows: list[Any], keys: tuple[str, ...], limit: int | None) -> list[Any]:
    def size(row: Any) -> float:
        known = [getattr(row, key) for key in keys if getattr(row, key) is not None]
        return float(sum(known)) if known else -inf

    if keys:
        return sorted(rows, key=size, reverse=True)[:limit]
    return rows if limit is None else rows[max(0, len(rows) - limit) :]
