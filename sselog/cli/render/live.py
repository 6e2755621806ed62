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
from sselog.format import SIDE
from sselog.protocol.answer import Answer
from sselog.protocol.dialects.base import Json, Piece, as_objects, as_text
from sselog.protocol.requests import latest_prompt, tool_results
from sselog.read.bounded import BoundedDict
from sselog.read.pricing.charges import ReadersPrices
from sselog.read.pricing.cost import Cost, sum_of
from sselog.read.record import Record
from sselog.read.requests.labels import label_of_turn
from sselog.read.turns.branches import DEEPEST
from sselog.read.turns.content import Addition, instructions_in, typed_in
from sselog.read.turns.draft import is_bookkeeping
from sselog.read.turns.endings import note_on, reason_of
from sselog.read.turns.locate import Location, TurnKey
from sselog.read.turns.logged import is_speech
from sselog.read.turns.model import ANSWERED
from sselog.read.turns.prompts import Prompt
from sselog.read.turns.streams import Agent, StreamDraft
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
class _Source:
    """Where some of a turn's text comes from: one stream, or the turn's log calls."""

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
    sources: dict[str | None, _Source] = field(default_factory=dict)
    shown: set[tuple[str, str]] = field(default_factory=set)  # tool calls and results, by id
    agents: dict[str, _Agent] = field(default_factory=dict)
    answers: dict[str, StreamDraft] = field(default_factory=dict)  # by the responses' ids


class LiveView:
    """Shows records as flowing text."""

    def __init__(self, screen: Screen, *, every_event: bool) -> None:
        """Show records on this screen. With `every_event`, none is left out."""
        self._tracks, self._every_event = Tracks(screen), every_event
        self._is_live = False
        self._prices = ReadersPrices()
        self._lookahead, self._events = Lookahead(), EventLines(every_event=every_event)
        self._turns: BoundedDict[TurnKey, _Turn] = BoundedDict(_REMEMBERED)
        self._pids: BoundedDict[str, int | None] = BoundedDict(
            _REMEMBERED
        )  # the first of each session

    def show(self, records: Iterable[Record]) -> None:
        """Show these records. The first call brings the past, which is shown without waiting."""
        previous = None
        for batch in self._lookahead.batches(records):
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
            for source in turn.sources.values():
                self._show_calls(turn, source)
        self._tracks.finish()

    def _show(self, record: Record, location: Location, added: Addition) -> None:
        key, stream = location
        if not (self._every_event or added.pieces) and self._is_silent(record, added):
            return
        turn = self._turn(key, record)
        source = self._source(turn, record, location)
        if source.is_repeat is None and source.draft and added.response_id:
            is_echo = stream in self._lookahead.echoed_turns
            source.is_repeat = is_echo or _is_repeat(turn, source.draft, added.response_id)
        if source.is_repeat and added.pieces:
            return
        if added.replaces:
            source.calls, source.others = Answer(), Answer()
        source.is_unread |= added.is_unread
        source.has_spoken |= bool(added.pieces)
        if added.part != source.part:
            self._tracks.finish(source.track)
            source.part = added.part
        if added.pieces:
            received = stream is not None and stream not in self._lookahead.served
            self._show_pieces(turn, source, added.pieces, is_received=received)
            if record.event.startswith("turn."):
                self._show_calls(turn, source)
        elif record.event == fmt.STREAM_START:
            self._show_start(turn, source, record, key)
        elif record.event == fmt.STREAM_END:
            self._show_end(turn, turn.sources.pop(stream), record, key)
        else:
            if record.event.startswith("turn."):
                self._show_calls(turn, source)
            if line := self._events.line_of(record, key):
                self._tracks.add_line(source.track, record.time, *line, whole=False)

    def _is_silent(self, record: Record, added: Addition) -> bool:
        event = record.event
        if event == fmt.STREAM_START:  # it would open a turn before its prompt
            return record.payload.get("direction") == "served"
        if event in _ALWAYS_SHOWN or (event == fmt.RESPONSE and added.is_unread):
            return False
        return added.in_dialect or is_speech(event) or is_bookkeeping(event) or event == "ping"

    def _turn(self, key: TurnKey, record: Record) -> _Turn:
        turn = self._turns.get(key)
        if turn is None:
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

    def _source(self, turn: _Turn, record: Record, location: Location) -> _Source:
        stream = location[1]
        if stream not in turn.sources:
            track = turn.track
            if stream:
                track = Track(self._lookahead.labels.of_stream(record, location))
            turn.sources[stream] = _Source(track, record.time)
        source = turn.sources[stream]
        source.time = record.time
        return source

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
        self, turn: _Turn, source: _Source, pieces: Sequence[Piece], *, is_received: bool
    ) -> None:
        for piece in pieces:
            if piece.choice:
                source.others.add([piece])
            elif piece.kind == "withdrawn":
                source.calls.add([piece])
                what = "the text above" if piece.block else "a tool call"
                self._tracks.add_line(
                    source.track, source.time, f"? Withdrawn: {what}", "yellow", whole=False
                )
            elif piece.kind == "result":
                self._show_calls(turn, source)
                self._show_tool(turn, source, "←", piece.call_id, piece.text)
            elif piece.kind not in _STYLES:
                source.calls.add([piece])
            elif is_received or not turn.has_received_text:
                turn.has_received_text |= is_received and not source.agent
                self._tracks.add_text(source.track, source.time, piece.text, _STYLES[piece.kind])

    def _show_calls(self, turn: _Turn, source: _Source) -> None:
        for call in source.calls.provider_calls + source.calls.tool_calls:
            name = call.name + BY_PROVIDER * call.by_provider
            self._show_tool(turn, source, "→", call.id, f"{name} {call.arguments_raw}")
        source.calls = Answer()

    def _show_tool(
        self, turn: _Turn, source: _Source, mark: str, id: str | None, text: str
    ) -> None:
        if id is None or (mark, id) not in turn.shown:
            turn.shown.add((mark, id or ""))
            style = "cyan" if mark == "→" else "dim"
            self._tracks.add_line(source.track, source.time, f"{mark} {text}", style, whole=False)

    def _show_start(self, turn: _Turn, source: _Source, record: Record, key: TurnKey) -> None:
        """Show what a request brings that is new, and then which model it asks."""
        payload = record.payload
        messages = as_objects(payload.get("messages"))
        draft = source.draft = StreamDraft(record, key, prices=self._prices)
        draft.add(record, key, payload)
        source.model = as_text(payload.get("model"))

        agent = draft.agent
        starts_an_agent = agent is not None and agent.id not in turn.agents
        if agent:
            self._enter_agent(turn, source, agent, record.time)
        for result in tool_results(messages):
            if result.call_id is None or ("→", result.call_id) in turn.shown:
                self._show_tool(turn, source, "←", result.call_id, result.text)
        for text in _words_to_show(draft, payload, starts_an_agent=starts_an_agent):
            if agent or (">", text) not in turn.shown:
                self._tracks.add_line(source.track, record.time, f"> {text}", "bold", whole=False)
        line = _line_for_start(draft, payload)
        self._tracks.add_line(source.track, record.time, line, "dim", whole=False)

    def _enter_agent(self, turn: _Turn, source: _Source, agent: Agent, time: datetime) -> None:
        """Indent a sub-agent's stream, under a heading if it is that agent's first."""
        if agent.id not in turn.agents:
            above = turn.agents[agent.parent].depth if agent.parent in turn.agents else 0
            depth = min(above + 1, DEEPEST)
            turn.agents[agent.id] = _Agent(agent.name, depth)
            source.track.rails = RAIL * (depth - 1)
            self._tracks.add_line(source.track, time, f"┌ agent {agent.name}", "cyan", whole=False)
        source.agent = turn.agents[agent.id]
        source.track.rails = RAIL * source.agent.depth

    def _show_end(self, turn: _Turn, source: _Source, record: Record, key: TurnKey) -> None:
        """Show what has waited for the stream's end, and then its outcome and its figures."""
        track, time = source.track, record.time
        self._show_calls(turn, source)
        for index in sorted(source.others.choices):
            text = choice_step(index, source.others.choices[index]).text
            self._tracks.add_line(track, time, text, "dim", whole=True)
        draft = source.draft or StreamDraft(record, key)
        draft.add(record, key)
        row, usage = draft.row, draft.row.usage

        if source.is_repeat:
            other = self._lookahead.echoed_turns.get(row.id or "")
            where = f"in turn {other.turn_id}" if other else "above"
            self._tracks.add_line(track, time, f"= the same answer as {where}", "dim", whole=False)
            return

        costs = _add_up_costs(source, draft)
        if row.model == source.model:  # The start has shown it.
            row.model = None
        needs_no_note = row.dialect or source.has_spoken or record.stream in self._lookahead.served
        note = _UNREAD if source.is_unread and not needs_no_note else note_on(row)
        if note:
            self._tracks.add_line(track, time, f"? {note}", "yellow", whole=True)
        tokens = (usage["input_tokens"], usage["output_tokens"]) if usage else (None, None)
        items = [ending_of(row.outcome, reason_of(row)), *figures.closing_figures(row, tokens)]
        self._tracks.add_items(track, time, items + costs, figures.outcome_style(row.outcome))


