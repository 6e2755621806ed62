"""What `tail` shows for each record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from sselog import format as fmt
from sselog.cli import _figures as figures
from sselog.cli._lanes import Lane, Lanes
from sselog.cli._terminal import Screen
from sselog.protocol.answer import Answer
from sselog.protocol.dialects.base import Piece, as_objects, as_text, describe_error, json_text
from sselog.protocol.requests import tool_results
from sselog.read.content import Addition, Content, is_prompt, prompt_of
from sselog.read.logged import is_speech
from sselog.read.places import Place, Places, Recent, TurnKey
from sselog.read.record import Record
from sselog.read.streams import StreamDraft
from sselog.read.tally import ENDINGS, TOKEN_COUNT, RunningTotal
from sselog.read.turns import is_bookkeeping

_BATCH = 5000
_REMEMBERED = 5000
_STYLES = {"text": "", "reasoning": "dim italic", "refusal": "yellow"}


@dataclass
class _Voice:
    """One stream, or a turn's log calls."""

    lane: Lane
    time: datetime
    part: int = 0
    model: str | None = None  # as shown at its start
    calls: Answer = field(default_factory=Answer)  # tool calls whose arguments may still grow


@dataclass
class _Turn:
    tag: str
    has_prompt: bool = False
    has_received_text: bool = False  # then what it logs and serves only repeats that
    streams: int = 0
    voices: dict[str | None, _Voice] = field(default_factory=dict)
    shown: set[tuple[str, str]] = field(default_factory=set)  # tool calls and results, by id


