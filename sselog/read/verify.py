"""Checks that a log keeps the format's promises.

- In a turn, `data_count` goes 0, 1, 2 ... in file order.
- A user message's hash recomputes, and no record carries it earlier.
- Every stream ends, and nothing was dropped.
- Every part that a stored request names is there.

A run whose start has been rotated away may lack the beginnings of the turns that were under way.
A turn that `prune` marked as erased may lack its message, and one stretch of records.
"""

import os
import socket
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Literal, NamedTuple

from sselog import format as fmt
from sselog.protocol.dialects.base import as_count, as_text
from sselog.read.files.scan import Logs, name_of
from sselog.read.filters import Filters
from sselog.read.matching import RecordFilter
from sselog.read.record import Record
from sselog.read.requests.part_tally import PartTally
from sselog.read.turns.locate import Locator, RunKey, TurnKey
from sselog.units import counted

Kind = Literal[
    "damaged", "bad_hash", "early_hash", "missing_message", "gap", "repeat", "inversion",
    "dropped", "unfinished", "missing_part",
]  # fmt: skip

# How long a stream can be silent and still count as running.
_SILENCE_ELSEWHERE = timedelta(minutes=15)
_SILENCE_HERE = timedelta(days=1)  # its process is alive, unless the pid has been used again


class Finding(NamedTuple):
    """A broken promise, and its place."""

    kind: Kind
    file: str
    line: int
    message: str
    sid: str | None = None
    turn_id: str | None = None


class _Spot(NamedTuple):
    """Where a record is, in its file and among the turns."""

    file: str
    line: int
    turn: TurnKey
    selected: bool  # by the filters; every record is checked all the same

    def finding(self, kind: Kind, message: str) -> Iterator[Finding]:
        if self.selected:
            yield Finding(kind, self.file, self.line, message, self.turn.sid, self.turn.turn_id)


@dataclass
class _Turn:
    may_lack_start: bool
    is_erased: bool = False
    expected: int = 0
    dropped: int = 0
    gaps: list[tuple[range, _Spot | None]] = field(default_factory=list)  # None if it is excused


@dataclass
class _Run:
    host: str | None = None  # known if its start is in the log
    is_over: bool = False
    first_prompted: str | None = None
    hashes: set[str] = field(default_factory=set)
    unexplained: dict[str, tuple[_Spot, bool]] = field(default_factory=dict)  # and if excused


class _Stream(NamedTuple):
    spot: _Spot
    run: _Run
    latest: Record


class Verifier:
    """Checks some logs. Its counts are complete once `findings` has ended."""

    def __init__(self, logs: Logs, filters: Filters) -> None:
        self.records: Counter[str] = Counter()  # by event
        self.bytes: Counter[str] = Counter()
        self.hashes = self.running = 0
        self._logs = logs
        self._passing = RecordFilter(filters)
        self._runs: defaultdict[RunKey, _Run] = defaultdict(_Run)
        self._turns: dict[TurnKey, _Turn] = {}
        self._streams: dict[str, _Stream] = {}
        self._parts = PartTally()
        self._lacking_parts: list[tuple[_Spot, set[str]]] = []  # A later record may yet have them.

    def findings(self) -> Iterator[Finding]:
        """Yield them in file order, and then those that only the end of the log settles."""
        locator = Locator()
        for source in chain.from_iterable(self._logs.walk()):
            file = name_of(source.path)
            for number, records, problem in self._logs.lines(source):
                if problem:
                    rescued = f"; {len(records)} glued to it recovered" if records else ""
                    yield Finding("damaged", file, number, problem + rescued)
                for record in records:
                    turn, stream = locator.locate(record)
                    selected = bool(self._passing.feed(record))
                    yield from self._check(record, stream, _Spot(file, number, turn, selected))
        yield from sorted(self._left_open(), key=lambda finding: (finding.file, finding.line))

    def _check(self, record: Record, stream: str | None, spot: _Spot) -> Iterator[Finding]:
        key, event = spot.turn, record.event
        run = self._runs[key[:2]]
        if event == fmt.SESSION_START:
            run.host = as_text(record.payload.get("host"))
        elif event == fmt.SESSION_END:
            run.is_over = record.payload.get("reason") in ("closed", "exit")
        turn = self._turns.get(key)
        if turn is None:
            turn = self._turns[key] = _Turn(_may_have_begun_earlier(run, key.turn_id))
        if spot.selected:
            self.records[event] += 1
            self.bytes[event] += len(record.raw) + 1

        if record.data_count == turn.expected:
            turn.expected += 1
        elif record.data_count is not None:
            yield from _check_order(record.data_count, turn, spot)
        if event == fmt.ERASED and record.payload.get("turn") is True:
            turn.is_erased = True
        elif event == fmt.DROPPED:
            yield from _note_drop(record, run, turn, spot)
        if lacking := self._parts.lacked_by(record):
            self._lacking_parts.append((spot, lacking))

        digest = record.user_msg_hash
        if event == fmt.USER_MESSAGE:
            yield from self._check_message(record, run, spot)
        elif digest and digest not in run.hashes:
            is_excused = turn.may_lack_start or turn.is_erased
            run.unexplained.setdefault(digest, (spot, is_excused))
        if stream:
            self._note_stream(stream, record, run, spot)

    def _note_stream(self, stream: str, record: Record, run: _Run, spot: _Spot) -> None:
        """Keep the latest record of each stream that has not ended."""
        if record.event == fmt.STREAM_END:
            self._streams.pop(stream, None)
        elif stream in self._streams:
            self._streams[stream] = _Stream(self._streams[stream].spot, run, record)
        elif (
            record.event == fmt.STREAM_START or not run.host
        ):  # Its start may have been rotated away.
            self._streams[stream] = _Stream(spot, run, record)

    def _check_message(self, record: Record, run: _Run, spot: _Spot) -> Iterator[Finding]:
        """Check a user message's hash. A stream's echo of a prompt only carries that prompt's."""
        digest = record.user_msg_hash or ""
        can_be_an_echo = record.stream is not None or record.run is None
        was_seen = digest in run.hashes or digest in run.unexplained
        if _hash_recomputes(record):
            self.hashes += spot.selected
            yield from _report_early_hash(digest, run, spot)
        elif not can_be_an_echo or (digest and not was_seen):
            problem = f"hash {digest[:8]} does not recompute" if digest else "hash is missing"
            yield from spot.finding("bad_hash", f"the user message's {problem}")
        elif record.stream or digest:
            return
        run.hashes.add(digest)
        run.first_prompted = run.first_prompted or spot.turn.turn_id

    def _left_open(self) -> Iterator[Finding]:
        for turn in self._turns.values():
            explained = turn.dropped
            for missing, spot in turn.gaps:
                if spot is None:
                    continue
                explained -= missing.stop - missing.start
                if explained < 0:
                    yield from spot.finding("gap", f"{_counts(missing)} missing before this record")
        for run in self._runs.values():
            for digest, (spot, excused) in run.unexplained.items():
                if not excused:
                    message = f"carries {digest[:8]}, whose user message is not in the log"
                    yield from spot.finding("missing_message", message)
        for spot, names in self._lacking_parts:
            if lost := names - self._parts.stored:
                message = f"the log lacks {counted(len(lost), 'part')} of this request"
                yield from spot.finding("missing_part", message)
        for spot, run, latest in self._streams.values():
            if _is_running(run, latest):
                self.running += spot.selected
            else:
                name = f"stream {latest.stream}" if latest.stream else "this stream"
                yield from spot.finding("unfinished", f"{name} never ended; last seen {latest.t}")


