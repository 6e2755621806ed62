"""What goes on the page, within its limits, and the notes that say what did not."""

import heapq
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_object
from sselog.read.files.scan import Logs, name_of
from sselog.read.filters import Filters
from sselog.read.index.reading import built_turns, read_turns
from sselog.read.index.select import select_turns
from sselog.read.pricing.cost import has_prices, left_out_note
from sselog.read.record import Record, utc_text
from sselog.read.turns.logged_times import STALL_MS
from sselog.read.turns.model import cost_in
from sselog.read.turns.phases import Phase, PhaseBuilder
from sselog.read.turns.row import BuiltTurn
from sselog.read.turns.transcript import TranscriptBuilder
from sselog.units import counted, format_size
from sselog.web.requests import Requests
from sselog.web.rows import row_json
from sselog.web.steps import steps_json
from sselog.web.texts import known, label, script_json
from sselog.web.why import MOST_TURNS, findings_json

_MOST_NOTES_ON_FILES = 20


@dataclass(frozen=True)
class Limits:
    """How much a page holds."""

    turns: int = 10_000  # that have more than their figures
    text_characters: int = 1_000_000  # of one prompt, answer or result
    transcript_bytes: int = 4 * 2**20  # of one turn
    all_transcripts_bytes: int = 20 * 2**20
    all_phases_bytes: int = 5 * 2**20
    requests: int = 2000
    all_requests_bytes: int = 10 * 2**20  # on the page, where what recurs is stored once
    all_requests_as_sent: int = 256 * 2**20  # bounds the time that comparing them takes
    # Characters of events that go into transcripts: of one turn, and of all that are being read.
    read_of_a_turn: int = 32 * 2**20
    read_at_once: int = 128 * 2**20


@dataclass
class Details:
    """What some turns hold beyond their figures. The first three have a JSON text for each."""

    transcripts: list[str]
    phases: list[str]
    calls: list[str]
    pieces: list[str]  # of requests
    left_out: Counter[str]


@dataclass
class Contents:
    """A report. Its turns are oldest first, and the `details` are those of the last ones."""

    about: Json
    rows: list[str]
    details: Details
    left_out: list[str]


def gather(logs: Logs, filters: Filters, limits: Limits = Limits()) -> Contents:
    turns = select_turns(logs, filters)
    latest = built_turns(logs, turns[-limits.turns :])
    details = details_of(logs, latest, limits, requests=limits.requests)
    findings = findings_json(logs, turns)
    turns = turns[: -limits.turns] + [turn.row for turn in latest]  # These may have gone on since.
    counts = details.left_out + Counter(
        earlier=len(turns) - len(latest), dropped=sum(turn.dropped for turn in turns)
    )
    unpriced = left_out_note(map(cost_in, turns))
    left_out = _notes(counts, limits) + ([unpriced] if unpriced else []) + notes_on_files(logs)
    about = about_page(logs, filters)
    about |= {"leftOut": left_out, "unpriced": unpriced, "findings": findings}
    return Contents(about, list(map(row_json, turns)), details, left_out)


def about_page(logs: Logs, filters: Filters) -> Json:
    return {
        "source": source_of(logs),
        "filters": _filter_labels(filters),
        "stallMs": STALL_MS,
        "hasPrices": has_prices(),
        "mostTurnsJudged": MOST_TURNS,
    }


def details_of(logs: Logs, turns: list[BuiltTurn], limits: Limits, *, requests: int) -> Details:
    """Read the turns' records, and the latest so many of their `requests`."""
    numbers = {turn.key: number for number, turn in enumerate(turns)}
    transcripts, phases = _Latest(limits.all_transcripts_bytes), _Latest(limits.all_phases_bytes)
    shortened: set[int] = set()
    room, sent = _Room(limits.read_at_once), Requests(logs, turns, requests)
    rows = [turn.row for turn in turns]
    for key, found in read_turns(logs, rows, lambda turn: _TurnReader(turn, limits, room, sent)):
        transcripts.add(numbers[key], found.transcript)
        phases.add(numbers[key], found.phases)
        if not found.is_whole:
            shortened.add(numbers[key])
    sent.finish(
        characters=limits.text_characters,
        room=limits.all_requests_bytes,
        work=limits.all_requests_as_sent,
    )
    return Details(
        [transcripts.texts.get(number, "null") for number in numbers.values()],
        [phases.texts.get(number, "null") for number in numbers.values()],
        [
            f'{{"calls":[{",".join(sent.by_turn[number])}],"leftOut":{sent.left_out[number]}}}'
            for number in numbers.values()
        ],
        sent.pieces,
        Counter(
            no_transcript=len(turns) - len(transcripts.texts),
            no_phases=len(turns) - len(phases.texts),
            no_request=sent.left_out.total(),
            shortened=len(shortened & transcripts.texts.keys()),
        ),
    )