def _words_to_show(draft: StreamDraft, start: Json, *, starts_an_agent: bool) -> list[str]:
    """Return what a request says from the user's side, apart from the turn's prompt."""
    messages = as_objects(start.get("messages"))
    if starts_an_agent:
        task = latest_prompt(messages)
        return [task.text] if task else []
    if draft.row.placed_by == "agent" and not draft.agent:
        return typed_in(start)
    return instructions_in(messages) if draft.row.attempt == 1 else []


def _line_for_start(draft: StreamDraft, start: Json) -> str:
    text = as_text(start.get("model")) or as_text(start.get("url")) or "stream"
    if draft.agent:
        text = f"{draft.agent.name}: {text}"
    elif draft.declared == SIDE:
        text = f"side call: {text}"
    attempt = start.get("attempt") or 1
    return f"… {text}" if attempt == 1 else f"… {text}, attempt {attempt}"


def _add_up_costs(source: _Source, draft: StreamDraft) -> list[str]:
    """Add an ended stream's cost to its sub-agent's, and return the costs to show for it."""
    agent, row = source.agent, draft.row
    if agent is None:
        return figures.cost_figures(row._cost) if draft.declared == SIDE else []
    costs = figures.cost_figures(row._cost)
    agent.cost = sum_of([agent.cost, row._cost])
    if agent.cost.dollars not in (None, row.cost):
        costs.append(f"{agent.name} so far {figures.dollars(agent.cost.dollars)}")
    return costs


def _is_repeat(turn: _Turn, draft: StreamDraft, response_id: str) -> bool:
    """Return whether the stream has an answer that another in its turn has too.

    This is the judgement of `mark_repeats`, as far as it can be made while the stream runs.
    """
    first = turn.answers.get(response_id)
    if first and draft.method == "GET":
        return first.row.outcome in ANSWERED
    if first and (first.method is None) != (draft.method is None):
        del turn.answers[response_id]
        return True
    turn.answers[response_id] = draft
    return False