class LiveView:
    def __init__(self, screen: Screen, *, every_event: bool) -> None:
        """With `every_event`, a record that would be left out is shown as it is."""
        self._lanes, self._every_event = Lanes(screen), every_event
        self._is_live = False
        self._places, self._content = Places(), Content()
        self._turns: Recent[TurnKey, _Turn] = Recent(_REMEMBERED)
        self._served: Recent[str, bool] = Recent(_REMEMBERED)
        self._totals: Recent[tuple[str, str], RunningTotal] = Recent(_REMEMBERED)

    def show(self, records: Iterable[Record]) -> None:
        """The first call brings the past, where no text is worth waiting with."""
        placed = ((record, self._places.of(record)) for record in records)
        previous = None
        while batch := list(islice(placed, _BATCH)):
            for record, place in self._untangled(batch):
                if not self._is_live and place[0] != previous:
                    self._lanes.finish()
                self._show(record, place)
                previous = place[0]
            self._lanes.catch_up()
        self._lanes.catch_up()
        self._is_live = True

    def close(self) -> None:
        for turn in self._turns.values():
            for voice in turn.voices.values():
                self._show_calls(turn, voice)
        self._lanes.finish()

    def _untangled(self, batch: list[tuple[Record, Place]]) -> list[tuple[Record, Place]]:
        """Each turn's records together, and among them each received stream's."""
        first: dict[object, int] = {}
        order = []
        for at, (record, (turn, stream)) in enumerate(batch):
            if stream and record.event == fmt.STREAM_START:
                self._served[stream] = record.payload.get("direction") == "served"
            gathered = stream and not self._served.get(stream) and record.event != fmt.USER_MESSAGE
            within = first.setdefault((turn, stream), at) if gathered else at
            order.append((first.setdefault(turn, at), within, at))
        return [batch[at] for _, _, at in sorted(order)]

    def _show(self, record: Record, place: Place) -> None:
        key, stream = place
        added = self._content.added_by(record, place)
        if not (self._every_event or added.pieces) and self._is_silent(record, added):
            return
        turn = self._turn(key, record)
        if is_prompt(record, turn_has_one=turn.has_prompt):
            turn.has_prompt = True
            message = prompt_of(record)
            lane = self._voice(turn, None, record).lane
            self._lanes.add_line(lane, record.time, f"> {message}", "bold", whole=True)
            return
        voice = self._voice(turn, stream, record)
        if added.replaces:
            voice.calls = Answer()
        if added.part != voice.part:
            self._lanes.finish(voice.lane)
            voice.part = added.part
        if added.pieces:
            received = stream is not None and not self._served.get(stream)
            self._show_pieces(turn, voice, added.pieces, is_received=received)
            if record.event.startswith("turn."):
                self._show_calls(turn, voice)
        elif record.event == fmt.STREAM_START:
            self._show_start(turn, voice, record)
        elif record.event == fmt.STREAM_END:
            self._show_end(turn, turn.voices.pop(stream), record, key)
        else:
            if record.event.startswith("turn."):
                self._show_calls(turn, voice)
            self._show_event(voice.lane, record, key)

    def _is_silent(self, record: Record, added: Addition) -> bool:
        event = record.event
        if event == fmt.STREAM_START:  # it would open a turn before its prompt
            return record.payload.get("direction") == "served"
        if event in (fmt.DROPPED, fmt.PARTIAL):
            return False
        return added.in_dialect or is_speech(event) or is_bookkeeping(event) or event == "ping"

    def _turn(self, key: TurnKey, record: Record) -> _Turn:
        if (turn := self._turns.get(key)) is None:
            if self._turns:
                self._lanes.add_gap()
            tag = (record.user_msg_hash or "")[:6] or key.sid[-6:] or "-"
            turn = self._turns[key] = _Turn(tag)
            about = [f"session {key.sid}", f"turn {key.turn_id}"]
            self._lanes.add_items(self._voice(turn, None, record).lane, record.time, about, "dim")
        return turn

    def _voice(self, turn: _Turn, stream: str | None, record: Record) -> _Voice:
        if (voice := turn.voices.get(stream)) is None:
            turn.streams += stream is not None
            tag = turn.tag if stream is None else f"{turn.tag}.{_base36(turn.streams)}"
            voice = turn.voices[stream] = _Voice(Lane(tag), record.time)
        voice.time = record.time
        return voice

    def _show_pieces(
        self, turn: _Turn, voice: _Voice, pieces: Sequence[Piece], *, is_received: bool
    ) -> None:
        for piece in pieces:
            if piece.kind == "result":
                self._show_calls(turn, voice)
                self._show_tool(turn, voice, "←", piece.call_id, piece.text)
            elif piece.kind not in _STYLES:
                voice.calls.add([piece])
            elif is_received or not turn.has_received_text:
                turn.has_received_text = is_received
                self._lanes.add_text(voice.lane, voice.time, piece.text, _STYLES[piece.kind])

    def _show_calls(self, turn: _Turn, voice: _Voice) -> None:
        for call in voice.calls.tool_calls:
            self._show_tool(turn, voice, "→", call.id, f"{call.name} {call.arguments_raw}")
        voice.calls = Answer()

    def _show_tool(self, turn: _Turn, voice: _Voice, mark: str, id: str | None, text: str) -> None:
        if id is None or (mark, id) not in turn.shown:
            turn.shown.add((mark, id or ""))
            style = "magenta" if mark == "→" else "dim"
            self._lanes.add_line(voice.lane, voice.time, f"{mark} {text}", style, whole=False)

    def _show_start(self, turn: _Turn, voice: _Voice, record: Record) -> None:
        payload = record.payload
        for result in tool_results(as_objects(payload.get("messages"))):
            if result.call_id is None or ("→", result.call_id) in turn.shown:
                self._show_tool(turn, voice, "←", result.call_id, result.text)
        attempt = payload.get("attempt") or 1
        voice.model = as_text(payload.get("model"))
        asked = voice.model or as_text(payload.get("url")) or "stream"
        text = f"… {asked}" + f", attempt {attempt}" * (attempt != 1)
        self._lanes.add_line(voice.lane, record.time, text, "dim", whole=False)

    def _show_end(self, turn: _Turn, voice: _Voice, record: Record, key: TurnKey) -> None:
        self._show_calls(turn, voice)
        draft = StreamDraft(record, key)
        draft.add(record, key)
        row, usage = draft.row, draft.row.usage
        row.model = None if row.model == voice.model else row.model
        tokens = (usage["input_tokens"], usage["output_tokens"]) if usage else (None, None)
        items = [_ending(row.outcome, row.error), *figures.closing_figures(row, tokens)]
        self._lanes.add_items(voice.lane, record.time, items, figures.outcome_style(row.outcome))

    def _show_event(self, lane: Lane, record: Record, key: TurnKey) -> None:
        event, payload, style = record.event, record.payload, "dim"
        text = f"{event} {json_text(payload or record.data)}"
        if event in ENDINGS:
            text = _ending(ENDINGS[event], as_text(payload.get("reason")))
            style = figures.outcome_style(ENDINGS[event])
        elif event == fmt.DROPPED:
            text, style = f"✗ dropped {payload.get('count')}: {payload.get('reason')}", "bold red"
        elif event.endswith("error") or payload.get("level") in ("error", "critical"):
            text, style = f"✗ {event}: {describe_error(payload.get('error') or payload)}", "red"
        elif event == TOKEN_COUNT and not self._every_event:
            total = self._totals[key[:2]] = self._totals.get(key[:2]) or RunningTotal()
            if (usage := total.added_by(payload)) is None:
                return
            given, made = (
                figures.count(usage["input_tokens"]),
                figures.count(usage["output_tokens"]),
            )
            text = f"{given or '?'} in · {made or '?'} out"
        self._lanes.add_line(lane, record.time, text, style, whole=False)


def _ending(outcome: str, why: str | None) -> str:
    return f"{'✓' if outcome == 'complete' else '✗'} {outcome}" + (f": {why}" if why else "")


def _base36(number: int) -> str:
    return "0123456789abcdefghijklmnopqrstuvwxyz"[number % 36]
