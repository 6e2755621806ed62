"""What erasing the turns with some tags does to each stored record.

- A turn goes with all its streams, also where a served one began in an earlier turn, or an
  iterator's copy is in one. There a `sselog.erased` holds the place of each record, so that the
  turn which stays has no gap.
- A call that has the tags itself goes in the same way, though it is in a turn that stays.
- A turn with no prompt of its own goes with the prompt that it follows, unless its tags differ.
- A run that keeps some turn keeps its start and its end. Those, and others' streams that began in
  an erased turn, are numbered from 0 again.
- A run that has not ended can write on in an erased turn. A `sselog.erased` marks such a turn, and
  the next erasure takes what has followed the mark.
- No record that stays carries an erased prompt's hash.
- A turn that begins after the log was read is left whole, with its tags, for the next erasure.
"""

from collections import defaultdict

import orjson

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object, as_text
from sselog.read.files.scan import Logs
from sselog.read.membership import Stamp, TurnIndex, stamp_of
from sselog.read.record import Record, parse_line
from sselog.read.turn_filter import TurnFilter
from sselog.read.turns.build import build_turns
from sselog.read.turns.locate import Locator
from sselog.read.turns.model import Turn, stream_ids
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.tags import may_move, tags_shown

_Run = tuple[str, str | int | None]

_OF_A_RUN = (fmt.SESSION_START, fmt.SESSION_END)


class TagErasure:
    """The plan for erasing the turns with some tags from one store.

    Its methods take records as they are stored, in file order, and can get any of them twice.
    """

    def __init__(self, logs: Logs, wanted: TurnFilter) -> None:
        self._wanted = wanted
        # The survey comes first, so that each turn that it has seen is among those built below.
        self._survey = survey = _Survey(logs, wanted)
        built = build_turns(logs.records())  # An index would only have to be deleted again.
        turns = [each.row for each in built]
        self._index = TurnIndex(turns)
        self._stream_owners = {name: each.row for each in built for name in _streams_of(each)}
        self._hashes = {
            turn.user_msg_hash
            for turn in turns
            if turn.user_msg_hash and turn.prompt is not None and wanted.admits_tags(turn.tags)
        }
        self.turns = [turn for turn in turns if self._goes(turn)]
        self._going = set(map(id, self.turns))
        staying = [turn for turn in turns if id(turn) not in self._going]
        self._others_hashes = {turn.user_msg_hash for turn in staying if turn.prompt is not None}
        self._sids = {turn.sid for turn in self.turns}
        self._whole_sids = self._sids - {turn.sid for turn in staying}
        self._whole_runs = set(map(_run_of, self.turns)) - set(map(_run_of, staying))
        self._flows = {fmt.flow_id(turn.sid, turn.turn_id) for turn in self.turns}
        own_streams = {
            name for name, turn in self._stream_owners.items() if id(turn) in self._going
        }
        self.streams_in_other_turns = survey.tagged_calls - own_streams
        self._streams = own_streams | self.streams_in_other_turns
        self._may_go_on = self._turns_that_may_go_on(turns)
        self._marked: dict[int, int | None] = {}  # by turn: the `data_count` that became its mark
        self._counts: defaultdict[int, dict[int | None, int]] = defaultdict(dict)

    def should_erase(self, stored: Json) -> bool:
        if "event" not in stored:  # a damaged line, which names no run
            flow, sid = as_text(stored.get("flow_id")), as_text(stored.get("sid"))
            return flow in self._flows or sid in self._whole_sids
        record = self._if_concerned(stored)
        return record is not None and self._should_erase(record)

    def replacement_for(self, stored: Json) -> Json | None:
        """Return the record to store in its place, or None if it simply stays or simply goes."""
        record = self._if_concerned(stored)
        if record is None:
            return None
        place, goes = self._index.place_of(record), self._should_erase(record)
        if place:
            place_goes = id(place) in self._going
        else:
            came_after_the_survey = stamp_of(record) not in self._survey.stamps
            is_feedback = self._index.rated_by(record)  # It leaves no gap.
            if is_feedback or (came_after_the_survey and not goes):
                return None
            place_goes = _run_of(record) in self._whole_runs

        changes: Json = {}
        if goes:
            self._note_erased_prompt(record)
            if place_goes and not self._is_mark(record, place):
                return None
            changes = _erased({"turn": True} if place_goes else {})
        if place_goes:  # What is left of such a turn is numbered from 0 again.
            counts = self._counts[id(place)]
            changes["data_count"] = counts.setdefault(record.data_count, len(counts))

        replacement = {key: changes.get(key, value) for key, value in stored.items()}
        if self._has_an_erased_hash(record, None if place_goes else place):
            replacement = _without_hash(replacement)
        return None if replacement == stored else replacement

    def _note_erased_prompt(self, record: Record) -> None:
        """Remember an erased prompt's hash. A turn can have more prompts than its row shows."""
        digest = record.user_msg_hash
        if record.event == fmt.USER_MESSAGE and digest and digest not in self._others_hashes:
            self._hashes.add(digest)

    def _has_an_erased_hash(self, record: Record, staying_turn: Turn | None) -> bool:
        if record.user_msg_hash not in self._hashes:
            return False
        if staying_turn is None or staying_turn.prompt is None:
            return True
        # Equal words in the same millisecond have one hash, so it may be this turn's own too.
        return record.user_msg_hash != staying_turn.user_msg_hash

    def _goes(self, turn: Turn) -> bool:
        """Return whether a turn is to be erased."""
        if self._wanted.admits_tags(turn.tags):
            return True
        if turn.prompt is not None:
            return False
        if stamp_of(turn) in self._survey.marked:
            return True
        return turn.user_msg_hash in self._hashes and not self._wanted.rules_out(turn.tags)

    def _turns_that_may_go_on(self, turns: list[Turn]) -> set[int]:
        """Return the last turn of each live run that stays, and those with an open stream."""
        ended = self._survey.ended_runs
        gone = self._whole_runs | ended
        last = {_run_of(turn): turn for turn in turns if _run_of(turn) not in gone}
        streaming = (self._stream_owners.get(name) for name in self._survey.open_streams)
        live = [turn for turn in streaming if turn and _run_of(turn) not in ended]
        return set(map(id, [*last.values(), *live]))

    def _is_mark(self, record: Record, place: Turn | None) -> bool:
        """Return whether this record is to become the mark of an erased turn that may go on."""
        key, count = id(place), record.data_count
        return key in self._may_go_on and self._marked.setdefault(key, count) == count

    def _should_erase(self, record: Record) -> bool:
        run_goes = _run_of(record) in self._whole_runs
        if record.event in _OF_A_RUN:
            return run_goes
        owner = self._stream_owners.get(record.stream or "") or self._index.rated_by(record)
        owner = owner or self._index.place_of(record)
        if owner is not None:
            return id(owner) in self._going or record.stream in self.streams_in_other_turns
        if stamp_of(record) not in self._survey.stamps:
            return False
        tags = as_object(record.payload.get("tags")) if record.event == fmt.TAGS else {}
        return run_goes or self._wanted.admits_tags(tags)

    def _if_concerned(self, stored: Json) -> Record | None:
        """Parse the record, unless it plainly has nothing to do with these turns."""
        sid = stored.get("sid")
        may_be_concerned = (
            not isinstance(sid, str)
            or sid in self._sids
            or sid in self._survey.sids_of_tagged_calls
            or as_text(stored.get("stream")) in self._streams
            or stored.get("event") == fmt.TAGS
        )
        records = parse_line(orjson.dumps(stored))[0] if may_be_concerned else []
        if not records:
            return None
        record = records[0]
        record.stream = record.stream or self._survey.unnamed_stream_of(record)
        return record


