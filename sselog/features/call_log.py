"""Puts one ordinary line for each finished call into the host's own structlog chain."""

from contextvars import Context, copy_context
from functools import partial
from typing import Any

import structlog

from sselog.notices import Notices
from sselog.recording.observer import CallEnded, FinishedCall, Observer
from sselog.settings import Settings
from sselog.sink.threads import Worker

EVENT = "sselog.call"

_FIGURES = (
    "model", "outcome", "status", "stop_reason", "streamed", "first_token_ms", "max_gap_ms",
    "duration_ms",
)  # fmt: skip
_MOST_WAITING = 10_000


class CallLog(Observer):
    """The host's processors and handlers may be slow, so they run on a thread of their own."""

    def __init__(self, settings: Settings, notices: Notices) -> None:
        self._settings, self._notices = settings, notices
        self.after_fork()

    def call_begins(self) -> CallEnded:
        return partial(self._queue, copy_context())

    def flush(self, timeout: float) -> None:
        self._worker.wait(timeout, cooperative=True)

    def after_last_write(self) -> None:
        self._worker.wait(self._settings.flush_timeout)

    def after_fork(self) -> None:
        self._worker = Worker()

    def _queue(self, context: Context, call: FinishedCall) -> None:
        if self._worker.jobs >= _MOST_WAITING:
            self._notices.sparingly("call log", "skipping call lines: logging is not keeping up")
        else:
            self._worker.submit(partial(context.run, self._log, call))

    def _log(self, call: FinishedCall) -> None:
        start, end = call.start, call.end
        line: dict[str, Any] = {
            self._settings.sid_key: call.ref.session.sid,
            "turn_id": call.ref.turn.id,
            "user_msg_hash": call.ref.hash,
            "stream": call.stream,
            "attempt": start["attempt"],
            "agent": start["agent"] and start["agent"]["name"],
            **{key: end[key] for key in _FIGURES},
            **(end["usage"] or {}),
        }
        try:
            bound = structlog.contextvars.get_contextvars() | call.ref.session.tags
            logger = structlog.get_logger("sselog").bind(**bound | line)
            (logger.info if end["outcome"] == "complete" else logger.warning)(EVENT)
        except BaseException as error:
            self._notices.fault(error, "a call's line could not be logged")
