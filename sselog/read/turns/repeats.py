"""Finds the streams that carry an answer which another stream has too.

Some servers give every response the same id, so two requests that ask for an answer are never
one. A repeat is a stream that the program handed over while a tap saw it too, or one that was
fetched by its response's id.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection

from sselog.read.pricing.charges import Billing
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
        tapped[answer].append(stream)
        if stream.method == "GET" and stream.response_id and answer in latest:
            _fetched_again(latest[answer], stream)
        if stream.original is None and stream.row._is_counted:
            latest[answer] = stream
    taken: set[StreamDraft] = set()
    for stream in given:
        alike = tapped[stream.turn.sid, stream.response_id]
        at = bisect_left(alike, stream.number, key=lambda each: each.number)
        near = alike[max(0, at - _MOST_CANDIDATES) : at + _MOST_CANDIDATES]
        if twins := [each for each in near if each not in taken and _is_twin(each, stream)]:
            taken.add(twin := next((e for e in twins if e.turn == stream.turn), twins[0]))
            if twin.turn != stream.turn:
                twin.row._copy = stream.row.id
            stream.original, stream.turn = twin.original or twin, twin.turn
            _count_elsewhere(stream)


def _is_twin(tapped: StreamDraft, given: StreamDraft) -> bool:
    overlap = tapped.number < given.streams_begun and given.number < tapped.streams_begun
    used_alike = tapped.row.usage == given.row.usage
    same_model = given.row.dialect and tapped.row.model == given.row.model
    if tapped.turn != given.turn:  # a generator is handed over before its request opens a turn
        return bool(same_model and used_alike and overlap and given.number < tapped.number)
    if given.response_id:
        return overlap or used_alike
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
        for superseded in (first, so_far) if again.row.usage else (again,):
            _count_elsewhere(superseded)


def _count_elsewhere(stream: StreamDraft) -> None:
    row = stream.row
    row.usage, row._billing, row._is_counted = None, Billing(), False
