"""Finds the turns that filters select, reading as little as will give their whole rows.

A filter selects whole turns: `since` and `until` by a turn's start, and `hash`, `event` and
`grep` by any of its records. So a first pass may be needed to find those records.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sselog.format import STREAM_END, STREAM_START
from sselog.read.content import is_prompt
from sselog.read.errors import UnknownIdError
from sselog.read.filters import Filters, RecordFilter
from sselog.read.ids import HASH_DIGITS, find_id
from sselog.read.latest import last_records
from sselog.read.places import Places
from sselog.read.record import Record, is_stream_content
from sselog.read.rows import Turn
from sselog.read.scan import Bookmark, Logs
from sselog.read.scopes import (
    HashScope,
    Marks,
    Scope,
    SessionScope,
    TooNarrowError,
    TurnScope,
)
from sselog.read.sieves import of_streams
from sselog.read.transcript import Transcript, TranscriptBuilder
from sselog.read.turns import TurnBuilder, TurnDraft, is_bookkeeping

_LAST_RECORDS = 2000


def select_turns(logs: Logs, filters: Filters) -> list[Turn]:
    """Oldest first. The filters' ids are whole."""
    return [row for _, row in _select(logs, filters, None, transcribe=False).rows]


def select_transcripts(
    logs: Logs, filters: Filters, marks: Marks | None = None
) -> list[Transcript]:
    """The same with what was said. With `marks`, only among those turns."""
    found = _select(logs, filters, marks, transcribe=True)
    return [found.said.finish(draft.key, row, found.turns.streams) for draft, row in found.rows]


def transcripts_by_id(logs: Logs, filters: Filters, given: str) -> list[Transcript]:
    """Of a hash, a session or a flow, whose id may be shortened."""
    if (
        len(given) == HASH_DIGITS and filters == Filters()
    ):  # most likely a whole hash: no need to look
        found = select_transcripts(logs, Filters(hash=given))
        if found:
            return found
    short, _, turn_id = given.rpartition("__turn_")
    of_flow = find_id(logs, short, "session") if short else None
    whole = of_flow or (find_id(logs, given, "hash", "session") if given else None)
    if whole is None:
        raise UnknownIdError(f"no hash or session in the log starts or ends with {given!r}")
    if whole.kind == "session":
        known, filters = filters.sid, replace(filters, sid=whole.text)
    else:
        known, filters = filters.hash, replace(filters, hash=whole.text)
    found = select_transcripts(logs, filters) if known in (None, whole.text) else []
    return [each for each in found if not of_flow or each.turn.turn_id == turn_id]


def last_transcript(logs: Logs) -> Transcript | None:
    """Of the turn that began last, found from the end of the log."""
    logs.keep_piped_input()
    count = _LAST_RECORDS
    while True:
        records = last_records(logs, Filters(), count)
        events = [record for record in records if not is_bookkeeping(record.event)]
        if events or len(records) < count:
            break
        count *= 8
    prompts = [record for record in events if is_prompt(record, turn_has_one=False)]
    found = select_transcripts(logs, Filters(), Marks(prompts[-1:] + events[-1:]))
    return found[-1] if found else None


class _Selection:
    """One attempt, in one scope."""

    def __init__(
        self, logs: Logs, filters: Filters, marks: Marks | None, scope: Scope, transcribe: bool
    ) -> None:
        self.turns, self.said = TurnBuilder(), TranscriptBuilder()
        self._read(logs, scope, transcribe)
        self.rows: list[tuple[TurnDraft, Turn]] = [
            (draft, row)
            for draft, row in self.turns.finish()
            if filters.admits_origin(row.sid, row.pid, row.cwd)
            and filters.admits_time(row.time)
            and (marks is None or marks.include(draft, row))
        ]
        self.rows.sort(key=lambda pair: pair[1].time)

    def _read(self, logs: Logs, scope: Scope, transcribe: bool) -> None:
        def is_wanted(record: Record) -> bool:
            return scope.admits(record) and (transcribe or not is_stream_content(record))

        places = Places()
        starts: dict[str | None, Bookmark] = {}  # of the streams that are open
        sieve = scope.sieve if transcribe else scope.outline
        glimpsed: set[str | None] = set()  # streams whose content got past the sieve
        for record in logs.records(sieve):
            if not is_wanted(record):
                glimpsed.add(record.stream if scope.admits(record) else None)
                continue
            if record.event == STREAM_START:
                starts[record.stream] = logs.bookmark(record)
            elif record.event == STREAM_END:
                starts.pop(record.stream, None)
            place = places.of(record)
            self.turns.add(record, place)
            if transcribe:
                self.said.add(record, place)
        loose = self._loose_streams(glimpsed, saw_all_starts=type(scope) is Scope)
        for record in _records_of(logs, {stream: starts.get(stream) for stream in loose}):
            if not is_wanted(record):
                self.turns.add(record, places.of(record))

    def _loose_streams(self, glimpsed: set[str | None], *, saw_all_starts: bool) -> list[str]:
        """Those that have no end so far, or whose start is in another turn."""
        streams = self.turns.streams
        loose = [
            stream.row.id
            for stream in streams.values()
            if not (stream.ended and (stream.started or saw_all_starts))
        ]
        return list(filter(None, [*loose, *(glimpsed - streams.keys())]))


def _records_of(logs: Logs, starts: dict[str, Bookmark | None]) -> Iterator[Record]:
    """Of these streams. Most are still running, so the earliest began near the end of the log."""
    if starts:
        earliest = next(iter(starts.values())) if all(starts.values()) else None
        sieve = of_streams(starts)
        records = logs.records_from(earliest, sieve) if earliest else logs.records(sieve)
        yield from (record for record in records if record.stream in starts)


def _select(logs: Logs, filters: Filters, marks: Marks | None, *, transcribe: bool) -> _Selection:
    logs.keep_piped_input()
    if marks is None and filters.hash and not (filters.events or filters.grep):
        with suppress(TooNarrowError):
            met = Marks()
            return _Selection(logs, filters, met, HashScope(filters.hash, met), transcribe)
    if marks is None and (filters.hash or filters.events or filters.grep):
        timeless = RecordFilter(replace(filters, since=None, until=None))
        marks = Marks(timeless(logs.records(filters.sieve())))
    elif marks is None and transcribe and replace(filters, sid=None) != Filters():
        # Rows are cheap and text is not, so the rows say whose text to keep.
        rows = _select(logs, filters, None, transcribe=False).rows
        marks = Marks(draft.opening for draft, _ in rows)
    if marks is None:
        scope = SessionScope({filters.sid}) if filters.sid else Scope()
        return _Selection(logs, filters, None, scope, transcribe)
    with suppress(TooNarrowError):
        if marks.have_flow_ids:
            return _Selection(logs, filters, marks, TurnScope(marks), transcribe)
    return _Selection(logs, filters, marks, SessionScope(marks.sessions()), transcribe)
