"""A tool's result took 10,000 tokens or more, and three calls or more carried it.

It is priced in every call that carried it, at what that call paid for those tokens.
"""

from collections import defaultdict
from collections.abc import Iterator

from sselog.findings.finding import Incident, id_of
from sselog.findings.ledger import Carried
from sselog.findings.traffic import Traffic

_LEAST_TOKENS = 10_000
_LEAST_CALLS = 3


def find(traffic: Traffic) -> Iterator[Incident]:
    carriers: defaultdict[tuple[str, int, str], list[Carried]] = defaultdict(list)
    for request in traffic.requests:
        largest_block = max(request.window.tokens, default=0)
        if min(request.tokens("input"), largest_block) < _LEAST_TOKENS:
            continue
        for block, start, tokens in request.window.placed():
            if tokens >= _LEAST_TOKENS and block.kind == "results":
                result = request.turn.sid, block.digest, traffic.tool_of(block)
                carriers[result].append(Carried(request, start, tokens))
    for (_, _, tool), claims in carriers.items():
        if len(claims) < _LEAST_CALLS:
            continue
        first = claims[0]
        yield Incident(
            turn=first.request.turn,
            cause=tool,
            headline=f"Large results of {tool} stayed in the context",
            evidence=f"One took {first.tokens:,.0f} tokens, and {len(claims):,} calls carried it.",
            advice="Have the tool return a page at a time, or call it in a sub-agent.",
            example=["show", id_of(first.request.turn), "--context"],
            claims=list(claims),
            estimated=True,
            weight=first.tokens * len(claims),
        )
