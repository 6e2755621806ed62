"""What `tail` shows for each record."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sselog import format as fmt
from sselog.cli.render import figures
from sselog.cli.render.event_lines import EventLines, ending_of
from sselog.cli.render.lookahead import Lookahead
from sselog.cli.render.terminal import Screen
from sselog.cli.render.tracks import Track, Tracks
from sselog.cli.render.transcripts import BY_PROVIDER, RAIL
from sselog.protocol.answer import Answer
from sselog.protocol.dialects.base import Piece, as_objects, as_text
from sselog.protocol.requests import latest_prompt, tool_results
from sselog.read.pricing.charges import ReadersPrices
from sselog.read.pricing.cost import Cost, sum_of
from sselog.read.record import Record
from sselog.read.requests.labels import label_of_turn
from sselog.read.turns.branches import DEEPEST
from sselog.read.turns.content import Addition, instructions_in, typed_in
from sselog.read.turns.draft import is_bookkeeping
from sselog.read.turns.endings import note_on, reason_of
from sselog.read.turns.locate import Location, Recent, TurnKey
from sselog.read.turns.logged import is_speech
from sselog.read.turns.model import ANSWERED, SIDE
from sselog.read.turns.prompts import Prompt
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.transcript import choice_step

_REMEMBERED = 5000
_UNREAD = "The content was not read: unknown dialect."
_ALWAYS_SHOWN = (fmt.DROPPED, fmt.INTERRUPTED, fmt.PARTIAL, fmt.REQUEST_FAILED)
_STYLES = {"text": "", "reasoning": "dim italic", "refusal": "yellow"}


@dataclass
class _Agent:
    name: str
    depth: int
    cost: Cost = field(default_factory=Cost)  # so far


@dataclass
class _Voice:
    """One stream, or a turn's log calls."""

    track: Track
    time: datetime
    part: int = 0
    model: str | None = None  # as shown at its start
    calls: Answer = field(default_factory=Answer)  # tool calls whose arguments may still grow
    others: Answer = field(default_factory=Answer)  # further choices, which wait for the end
    is_unread: bool = False
    has_spoken: bool = False
    draft: StreamDraft | None = None  # if its start was seen
    agent: _Agent | None = None
    is_repeat: bool | None = None  # of another stream's answer; None until it has an id


@dataclass
class _Turn:
    track: Track  # of its log calls
    has_received_text: bool = False  # then what it logs and serves only repeats that
    voices: dict[str | None, _Voice] = field(default_factory=dict)
    shown: set[tuple[str, str]] = field(default_factory=set)  # tool calls and results, by id
    agents: dict[str, _Agent] = field(default_factory=dict)
    answers: dict[str, StreamDraft] = field(default_factory=dict)  # by the responses' ids


