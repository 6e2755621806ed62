"""The latest calls' requests, each with its difference from the one before.

A request is cut into pieces: its parameters, and each tool and message. The page holds a piece
once, and a request names ranges of them. The newest request is taken first, because it holds its
conversation's earlier ones, which then need one range each.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import orjson

from sselog.errors import NotStoredError, UnreadableLogError
from sselog.format import MAIN
from sselog.protocol.dialects.base import Json, as_object
from sselog.protocol.request_parts import root_of
from sselog.protocol.requests import unwrapped
from sselog.read.files.scan import Logs
from sselog.read.record import Record
from sselog.read.requests.diff import Items, Traits, compare
from sselog.read.requests.find import SentCall
from sselog.read.requests.rebuild import Builder, is_stored, rebuild
from sselog.read.turns.model import is_from_a_model
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.streams import StreamDraft
from sselog.web.texts import fields, known, label, script_json

_MOST_CHANGES = 20
_OTHER_CONVERSATIONS = 20  # among which a call's predecessor is looked for
_LEAST_PIECE_BYTES = 256  # what a piece counts as, for the time that it takes

_Member = tuple[str, bool, list[tuple[bytes, Any]]]  # its key, whether it is a list, its pieces


@dataclass(eq=False)
class _Attempt:
    """One attempt at a call, with its request once that has been rebuilt."""

    turn: int
    draft: StreamDraft
    sent: SentCall | None = None
    why_not: str = "its start is not in the log"
    candidates: list["_Attempt"] = field(default_factory=list)  # to compare it with, oldest first
    begins_a_branch: bool = False  # it is the first of a sub-agent, or of a side conversation
    body: Any = None
    members: list[_Member] | None = None
    traits: Traits = field(default=Traits({}, None))


class Requests:
    """Gathers the requests for the page. Give it the streams' starts, and then call `finish`."""

    def __init__(self, logs: Logs, turns: list[BuiltTurn], most_calls: int) -> None:
        calls = [
            _Attempt(number, draft)
            for number, turn in enumerate(turns)
            for call in turn.calls
            for draft in call
            if is_from_a_model(draft.row) and draft.row.url
        ]
        calls.sort(key=lambda call: (call.draft.row.time, call.draft.number))
        self._logs = logs
        earliest = max(0, len(calls) - most_calls)
        self._calls = {call.draft.name: call for call in calls[earliest:]}
        self._texts: dict[int, tuple[bytes, Any]] = {}  # by identity: requests share their objects
        self._numbers: dict[tuple[bytes, int], int] = {}
        self._items = Items()
        self.left_out = Counter(call.turn for call in calls[:earliest])
        self.by_turn: defaultdict[int, list[str]] = defaultdict(list)
        self.pieces: list[str] = []

    def add_start(self, record: Record, stream: str) -> None:
        call = self._calls.get(stream)
        if call is None:
            return
        sent = SentCall(replace(record, line="", raw=b""), record.payload)
        if root := root_of(sent.sent):
            call.sent = replace(sent, sent={"request": {"body": root}})
        elif is_stored(sent):
            call.why_not = "an earlier release stored it; sselog request prints it"
        else:
            try:
                rebuild(self._logs, sent)
            except NotStoredError as error:
                call.why_not = str(error).partition(" was not stored: ")[2]

    def finish(self, *, characters: int, room: int, work: int) -> None:
        """Rebuild the requests, newest first, for as long as the limits allow.

        `room` is in bytes of the page, and `work` in bytes of requests as they were sent.
        """
        stored = [call for call in self._calls.values() if call.sent]
        _note_candidates(stored)
        sent = [call.sent for call in stored if call.sent]
        builder = Builder(self._logs, sent) if sent else None
        for call in reversed(self._calls.values()):
            if min(room, work) <= 0:
                self.left_out[call.turn] += 1
                continue
            for each in (call, *call.candidates):
                if builder and each.sent and each.members is None:
                    work -= self._build(builder, each, each.sent)
            new: dict[tuple[bytes, int], Any] = {}
            text = script_json(self._shown(call, new))
            pieces = [script_json(fields(value, characters)) for _, value in new.values()]
            size = sum(len(each.encode()) + 2 for each in (text, *pieces))
            if size > room:
                self.left_out[call.turn] += 1
                continue
            room -= size
            self._numbers.update((key, at) for at, key in enumerate(new, len(self.pieces)))
            self.pieces += pieces
            self.by_turn[call.turn].insert(0, text)

    def _build(self, builder: Builder, call: _Attempt, sent: SentCall) -> int:
        """Rebuild a request and cut it into pieces. Return its size."""
        try:
            call.body = body = builder.body_of(sent)
        except UnreadableLogError as error:
            call.sent, call.why_not = None, str(error)
            return 0
        call.traits, members = self._items.traits_of(body, call.draft.row.url), unwrapped(body)
        long = {key: value for key, value in members.items() if key and _stands_alone(value)}
        rest = {key: value for key, value in members.items() if key not in long}
        if members is not body:
            rest = body | {"request": rest} if members else body
        call.members = [("", False, [self._piece(rest)])] + [
            (key, True, list(map(self._piece, value)))
            if isinstance(value, list)
            else (key, False, [self._piece(value)])
            for key, value in long.items()
        ]
        return sum(max(len(text), _LEAST_PIECE_BYTES) for *_, of in call.members for text, _ in of)

    def _piece(self, value: Any) -> tuple[bytes, Any]:
        piece = self._texts.get(id(value))
        if piece is None:
            # A copy, because orjson's bytes keep the kilobytes of their buffer.
            piece = self._texts[id(value)] = bytes(memoryview(orjson.dumps(value))), value
        return piece

    def _shown(self, call: _Attempt, new: dict[tuple[bytes, int], Any]) -> Json:
        row = call.draft.row
        usage = as_object(row.usage)
        shown = known(
            {key: getattr(row, key) for key in ("id", "model", "purpose", "agent", "attempt")}
            | {"input": usage.get("input_tokens"), "cacheRead": usage.get("cache_read_tokens")}
        )
        if call.members is None:
            return shown | {"whyNot": label(call.why_not)}
        shown["members"] = [
            (label(key), is_list, self._ranges(pieces, new))
            for key, is_list, pieces in call.members
        ]
        if candidates := [each for each in reversed(call.candidates) if each.members]:
            earlier = max(candidates, key=lambda each: call.traits.likeness_to(each.traits))
            shown["difference"] = _difference(earlier, call, self._items)
        return shown

    def _ranges(
        self, pieces: list[tuple[bytes, Any]], new: dict[tuple[bytes, int], Any]
    ) -> list[list[int]]:
        """Return these pieces as ranges of the page's, and add those that it lacks to `new`.

        A message that recurs in a request is a piece each time, or it would split the range.
        """
        ranges: list[list[int]] = []
        seen = Counter[bytes]()
        for text, value in pieces:
            seen[text] += 1
            key = text, seen[text]
            number = self._numbers.get(key)
            if number is None:
                number = new.setdefault(key, (len(self.pieces) + len(new), value))[0]
            if ranges and ranges[-1][1] == number:
                ranges[-1][1] += 1
            else:
                ranges.append([number, number + 1])
        return ranges


