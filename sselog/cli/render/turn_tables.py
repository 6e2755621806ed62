"""The tables of `sselog turns`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sselog.cli.render import figures
from sselog.cli.render.table import Column, print_table
from sselog.cli.render.terminal import Screen, note, one_line
from sselog.read.pricing.cost import Cost, left_out_note
from sselog.read.turns.model import Turn, number_of
from sselog.read.turns.totals import Total

# By the figure's key: its title, its form, and how soon it gives way where room is short.
_Figures = dict[str, tuple[str, Callable[[Any], str], int]]

_TROUBLE: _Figures = {
    "failed_calls": ("failed", lambda number: figures.count(number or None), 6),
    "retries": ("retries", lambda number: figures.count(number or None), 3),
}
_SIZES: _Figures = {
    "max_gap_ms": ("stall", figures.duration, 8),
    "duration_ms": ("took", figures.duration, 5),
    "input_tokens": ("in", figures.count, 2),
    "cache_share": ("cached", figures.percent, 4),
    "output_tokens": ("out", figures.count, 1),
    "cost": ("cost", figures.dollars, 1),
}
_OF_A_TURN: _Figures = {
    **_TROUBLE,
    "first_token_ms": ("first", figures.duration, 1),
    "wait_ms": ("wait", figures.duration, 7),
    **_SIZES,
}
_OF_A_TOTAL: _Figures = {
    **_TROUBLE,
    "first_token_ms": ("median first", figures.duration, 1),
    "first_token_p95_ms": ("p95 first", figures.duration, 2),
    "wait_ms": ("median wait", figures.duration, 6),
    "wait_p95_ms": ("p95 wait", figures.duration, 7),
    **_SIZES,
}


def print_turns(screen: Screen, turns: list[Turn], sorted_by: Sequence[str] = ()) -> None:
    sids = figures.short_sids(turn.sid for turn in turns)
    hashes = figures.short_hashes(turn.user_msg_hash or "" for turn in turns)
    times = [figures.local_time(turn.time) for turn in turns]
    if screen.width and screen.width < 150:
        one_day = len({time[:10] for time in times}) == 1
        times = [time[11:] if one_day else time[5:16] for time in times]
    # Without hashes, the session and the turn are all that `show` can be given.
    by_hash = all(turn.user_msg_hash for turn in turns if turn.prompt is not None)
    columns = [
        Column("time", times, style="dim"),
        Column("session", [sids[turn.sid] for turn in turns], most=64, spare=6 * by_hash),
        Column("turn", list(map(number_of, turns)), right=True, spare=7 if by_hash else 1),
        Column("hash", [hashes[turn.user_msg_hash or ""] for turn in turns], style="cyan", most=64),
        Column("prompt", [turn.prompt or "" for turn in turns], most=100, elastic=True),
        Column("model", [turn.model or "" for turn in turns], spare=4),
        Column("outcome", [turn.outcome for turn in turns], style=figures.outcome_style),
        *_figure_columns(turns, _OF_A_TURN, sorted_by),
    ]
    _print(screen, columns)


def print_totals(
    screen: Screen, totals: list[Total], by: str, sorted_by: Sequence[str], *, as_json: bool
) -> None:
    if as_json:
        name = "sid" if by == "session" else by
        screen.print_json(total.as_dict(name) for total in totals)
        return
    keys = [total.key or "" for total in totals]
    short = figures.short_sids(keys) if by == "session" else {}
    title, nameless = one_line(by.removeprefix("tag:"), 32), "(main)" if by == "agent" else "-"
    columns = [
        Column(title, [short.get(key, key) or nameless for key in keys], most=64, elastic=True),
        Column("turns", [figures.count(total.turns) for total in totals], right=True),
        Column("incomplete", [figures.count(each.incomplete) for each in totals], right=True),
        *_figure_columns(totals, _OF_A_TOTAL, sorted_by),
    ]
    _print(screen, columns)


def note_unpriced(costs: Iterable[Cost]) -> None:
    if left_out := left_out_note(costs):
        note(left_out)


def _figure_columns(
    rows: Sequence[Turn | Total], shown: _Figures, sorted_by: Sequence[str]
) -> list[Column]:
    return [
        Column(
            title,
            [form(getattr(row, key)) for row in rows],
            right=True,
            spare=0 if key in sorted_by else spare,
        )
        for key, (title, form, spare) in shown.items()
    ]


def _print(screen: Screen, columns: list[Column]) -> None:
    if left_out := print_table(screen, columns):
        note(f"no room for {', '.join(left_out)}; try --json")
