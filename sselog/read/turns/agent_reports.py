"""The figures that an agent reports in its own `turn.*` events: tokens, timing and ending."""

from datetime import datetime, timedelta
from typing import cast

from sselog import format as fmt
from sselog.protocol.dialects.base import (
    Json,
    Usage,
    as_object,
    as_text,
    describe_error,
    first_count,
)
from sselog.read.pricing.charges import Charge
from sselog.read.record import Record
from sselog.read.turns.logged import is_speech, is_speech_delta, is_text
from sselog.read.turns.model import COMPLETE, TOKEN_KEYS, milliseconds
from sselog.read.turns.streams import usage_in

TOKEN_COUNT = "turn.token_count"
ENDINGS = {
    fmt.TURN_COMPLETED: COMPLETE,
    fmt.TASK_COMPLETE: COMPLETE,
    fmt.TURN_ABORTED: "aborted",
    fmt.TASK_ABORTED: "aborted",
}

_SPELLINGS = {
    "input_tokens": ("prompt_tokens",),
    "output_tokens": ("completion_tokens",),
    "cache_read_tokens": ("cached_input_tokens",),
    "cache_write_tokens": (),
    "reasoning_tokens": ("reasoning_output_tokens",),
}


class RunningTotal:
    """Turns the totals that Codex reports for a whole session into each call's usage."""

    def __init__(self, earlier: "RunningTotal | None" = None) -> None:
        """Start a run's total. A resumed session repeats the `earlier` run's."""
        self._earlier = earlier
        self.lacks_earlier_run = False
        self.model: str | None = None  # the last that the session named
        self.total: Usage | None = None

    def added_by(self, payload: Json) -> Usage | None:
        """Return what a `turn.token_count` adds, or None if it only repeats the total."""
        info = as_object(payload.get("info")) or payload
        total = reported_usage(as_object(info.get("total_token_usage")))
        last = reported_usage(as_object(info.get("last_token_usage")))
        if total is None:
            return last or reported_usage(info)
        before, self.total = self.total, total
        if total == before:
            return None

        if before is None:  # The session may have begun before this run did, or before this log.
            inherited = self._total_of_earlier_runs()
            if total == inherited:
                return None
            self.lacks_earlier_run = inherited is None and last not in (None, total)
            return last or total

        now, then = cast(Json, total), cast(Json, before)
        added = {key: now[key] and now[key] - (then[key] or 0) for key in TOKEN_KEYS}
        counts_anew = any(count < 0 for count in filter(None, added.values()))
        if counts_anew:
            return last or total
        return cast(Usage, added)

    def _total_of_earlier_runs(self) -> Usage | None:
        run = self._earlier
        while run is not None:
            if run.total:
                return run.total
            run = run._earlier
        return None


class AgentReports:
    """What the agent has reported in one turn."""

    def __init__(self, session: RunningTotal) -> None:
        self.ending: str | None = None
        self.error: str | None = None
        self.model: str | None = None
        self.first_token: datetime | None = None
        self.first_text: datetime | None = None
        self.names_model = False  # in this turn
        self.uses_session = False  # its figures depend on the session's earlier reports
        self.lacks_earlier = False  # and none of those was read
        self._max_gap: timedelta | None = None
        self._session = session
        self._last_delta: datetime | None = None
        self._counted: list[Charge] = []
        self._in_ending: list[Charge] = []

    @property
    def charges(self) -> list[Charge]:
        found = self._counted or self._in_ending
        return [charge._replace(model=charge.model or self.model) for charge in found]

    @property
    def max_gap_ms(self) -> float | None:
        return None if self._max_gap is None else milliseconds(self._max_gap)

    def add(self, record: Record) -> None:
        time = record.time
        if not self.first_text and is_text(record.event):
            self.first_text = time
        if is_speech_delta(record.event):  # the bulk of such a log, so its data stays unparsed
            if self._last_delta:
                gap = time - self._last_delta
                self._max_gap = gap if self._max_gap is None else max(gap, self._max_gap)
            self.first_token, self._last_delta = self.first_token or time, time
        else:
            self._last_delta = None  # a pause for a tool is no stall
            self._add_report(record.event, time, record.payload)

    def _add_report(self, event: str, time: datetime, payload: Json) -> None:
        if model := as_text(payload.get("model")):
            self.model = self._session.model = model
            self.names_model = True
        if is_speech(event):
            self.first_token = self.first_token or time
        elif event == TOKEN_COUNT:
            self._add_token_count(time, payload)
        elif event in ENDINGS:
            if event != fmt.TASK_COMPLETE or not self.ending:  # Codex also sends it after an abort
                self.ending = ENDINGS[event]
            if usage := reported_usage(payload):
                self._in_ending.append(Charge(self.model, None, time, usage))
        elif event.endswith("error"):
            self.error = describe_error(payload.get("error") or payload)

    def _add_token_count(self, time: datetime, payload: Json) -> None:
        session = self._session
        if not self.model:
            self.model, self.uses_session = session.model, True
            self.lacks_earlier |= not self.model
        had_a_total = session.total is not None
        if usage := session.added_by(payload):
            self._counted.append(Charge(self.model, None, time, usage))
        if session.total is not None:
            self.uses_session = True
            self.lacks_earlier |= not had_a_total


def reported_usage(payload: Json) -> Usage | None:
    counts = as_object(payload.get("usage")) or payload
    return usage_in(
        {key: first_count(*map(counts.get, (key, *others))) for key, others in _SPELLINGS.items()}
    )