def _stands_alone(value: Any) -> bool:
    """Return whether a member is tools, messages or instructions, and so no mere parameter."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return True
    return len(orjson.dumps(value)) > _LEAST_PIECE_BYTES


def _note_candidates(calls: list[_Attempt]) -> None:
    """Give each call those to compare it with: the last of its own and of other conversations."""
    sessions: defaultdict[str, dict[object, _Attempt]] = defaultdict(dict)
    attempts: dict[object, _Attempt] = {}
    for call in calls:
        draft = call.draft
        latest, request = sessions[draft.turn.sid], (draft.turn.sid, draft.request)
        if draft.row.attempt > 1 and request in attempts:
            first = attempts[request]
            call.candidates, call.begins_a_branch = first.candidates, first.begins_a_branch
        else:
            recent = list(islice(reversed(latest.values()), _OTHER_CONVERSATIONS))
            own = latest.get(draft.conversation)
            call.candidates = ([own] if own and own not in recent else []) + recent[::-1]
            call.begins_a_branch = own is None and draft.row.purpose != MAIN
        latest.pop(draft.conversation, None)
        latest[draft.conversation] = attempts[request] = call


def _difference(earlier: _Attempt, call: _Attempt, items: Items) -> Json:
    found = compare(earlier.body, call.body, items)
    changes = found.changes + found.moved_marks()
    was, now = (each.draft.request.model for each in (earlier, call))
    # Where the provider keeps the history, a request names the last answer and repeats nothing.
    follows = any(change.path.startswith(".previous_") for change in changes)
    return known(
        {
            "warns": bool(found.breaks_at) and not (call.begins_a_branch or follows),
            "against": earlier.draft.row.id,
            "apart": (call.draft.row.time - earlier.draft.row.time).total_seconds() * 1000,
            "shared": found.shared,
            "sharedBytes": found.shared_bytes,
            "totalBytes": found.total_bytes,
            "breaksAt": found.breaks_at and known(vars(found.breaks_at)),
            "modelWas": was if was != now else None,
            "changes": [known(vars(change)) for change in changes[:_MOST_CHANGES]],
            "moreChanges": len(changes[_MOST_CHANGES:]),
        }
    )
