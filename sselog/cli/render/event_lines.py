"""The line that `tail` gives an event which adds nothing to the conversation."""

from sselog import format as fmt
from sselog.cli.render import figures
from sselog.protocol.dialects.base import Json, as_text, describe_error, json_text
from sselog.read.bounded import BoundedDict
from sselog.read.record import Record
from sselog.read.turns.agent_reports import ENDINGS, TOKEN_COUNT, RunningTotal
from sselog.read.turns.endings import failure_of
from sselog.read.turns.locate import RunKey, TurnKey
from sselog.read.turns.model import COMPLETE

_REMEMBERED = 5000  # runs


class EventLines:
    """Makes those lines. With `every_event`, a count of tokens is shown as it was logged."""

    def __init__(self, *, every_event: bool) -> None:
        self._every_event = every_event
        self._totals: BoundedDict[RunKey, RunningTotal] = BoundedDict(_REMEMBERED)

    def line_of(self, record: Record, turn: TurnKey) -> tuple[str, str] | None:
        """Return a record's line with its style, or None if it only repeats a count."""
        event, payload = record.event, record.payload
        if outcome := ENDINGS.get(event):
            reason = as_text(payload.get("reason"))
            return ending_of(outcome, reason), figures.outcome_style(outcome)
        if event == fmt.INTERRUPTED:
            return ending_of("aborted", ""), figures.outcome_style("aborted")
        if event == fmt.DROPPED:
            return f"✗ dropped {payload.get('count')}: {payload.get('reason')}", "bold red"
        if event == fmt.REQUEST_FAILED:
            return f"✗ the request failed: {as_text(payload.get('error'))}", "red"
        if event.endswith("error") or payload.get("level") in ("error", "critical"):
            return f"✗ {event}: {describe_error(payload.get('error') or payload)}", "red"
        if event != TOKEN_COUNT or self._every_event:
            return f"{event} {json_text(payload or record.data)}", "dim"
        return self._line_of_tokens(payload, turn[:2])

    def _line_of_tokens(self, payload: Json, run: RunKey) -> tuple[str, str] | None:
        if run not in self._totals:
            self._totals[run] = RunningTotal()
        usage = self._totals[run].added_by(payload)
        if usage is None:
            return None
        given, made = map(figures.count, (usage["input_tokens"], usage["output_tokens"]))
        return f"{given or '?'} in · {made or '?'} out", "dim"


def ending_of(outcome: str, why: str | None) -> str:
    return f"{'✓' if outcome == COMPLETE else '✗'} {failure_of(outcome, why)}"
