"""What goes on the page, within its limits, and the notes that say what did not."""

import heapq
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sselog import format as fmt
from sselog.protocol.dialects.base import Json
from sselog.read.files.scan import Logs, name_of
from sselog.read.filters import Filters
from sselog.read.index.reading import built_turns, read_turns
from sselog.read.index.select import select_turns
from sselog.read.pricing.cost import has_prices, left_out_note
from sselog.read.record import Record, utc_text
from sselog.read.report.requests import Requests
from sselog.read.report.steps import cost_figures, steps_json
from sselog.read.report.texts import known, label, script_json
from sselog.read.turns.model import Turn, cost_in, number_of
from sselog.read.turns.phases import STALL_MS, PhaseBuilder
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.transcript import TranscriptBuilder
from sselog.units import counted, format_size

_MOST_NOTES_ON_FILES = 20


@dataclass(frozen=True)
class Limits:
    """How much a page holds."""

    turns: int = 10_000
    text_characters: int = 20_000  # of one prompt, answer or result
    transcript_bytes: int = 2**20  # of one turn
    all_transcripts_bytes: int = 20 * 2**20
    all_phases_bytes: int = 5 * 2**20
    all_tags_bytes: int = 5 * 2**20
    requests: int = 2000
    all_requests_bytes: int = 10 * 2**20  # on the page, where what recurs is stored once
    all_requests_as_sent: int = 256 * 2**20  # bounds the time that comparing them takes
    # Characters of events that go into transcripts: of one turn, and of all that are being read.
    read_of_a_turn: int = 32 * 2**20
    read_at_once: int = 128 * 2**20


@dataclass
class Contents:
    """From `rows` to `calls`, JSON texts, one of each per turn, oldest first."""

    about: Json
    rows: list[str]
    transcripts: list[str]
    phases: list[str]
    tags: list[str]
    calls: list[str]
    pieces: list[str]  # of requests
    left_out: list[str]


def gather(logs: Logs, filters: Filters, limits: Limits = Limits()) -> Contents:
    turns = select_turns(logs, filters)
    latest = built_turns(logs, turns[-limits.turns :])
    numbers = {turn.key: number for number, turn in enumerate(latest)}
    transcripts, phases = _Latest(limits.all_transcripts_bytes), _Latest(limits.all_phases_bytes)
    shortened: set[int] = set()
    room, requests = _Room(limits.read_at_once), Requests(logs, latest, limits.requests)
    for key, found in read_turns(
        logs,
        [turn.row for turn in latest],
        lambda turn: _TurnReader(turn, limits, room, requests),
    ):
        transcripts.add(numbers[key], found.transcript)
        phases.add(numbers[key], found.phases)
        if not found.is_whole:
            shortened.add(numbers[key])
    requests.finish(
        characters=limits.text_characters,
        room=limits.all_requests_bytes,
        work=limits.all_requests_as_sent,
    )
    rows, tags = [turn.row for turn in latest], _Latest(limits.all_tags_bytes)
    for number, row in enumerate(rows):
        tags.add(number, script_json(list(row.tags.items())))
    counts = Counter(
        earlier=len(turns) - len(rows),
        dropped=sum(row.dropped for row in rows),
        no_transcript=len(rows) - len(transcripts.texts),
        no_phases=len(rows) - len(phases.texts),
        no_tags=sum(bool(row.tags) for row in rows[: len(rows) - len(tags.texts)]),
        no_request=requests.left_out.total(),
        shortened=len(shortened & transcripts.texts.keys()),
    )
    unpriced = left_out_note(map(cost_in, rows))
    left_out = _notes(counts, limits) + ([unpriced] if unpriced else []) + _notes_on_files(logs)
    about = {
        "source": _source(logs),
        "filters": _filter_labels(filters),
        "leftOut": left_out,
        "unpriced": unpriced,
        "stallMs": STALL_MS,
        "hasPrices": has_prices(),
    }
    return Contents(
        about,
        [script_json(_row(row, requests.left_out[number])) for number, row in enumerate(rows)],
        [transcripts.texts.get(number, "null") for number in range(len(rows))],
        [phases.texts.get(number, "null") for number in range(len(rows))],
        [tags.texts.get(number, "[]") for number in range(len(rows))],
        [f"[{','.join(requests.by_turn[number])}]" for number in range(len(rows))],
        requests.pieces,
        left_out,
    )


@dataclass
class _Room:
    characters: int


class _Details(NamedTuple):
    transcript: str
    phases: str
    is_whole: bool


