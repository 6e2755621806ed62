"""What goes on the page, within its limits, and the notes that say what did not."""

import heapq
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from sselog.protocol.dialects.base import Json
from sselog.read.files.scan import Logs, name_of
from sselog.read.filters import Filters
from sselog.read.record import Record, utc_text
from sselog.read.turns.build import BuiltTurn
from sselog.read.turns.cost import has_prices, left_out_note
from sselog.read.turns.model import Turn, cost_in, number_of
from sselog.read.turns.phases import STALL_MS, PhaseBuilder
from sselog.read.turns.select import read_turns, select
from sselog.read.turns.transcript import Step, TranscriptBuilder
from sselog.units import counted, format_size

_LABEL_CHARACTERS = 200
_MOST_NOTES_ON_FILES = 20


@dataclass(frozen=True)
class Limits:
    """How much a page holds."""

    turns: int = 10_000
    text_characters: int = 20_000  # of one prompt, answer or result
    transcript_bytes: int = 2**20  # of one turn
    all_transcripts_bytes: int = 20 * 2**20
    all_phases_bytes: int = 5 * 2**20
    # Characters of events that go into transcripts: of one turn, and of all that are being read.
    read_of_a_turn: int = 32 * 2**20
    read_at_once: int = 128 * 2**20


@dataclass
class Contents:
    """`rows`, `transcripts` and `phases` are JSON texts, one of each per turn, oldest first."""

    about: Json
    rows: list[str]
    transcripts: list[str]
    phases: list[str]
    left_out: list[str]


def gather(logs: Logs, filters: Filters, limits: Limits = Limits()) -> Contents:
    selection = select(logs, filters)
    latest = selection.turns[-limits.turns :]
    numbers = {turn.key: number for number, turn in enumerate(latest)}
    transcripts, phases = _Latest(limits.all_transcripts_bytes), _Latest(limits.all_phases_bytes)
    shortened: set[int] = set()
    room = _Room(limits.read_at_once)
    for key, found in read_turns(
        logs, selection._replace(turns=latest), lambda turn: _TurnReader(turn, limits, room)
    ):
        transcripts.add(numbers[key], found.transcript)
        phases.add(numbers[key], found.phases)
        if not found.is_whole:
            shortened.add(numbers[key])
    rows = [turn.row for turn in latest]
    counts = Counter(
        earlier=len(selection.turns) - len(rows),
        dropped=sum(row.dropped for row in rows),
        no_transcript=len(rows) - len(transcripts.texts),
        no_phases=len(rows) - len(phases.texts),
        shortened=len(shortened & transcripts.texts.keys()),
    )
    unpriced = left_out_note(map(cost_in, rows))
    left_out = _notes(counts, limits) + ([unpriced] if unpriced else []) + _notes_on_files(logs)
    about = {
        "source": _source(logs),
        "filters": _filter_labels(filters),
        "leftOut": left_out,
        "stallMs": STALL_MS,
        "hasPrices": has_prices(),
    }
    return Contents(
        about,
        [script_json(_row(row)) for row in rows],
        [transcripts.texts.get(number, "null") for number in range(len(rows))],
        [phases.texts.get(number, "null") for number in range(len(rows))],
        left_out,
    )


def script_json(value: Any) -> str:
    """JSON for a script element. Without a `<`, no text can end that element or open a comment."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


@dataclass
class _Room:
    characters: int


class _Details(NamedTuple):
    transcript: str
    phases: str
    is_whole: bool


class _TurnReader:
    """The `room` is shared by all the turns that are being read."""

    def __init__(self, turn: BuiltTurn, limits: Limits, room: _Room) -> None:
        self._turn, self._limits, self._room = turn, limits, room
        self._said, self._phases = TranscriptBuilder(turn), PhaseBuilder()
        self._read = self._unread = 0  # characters, and the records after those

    def add(self, record: Record, stream: str | None) -> None:
        self._phases.add(record, stream)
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
            {k: _label(v) for k, v in each.items()} for each in self._phases.finish(said, turn)
        ]
        transcript, is_whole = _transcript(said.steps, self._unread, self._limits)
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


def _row(turn: Turn) -> Json:
    cost = cost_in(turn)
    row = {
        "time": round(turn.time.timestamp() * 1000),
        "sid": turn.sid,
        "turn": number_of(turn),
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
        "cost": turn.cost,
        "partCost": cost.dollars if cost.lacks_a_price else None,
        "source": cost.source,
        "unpriced": Counter(cost.unpriced) or None,
    }
    return {key: _label(value) for key, value in row.items() if value is not None}


def _label(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > _LABEL_CHARACTERS
    return value[:_LABEL_CHARACTERS] + "…" if is_long else value


def _transcript(said: list[Step], unread: int, limits: Limits) -> tuple[str, bool]:
    """As JSON, and whether it is whole. The last step holds the answer, so it always stays."""
    steps = [_step(step, limits.text_characters) for step in said if step.kind != "agent"]
    texts = list(map(script_json, steps))
    room, kept = limits.transcript_bytes - sum(len(text.encode()) for text in texts[-1:]), 0
    while kept < len(texts) - 1 and (room := room - len(texts[kept].encode())) >= 0:
        kept += 1
    if skipped := len(texts[kept:-1]):
        texts[kept:-1] = [_gap(f"{counted(skipped, 'step')} left out")]
    if unread:
        texts.append(_gap(f"The last {counted(unread, 'record')} left out"))
    is_cut = any(isinstance(value, list) for step in steps for value in step.values())
    return f"[{','.join(texts)}]", not (skipped or unread or is_cut)


def _gap(text: str) -> str:
    return script_json({"kind": "gap", "text": text})


def _step(step: Step, most: int) -> Json:
    shown: Json = {"kind": step.kind} | ({"retried": True} if step.retried else {})
    if step.agent:
        shown["agent"] = _label(step.agent)
    if not (call := step.call):
        return shown | {"text": _ends(step.text, most)}
    result = None if call.result is None else _ends(call.result, most)
    arguments = _ends(call.arguments_raw, most)
    return shown | {"name": _label(call.name), "text": arguments, "result": result}


def _ends(text: str, most: int) -> str | list[str | int]:
    """A long text becomes its start, the number of characters left out, and its end."""
    if len(text) <= most:
        return text
    end = most // 4
    return [text[: most - end], len(text) - most, text[len(text) - end :]]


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
