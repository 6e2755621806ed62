"""Decides which of a turn's calls are its main ones, and which only work on the side.

The writer names sub-agents and embeddings. The other calls form conversations, which are ranked.
One that ran inside another's tool call loses. Then one that streamed wins, then one that sends
the turn's own prompt, and then one that offers tools. Those of the best rank are main.
"""

from collections import defaultdict
from itertools import islice

from sselog.read.turns.calls import Call
from sselog.read.turns.model import COMPLETE, MAIN, SIDE, SUB_AGENT
from sselog.read.turns.streams import StreamDraft

_MOST_CANDIDATES = 64


def assign_purposes(calls: list[Call], prompt: str | None) -> None:
    """Gives each attempt of these calls to models its `purpose` and its `conversation`."""
    if len(calls) == 1 and not (calls[0][0].agent or calls[0][0].declared == SIDE):
        _assign(calls[0], MAIN)
        return
    open_calls = []
    for call in calls:
        if call[0].declared == SIDE or call[0].agent:
            _assign(call, SIDE if call[0].declared == SIDE else SUB_AGENT)
        else:
            open_calls.append(call)
    conversations = _conversations(open_calls)
    ranks, busy_until = [], -1
    for streams in conversations:
        sends_prompt = streams[0].sends(prompt)
        is_outer = sends_prompt or streams[-1].number > busy_until
        streamed = any(stream.row.streamed for stream in streams)
        ranks.append((is_outer, streamed, sends_prompt, any(each.has_tools for each in streams)))
        busy_until = max(busy_until, _last_return_from_a_tool(streams))
    best = max(ranks, default=None)
    for streams, rank in zip(conversations, ranks, strict=True):
        _assign(streams, MAIN if rank == best or streams[0].is_unexplained else SIDE)


def _assign(streams: list[StreamDraft], purpose: str) -> None:
    for stream in streams:
        stream.row.purpose, stream.conversation = purpose, streams[0].conversation


def _last_return_from_a_tool(streams: list[StreamDraft]) -> int:
    went_on = any(stream.row.outcome == COMPLETE for stream in streams[:-1])
    return streams[-1].number if went_on else -1


def _conversations(calls: list[Call]) -> list[list[StreamDraft]]:
    """The writer begins a new one at each new user text, also if that comes with tools' results."""
    found: defaultdict[object, list[StreamDraft]] = defaultdict(list)
    joined: dict[object, object] = {}
    for call in calls:
        first = call[0]
        if first.brings_results and found and first.conversation not in found:
            latest = islice(reversed(found), _MOST_CANDIDATES)
            joined[first.conversation] = max(latest, key=lambda key: _fit(found[key][-1], first))
        key = joined.get(first.conversation, first.conversation)
        found[key] += call
        joined |= {retry.conversation: key for retry in call[1:]}
    return list(found.values())


def _fit(earlier: StreamDraft, later: StreamDraft) -> tuple[bool, bool, bool]:
    called = "tool" in (earlier.row.stop_reason or "")
    return called, earlier.has_tools, earlier.request.model == later.request.model
