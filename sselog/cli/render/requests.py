"""What `request --diff` shows."""

from collections import Counter

from sselog.cli.render import figures
from sselog.cli.render.terminal import Screen, one_line, safe
from sselog.protocol.dialects.base import as_count, as_object, as_text
from sselog.read.requests.diff import Change, Difference
from sselog.read.requests.find import SentCall
from sselog.units import counted, format_size

_MOST_OF_A_KIND = 10
_SIGNS = {"added": ("+", "green"), "removed": ("-", "red")}
_NOUNS = {"tools": "tool", "system": "system block", "messages": "message"}


def print_difference(screen: Screen, earlier: SentCall, call: SentCall, found: Difference) -> None:
    waited = (call.start.time - earlier.start.time).total_seconds() * 1000
    apart = f"{figures.duration(abs(waited))} {'later' if waited < 0 else 'earlier'}"
    screen.print(
        screen.paint(one_line(f"{call.name} against {earlier.name}, sent {apart}"), "bold")
    )
    for line in _verdict(earlier, call, found):
        screen.print(one_line(line, 1000))
    screen.print()
    seen: Counter[tuple[str, str]] = Counter()
    for change in found.changes:
        seen[change.section, change.kind] += 1
        if seen[change.section, change.kind] <= _MOST_OF_A_KIND:
            _print_change(screen, change)
    for (section, kind), count in seen.items():
        if count > _MOST_OF_A_KIND:
            screen.print(
                screen.paint(f"… {count - _MOST_OF_A_KIND} more {kind} in {section}", "dim")
            )
    if moved := found.moved_marks():
        _print_change(screen, *moved)
    elif not found.changes:
        screen.print("Nothing changed.")


def _verdict(earlier: SentCall, call: SentCall, found: Difference) -> list[str]:
    items = [counted(count, _NOUNS[name]) for name, count in found.shared.items() if count]
    size = f"{format_size(found.shared_bytes)} of {format_size(found.total_bytes)}"
    lines = [f"Shared prefix: {', '.join(items) or 'nothing'} ({size})."]
    if change := found.breaks_at:
        lines.append(f"It ends at {_place(change)}, which was {change.kind}.")
    else:
        lines.append("It is all of the other request's prompt.")
    if call.sent.get("model") != earlier.sent.get("model"):
        was, now = (as_text(each.sent.get("model")) or "none" for each in (earlier, call))
        lines.append(f"The model changed from {was} to {now}, and models share no cache.")
    usage = as_object(call.summary.get("usage"))
    read, given = (as_count(usage.get(key)) for key in ("cache_read_tokens", "input_tokens"))
    if read is not None and given is not None:
        lines.append(f"The provider read {read:,} of {given:,} input tokens from its cache.")
    return lines


def _place(change: Change) -> str:
    return change.path + (f", character {change.character:,}" if change.character else "")


def _print_change(screen: Screen, change: Change) -> None:
    place = one_line(_place(change))
    if change.kind in _SIGNS:
        sign, style = _SIGNS[change.kind]
        screen.print(
            f"{screen.paint(f'{sign} {place}', style)}  {_spelt(change.before or change.after)}"
        )
        return
    if change.kind == "moved":
        moved = screen.paint(f"~ {place}, moved from {one_line(change.before or '')}", "yellow")
        screen.print(f"{moved}  {_spelt(change.after)}")
        return
    reordered = ": its keys are in another order" * (change.kind == "reordered")
    screen.print(screen.paint(f"~ {place}{reordered}", "yellow"))
    screen.print(screen.paint(f"    - {_spelt(change.before)}", "red"))
    screen.print(screen.paint(f"    + {_spelt(change.after)}", "green"))


def _spelt(excerpt: str | None) -> str:
    """White space may be the very difference."""
    return safe((excerpt or "").translate({9: r"\t", 10: r"\n", 13: r"\r"}))
