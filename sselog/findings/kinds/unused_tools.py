"""Tools were sent with 20 calls or more, in three turns or more, and never called.

They count together for each MCP server, and for the program's own, where they take 1,000 tokens or
more of a call.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from sselog.findings.changes import listed
from sselog.findings.finding import Incident, id_of
from sselog.findings.ledger import Carried
from sselog.findings.traffic import Request, Traffic, mcp_server_of

_LEAST_CALLS, _LEAST_TURNS, _LEAST_TOKENS = 20, 3, 1000


def find(traffic: Traffic) -> Iterator[Incident]:
    billed = [request for request in traffic.requests if request.tokens("input")]
    unused = _never_called(traffic, billed)
    if not unused:
        return
    for request in billed:
        by_server: defaultdict[str | None, dict[str, Carried]] = defaultdict(dict)
        for block, start, tokens in islice(request.window.placed(), len(request.window.head)):
            if block.kind == "tools" and block.name in unused:
                by_server[mcp_server_of(block.name)][block.name] = Carried(request, start, tokens)
        for server, tools in by_server.items():
            if sum(each.tokens for each in tools.values()) >= _LEAST_TOKENS:
                yield _incident(request, server, tools)


def _never_called(traffic: Traffic, requests: list[Request]) -> set[str]:
    calls = Counter[str]()
    turns: defaultdict[str, set[object]] = defaultdict(set)
    for request in requests:
        for block in request.window.head:
            if block.name:
                calls[block.name] += 1
                turns[block.name].add(request.turn._key)
    called = {use.call.name for uses in traffic.tool_uses for use in uses}
    called.update(traffic.tool_names.values())
    return {
        name
        for name, count in calls.items()
        if name not in called and count >= _LEAST_CALLS and len(turns[name]) >= _LEAST_TURNS
    }


def _incident(request: Request, server: str | None, tools: dict[str, Carried]) -> Incident:
    tokens = sum(each.tokens for each in tools.values())
    names = sorted(tools, key=lambda name: -tools[name].tokens)
    whose = f"Tools of the MCP server {server}" if server else "Tools"
    remedy = "Turn the server off where you do not need it" if server else "Leave them out"
    return Incident(
        turn=request.turn,
        cause=f"mcp__{server}" if server else "tools",
        headline=f"{whose} were sent again and again, and never called",
        evidence=f"They took {tokens:,.0f} tokens of a call: {listed(names)}.",
        advice=f"{remedy}, or load them only on demand.",
        example=["show", id_of(request.turn), "--context"],
        claims=[Carried(request, min(each.start for each in tools.values()), tokens)],
        estimated=True,
        weight=tokens,
    )
