"""What goes on the page, within its limits, and the notes that say what did not."""

import heapq
import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from sselog.protocol.dialects.base import Json
from sselog.read.cost import has_prices
from sselog.read.filters import Filters
from sselog.read.record import utc_text
from sselog.read.report.census import take_census
from sselog.read.report.collect import Collected, collect
from sselog.read.report.phases import STALL_MS
from sselog.read.rows import Turn
from sselog.read.scan import Logs, name_of
from sselog.read.transcript import Step
from sselog.units import format_size

_LABEL_CHARACTERS = 200
_MOST_NOTES_ON_FILES = 20


@dataclass(frozen=True)
class Limits:
    turns: int = 10_000
    text_characters: int = 20_000  # of one prompt, answer or result
    transcript_bytes: int = 2**20  # of one turn
    all_transcripts_bytes: int = 20 * 2**20
    all_phases_bytes: int = 5 * 2**20


@dataclass
class Contents:
    """`rows`, `transcripts` and `phases` are JSON texts, one of each per turn, oldest first."""

    about: Json
    rows: list[str]
    transcripts: list[str]
    phases: list[str]
    left_out: list[str]


def gather(logs: Logs, filters: Filters, limits: Limits = Limits()) -> Contents:
    logs.keep_piped_input()
    census = take_census(logs, filters, limits.turns)
    rows: dict[_Order, str] = {}
    transcripts, phases = _Latest(limits.all_transcripts_bytes), _Latest(limits.all_phases_bytes)
    shortened: set[_Order] = set()
    counts: Counter[str] = Counter()
    for found in collect(logs, census):
        turn = found.turn
        if not filters.admits_time(turn.time):
            continue
        order = (turn.time.timestamp(), found.number)
        rows[order] = script_json(_row(turn))
        transcript, is_whole = _transcript(found, limits)
        transcripts.add(order, transcript)
        named = [phase | {"name": _label(phase["name"])} for phase in found.phases]
        phases.add(order, script_json(named))
        shortened |= set() if is_whole else {order}
        counts.update(dropped=turn.dropped, unpriced=bool(turn.charges) and turn.cost is None)
    ordered = sorted(rows)
    counts.update(
        earlier=census.earlier,
        no_transcript=len(rows) - len(transcripts.texts),
        no_phases=len(rows) - len(phases.texts),
        shortened=len(shortened & transcripts.texts.keys()),
    )
    left_out = _notes(counts, limits) + _notes_on_files(logs)
    about = {
        "source": _source(logs),
        "filters": _filter_labels(filters),
        "leftOut": left_out,
        "stallMs": STALL_MS,
        "hasPrices": has_prices(),
    }
    return Contents(
        about,
        [rows[order] for order in ordered],
        [transcripts.texts.get(order, "null") for order in ordered],
        [phases.texts.get(order, "null") for order in ordered],
        left_out,
    )


def script_json(value: Any) -> str:
    """JSON for a script element. Without a `<`, no text can end that element or open a comment."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


_Order = tuple[float, int]


class _Latest:
    """Keeps the latest texts that fit into a number of bytes."""

    def __init__(self, room: int) -> None:
        self.texts: dict[_Order, str] = {}
        self._sizes: list[tuple[_Order, int]] = []
        self._room = room
        self._last_dropped: _Order | None = None

    def add(self, order: _Order, text: str) -> None:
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
    row = {
        "time": round(turn.time.timestamp() * 1000),
        "sid": turn.sid,
        "turn": turn.turn_id,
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
    }
    return {key: _label(value) for key, value in row.items() if value is not None}


def _label(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > _LABEL_CHARACTERS
    return value[:_LABEL_CHARACTERS] + "…" if is_long else value


def _transcript(found: Collected, limits: Limits) -> tuple[str, bool]:
    """As JSON, and whether it is whole. The last step holds the answer, so it always stays."""
    steps = [_step(step, limits.text_characters) for step in found.steps]
    texts = list(map(script_json, steps))
    room, kept = limits.transcript_bytes - sum(len(text.encode()) for text in texts[-1:]), 0
    while kept < len(texts) - 1 and (room := room - len(texts[kept].encode())) >= 0:
        kept += 1
    if skipped := len(texts[kept:-1]):
        texts[kept:-1] = [_gap(f"{_counted(skipped, 'step')} left out")]
    if found.unread:
        texts.append(_gap(f"The last {_counted(found.unread, 'record')} left out"))
    is_cut = any(isinstance(value, list) for step in steps for value in step.values())
    return f"[{','.join(texts)}]", not (skipped or found.unread or is_cut)


def _gap(text: str) -> str:
    return script_json({"kind": "gap", "text": text})


def _step(step: Step, most: int) -> Json:
    shown: Json = {"kind": step.kind} | ({"retried": True} if step.retried else {})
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
        return _counted(counts[name], "turn")

    notes = {
        "earlier": f"left out the earliest {turns('earlier')}, also from the totals: a page holds"
        f" {limits.turns:,}; choose others with --until or --sid",
        "no_transcript": f"left out the transcripts of the earliest {turns('no_transcript')} on"
        f" the page: it holds {format_size(limits.all_transcripts_bytes)} of them",
        "no_phases": f"left out the streams and tools of the earliest {turns('no_phases')} on"
        " the page: the timeline has only their lengths",
        "shortened": f"shortened {_counted(counts['shortened'], 'long transcript')}, with a mark"
        " at each cut; `sselog show` prints them whole",
        "dropped": f"the recorder dropped {_counted(counts['dropped'], 'record')} of these turns",
        "unpriced": f"the cost leaves out {turns('unpriced')} of unknown price or usage"
        + ("" if has_prices() else "; for prices, install sselog[query]"),
    }
    return [note for name, note in notes.items() if counts[name]]


def _notes_on_files(logs: Logs) -> list[str]:
    notes = logs.take_notes()
    if more := len(notes[_MOST_NOTES_ON_FILES:]):
        notes[_MOST_NOTES_ON_FILES:] = [f"skipped all or part of {_counted(more, 'more file')}"]
    return [_printable(note) for note in notes]


def _source(logs: Logs) -> str:
    first, *others = logs.paths
    name = name_of(first) if str(first) == "-" else first.absolute().name
    return _printable(name) + (f" and {len(others):,} more" if others else "")


def _filter_labels(filters: Filters) -> list[str]:
    given = [("event", glob) for glob in filters.events]
    for name, value in vars(filters).items():
        if value is not None and name != "events":
            given.append((name, utc_text(value) if name in ("since", "until") else value))
    return [_printable(f"--{name} {value}") for name, value in given]


def _printable(text: str) -> str:
    """A file's name or an argument need not be UTF-8."""
    return text.encode(errors="replace").decode()


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)
