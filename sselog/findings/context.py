"""What filled the context window of one call, and how it grew until then."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from sselog.errors import NotStoredError
from sselog.findings.gather import gather
from sselog.findings.traffic import Request, Traffic, mcp_server_of
from sselog.format import MAIN
from sselog.protocol.dialects.base import Json
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.select import select_turns
from sselog.read.record import utc_text
from sselog.read.turns.model import Turn

_MOST_TURNS = 500  # of a session, before the call


class Part(NamedTuple):
    """Some of a window. Tools and results have a part for each tool."""

    kind: str  # that of its blocks, or "other" for what was billed but is not in the request
    name: str | None
    server: str | None
    tokens: int


class Size(NamedTuple):
    """How large one call's window was."""

    time: datetime
    stream: str | None
    input_tokens: int
    cache_read_tokens: int


class Context(NamedTuple):
    """One call's window."""

    request: Request
    parts: list[Part]  # the largest first
    growth: list[Size]  # of its agent's calls in its session, up to this one

    def as_dict(self) -> Json:
        stream = self.request.stream
        return {
            "t": utc_text(stream.time),
            "sid": self.request.turn.sid,
            "stream": stream.id,
            "model": stream.model,
            "input_tokens": self.request.tokens("input") or None,
            "parts": [part._asdict() for part in self.parts],
            "growth": [
                {
                    "t": utc_text(size.time),
                    "stream": size.stream,
                    "input_tokens": size.input_tokens,
                    "cache_read_tokens": size.cache_read_tokens,
                }
                for size in self.growth
            ],
        }


def context_of(logs: Logs, turn: Turn, stream: str | None = None) -> Context:
    """Return the context of one of the turn's streams, by default of its last main call."""
    so_far = [each for each in select_turns(logs, Filters(), [turn.sid]) if each.time <= turn.time]
    traffic = gather(logs, so_far[-_MOST_TURNS:] or [turn])
    own = [each for each in traffic.requests if each.turn._key == turn._key]
    own = [each for each in own if each.window.blocks and stream in (None, each.stream.id)]
    if not own:
        raise NotStoredError("the log has no request to a model for that, so no context to show")
    request = max(
        reversed(own), key=lambda each: (each.stream.purpose == MAIN, each.tokens("input") > 0)
    )
    growth = [
        Size(each.stream.time, each.stream.id, each.tokens("input"), each.tokens("cache_read"))
        for each in traffic.requests[: traffic.requests.index(request) + 1]
        if each.tokens("input")
        and (each.stream.purpose, each.draft.agent) == (request.stream.purpose, request.draft.agent)
    ]
    return Context(request, _parts_of(request, traffic), growth)


def _parts_of(request: Request, traffic: Traffic) -> list[Part]:
    sums: dict[tuple[str, str | None], float] = {("other", None): request.window.unexplained}
    for block, _, tokens in request.window.placed():
        key = block.kind, traffic.tool_of(block) if block.kind == "results" else block.name
        sums[key] = sums.get(key, 0) + tokens
    rounded = Counter({key: round(tokens) for key, tokens in sums.items()})
    largest = max(rounded, key=rounded.__getitem__)
    rounded[largest] += round(request.window.total) - rounded.total()  # so that they add up
    return [
        Part(kind, name, mcp_server_of(name or ""), tokens)
        for (kind, name), tokens in rounded.most_common()
        if tokens > 0
    ]