@dataclass
class _Room:
    """How many more characters may be read, by all the turns that are being read together."""

    characters: int


class _TurnDetails(NamedTuple):
    transcript: str
    phases: str
    is_whole: bool


class _TurnReader:
    """Builds one turn's transcript and phases, and stops reading text at the limits."""

    def __init__(self, turn: BuiltTurn, limits: Limits, room: _Room, requests: Requests) -> None:
        self._turn, self._limits, self._room, self._requests = turn, limits, room, requests
        self._read = self._unread = 0  # characters, and the records after those

    # Made at the turn's first record, so that thousands of turns wait cheaply.
    @cached_property
    def _transcript(self) -> TranscriptBuilder:
        return TranscriptBuilder(self._turn)

    @cached_property
    def _phases(self) -> PhaseBuilder:
        return PhaseBuilder()

    def add(self, record: Record, stream: str | None) -> None:
        self._phases.add(record, stream)
        if stream and record.event == fmt.STREAM_START:
            self._requests.add_start(record, stream)
        size = len(record.line)
        room = min(self._limits.read_of_a_turn - self._read, self._room.characters)
        if self._unread or size > room:
            self._unread += 1
        else:
            self._transcript.add(record, stream)
            self._read += size
            self._room.characters -= size

    def finish(self) -> _TurnDetails:
        self._room.characters += self._read
        transcript, turn = self._transcript.finish(), self._turn
        phases = [_with_usage(each, turn) for each in self._phases.finish(transcript, turn)]
        steps, is_whole = steps_json(
            transcript.steps,
            self._unread,
            self._limits.text_characters,
            self._limits.transcript_bytes,
        )
        return _TurnDetails(steps, script_json(phases), is_whole)


def _with_usage(phase: Phase, turn: BuiltTurn) -> Json:
    shown = {name: label(value) for name, value in phase.items() if name != "stream"}
    if phase["kind"] != "stream":
        return shown
    stream = turn.streams[phase["stream"]].row
    usage = as_object(stream.usage)
    tokens = {"input": "input_tokens", "output": "output_tokens", "cacheRead": "cache_read_tokens"}
    figures = {name: usage.get(key) for name, key in tokens.items()}
    return shown | known(figures | {"cost": stream.cost, "source": stream.cost_source})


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


def _notes(counts: Counter[str], limits: Limits) -> list[str]:
    def turns(name: str) -> str:
        return counted(counts[name], "turn")

    notes = {
        "earlier": f"the earliest {turns('earlier')} of the page have only their figures, and"
        " their text is not searched; `sselog ui` has it all",
        "no_transcript": f"left out the transcripts of the earliest {turns('no_transcript')} on"
        f" the page: it holds {format_size(limits.all_transcripts_bytes)} of them",
        "no_phases": f"left out the streams and tools of the earliest {turns('no_phases')} on"
        " the page: the timeline has only their lengths",
        "no_request": f"left out the requests of {counted(counts['no_request'], 'call')}, the"
        " earliest or the largest; `sselog request` prints them",
        "shortened": f"shortened {counted(counts['shortened'], 'long transcript')}, with a mark"
        " at each cut; `sselog show` prints them whole",
        "dropped": f"the recorder dropped {counted(counts['dropped'], 'record')} of these turns",
    }
    return [note for name, note in notes.items() if counts[name]]


def notes_on_files(logs: Logs) -> list[str]:
    notes = logs.take_notes()
    if more := len(notes[_MOST_NOTES_ON_FILES:]):
        notes[_MOST_NOTES_ON_FILES:] = [f"skipped all or part of {counted(more, 'more file')}"]
    return [_printable(note) for note in notes]


def source_of(logs: Logs) -> str:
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
    """Return a file's name or an argument, which need not be UTF-8, as text that encodes."""
    return text.encode(errors="replace").decode()
