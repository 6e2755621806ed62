"""Finds the turns that filters select, reading as little as will give their whole rows.

A filter selects whole turns: `since` and `until` by a turn's start, and `hash`, `event` and
`grep` by any of its records. So a first pass may be needed to find those records.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sselog.format import flow_id
from sselog.read.content import is_prompt
from sselog.read.errors import UnknownIdError
from sselog.read.filters import Filters, RecordFilter
from sselog.read.ids import find_id
from sselog.read.latest import last_records
from sselog.read.places import Places, TurnKey
from sselog.read.record import Record, is_stream_content
from sselog.read.rows import Turn
from sselog.read.scan import Logs
from sselog.read.sieves import Sieve, every_line, holding, of_streams, outline
from sselog.read.tally import TOKEN_COUNT
from sselog.read.transcript import Transcript, TranscriptBuilder
from sselog.read.turns import TurnBuilder, TurnDraft, is_bookkeeping


class Marks:
    """The turns that some records are in."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.named: set[TurnKey] = set()
        # A Codex-style record does not say which run it is in, but its time does.
        self.unnamed: dict[tuple[str, int | None, str | None], set[datetime]] = {}
        self.have_flow_ids = True
        for record in records:
            if record.run is not None and record.turn_id is not None:
                self.named.add(TurnKey(record.sid, record.run, record.turn_id))
                self.have_flow_ids &= record.flow_id == flow_id(record.sid, record.turn_id)
            else:
                key = (record.sid, record.pid, record.turn_id)
                self.unnamed.setdefault(key, set()).add(record.time)

    def sessions(self) -> set[str]:
        return {key[0] for key in (*self.named, *self.unnamed)}

    def include(self, draft: TurnDraft, row: Turn) -> bool:
        keys = [(row.sid, row.pid, turn_id) for turn_id in (row.turn_id, None)]
        times = (time for key in keys for time in self.unnamed.get(key, ()))
        return draft.key in self.named or any(
            draft.earliest <= time <= draft.latest for time in times
        )


class _Scope(NamedTuple):
    """The records to build from, and a sieve for them."""

    admits: Callable[[Record], bool]
    sieve: Sieve
    whole_sessions: bool = True


class _NeedsSessionError(Exception):
    """A turn's tokens are a difference of running totals, which earlier turns hold."""


def select_turns(logs: Logs, filters: Filters) -> list[Turn]:
    """Oldest first. The filters' ids are whole."""
    return [row for _, row in _select(logs, filters, None, transcribe=False)[0]]


def select_transcripts(
    logs: Logs, filters: Filters, marks: Marks | None = None
) -> list[Transcript]:
    """The same with what was said. `marks` stands in for the first pass."""
    rows, builder, said = _select(logs, filters, marks, transcribe=True)
    return [said.finish(draft.key, row, builder.streams) for draft, row in rows]


def transcripts_by_id(logs: Logs, filters: Filters, given: str) -> list[Transcript]:
    """Of a hash, a session or a flow, whose id may be shortened."""
    short, is_flow, turn_id = given.rpartition("__turn_")
    session = find_id(logs, short, "session") if is_flow and short else None
    found = session or (find_id(logs, given, "hash", "session") if given else None)
    if found is None:
        raise UnknownIdError(f"no hash or session in the log starts or ends with {given!r}")
    name = "sid" if found.kind == "session" else "hash"
    if getattr(filters, name) not in (None, found.whole):
        return []
    narrowed = replace(filters, **{name: found.whole})  # type: ignore[arg-type]
    everything = select_transcripts(logs, narrowed)
    return [each for each in everything if not session or each.turn.turn_id == turn_id]


def last_transcript(logs: Logs) -> Transcript | None:
    """Of the turn that began last, found from the end of the log."""
    logs.keep_piped_input()
    count = 2000
    while True:
        records = last_records(logs, Filters(), count)
        events = [record for record in records if not is_bookkeeping(record.event)]
        if events or len(records) < count:
            break
        count *= 8
    prompts = [record for record in events if is_prompt(record, turn_has_one=False)]
    found = select_transcripts(logs, Filters(), Marks(prompts[-1:] + events[-1:]))
    return found[-1] if found else None


def _select(
    logs: Logs, filters: Filters, marks: Marks | None, *, transcribe: bool
) -> tuple[list[tuple[TurnDraft, Turn]], TurnBuilder, TranscriptBuilder]:
    logs.keep_piped_input()
    if marks is None and (filters.hash or filters.events or filters.grep):
        timeless = RecordFilter(replace(filters, since=None, until=None))
        marks = Marks(timeless(logs.records(filters.sieve())))
    elif marks is None and transcribe and replace(filters, sid=None) != Filters():
        # Rows are cheap and text is not, so the rows say whose text to keep.
        marks = Marks(
            draft.opening for draft, _ in _select(logs, filters, None, transcribe=False)[0]
        )
    sessions = marks.sessions() if marks else {filters.sid} if filters.sid else None
    try:
        narrow = (
            _turn_scope(marks.named)
            if marks and marks.have_flow_ids and not marks.unnamed
            else None
        )
        builder, said = _build(logs, narrow or _session_scope(sessions), transcribe)
    except _NeedsSessionError:
        builder, said = _build(logs, _session_scope(sessions), transcribe)
    rows = [
        (draft, row)
        for draft, row in builder.finish()
        if filters.admits_origin(row.sid, row.pid, row.cwd)
        and filters.admits_time(row.time)
        and (marks is None or marks.include(draft, row))
    ]
    return sorted(rows, key=lambda pair: pair[1].time), builder, said


def _turn_scope(turns: set[TurnKey]) -> _Scope:
    flows = {flow_id(turn.sid, turn.turn_id) for turn in turns}
    return _Scope(lambda r: (r.sid, r.run, r.turn_id) in turns, holding(flows), False)


def _session_scope(sids: set[str] | None) -> _Scope:
    if sids is None:
        return _Scope(lambda _: True, every_line)
    return _Scope(lambda record: record.sid in sids, holding(sids))


def _build(logs: Logs, scope: _Scope, transcribe: bool) -> tuple[TurnBuilder, TranscriptBuilder]:
    builder, said, places = TurnBuilder(), TranscriptBuilder(), Places()

    def is_wanted(record: Record) -> bool:
        return (transcribe or not is_stream_content(record)) and scope.admits(record)

    sieve = outline if scope.sieve is every_line and not transcribe else scope.sieve
    for record in filter(is_wanted, logs.records(sieve)):
        if record.event == TOKEN_COUNT and not scope.whole_sessions:
            raise _NeedsSessionError
        place = places.of(record)
        builder.add(record, place)
        if transcribe:
            said.add(record, place)
    for record in _loose_ends(logs, builder, whole_log=sieve is outline and scope.whole_sessions):
        if not is_wanted(record):
            builder.add(record, places.of(record))
    return builder, said


def _loose_ends(logs: Logs, builder: TurnBuilder, *, whole_log: bool) -> Iterator[Record]:
    """The records of streams that have no end so far, or whose start is in another turn."""
    loose = {
        stream.row.id
        for stream in builder.streams.values()
        if stream.row.id and not (stream.ended and (stream.started or whole_log))
    }
    if loose:
        yield from (record for record in logs.records(of_streams(loose)) if record.stream in loose)