class _Survey:
    """What one pass over the records shows, beyond the rows of the turns."""

    def __init__(self, logs: Logs, wanted: TurnFilter) -> None:
        self.stamps: set[Stamp] = set()
        self.marked: set[Stamp] = set()  # the turns that an earlier erasure took
        self.ended_runs: set[_Run] = set()
        self.open_streams: set[str] = set()
        self.tagged_calls: set[str] = set()
        self.sids_of_tagged_calls: set[str] = set()
        self._wanted = wanted
        self._unnamed_streams: dict[object, str] = {}
        self._noteworthy: set[str] = set()  # streams that may not go or stay with their place
        locator = Locator()
        for record in logs.records():
            self._note(record, locator.locate(record)[1])

    def unnamed_stream_of(self, record: Record) -> str | None:
        """Return the stream of a Codex-style record, as the records before it showed."""
        return self._unnamed_streams.get(_identity_of(record))

    def _note(self, record: Record, stream: str | None) -> None:
        self.stamps.add(stamp_of(record))
        if record.event == fmt.SESSION_END:
            self.ended_runs.add(_run_of(record))
        elif record.event == fmt.ERASED and record.payload.get("turn") is True:
            self.marked.add(stamp_of(record))
        elif stream and record.event == fmt.STREAM_START:
            self._note_start(record, stream)
        elif stream and record.event == fmt.STREAM_END:
            self.open_streams.discard(stream)
        if stream and record.stream is None and stream in self._noteworthy:
            self._unnamed_streams[_identity_of(record)] = stream

    def _note_start(self, record: Record, stream: str) -> None:
        self.open_streams.add(stream)
        payload = record.payload
        if may_move(record, payload):
            self._noteworthy.add(stream)
        elif self._wanted.admits_tags(tags_shown(record, payload)):
            self._noteworthy.add(stream)
            self.tagged_calls.add(stream)
            self.sids_of_tagged_calls.add(record.sid)


def _streams_of(turn: BuiltTurn) -> list[str]:
    """Return the ids of a turn's own streams, or the `Locator`'s stand-ins for them."""
    own = set(map(id, turn.row.streams))
    located = [name for name, stream in turn.streams.items() if id(stream.row) in own]
    return [*stream_ids(turn.row), *located]


def _identity_of(record: Record) -> object:
    return stamp_of(record), record.data_count, record.t, record.event


def _run_of(each: Record | Turn) -> _Run:
    return each.sid, each.run or each.pid


def _erased(payload: Json) -> Json:
    line = fmt.line_of(orjson.dumps({"type": fmt.ERASED, "payload": payload}).decode())
    return {"event": fmt.ERASED, "line": line, "stream": None, "wire": None, "ctx": None}


def _without_hash(stored: Json) -> Json:
    kept = {key: value for key, value in stored.items() if key != "user_msg_hash"}
    metadata = kept.get("metadata")
    if isinstance(metadata, dict):
        kept["metadata"] = _without_hash(metadata)
    elif isinstance(metadata, str):  # the Codex envelope
        kept["metadata"] = orjson.dumps(_without_hash(as_object(fmt.parse_json(metadata)))).decode()
    return kept
