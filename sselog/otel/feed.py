"""Decides when a turn is over, and hands on its trace then.

A receiver keeps the first copy of a span, so a turn is held back while its spans may change. Few
turns have a record that ends them. The others are over once they have been quiet for long enough.

Following keeps no records. It notes which sessions are at work, and reads their turns from the
files when they may be over, just as a single run does.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from sselog import format as fmt
from sselog.otel.span import Trace
from sselog.otel.traces import TraceBuilder
from sselog.read.bounded import BoundedDict
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.reading import read_turns
from sselog.read.index.select import ended_runs, select_turns
from sselog.read.record import Record
from sselog.read.tail import Follower
from sselog.read.turns.draft import is_bookkeeping
from sselog.read.turns.model import ANSWERED, UNFINISHED, Turn
from sselog.read.turns.row import BuiltTurn

_AFTER_AN_ANSWER = timedelta(seconds=10)  # a title or a summary may follow
_AFTER_A_FAILURE = timedelta(minutes=2)  # a retry may follow
_SLACK = timedelta(minutes=1)  # records are not quite in the order of their times
_POLL_SECONDS = 0.2
_LAST_PAUSE_SECONDS = 1.0  # in which a follower finds a folder's new logs
_REST = 4  # times as long as the last reading took
_LONG_AGO = datetime.min.replace(tzinfo=UTC) + _SLACK
_NEVER = datetime.max.replace(tzinfo=UTC)

_Endings = dict[tuple[str, str | None], datetime]  # by session and run


@dataclass
class _Pending:
    """The times that cover all the turns of one session that are not sent yet."""

    began: datetime  # none began before this
    active: datetime  # none was last at work before this
    due: datetime  # when one of them may be over


class _TracedTurn(NamedTuple):
    turn: BuiltTurn
    trace: Trace
    last: datetime
    awaits_a_tool: bool


class _Reader:
    def __init__(self, turn: BuiltTurn, content: bool) -> None:
        self._turn = turn
        self._builder, self._last = TraceBuilder(turn, content=content), turn.row.time

    def add(self, record: Record, stream: str | None) -> None:
        self._builder.add(record, stream)
        if not is_bookkeeping(record.event):
            self._last = max(self._last, record.time)

    def finish(self) -> _TracedTurn:
        trace = self._builder.finish()
        return _TracedTurn(self._turn, trace, self._last, self._builder.awaits_a_tool)


class Feed:
    """Gives the traces of the turns that are over. No turn is held once quiet for `settle`."""

    def __init__(self, logs: Logs, filters: Filters, *, content: bool, settle: timedelta) -> None:
        self._logs, self._filters, self._content, self._settle = logs, filters, content, settle
        self.is_behind = False  # following was stopped among the stored turns
        self._pending: dict[str, _Pending] = {}
        self._held: dict[str, int] = {}  # turns, by session
        self._began: BoundedDict[tuple[str, str | None, str | None], datetime] = BoundedDict()

    @property
    def held(self) -> int:
        """How many turns were still at work when they were last read."""
        return sum(self._held.values())

    def stored(self) -> Iterator[Trace]:
        return self._traces(self._logs, {})

    def follow(self, is_stopped: Callable[[], bool]) -> Iterator[Trace | None]:
        """Yield the stored traces and then the new ones, with None before each pause.

        Once stopped, it has a last look at all that is not sent, unless it `is_behind`.
        """
        follower = Follower(self._logs, Filters(sid=self._filters.sid), 0)
        try:
            for trace in self.stored():
                if is_stopped():
                    self.is_behind = True
                    return
                yield trace
            yield from self._new_traces(follower, is_stopped)
        finally:
            follower.close()

    def _new_traces(
        self, follower: Follower, is_stopped: Callable[[], bool]
    ) -> Iterator[Trace | None]:
        rests_until, is_last = 0.0, False
        while not is_last:
            yield None
            is_last = is_stopped()
            time.sleep(_LAST_PAUSE_SECONDS if is_last else _POLL_SECONDS)
            now = datetime.now(UTC)
            for record in follower.poll():
                self._note(record, now)
            started = time.monotonic()
            if started < rests_until and not is_last:
                continue
            due = {sid: each for sid, each in self._pending.items() if is_last or each.due <= now}
            if due:
                with Logs(self._logs.paths, must_exist=False) as logs:  # There may be more now.
                    yield from self._traces(logs, due)
                rests_until = time.monotonic() + _REST * (time.monotonic() - started)

    def _note(self, record: Record, now: datetime) -> None:
        turn = (record.sid, record.run, record.turn_id)
        if record.run and record.data_count == 0:
            self._began[turn] = record.time
        if not is_bookkeeping(record.event):
            due = now + min(self._settle, _AFTER_AN_ANSWER)
            self._expect(record.sid, _Pending(self._began.get(turn, _LONG_AGO), record.time, due))
        elif record.event == fmt.SESSION_END and (pending := self._pending.get(record.sid)):
            pending.due = now

    def _expect(self, sid: str, new: _Pending) -> None:
        pending = self._pending.setdefault(sid, new)
        pending.began, pending.active = (
            min(pending.began, new.began),
            min(pending.active, new.active),
        )
        pending.due = min(pending.due, new.due)

    def _traces(self, logs: Logs, due: dict[str, _Pending]) -> Iterator[Trace]:
        """Yield the traces of the sessions that are `due`, or with none, of the whole log."""
        filters, now = self._filters, datetime.now(UTC)
        if due and (began := min(pending.began for pending in due.values())) > _LONG_AGO:
            filters = replace(filters, since=max(began - _SLACK, filters.since or _LONG_AGO))
        for sid in due:
            del self._pending[sid]
            self._held.pop(sid, None)
        ended = ended_runs(logs, filters.since, due)  # first, so that the rows have all before it
        selected = select_turns(logs, filters, due)
        turns = {turn._key: turn for turn in selected if not due or _is_in(due, turn)}
        new_reader = partial(_Reader, content=self._content)
        for key, read in read_turns(logs, list(turns.values()), new_reader):
            row, wait = turns[key], min(self._settle, self._wait(read, ended))
            # The row is as old as `now`, but the records are newer. A writer's clock may be ahead.
            if wait and now - read.last < wait and read.last - datetime.now(UTC) < wait:
                over = read.last + min(wait, _NEVER - read.last)
                self._expect(row.sid, _Pending(row.time, _end_of(turns[key]), over))
                self._held[row.sid] = self._held.get(row.sid, 0) + 1
            else:
                yield read.trace

    def _wait(self, read: _TracedTurn, ended: _Endings) -> timedelta:
        """Return how long a turn has to be quiet before it counts as over."""
        turn = read.turn
        outcome = turn.row.outcome
        if not all(stream.ended for stream in turn.streams.values()):
            return self._settle
        if ended.get((turn.row.sid, turn.row.run), _LONG_AGO) >= turn.row.time:
            return timedelta()
        if outcome != "aborted" and (outcome == UNFINISHED or read.awaits_a_tool):
            return self._settle
        return _AFTER_AN_ANSWER if outcome in (*ANSWERED, "aborted") else _AFTER_A_FAILURE


def _is_in(due: dict[str, _Pending], turn: Turn) -> bool:
    return turn.sid in due and due[turn.sid].active - _end_of(turn) < timedelta(seconds=1)


def _end_of(turn: Turn) -> datetime:
    return turn.time + timedelta(milliseconds=turn.duration_ms)
