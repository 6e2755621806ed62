"""The output of `sselog why`."""

import shlex
import textwrap

from sselog.cli.render import figures
from sselog.cli.render.terminal import Screen, one_line, safe
from sselog.findings.finding import Finding
from sselog.findings.search import KINDS, Search
from sselog.units import counted, format_duration

_INDENT = "   "
_WIDEST = 100


def print_search(screen: Screen, found: Search, limit: int, options: list[str]) -> None:
    """Print the top findings. `options` make an example command read the same log."""
    for number, finding in enumerate(found.findings[:limit], 1):
        _print_wrapped(screen, f"{number}. {finding.headline}", "bold")
        about = f"{finding.kind} · {counted(finding.count, 'time')}"
        about += f" in {counted(len(finding.turns), 'turn')}"
        cost = cost_of(finding)
        painted = screen.paint(cost, "yellow") + " · " if cost else ""
        screen.print(_INDENT + painted + screen.paint(about, "dim"))
        _print_wrapped(screen, finding.evidence, indent=_INDENT)
        _print_wrapped(screen, f"→ {finding.advice}", "green", _INDENT)
        command = _command_for(finding, options)
        screen.print(_INDENT + screen.paint(f"$ {command}", "cyan"))
        screen.print()
    _print_wrapped(screen, _closing_words(found, limit), "dim" if found.findings else "")


def _command_for(finding: Finding, options: list[str]) -> str:
    name, wanted, *more = finding.example
    words = [name, wanted, *more, *options]
    if wanted.startswith("-"):  # as the id of a Telegram group does
        words = [name, *more, *options, "--", wanted]
    return safe(shlex.join(["sselog", *words])).replace("\n", "\\n")


def cost_of(finding: Finding) -> str:
    amounts = [figures.dollars(finding.dollars)] if finding.dollars else []
    amounts += [format_duration(finding.seconds)] if finding.seconds else []
    if not amounts:
        return ""
    return f"{' and '.join(amounts)}, {'estimated' if finding.estimated else 'measured'}"


def _closing_words(found: Search, limit: int) -> str:
    looked_at = f"{counted(found.turns, 'turn')}, {counted(found.calls, 'call')}"
    looked_at += f" and {counted(found.tool_calls, 'tool call')}"
    if found.findings:
        words = f"{counted(len(found.findings), 'finding')} in {looked_at}."
        words += f" -n {len(found.findings)} shows all." if len(found.findings) > limit else ""
    else:
        *first, last = (kind.looks_for for kind in KINDS)
        words = f"nothing found in {looked_at}. Checked for {', '.join(first)} and {last}."
    if found.calls_without_request:
        words += (
            f" The log lacks the request of {counted(found.calls_without_request, 'call')}, "
            "so only counts and times were checked there."
        )
    return words


def _print_wrapped(screen: Screen, text: str, style: str = "", indent: str = "") -> None:
    lines = [one_line(text, 1000)]
    if screen.width:
        lines = textwrap.wrap(lines[0], min(screen.width, _WIDEST) - len(indent))
    for line in lines:
        screen.print(indent + screen.paint(line, style))
