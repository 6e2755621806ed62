"""A tool failed three times or more, and in at least a fifth of its calls.

Fewer errors are part of an agent's work: a test fails, or a search finds nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sselog.findings.finding import Incident, quoted
from sselog.findings.traffic import Traffic
from sselog.read.turns.content import is_hidden
from sselog.read.turns.tools import ToolUse

_LEAST_ERRORS = 3
_LEAST_SHARE = 0.2


def find(traffic: Traffic) -> Iterator[Incident]:
    by_tool: defaultdict[str, list[ToolUse]] = defaultdict(list)
    for uses in traffic.tool_uses:
        for use in uses:
            by_tool[use.call.name].append(use)
    for name, uses in by_tool.items():
        failed = [use for use in uses if use.call.is_error]
        if len(failed) < max(_LEAST_ERRORS, _LEAST_SHARE * len(uses)):
            continue
        messages = Counter(map(_message_of, failed))
        for use in failed:
            message = _message_of(use)
            evidence = f"{len(failed):,} of {len(uses):,} calls failed"
            commonest = f", {messages[message]:,} of them with {message}" if message else ""
            yield Incident(
                turn=use.turn,
                cause=name,
                headline=f"The tool {name} kept failing",
                evidence=f"{evidence}{commonest}.",
                advice="Fix the tool, or say in its description how to avoid the error.",
                weight=messages[message],
            )


def _message_of(use: ToolUse) -> str | None:
    result = use.call.result
    return quoted(result, 80) if result and not is_hidden(result) else None
