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
    """Link each repeat to its original, so that an answer's usage counts only once.

    The streams come in the order in which they began.
    """
    sessions = {each.turn.sid for each in streams if each.method in (None, "GET")}
    if not sessions:
        return
    received = [
        each for each in streams if each.turn.sid in sessions and each.row.direction == "received"
    ]
    tapped = [each for each in received if each.method is not None]
    _mark_fetched(tapped)
    _mark_handed_over([each for each in received if each.method is None], tapped)


def _mark_fetched(tapped: list[StreamDraft]) -> None:
    latest: dict[object, StreamDraft] = {}
    for stream in tapped:
        answer = (stream.turn.sid, stream.response_id)
        if stream.method == "GET" and stream.response_id and answer in latest:
            _fetched_again(latest[answer], stream)
        if stream.original is None and stream.row._is_counted:
            latest[answer] = stream


def _mark_handed_over(handed_over: list[StreamDraft], tapped: list[StreamDraft]) -> None:
    by_answer: defaultdict[object, list[StreamDraft]] = defaultdict(list)
    for stream in tapped:
        by_answer[stream.turn.sid, stream.response_id].append(stream)

    taken: set[StreamDraft] = set()
    for stream in handed_over:
        alike = by_answer[stream.turn.sid, stream.response_id]
        at = bisect_left(alike, stream.number, key=lambda each: each.number)
        near = alike[max(0, at - _MOST_CANDIDATES) : at + _MOST_CANDIDATES]
        twins = [each for each in near if each not in taken and _is_twin(each, stream)]
        if not twins:
            continue
        twin = next((each for each in twins if each.turn == stream.turn), twins[0])
        taken.add(twin)
        if twin.turn != stream.turn:
            twin.row._copy = stream.row.id
        stream.original, stream.turn = twin.original or twin, twin.turn
        _count_elsewhere(stream)


def _is_twin(tapped: StreamDraft, given: StreamDraft) -> bool:
    """Return whether a stream that the program handed over is this tapped one again."""
    overlap = tapped.number < given.streams_begun and given.number < tapped.streams_begun
    used_alike = tapped.row.usage == given.row.usage
    same_model = given.row.dialect and tapped.row.model == given.row.model
    if tapped.turn != given.turn:  # a generator is handed over before its request opens a turn
        return bool(same_model and used_alike and overlap and given.number < tapped.number)
    if given.response_id:
        return overlap or used_alike
    return bool(same_model and used_alike and (overlap or given.number == tapped.number + 1))


def _fetched_again(first: StreamDraft, again: StreamDraft) -> None:
    """Mark a response that was fetched by its id as a repeat, or as the rest of the answer."""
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
    """Take away a stream's usage, because another stream has it."""
    row = stream.row
    row.usage, row._billing, row._is_counted = None, Billing(), False
