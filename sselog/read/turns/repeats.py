"""Finds the streams that carry an answer which another stream has too.

Some servers give every response the same id, so two requests that ask for an answer are never
one. A repeat is a stream that the program handed over while a tap saw it too, or one that was
fetched by its response's id.
"""

from collections import defaultdict
from collections.abc import Collection

from sselog.read.turns.charges import Billing
from sselog.read.turns.model import ANSWERED
from sselog.read.turns.streams import StreamDraft

_MOST_CANDIDATES = 64


def mark_repeats(streams: Collection[StreamDraft]) -> None:
    """Takes streams in the order of their beginning. Each answer's usage stays with one."""
    sessions = {each.turn.sid for each in streams if each.method in (None, "GET")}
    tapped: defaultdict[object, list[StreamDraft]] = defaultdict(list)
    latest: dict[object, StreamDraft] = {}
    given = []
    for stream in streams if sessions else ():
        if stream.turn.sid not in sessions or stream.row.direction != "received":
            continue
        answer = (stream.turn.sid, stream.response_id)
        if stream.method is None:
            given.append(stream)
            continue
        tapped[stream.turn, stream.response_id].append(stream)
        if stream.method == "GET" and stream.response_id and answer in latest:
            _fetched_again(latest[answer], stream)
        if stream.original is None and stream.row._is_counted:
            latest[answer] = stream
    for stream in given:
        twins = tapped[stream.turn, stream.response_id]
        if twin := next((e for e in twins[:_MOST_CANDIDATES] if _is_twin(e, stream)), None):
            twins.remove(twin)
            stream.original = twin.original or twin
            _count_elsewhere(stream)


def _is_twin(tapped: StreamDraft, given: StreamDraft) -> bool:
    overlap = tapped.number < given.streams_begun and given.number < tapped.streams_begun
    used_alike = tapped.row.usage == given.row.usage
    if given.response_id:
        return overlap or used_alike
    same_model = given.row.dialect and tapped.row.model == given.row.model
    return bool(same_model and used_alike and (overlap or given.number == tapped.number + 1))


def _fetched_again(first: StreamDraft, again: StreamDraft) -> None:
    so_far = first.ending
    if first.turn != again.turn:  # a row does not change with what later turns do
        if so_far.row.outcome in ANSWERED and so_far.row.usage:
            _count_elsewhere(again)
        return
    again.original = first
    if so_far.row.outcome in ANSWERED:
        _count_elsewhere(again)
    else:
        first.resumed_by, again.resumes = again, True
        again.row.model = again.row.model or so_far.row.model
        _count_elsewhere(so_far if again.row.usage else again)


def _count_elsewhere(stream: StreamDraft) -> None:
    row = stream.row
    row.usage, row._billing, row._is_counted = None, Billing(), False
