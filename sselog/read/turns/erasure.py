"""What erasing the turns with some tags does to each stored record.

- A turn goes with all its streams, also where a served one began in an earlier turn, or an
  iterator's copy is in one. There a `sselog.erased` holds the place of each record, so that the
  turn which stays has no gap.
- A call that has the tags itself goes in the same way, though it is in a turn that stays.
- A turn with no prompt of its own goes with the prompt that it follows, unless its tags differ.
- A run that keeps some turn keeps its start and its end. Those, and others' streams that began in
  an erased turn, are numbered from 0 again.
- A run that has not ended can write on in its last turn. If that goes, a `sselog.erased` says so.
- No record that stays carries an erased prompt's hash.
"""

from collections import defaultdict

import orjson

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object, as_text
from sselog.read.files.prefilter import Prefilter, event_needle
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.record import Record, parse_line
from sselog.read.turn_filter import TurnFilter
from sselog.read.turns.chosen import TurnIndex
from sselog.read.turns.model import Turn, stream_ids
from sselog.read.turns.select import turns_at_work
from sselog.read.turns.tags import may_move, tags_shown

_Run = tuple[str, str | int | None]

_OF_A_RUN = (fmt.SESSION_START, fmt.SESSION_END)


class TagErasure:
    """Its methods take records as they are stored, in file order, and any of them twice."""

    def __init__(self, logs: Logs, wanted: TurnFilter) -> None:
        turns = turns_at_work(logs, Filters())
        self._wanted, self._index = wanted, TurnIndex(turns)
        self._hashes = {
            turn.user_msg_hash
            for turn in turns
            if turn.user_msg_hash and turn.prompt is not None and wanted.admits_tags(turn.tags)
        }
        self.turns = [turn for turn in turns if self._goes(turn)]
        self._doomed = set(map(id, self.turns))
        staying = [turn for turn in turns if id(turn) not in self._doomed]
        self._others_hashes = {turn.user_msg_hash for turn in staying if turn.prompt is not None}
        self._sids = {turn.sid for turn in self.turns}
        self._whole_sids = self._sids - {turn.sid for turn in staying}
        self._whole_runs = set(map(_run_of, self.turns)) - set(map(_run_of, staying))
        self._flows = {fmt.flow_id(turn.sid, turn.turn_id) for turn in self.turns}
        self._streams = {name for turn in self.turns for name in stream_ids(turn)}
        ended, self.strays = _ends_and_calls(logs, wanted)
        for stream in self._streams:
            self.strays.pop(stream, None)
        self._streams |= self.strays.keys()
        gone = self._whole_runs | ended
        last_turns = {_run_of(turn): turn for turn in turns if _run_of(turn) not in gone}
        self._open = set(map(id, last_turns.values()))
        self._marked: dict[int, int | None] = {}  # by turn: the `data_count` that became its mark
        self._counts: defaultdict[int, dict[int | None, int]] = defaultdict(dict)

    def dooms(self, stored: Json) -> bool:
        if "event" not in stored:  # a damaged line, which names no run
            flow, sid = as_text(stored.get("flow_id")), as_text(stored.get("sid"))
            return flow in self._flows or sid in self._whole_sids
        record = self._if_concerned(stored)
        return record is not None and self._dooms(record)

    def mends(self, stored: Json) -> Json | None:
        """What is to be in its place, unless that is the record as it is, or nothing."""
        if (record := self._if_concerned(stored)) is None:
            return None
        place = self._index.place_of(record)
        place_goes = id(place) in self._doomed or (
            not place and _run_of(record) in self._whole_runs
        )
        changes: Json = {}
        if self._dooms(record):
            digest = record.user_msg_hash
            if record.event == fmt.USER_MESSAGE and digest and digest not in self._others_hashes:
                self._hashes.add(digest)  # a turn can have more prompts than its row shows
            if place_goes and not self._is_mark(record, place):
                return None
            changes = _erased({"turn": True} if place_goes else {})
        if place_goes:
            counts = self._counts[id(place)]
            changes["data_count"] = counts.setdefault(record.data_count, len(counts))
        mended = {key: changes.get(key, value) for key, value in stored.items()}
        # Equal words in the same millisecond have one hash.
        own = place.user_msg_hash if place and place.prompt is not None and not place_goes else None
        if record.user_msg_hash in self._hashes and record.user_msg_hash != own:
            mended = _without_hash(mended)
        return None if mended == stored else mended

    def _is_mark(self, record: Record, place: Turn | None) -> bool:
        key, count = id(place), record.data_count
        return key in self._open and self._marked.setdefault(key, count) == count

    def _goes(self, turn: Turn) -> bool:
        follows = turn.prompt is None and turn.user_msg_hash in self._hashes
        wanted = self._wanted
        return wanted.admits_tags(turn.tags) or (follows and not wanted.rules_out(turn.tags))

    def _dooms(self, record: Record) -> bool:
        owner = self._index.owner_of(record)
        if record.event in _OF_A_RUN:
            return _run_of(record) in self._whole_runs
        if owner is not None:
            return id(owner) in self._doomed or record.stream in self.strays
        tags = as_object(record.payload.get("tags")) if record.event == fmt.TAGS else {}
        return _run_of(record) in self._whole_runs or self._wanted.admits_tags(tags)

    def _if_concerned(self, stored: Json) -> Record | None:
        sid = stored.get("sid")
        is_elsewhere = isinstance(sid, str) and sid not in self._sids
        if (
            is_elsewhere
            and as_text(stored.get("stream")) not in self._streams
            and stored.get("event") != fmt.TAGS
        ):
            return None
        return next(iter(parse_line(orjson.dumps(stored))[0]), None)


def _ends_and_calls(logs: Logs, wanted: TurnFilter) -> tuple[set[_Run], dict[str, str]]:
    """The runs that have ended, and the session of each tapped stream that shows these tags."""
    ended, calls = set(), {}
    for record in logs.records(Prefilter(map(event_needle, (fmt.SESSION_END, fmt.STREAM_START)))):
        if record.event == fmt.SESSION_END:
            ended.add(_run_of(record))
        elif record.event == fmt.STREAM_START and record.stream:
            payload = record.payload
            if not may_move(record, payload) and wanted.admits_tags(tags_shown(record, payload)):
                calls[record.stream] = record.sid
    return ended, calls


def _run_of(each: Record | Turn) -> _Run:
    return each.sid, each.run or each.pid


def _erased(payload: Json) -> Json:
    line = fmt.line_of(orjson.dumps({"type": fmt.ERASED, "payload": payload}).decode())
    return {"event": fmt.ERASED, "line": line, "stream": None, "wire": None, "ctx": None}


def _without_hash(stored: Json) -> Json:
    kept = {key: value for key, value in stored.items() if key != "user_msg_hash"}
    if isinstance(metadata := kept.get("metadata"), dict):
        kept["metadata"] = _without_hash(metadata)
    elif isinstance(metadata, str):  # the Codex envelope
        kept["metadata"] = orjson.dumps(_without_hash(as_object(fmt.parse_json(metadata)))).decode()
    return kept