class LiveView:
    """Shows records as flowing text."""

    def __init__(self, screen: Screen, *, every_event: bool) -> None:
        """With `every_event`, a record that would be left out is shown as it is."""
        self._tracks, self._every_event = Tracks(screen), every_event
        self._is_live = False
        self._prices = ReadersPrices()
        self._ahead, self._events = Lookahead(), EventLines(every_event=every_event)
        self._turns: Recent[TurnKey, _Turn] = Recent(_REMEMBERED)
        self._pids: Recent[str, int | None] = Recent(_REMEMBERED)  # the first of each session

    def show(self, records: Iterable[Record]) -> None:
        """The first call brings the past, where no text is worth waiting with."""
        previous = None
        for batch in self._ahead.batches(records):
            for record, location, added, prompt in batch:
                if not self._is_live and location[0] != previous:
                    self._tracks.finish()
                if prompt:
                    self._show_prompt(self._turn(location[0], record), record, prompt)
                else:
                    self._show(record, location, added)
                previous = location[0]
            self._tracks.catch_up()
        self._tracks.catch_up()
        self._is_live = True

    def close(self) -> None:
        for turn in self._turns.values():
            for voice in turn.voices.values():
                self._show_calls(turn, voice)
        self._tracks.finish()

    def _show(self, record: Record, location: Location, added: Addition) -> None:
        key, stream = location
        if not (self._every_event or added.pieces) and self._is_silent(record, added):
            return
        turn = self._turn(key, record)
        voice = self._voice(turn, record, location)
        if voice.is_repeat is None and voice.draft and added.response_id:
            is_echo = stream in self._ahead.echoed_turns
            voice.is_repeat = is_echo or _is_repeat(turn, voice.draft, added.response_id)
        if voice.is_repeat and added.pieces:
            return
        if added.replaces:
            voice.calls, voice.others = Answer(), Answer()
        voice.is_unread |= added.is_unread
        voice.has_spoken |= bool(added.pieces)
        if added.part != voice.part:
            self._tracks.finish(voice.track)
            voice.part = added.part
        if added.pieces:
            received = stream is not None and stream not in self._ahead.served
            self._show_pieces(turn, voice, added.pieces, is_received=received)
            if record.event.startswith("turn."):
                self._show_calls(turn, voice)
        elif record.event == fmt.STREAM_START:
            self._show_start(turn, voice, record, key)
        elif record.event == fmt.STREAM_END:
            self._show_end(turn, turn.voices.pop(stream), record, key)
        else:
            if record.event.startswith("turn."):
                self._show_calls(turn, voice)
            if line := self._events.line_of(record, key):
                self._tracks.add_line(voice.track, record.time, *line, whole=False)

    def _is_silent(self, record: Record, added: Addition) -> bool:
        event = record.event
        if event == fmt.STREAM_START:  # it would open a turn before its prompt
            return record.payload.get("direction") == "served"
        if event in _ALWAYS_SHOWN or (event == fmt.RESPONSE and added.is_unread):
            return False
        return added.in_dialect or is_speech(event) or is_bookkeeping(event) or event == "ping"

    def _turn(self, key: TurnKey, record: Record) -> _Turn:
        if (turn := self._turns.get(key)) is None:
            if self._turns:
                self._tracks.add_gap()
            turn = self._turns[key] = _Turn(Track(label_of_turn(record)))
            about = [f"session {key.sid}", f"turn {key.turn_id}"]
            if key.sid not in self._pids:
                self._pids[key.sid] = record.pid
            if record.pid not in (self._pids[key.sid], None):  # each process counts for itself
                about.append(f"pid {record.pid}")
            self._tracks.add_items(turn.track, record.time, about, "dim")
        return turn

    def _voice(self, turn: _Turn, record: Record, location: Location) -> _Voice:
        if (voice := turn.voices.get(stream := location[1])) is None:
            track = Track(self._ahead.labels.of_stream(record, location)) if stream else turn.track
            voice = turn.voices[stream] = _Voice(track, record.time)
        voice.time = record.time
        return voice

    def _show_prompt(self, turn: _Turn, record: Record, prompt: Prompt) -> None:
        message, track = prompt.text, turn.track
        track.label = label_of_turn(record)  # a call may have come ahead of it
        turn.shown.add((">", message))
        if prompt.is_replaced and prompt.is_provisional:
            self._tracks.add_line(track, record.time, f"side call: {message}", "dim", whole=False)
        else:  # while following, it is too early to tell whose it is
            doubt = " (from the request)" * (self._is_live and prompt.is_provisional)
            self._tracks.add_line(track, record.time, f"> {message}{doubt}", "bold", whole=True)

    def _show_pieces(
        self, turn: _Turn, voice: _Voice, pieces: Sequence[Piece], *, is_received: bool
    ) -> None:
        for piece in pieces:
            if piece.choice:
                voice.others.add([piece])
            elif piece.kind == "withdrawn":
                voice.calls.add([piece])
                what = "the text above" if piece.block else "a tool call"
                self._tracks.add_line(
                    voice.track, voice.time, f"? Withdrawn: {what}", "yellow", whole=False
                )
            elif piece.kind == "result":
                self._show_calls(turn, voice)
                self._show_tool(turn, voice, "←", piece.call_id, piece.text)
            elif piece.kind not in _STYLES:
                voice.calls.add([piece])
            elif is_received or not turn.has_received_text:
                turn.has_received_text |= is_received and not voice.agent
                self._tracks.add_text(voice.track, voice.time, piece.text, _STYLES[piece.kind])

    def _show_calls(self, turn: _Turn, voice: _Voice) -> None:
        for call in voice.calls.provider_calls + voice.calls.tool_calls:
            name = call.name + BY_PROVIDER * call.by_provider
            self._show_tool(turn, voice, "→", call.id, f"{name} {call.arguments_raw}")
        voice.calls = Answer()

    def _show_tool(self, turn: _Turn, voice: _Voice, mark: str, id: str | None, text: str) -> None:
        if id is None or (mark, id) not in turn.shown:
            turn.shown.add((mark, id or ""))
            style = "cyan" if mark == "→" else "dim"
            self._tracks.add_line(voice.track, voice.time, f"{mark} {text}", style, whole=False)

    def _show_start(self, turn: _Turn, voice: _Voice, record: Record, key: TurnKey) -> None:
        payload = record.payload
        messages = as_objects(payload.get("messages"))
        draft = voice.draft = StreamDraft(record, key, prices=self._prices)
        draft.add(record, key, payload)
        told = instructions_in(messages) if draft.row.attempt == 1 else []
        if draft.row.placed_by == "agent" and not draft.agent:
            told = typed_in(payload)
        if agent := draft.agent:
            if is_new := agent.id not in turn.agents:
                above = turn.agents[agent.parent].depth if agent.parent in turn.agents else 0
                turn.agents[agent.id] = _Agent(agent.name, min(above + 1, DEEPEST))
            voice.agent = turn.agents[agent.id]
            if is_new:
                voice.track.rails = RAIL * (voice.agent.depth - 1)
                head = f"┌ agent {agent.name}"
                self._tracks.add_line(voice.track, record.time, head, "cyan", whole=False)
                told = [prompt.text] if (prompt := latest_prompt(messages)) else []
            voice.track.rails = RAIL * voice.agent.depth
        for result in tool_results(messages):
            if result.call_id is None or ("→", result.call_id) in turn.shown:
                self._show_tool(turn, voice, "←", result.call_id, result.text)
        for text in told:
            if agent or (">", text) not in turn.shown:
                self._tracks.add_line(voice.track, record.time, f"> {text}", "bold", whole=False)
        attempt = payload.get("attempt") or 1
        voice.model = as_text(payload.get("model"))
        asked = voice.model or as_text(payload.get("url")) or "stream"
        whose = f"{agent.name}: " if agent else "side call: " * (draft.declared == SIDE)
        text = f"… {whose}{asked}" + f", attempt {attempt}" * (attempt != 1)
        self._tracks.add_line(voice.track, record.time, text, "dim", whole=False)

    def _show_end(self, turn: _Turn, voice: _Voice, record: Record, key: TurnKey) -> None:
        self._show_calls(turn, voice)
        for index in sorted(voice.others.choices):
            text = choice_step(index, voice.others.choices[index]).text
            self._tracks.add_line(voice.track, record.time, text, "dim", whole=True)
        draft = voice.draft or StreamDraft(record, key)
        draft.add(record, key)
        row, usage = draft.row, draft.row.usage
        if voice.is_repeat:
            other = self._ahead.echoed_turns.get(draft.row.id or "")
            text = f"= the same answer as {f'in turn {other.turn_id}' if other else 'above'}"
            self._tracks.add_line(voice.track, record.time, text, "dim", whole=False)
            return
        costs = figures.cost_figures(row._cost) if voice.agent or draft.declared == SIDE else []
        if agent := voice.agent:
            agent.cost = sum_of([agent.cost, row._cost])
            if agent.cost.dollars not in (None, row.cost):
                costs.append(f"{agent.name} so far {figures.dollars(agent.cost.dollars)}")
        row.model = None if row.model == voice.model else row.model
        tokens = (usage["input_tokens"], usage["output_tokens"]) if usage else (None, None)
        is_unread = voice.is_unread and not (
            row.dialect or voice.has_spoken or record.stream in self._ahead.served
        )
        if note := _UNREAD if is_unread else note_on(row):
            self._tracks.add_line(voice.track, record.time, f"? {note}", "yellow", whole=True)
        items = [ending_of(row.outcome, reason_of(row)), *figures.closing_figures(row, tokens)]
        items += costs
        self._tracks.add_items(voice.track, record.time, items, figures.outcome_style(row.outcome))


def _is_repeat(turn: _Turn, draft: StreamDraft, response_id: str) -> bool:
    """As `mark_repeats` will find, as far as that can be told while the stream runs."""
    first = turn.answers.get(response_id)
    if first and draft.method == "GET":
        return first.row.outcome in ANSWERED
    if first and (first.method is None) != (draft.method is None):
        del turn.answers[response_id]
        return True
    turn.answers[response_id] = draft
    return False