def _hash_recomputes(record: Record) -> bool:
    message = fmt.message_of(record.data)
    return record.user_msg_hash == fmt.user_msg_hash(message, record.t, str(record.pid), record.sid)


def _report_early_hash(digest: str, run: _Run, message: _Spot) -> Iterator[Finding]:
    """Report the first record that carried this hash before its message, if one did."""
    if digest not in run.unexplained:
        return
    early, _ = run.unexplained.pop(digest)
    where = f"line {message.line}"
    if message.file != early.file:
        where += f" of {message.file}"
    yield from early.finding(
        "early_hash", f"carries {digest[:8]} before its user message at {where}"
    )


def _may_have_begun_earlier(run: _Run, turn_id: str) -> bool:
    """Return whether a turn's first records may be in a file that has been rotated away."""
    if run.host is not None:
        return False
    first = run.first_prompted or ""
    if not (first.isdecimal() and turn_id.isdecimal()):
        return True
    return (len(turn_id), turn_id) <= (len(first), first)  # This compares them as numbers.


def _check_order(count: int, turn: _Turn, spot: _Spot) -> Iterator[Finding]:
    """Handle an unexpected `data_count`: it opens a gap, fills one, or is a repeat."""
    if count > turn.expected:
        excused = (turn.expected == 0 and turn.may_lack_start) or (turn.is_erased and not turn.gaps)
        turn.gaps.append((range(turn.expected, count), None if excused else spot))
        turn.expected = count + 1
        return
    at = bisect_right(turn.gaps, count, key=lambda gap: gap[0].start) - 1
    if at < 0 or count not in turn.gaps[at][0]:
        yield from spot.finding("repeat", f"data_count {count} comes again")
        return
    missing, where = turn.gaps[at]
    halves = (range(missing.start, count), range(count + 1, missing.stop))
    turn.gaps[at : at + 1] = [(half, where) for half in halves if half]
    yield from spot.finding("inversion", f"data_count {count} comes after {turn.expected - 1}")


def _note_drop(record: Record, run: _Run, turn: _Turn, spot: _Spot) -> Iterator[Finding]:
    payload = record.payload
    count, hashes = as_count(payload.get("count")) or 0, payload.get("user_msg_hashes")
    turn.dropped += count
    for digest in map(as_text, hashes if isinstance(hashes, list) else ()):
        run.hashes.add(digest)
        run.unexplained.pop(digest, None)
    reason = as_text(payload.get("reason")) or "no reason given"
    yield from spot.finding("dropped", f"the recorder dropped {count:,} here ({reason})")


def _counts(missing: range) -> str:
    if missing.stop - missing.start == 1:
        return f"data_count {missing.start} is"
    return f"data_count {missing.start} to {missing.stop - 1} are"


def _is_running(run: _Run, latest: Record) -> bool:
    silence = datetime.now(UTC) - latest.time
    if run.is_over:
        return False
    if run.host == socket.gethostname() and latest.pid and os.name == "posix":
        return _is_alive(latest.pid) and silence < _SILENCE_HERE
    return silence < _SILENCE_ELSEWHERE


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # signal 0 only asks
    except PermissionError:
        return True
    except (OSError, OverflowError):
        return False
    return pid > 0