class _TurnReader:
    """The `room` is shared by all the turns that are being read."""

    def __init__(self, turn: BuiltTurn, limits: Limits, room: _Room, requests: Requests) -> None:
        self._turn, self._limits, self._room, self._requests = turn, limits, room, requests
        self._read = self._unread = 0  # characters, and the records after those

    # Made at the turn's first record, so that thousands of turns wait cheaply.
    @cached_property
    def _said(self) -> TranscriptBuilder:
        return TranscriptBuilder(self._turn)

    @cached_property
    def _phases(self) -> PhaseBuilder:
        return PhaseBuilder()

    def add(self, record: Record, stream: str | None) -> None:
        self._phases.add(record, stream)
        if stream and record.event == fmt.STREAM_START:
            self._requests.add_start(record, stream)
        size = len(record.line)
        if self._unread or size > min(
            self._limits.read_of_a_turn - self._read, self._room.characters
        ):
            self._unread += 1
        else:
            self._said.add(record, stream)
            self._read += size
            self._room.characters -= size

    def finish(self) -> _Details:
        self._room.characters += self._read
        said, turn = self._said.finish(), self._turn
        phases = [
            {k: label(v) for k, v in each.items()} for each in self._phases.finish(said, turn)
        ]
        transcript, is_whole = steps_json(
            said.steps, self._unread, self._limits.text_characters, self._limits.transcript_bytes
        )
        return _Details(transcript, script_json(phases), is_whole)


class _Latest:
    """Keeps the latest texts that fit into a number of bytes."""

    def __init__(self, room: int) -> None:
        self.texts: dict[int, str] = {}
        self._sizes: list[tuple[int, int]] = []
        self._room = room
        self._last_dropped: int | None = None

    def add(self, order: int, text: str) -> None:
        if self._last_dropped and order < self._last_dropped:
            return
        size = len(text.encode())
        self.texts[order] = text
        heapq.heappush(self._sizes, (order, size))
        self._room -= size
        while self._room < 0:
            self._last_dropped, size = heapq.heappop(self._sizes)
            del self.texts[self._last_dropped]
            self._room += size


def _row(turn: Turn, requests_left_out: int) -> Json:
    row = {
        "time": round(turn.time.timestamp() * 1000),
        "sid": turn.sid,
        "turn": number_of(turn),
        "flow": fmt.flow_id(turn.sid, turn.turn_id),
        "hash": turn.user_msg_hash,
        "prompt": turn.prompt,
        "model": turn.model,
        "outcome": turn.outcome,
        "error": turn.error,
        "retries": turn.retries or None,
        "dropped": turn.dropped or None,
        "first": turn.first_token_ms,
        "stall": turn.max_gap_ms,
        "took": turn.duration_ms,
        "input": turn.input_tokens,
        "output": turn.output_tokens,
        "cacheRead": turn.cache_read_tokens,
        "cached": turn.cache_share,
        "wait": turn.wait_ms,
        "failedCalls": turn.failed_calls or None,
        "requestsLeftOut": requests_left_out or None,
    }
    return known(row | cost_figures(cost_in(turn)))


def _notes(counts: Counter[str], limits: Limits) -> list[str]:
    def turns(name: str) -> str:
        return counted(counts[name], "turn")

    notes = {
        "earlier": f"left out the earliest {turns('earlier')}, also from the totals: a page holds"
        f" {limits.turns:,}; choose others with --until or --sid",
        "no_transcript": f"left out the transcripts of the earliest {turns('no_transcript')} on"
        f" the page: it holds {format_size(limits.all_transcripts_bytes)} of them",
        "no_phases": f"left out the streams and tools of the earliest {turns('no_phases')} on"
        " the page: the timeline has only their lengths",
        "no_tags": f"left out the tags of the earliest {turns('no_tags')} with any: the page"
        f" holds {format_size(limits.all_tags_bytes)} of them; choose turns with --tag",
        "no_request": f"left out the requests of {counted(counts['no_request'], 'call')}, the"
        " earliest or the largest; `sselog request` prints them",
        "shortened": f"shortened {counted(counts['shortened'], 'long transcript')}, with a mark"
        " at each cut; `sselog show` prints them whole",
        "dropped": f"the recorder dropped {counted(counts['dropped'], 'record')} of these turns",
    }
    return [note for name, note in notes.items() if counts[name]]


def _notes_on_files(logs: Logs) -> list[str]:
    notes = logs.take_notes()
    if more := len(notes[_MOST_NOTES_ON_FILES:]):
        notes[_MOST_NOTES_ON_FILES:] = [f"skipped all or part of {counted(more, 'more file')}"]
    return [_printable(note) for note in notes]


def _source(logs: Logs) -> str:
    first, *others = logs.paths
    name = name_of(first) if str(first) == "-" else first.absolute().name
    return _printable(name) + (f" and {len(others):,} more" if others else "")


def _filter_labels(filters: Filters) -> list[str]:
    given = [("event", glob) for glob in filters.events]
    for name, value in vars(filters).items():
        if value is not None and name not in ("events", "turn"):
            given.append((name, utc_text(value) if name in ("since", "until") else value))
    labels = [f"--{name} {value}" for name, value in given]
    return list(map(_printable, labels + [str(filters.turn)] * bool(filters.turn)))


def _printable(text: str) -> str:
    """A file's name or an argument need not be UTF-8."""
    return text.encode(errors="replace").decode()
