"""Puts one ordinary line for each finished call into the host's own structlog chain."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context, copy_context
from datetime import UTC, datetime
from functools import partial
from time import monotonic
from typing import Any

import structlog

from sselog.events.calls import CALL_LINE
from sselog.notices import Notices
from sselog.read.pricing.charges import Charge, billing_in
from sselog.read.pricing.cost import cost_of
from sselog.recording.observer import CallEnded, FinishedCall, Observer
from sselog.settings import Settings
from sselog.sink.threads import Worker, sleep, thread_id

_FIGURES = (
    "model", "outcome", "status", "stop_reason", "streamed", "first_token_ms", "max_gap_ms",
    "duration_ms",
)  # fmt: skip
_ANSWERED = ("complete", "length", "refused", "aborted", "unknown")
_MOST_WAITING = 10_000
_LONGEST_WAIT_AT_A_FORK = 1.0


class CallLog(Observer):
    """The host's processors and handlers may be slow, so they run on a thread of their own."""

    def __init__(self, settings: Settings, notices: Notices) -> None:
        self._settings, self._notices = settings, notices
        self.after_fork()

    def call_begins(self) -> CallEnded | None:
        if "thread" in getattr(sys.modules.get("eventlet.patcher"), "already_patched", ()):
            # A real thread that takes one of its locks, such as a handler's, can hang the host.
            self._notices.once("eventlet", "log_calls is off, because it is unsafe under eventlet")
            return None
        return partial(self._queue, copy_context())

    def flush(self, timeout: float) -> None:
        self._worker.wait(timeout, cooperative=True)

    def after_last_write(self) -> None:
        self._worker.wait(self._settings.flush_timeout)
        if self._worker.jobs > 1:  # one is the wait's own
            self._notices.once("call log end", "gave up on call lines: logging is not keeping up")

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
            **(end.get("estimated_usage") or end["usage"] or {}),
        }
        try:
            bound = structlog.contextvars.get_contextvars() | call.ref.session.tags
            bound.pop("self", None)  # which `bind` cannot take
            with _between_forks():  # the first cost imports genai-prices, which takes a lock too
                line |= self._cost_of(call)
                logger = structlog.get_logger("sselog").bind(**bound | line)
                (logger.info if end["outcome"] == "complete" else logger.warning)(CALL_LINE)
        except BaseException as error:
            self._notices.fault(error, "a call's line could not be logged")
        _forget_this_thread()

    def _cost_of(self, call: FinishedCall) -> dict[str, Any]:
        end = call.end
        billing = billing_in(end, is_final=end["outcome"] in _ANSWERED)
        usage = billing.estimate or end["usage"]
        charge = Charge(end["model"], call.url, datetime.now(UTC), usage, billing)
        cost = cost_of(charge, self._settings.prices)
        return {"cost": cost.dollars, "cost_source": cost.source}


def _forget_this_thread() -> None:
    """Remove the dummy that `logging` leaves in `threading.enumerate()`. Joining it raises."""
    listed = getattr(threading, "_active", {})
    if type(listed.get(threading.get_ident())).__name__ == "_DummyThread":
        listed.pop(threading.get_ident(), None)


_logging: set[int] = set()  # the ids of threads, like the next
_forking: set[int] = set()


@contextmanager
def _between_forks() -> Iterator[None]:
    """Hold forks off while a line is logged, or the child would find the output locked."""
    _logging.add(thread_id())
    while _forking:
        _logging.discard(thread_id())
        sleep(0.001)
        _logging.add(thread_id())
    try:
        yield
    finally:
        _logging.discard(thread_id())


def _before_fork() -> None:
    _forking.add(thread_id())
    deadline = monotonic() + _LONGEST_WAIT_AT_A_FORK
    while _logging - _forking and monotonic() < deadline:
        sleep(0.001)


def _in_the_child() -> None:
    _logging.clear()
    _forking.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _forking.discard(thread_id()),
        after_in_child=_in_the_child,
    )
