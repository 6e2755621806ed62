"""A table that fits the terminal, one line to a row, and is quick with 100,000 of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from sselog.cli.render.terminal import Screen, fit, one_line, width_of

_GAP = "  "
_LEAST_ELASTIC = 14


@dataclass
class Column:
    """One column's cells, and how they give way where room is short."""

    title: str
    cells: Sequence[str]  # any text; it is made safe here
    right: bool = False
    style: str | Callable[[str], str] = ""
    most: int = 32  # columns of the terminal
    elastic: bool = False  # it is cut down to the room that the others leave
    spare: int = 0  # where room is short, the column with the highest goes first; 0 never does


def print_table(
    screen: Screen, columns: Sequence[Column], below: Sequence[Sequence[str]] = ()
) -> list[str]:
    """Print the columns that are not empty, and return the titles of those with no room.

    `below` has further lines for each row.
    """
    columns = [column for column in columns if any(column.cells)]
    # Cells repeat a lot, so each distinct one is worked on once.
    cells = [{text: _cell(text, column.most) for text in set(column.cells)} for column in columns]
    widths = {
        at: max(width_of(column.title), *map(width_of, cells[at].values()))
        for at, column in enumerate(columns)
    }
    if screen.width:
        _squeeze(columns, widths, screen.width)
    shown = [
        _padded(screen, columns[at], cells[at], width, is_last=at == max(widths))
        for at, width in widths.items()
    ]
    for row, lines in zip_longest(zip(*shown, strict=True), [(), *below], fillvalue=()):
        screen.print(_GAP.join(row))
        for line in lines:
            screen.print(_GAP + screen.paint(one_line(line, (screen.width or 200) - 2), "dim"))
    return [column.title for at, column in enumerate(columns) if at not in widths]


def _cell(text: str, most: int) -> str:
    return (fit(text, most) if text.isprintable() else one_line(text, most)) or "-"


def _squeeze(columns: Sequence[Column], widths: dict[int, int], room: int) -> None:
    elastic = {at: widths[at] for at in widths if columns[at].elastic}

    def room_left() -> int:
        return room - sum(widths.values()) - len(_GAP) * (len(widths) - 1)

    widths |= {at: min(width, _LEAST_ELASTIC) for at, width in elastic.items()}
    for at in sorted(widths, key=lambda at: -columns[at].spare):
        if room_left() < 0 and columns[at].spare:
            del widths[at]
    for at in elastic.keys() & widths.keys():
        widths[at] = max(1, min(elastic[at], widths[at] + room_left()))


def _padded(
    screen: Screen, column: Column, cells: dict[str, str], width: int, *, is_last: bool
) -> list[str]:
    def pad(text: str, style: str) -> str:
        text = fit(text, width)
        space, painted = " " * (width - width_of(text)), screen.paint(text, style)
        return space + painted if column.right else painted + space * (not is_last)

    style = column.style
    done = {
        key: pad(text, style(text) if callable(style) else style) for key, text in cells.items()
    }
    return [pad(column.title, "bold"), *map(done.__getitem__, column.cells)]
