"""The output of `sselog show --context`."""

from collections import Counter

from sselog.cli.render import figures
from sselog.cli.render.table import Column, print_table
from sselog.cli.render.terminal import Screen, one_line
from sselog.findings.context import Context, Part, Size
from sselog.units import counted

_TITLES = {
    "system": "system prompt",
    "tools": "tool definitions",
    "results": "tool results",
    "files": "files",
    "prompts": "history: prompts",
    "answers": "history: answers",
    "reminders": "history: system messages",
    "other": "not in the request",
}
_BAR = 30  # columns
_MOST_TOOLS = 6
_MOST_CALLS = 16


def print_context(screen: Screen, context: Context) -> None:
    stream, total = context.request.stream, sum(part.tokens for part in context.parts)
    how = "billed, shared out by size" if context.request.tokens("input") else "estimated by size"
    title = f"Call {stream.id} to {stream.model}: {total:,} input tokens {how}"
    screen.print(screen.paint(one_line(title), "bold"))
    screen.print()
    rows = _rows(context.parts)
    columns = [
        Column("part", [title for title, _ in rows], most=44, elastic=True),
        Column("tokens", [figures.count(tokens) for _, tokens in rows], right=True),
        Column("share", [figures.percent(tokens / total) for _, tokens in rows], right=True),
        Column("", [_bar(tokens, 0, total) for _, tokens in rows], style="cyan", spare=1),
    ]
    print_table(screen, columns)
    if len(context.growth) > 1:
        _print_growth(screen, context.growth)


def _rows(parts: list[Part]) -> list[tuple[str, int]]:
    by_kind = Counter[str]()
    for part in parts:
        by_kind[part.kind] += part.tokens
    rows = []
    for kind, tokens in by_kind.most_common():
        rows.append((_TITLES[kind], tokens))
        by_tool = Counter[str]()
        for part in parts:
            if part.kind == kind and part.name:
                is_grouped = part.server and kind == "tools"
                by_tool[f"MCP server {part.server}" if is_grouped else part.name] += part.tokens
        ranked = by_tool.most_common()
        rows += [(f"  {name}", its_tokens) for name, its_tokens in ranked[:_MOST_TOOLS]]
        if rest := ranked[_MOST_TOOLS:]:
            rows.append((f"  {counted(len(rest), 'other')}", sum(each for _, each in rest)))
    return rows


def _print_growth(screen: Screen, growth: list[Size]) -> None:
    last, shown = len(growth) - 1, min(len(growth), _MOST_CALLS)
    numbers = [round(step * last / (shown - 1)) for step in range(shown)]
    sizes = [growth[number] for number in numbers]
    most = max(size.input_tokens for size in sizes)
    screen.print()
    title = f"How it grew over {counted(len(growth), 'call')} (= was read from the cache)"
    screen.print(screen.paint(title, "bold"))
    screen.print()
    bars = [_bar(size.input_tokens, size.cache_read_tokens, most) for size in sizes]
    columns = [
        Column("call", [str(number + 1) for number in numbers], right=True),
        Column("time", [figures.local_time(size.time) for size in sizes], spare=2),
        Column("tokens", [figures.count(size.input_tokens) for size in sizes], right=True),
        Column("", bars, style="cyan", spare=1),
    ]
    print_table(screen, columns)


def _bar(tokens: int, cached: int, most: int) -> str:
    width = max(1, round(_BAR * tokens / most))
    return ("=" * round(_BAR * min(cached, tokens) / most)).ljust(width, "#")
