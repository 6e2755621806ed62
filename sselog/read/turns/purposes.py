"""Decides which of a turn's calls are its main ones, and which only work on the side.

The writer names sub-agents and embeddings. The other calls form conversations, which are ranked.
One that ran inside another's tool call loses. Then one that streamed wins, then one that sends
the turn's own prompt, and then one that offers tools. Those of the best rank are main.

The last two tests cannot tell a title after the answer from the answer after a rewritten query.
To hide an answer or its failure is the worse mistake, so one that loses only by them is main too,
unless it looks like an errand.
"""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from sselog.read.turns.calls import Call, is_failure
from sselog.read.turns.model import COMPLETE, MAIN, SIDE, SUB_AGENT
from sselog.read.turns.streams import StreamDraft

_MOST_CANDIDATES = 64


class _Rank(NamedTuple):
    is_outer: bool
    streamed: bool
    sends_prompt: bool
    has_tools: bool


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
    if not (conversations := _conversations(open_calls)):
        return
    ranks, busy_until = [], -1
    for streams in conversations:
        sends_prompt = streams[0].sends(prompt)
        for stream in streams:
            stream.may_answer_prompt = sends_prompt or streams[0].is_unexplained
        is_outer = sends_prompt or streams[-1].number > busy_until
        streamed = any(stream.row.streamed for stream in streams)
        has_tools = any(stream.has_tools for stream in streams)
        ranks.append(_Rank(is_outer, streamed, sends_prompt, has_tools))
        busy_until = max(busy_until, _last_return_from_a_tool(streams))
    best = max(ranks)
    winners = (each for each, rank in zip(conversations, ranks, strict=True) if rank == best)
    leader = max((each[-1] for each in winners), key=lambda last: last.length)
    never_began = is_failure(leader.ending.row) and not leader.length
    for streams, rank in zip(conversations, ranks, strict=True):
        stands_in = never_began and rank.sends_prompt and streams[0].number > leader.number
        is_close = stands_in or (rank.is_outer, rank.streamed) == (best.is_outer, best.streamed)
        is_main = rank == best or (is_close and not _is_an_errand(streams[-1], leader))
        _assign(streams, MAIN if is_main or streams[0].is_unexplained else SIDE)


def _is_an_errand(last: StreamDraft, leader: StreamDraft) -> bool:
    """By the last streams of its conversation, and of the best one."""
    same_model = last.request.model == leader.request.model
    follows_on = same_model and last.number > leader.number
    if last.ending.row.outcome != COMPLETE:  # so its length says little
        return last.asks_for_a_title or not (
            follows_on or leader.is_brief or last.length > leader.length
        )
    if last.is_brief:
        return not (follows_on and leader.is_brief and leader.ending.row.outcome == COMPLETE)
    return not same_model and last.length <= leader.length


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
