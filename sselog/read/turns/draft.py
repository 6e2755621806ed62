"""Collects what one turn's records have said so far. Nothing is judged here."""

from datetime import datetime

from sselog import format as fmt
from sselog.protocol.dialects.base import Json, as_count, as_objects, as_text
from sselog.protocol.requests import new_messages, tool_results
from sselog.read.record import Record, is_delta
from sselog.read.turns.agent_reports import ENDINGS, AgentReports, RunningTotal
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.logged import is_failed_tool, is_of_a_tool, is_speech
from sselog.read.turns.model import Feedback
from sselog.read.turns.outcomes import Reports
from sselog.read.turns.prompts import Prompts, prompt_and_keys
from sselog.read.turns.streams import StreamDraft
from sselog.read.turns.tags import note_tags

_CONFIGURED = "turn.session_configured"
_FIRST_OF_A_RUN = (fmt.SESSION_START, _CONFIGURED)
# Most turns have no `turn.*` events, and share this.
_NO_REPORTS = Reports(AgentReports(RunningTotal()), AgentReports(RunningTotal()))


def is_bookkeeping(event: str) -> bool:
    """Whether it is a record that makes no turn, and no turn longer."""
    if event.startswith(fmt.RESERVED_PREFIX):
        return event not in (fmt.STREAM_START, fmt.STREAM_END)
    return event in (fmt.SHUTDOWN, _CONFIGURED)


def feedback_in(record: Record) -> Feedback:
    keys = record.payload
    score = keys.get("score")
    comment = as_text(keys.get("comment")) or None
    return Feedback(record.time, float(score) if isinstance(score, int | float) else None, comment)


class RunDraft:
    """What the turns of one run share."""

    def __init__(self, earlier: "RunDraft | None") -> None:
        self.is_seen = self.is_seen_from_start = False
        self.logged: RunningTotal = RunningTotal(earlier.logged if earlier else None)
        self.streamed: RunningTotal = RunningTotal(earlier.streamed if earlier else None)


class TurnDraft:
    """One turn while it is being read. Feed it the turn's records, starting with `opening`."""

    def __init__(self, key: TurnKey, opening: Record, run: RunDraft) -> None:
        self.key, self.run = key, run
        self.origin = opening.run, opening.pid, opening.cwd, opening.ver
        self.first_hash = opening.user_msg_hash
        self.is_numbered = opening.turn_id is not None  # else its id counts the run's prompts
        self.lacks_start = not _opens_a_turn(opening, run)
        run.is_seen = True
        if not opening.data_count and (opening.turn_id == "0" or opening.event in _FIRST_OF_A_RUN):
            run.is_seen_from_start = True

        self.streams: dict[str, StreamDraft] = {}
        self.prompts = Prompts()
        self.reports = _NO_REPORTS
        self.times: tuple[datetime, datetime] | None = None  # of its first and last log call
        self.tags: dict[str, str] = {}
        self.failed_tools: set[object] = set()
        self.crash: str | None = None  # how its web request failed
        self.was_interrupted = False  # as a coding agent has said afterwards
        self.records = self.dropped = 0  # the first leaves out deltas

    def add(self, record: Record, stream: str | None, start: Json | None) -> None:
        """Take the turn's next record. `start` is its payload, if it is a stream's start."""
        event, is_log_call = record.event, stream is None
        self.records += not is_delta(record)
        if self.prompts.add(record, start):
            self.reports.logged.ending = self.reports.streamed.ending = None
            note_tags(self.tags, record, prompt_and_keys(record)[1])
            is_log_call = True
        elif start is not None:
            note_tags(self.tags, record, start)
            self._note_failed_results(start)
        elif event.startswith("turn."):
            self._add_report(record, is_log_call=is_log_call)
        elif event.startswith(fmt.RESERVED_PREFIX):
            self._add_own_record(record)
        if is_log_call and not (is_bookkeeping(event) or self._is_afterthought(event)):
            first, last = self.times or (record.time, record.time)
            self.times = min(first, record.time), max(last, record.time)

    def _add_report(self, record: Record, *, is_log_call: bool) -> None:
        if self.reports is _NO_REPORTS:
            self.reports = Reports(AgentReports(self.run.logged), AgentReports(self.run.streamed))
        (self.reports.logged if is_log_call else self.reports.streamed).add(record)
        if is_of_a_tool(record.event) and is_failed_tool(record.event, record.payload):
            self.failed_tools.add(as_text(record.payload.get("call_id")) or self.records)

    def _note_failed_results(self, start: Json) -> None:
        if start.get("placed_by") == "agent" and not start.get("continues"):
            return  # These came with a new prompt, and are of tools that the person stopped.
        results = tool_results(new_messages(as_objects(start.get("messages"))))
        for at, result in enumerate(results):
            if result.is_error:  # A retry brings the same results again.
                self.failed_tools.add(result.call_id or (as_text(start.get("fingerprint")), at))

    def _add_own_record(self, record: Record) -> None:
        if record.event == fmt.TAGS:
            note_tags(self.tags, record, record.payload)
        elif record.event == fmt.DROPPED:
            self.dropped += as_count(record.payload.get("count")) or 0
        elif record.event == fmt.INTERRUPTED:
            self.was_interrupted = True
        elif record.event == fmt.REQUEST_FAILED:
            self.crash = as_text(record.payload.get("error")) or "the request failed"

    def _is_afterthought(self, event: str) -> bool:
        """Whether it is said about the turn, or logged after its end, and so adds no time."""
        if event.startswith(fmt.FEEDBACK):
            return bool(self.times or self.streams)
        has_ended = self.reports.logged.ending is not None and event not in ENDINGS
        return has_ended and not (is_speech(event) or is_of_a_tool(event))


def _opens_a_turn(record: Record, run: RunDraft) -> bool:
    if record.data_count is not None:
        return record.data_count == 0
    return run.is_seen or record.event in (fmt.USER_MESSAGE, *_FIRST_OF_A_RUN)
