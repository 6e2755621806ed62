"""The tables of `sselog turns`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sselog.cli.render import figures
from sselog.cli.render.table import Column, print_table
from sselog.cli.render.terminal import Screen, note, one_line
from sselog.protocol.dialects.base import Json
from sselog.read.pricing.cost import ESTIMATED, Cost, left_out_note
from sselog.read.turns.model import Turn, number_of
from sselog.read.turns.tools import ToolTotal
from sselog.read.turns.totals import Total
from sselog.units import format_size

# By the figure's key: its title, its form, and how soon it gives way where room is short.
_Figures = dict[str, tuple[str, Callable[[Any], str], int]]


def _unless_nought(number: int | None) -> str:
    return figures.count(number or None)


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.3g}"


_MATCHES_SHOWN = 3
_TROUBLE: _Figures = {
    "failed_calls": ("failed", _unless_nought, 6),
    "retries": ("retries", _unless_nought, 3),
}
_SIZES: _Figures = {
    "max_gap_ms": ("stall", figures.duration, 8),
    "duration_ms": ("took", figures.duration, 5),
    "input_tokens": ("in", figures.count, 2),
    "cache_share": ("cached", figures.percent, 4),
    "output_tokens": ("out", figures.count, 1),
    "cost": ("cost", figures.dollars, 1),
    "score": ("score", _score, 2),
}
_OF_A_TURN: _Figures = {
    **_TROUBLE,
    "failed_tools": ("failed tools", _unless_nought, 3),
    "failed_agents": ("failed agents", _unless_nought, 3),
    "first_token_ms": ("first", figures.duration, 1),
    "wait_ms": ("wait", figures.duration, 7),
    **_SIZES,
}
_OF_A_TOTAL: _Figures = {
    "turns": ("turns", figures.count, 0),
    "incomplete": ("incomplete", figures.count, 0),
    **_TROUBLE,
    "first_token_ms": ("median first", figures.duration, 1),
    "first_token_p95_ms": ("p95 first", figures.duration, 4),
    "wait_ms": ("median wait", figures.duration, 6),
    "wait_p95_ms": ("p95 wait", figures.duration, 7),
    **{key: _SIZES[key] for key in ("max_gap_ms", "duration_ms", "input_tokens", "cache_share")},
    "cache_read_tokens": ("cache read", _unless_nought, 2),
    "cache_write_tokens": ("cache write", _unless_nought, 2),
    **{key: _SIZES[key] for key in ("output_tokens", "cost", "score")},
}
_OF_TOOLS: _Figures = {
    "calls": ("calls", figures.count, 0),
    "errors": ("errors", figures.count, 0),
    "turns": ("turns", figures.count, 3),
    "median_ms": ("median", figures.duration, 1),
    "p95_ms": ("p95", figures.duration, 1),
    "duration_ms": ("took", figures.duration, 2),
    "result_bytes": ("results", format_size, 1),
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
    _print(screen, columns, [turn._matches[:_MATCHES_SHOWN] for turn in turns])


def totals_as_json(totals: Sequence[Total | ToolTotal], by: Sequence[str]) -> Iterator[Json]:
    names = ["sid" if name == "session" else name for name in by]
    return (dict(zip(names, total.key, strict=True)) | total.figures() for total in totals)


def print_totals(
    screen: Screen,
    groups: Sequence[Total | ToolTotal],
    overall: Total | ToolTotal,
    by: Sequence[str],
    sorted_by: Sequence[str],
) -> None:
    """Print a row for each group, and last the total, which covers those that `-n` leaves out."""
    columns = []
    for at, name in enumerate(by):
        keys = [total.key[at] or "" for total in groups]
        short = figures.short_sids(keys) if name == "session" else {}
        nameless = "(main)" if name == "agent" else "-"
        cells = [*(short.get(key, key) or nameless for key in keys), " " if at else "total"]
        title = one_line(name.removeprefix("tag:"), 32)
        columns.append(Column(title, cells, most=64, elastic=True))
    shown = _OF_TOOLS if isinstance(overall, ToolTotal) else _OF_A_TOTAL
    _print(screen, columns + _figure_columns([*groups, overall], shown, sorted_by))


def note_unpriced(costs: Iterable[Cost]) -> None:
    if left_out := left_out_note(costs):
        note(left_out)


def _figure_columns(
    rows: Sequence[Turn | Total | ToolTotal], shown: _Figures, sorted_by: Sequence[str]
) -> list[Column]:
    return [
        Column(
            title,
            [_mark_of_an_estimate(row, key) + form(getattr(row, key)) for row in rows],
            right=True,
            spare=0 if key in sorted_by else spare,
        )
        for key, (title, form, spare) in shown.items()
    ]


def _mark_of_an_estimate(row: Turn | Total | ToolTotal, key: str) -> str:
    if key not in ("input_tokens", "output_tokens", "cost") or getattr(row, key) is None:
        return ""
    return "~" if getattr(row, "cost_source", None) == ESTIMATED else ""


def _print(screen: Screen, columns: list[Column], below: Sequence[list[str]] = ()) -> None:
    if left_out := print_table(screen, columns, below):
        note(f"no room for {', '.join(left_out)}; try --json")
