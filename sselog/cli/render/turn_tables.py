"""The tables of `sselog turns`."""

from collections.abc import Iterable, Sequence

from sselog.cli.render import figures
from sselog.cli.render.table import Column, print_table
from sselog.cli.render.terminal import Screen, note
from sselog.read.turns.cost import Cost, left_out_note
from sselog.read.turns.model import Turn
from sselog.read.turns.totals import Total


def print_turns(screen: Screen, turns: list[Turn]) -> None:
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
        Column("turn", [turn.turn_id for turn in turns], right=True, spare=7 if by_hash else 1),
        Column("hash", [hashes[turn.user_msg_hash or ""] for turn in turns], style="cyan", most=64),
        Column("prompt", [turn.prompt or "" for turn in turns], most=100, elastic=True),
        Column("model", [turn.model or "" for turn in turns], spare=4),
        Column("outcome", [turn.outcome for turn in turns], style=figures.outcome_style),
        *_figure_columns(turns, "first"),
    ]
    _print(screen, columns)


def print_totals(screen: Screen, totals: list[Total], by: str, *, as_json: bool) -> None:
    if as_json:
        name = "sid" if by == "session" else by
        screen.print_json(total.as_dict(name) for total in totals)
        return
    keys = [total.key or "" for total in totals]
    short = figures.short_sids(keys) if by == "session" else {}
    columns = [
        Column(by, [short.get(key, key) or "-" for key in keys], most=64, elastic=True),
        Column("turns", [figures.count(total.turns) for total in totals], right=True),
        Column("incomplete", [figures.count(each.incomplete) for each in totals], right=True),
        *_figure_columns(totals, "median first"),
    ]
    _print(screen, columns)


def note_unpriced(costs: Iterable[Cost]) -> None:
    if left_out := left_out_note(costs):
        note(left_out)


def _figure_columns(rows: Sequence[Turn | Total], first_token: str) -> list[Column]:
    cells = {
        ("retries", 3): [figures.count(row.retries or None) for row in rows],
        (first_token, 1): [figures.duration(row.first_token_ms) for row in rows],
        ("stall", 8): [figures.duration(row.max_gap_ms) for row in rows],
        ("took", 5): [figures.duration(row.duration_ms) for row in rows],
        ("in", 2): [figures.count(row.input_tokens) for row in rows],
        ("cached", 4): [figures.percent(row.cache_share) for row in rows],
        ("out", 1): [figures.count(row.output_tokens) for row in rows],
        ("cost", 1): [figures.dollars(row.cost) for row in rows],
    }
    return [Column(title, each, right=True, spare=spare) for (title, spare), each in cells.items()]


def _print(screen: Screen, columns: list[Column]) -> None:
    if left_out := print_table(screen, columns):
        note(f"no room for {', '.join(left_out)}; try --json")
