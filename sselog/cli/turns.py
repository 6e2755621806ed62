from collections.abc import Mapping, Sequence
from math import inf
from typing import Annotated, Any, NamedTuple

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render import turn_tables
from sselog.cli.render.terminal import Screen, note, one_line
from sselog.errors import SettingError
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.reading import read_turns
from sselog.read.index.select import in_order, select_turns
from sselog.read.index.shares import grouped
from sselog.read.limits import Limit, breaches
from sselog.read.turns.model import cost_in
from sselog.read.turns.tools import ToolTotal, ToolUseReader, tool_totals
from sselog.read.turns.totals import GROUPINGS, Total, check_grouping, total_of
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
    fail_if: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEST",
            help="Exit 1 if the total, or a group of --by, is so: 'cost>5'. Repeats.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """One row per turn: its prompt, outcome, timing, tokens and cost."""
    by, screen = list(dict.fromkeys(by or ())), Screen()
    check_grouping(by)
    keys = _sort_keys(sort, _SORTS_OF_TOOLS if "tool" in by else _SORTS)
    limits = [Limit.of(each, ToolTotal if "tool" in by else Total) for each in fail_if or ()]
    view = _View(by, keys, limit, as_json)
    groups: Sequence[Total | ToolTotal] = ()
    with source.open() as (logs, filters):
        if "tool" in by:
            groups = _print_tools(screen, logs, filters, view)
        elif by:
            groups = _print_groups(screen, logs, filters, view)
        else:
            _print_turns(screen, logs, filters, view)
            if limits:  # A total of nothing can fail too, as with "turns<1".
                groups = grouped(logs, filters, by, with_overall=True).overall or [total_of((), [])]
    _enforce(limits, groups, by)


def _enforce(limits: list[Limit], groups: Sequence[Total | ToolTotal], by: list[str]) -> None:
    for limit in limits:
        if all(getattr(group, limit.column) is None for group in groups):
            note(f"{limit} was not checked: no selected turn has that figure")
    passed = breaches(limits, groups, by)
    for line in passed:
        note(line)
    if passed:
        raise typer.Exit(1)


class _View(NamedTuple):
    """How the user wants the rows grouped, ordered and printed."""

    by: list[str]
    sort_keys: tuple[str, ...]
    limit: int | None
    as_json: bool


def _print_turns(screen: Screen, logs: Logs, filters: Filters, view: _View) -> None:
    turns = select_turns(logs, filters, last=None if view.sort_keys else view.limit)
    shown = _ordered(turns, view)
    if not turns and view.limit != 0:
        _note_that_there_is_none(filters)
    elif view.as_json:
        screen.print_json(
            turn.as_dict() | ({"matches": turn._matches} if filters.grep else {}) for turn in shown
        )
    else:
        turn_tables.print_turns(screen, shown, view.sort_keys)
        turn_tables.note_unpriced(map(cost_in, shown))
        _note_guesses(sum(turn.placed_by == "guess" for turn in turns), len(turns))


def _print_groups(screen: Screen, logs: Logs, filters: Filters, view: _View) -> list[Total]:
    groups, overall = grouped(logs, filters, view.by, with_overall=not view.as_json)
    if not groups:
        _note_that_there_is_none(filters)
        return []
    if view.as_json:
        screen.print_json(turn_tables.totals_as_json(_ordered(groups, view), view.by))
    for total in overall:
        turn_tables.print_totals(screen, _ordered(groups, view), total, view.by, view.sort_keys)
        turn_tables.note_unpriced([total.priced])
        _note_guesses(total.guessed, total.turns)
    for at, name in enumerate(view.by):
        if name.startswith("tag:") and all(group.key[at] is None for group in groups):
            known = sorted({key for turn in select_turns(logs, filters) for key in turn.tags})
            note(f"no turn has that tag; they have {one_line(', '.join(known), 200) or 'none'}")
    return groups


def _print_tools(screen: Screen, logs: Logs, filters: Filters, view: _View) -> list[ToolTotal]:
    turns = select_turns(logs, filters)
    of_each_turn = in_order(turns, read_turns(logs, turns, ToolUseReader))
    uses = [use for its_uses in of_each_turn for use in its_uses]
    every_group = tool_totals(uses, view.by)
    groups = _ordered(every_group, view)
    if not uses:
        note("no tool was called in these turns")
    elif view.as_json:
        screen.print_json(turn_tables.totals_as_json(groups, view.by))
    else:
        [overall] = tool_totals(uses, ())
        turn_tables.print_totals(screen, groups, overall, view.by, view.sort_keys)
    return every_group


def _note_that_there_is_none(filters: Filters) -> None:
    note("the log has no turns" if filters == Filters() else "no turn matches")


def _note_guesses(guessed: int, turns: int) -> None:
    if guessed > _MUCH_GUESSING * turns:
        note(
            f"{guessed:,} of {counted(turns, 'turn')} guessed; to be sure, bind a request_id "
            "in structlog's context, set turn_key, or log turn.user_message"
        )


def _sort_keys(name: str, sorts: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    """Return the columns that a `--sort` stands for. A key of the JSON will do as well."""
    known = {**sorts, **{keys[0]: keys for keys in sorts.values() if len(keys) == 1}}
    if name not in known:
        raise SettingError(f"bad sort: expected one of {', '.join(sorts)}, got {name!r}")
    return known[name]


def _ordered(rows: list[Any], view: _View) -> list[Any]:
    def size(row: Any) -> float:
        known = [getattr(row, key) for key in view.sort_keys if getattr(row, key) is not None]
        return float(sum(known)) if known else -inf

    if view.sort_keys:
        return sorted(rows, key=size, reverse=True)[: view.limit]
    return rows if view.limit is None else rows[max(0, len(rows) - view.limit) :]
