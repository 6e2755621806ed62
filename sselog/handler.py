"""Records SSE events that are logged through the standard library."""

import logging
import os
import weakref
from collections.abc import Mapping
from typing import Any

from sselog.interrupts import reraise_interrupt
from sselog.recorder import Recorder, installed
from sselog.recording import chain
from sselog.sink.lifecycle import exit_has_begun

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class Handler(logging.Handler):
    """A logging handler for SSE events. It ignores every other record.

    An event's keys come from `extra` and from a mapping argument. The standard library refuses
    "message" in `extra`, so a prompt is ``log.info("turn.user_message", {"message": text})``.

    It uses `recorder`; else one of its own, if given a path or settings; else the installed one.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Recorder | None = None,
        *,
        recorder: Recorder | None = None,
        level: int | str = logging.NOTSET,
        **settings: Any,
    ) -> None:
        if isinstance(path, Recorder):
            path, recorder = None, path
        recorder = recorder or (None if path or settings else installed())
        self.recorder = recorder or Recorder(path, **settings)
        super().__init__(level)
        if recorder is None:
            # Not in `close`: `dictConfig` closes handlers that then stay in use.
            weakref.finalize(self, self.recorder.close).atexit = False

    def handle(self, record: logging.LogRecord) -> bool:
        """Without the handler's lock: the recorder orders calls itself, and safely in a signal."""
        if passed := self.filter(record):
            self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return bool(passed)

    def emit(self, record: logging.LogRecord) -> None:
        pipeline = self.recorder._pipeline
        try:
            event = _event_dict(record)
            selected = pipeline.calls.selects(event) and not chain.has_just_seen(self.recorder)
            if selected and pipeline.is_first_sight(record):
                if record.args and not isinstance(record.args, Mapping):
                    event["args"] = record.args
                pipeline.log(_method(record.levelno), event)
        except Exception as error:
            reraise_interrupt(error)
            pipeline.notices.fault(error)

    def flush(self) -> None:
        if not exit_has_begun():  # at exit the recorder has already had its one bounded wait
            self.recorder.flush()

    def close(self) -> None:
        self.flush()
        super().close()


def _event_dict(record: logging.LogRecord) -> dict[str, Any]:
    extra = {key: value for key, value in vars(record).items() if key not in _STANDARD}
    if isinstance(record.msg, Mapping):  # structlog's formatter adds private attributes to these
        event = {**record.msg, **{key: extra[key] for key in extra if not str(key).startswith("_")}}
    else:
        event = {"event": record.msg, **extra}
    if isinstance(record.args, Mapping):
        event = {**record.args, **event}
    if record.exc_info:
        event["exc_info"] = record.exc_info
    return event


def _method(level: int) -> str:
    if level >= logging.ERROR:
        return "critical" if level >= logging.CRITICAL else "error"
    return "warning" if level >= logging.WARNING else "info"
