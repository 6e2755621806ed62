"""Warns where the host's structlog set-up keeps calls from the recorder."""

import logging
import sys
from collections.abc import Iterator, Mapping
from itertools import compress, repeat
from types import ModuleType

import structlog
from structlog.typing import Processor

from sselog.events.calls import timestamp_keys
from sselog.notices import Notices
from sselog.recording import chain
from sselog.recording.observer import Observer


class SetupChecks(Observer):
    """What one recorder knows of the chain around it."""

    def __init__(self, processor: Processor, notices: Notices) -> None:
        self.joined: list[Processor] | None = None  # the list that `install` put it in
        self.timestamps: list[str] | None = None  # None until a call has reached it
        self._processor, self._notices = processor, notices

    def look_at_the_chain(self) -> list[str]:
        self.timestamps = timestamp_keys(self._processor)
        return self.timestamps

    def join(self) -> None:
        self.joined = chain.insert(self._processor)
        self.check(installing=True)
        if name := next(_loggers_bound_before_configure(), None):
            self._notices.once("bound", _BOUND_EARLY.format(name=name))

    def leave(self) -> None:
        self.check()
        joined, self.joined = self.joined, None
        if joined is not None:
            chain.remove(self._processor, joined)

    def check(self, *, installing: bool = False) -> None:
        if self.joined is None:
            return
        if not chain.contains(self._processor):
            self._notices.once("chain", _PUSHED_OUT)
        # The stdlib's level is often set later, and per logger, so it is judged by results.
        elif remedy := _muting_level(stdlib=not installing and self.timestamps is None):
            self._notices.once("level", _MUTED.format(remedy=remedy))

    def note_nameless_call(self, call: object, prefixes: tuple[str, ...]) -> None:
        """It cannot be recorded: the key that took its name may have been a prompt's `message`."""
        values = call.values() if isinstance(call, Mapping) else None
        if values is None or any(
            type(each) is str and each.startswith(prefixes) for each in values
        ):
            self._notices.once("renamed", _RENAMED)

    def keep_house(self) -> None:
        if self.timestamps is not None:
            self.look_at_the_chain()
        self.check()

    def finish(self, reason: str) -> None:
        self.check()


def _muting_level(*, stdlib: bool) -> str | None:
    """What to change, if the log level keeps `info` calls from every processor."""
    config = structlog.get_config()
    if config["wrapper_class"] in map(structlog.make_filtering_bound_logger, (30, 40, 50)):
        return "configure wrapper_class=structlog.make_filtering_bound_logger(logging.INFO)"
    filtered = stdlib and structlog.stdlib.filter_by_level in config["processors"]
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()] if filtered else []
    levels = [each.getEffectiveLevel() for each in loggers if isinstance(each, logging.Logger)]
    if levels and min(levels) > logging.INFO:
        return "set the logger's level to logging.INFO"
    return None


def _loggers_bound_before_configure() -> Iterator[str]:
    """Modules' own loggers that still run structlog's default chain."""
    for name, module in sys.modules.copy().items() if structlog.is_configured() else ():
        names = vars(module).copy() if type(module) is ModuleType else {}
        # A program can have 100,000 globals, so no line of Python runs for each.
        are_loggers = map(issubclass, map(type, names.values()), repeat(structlog.BoundLoggerBase))
        for key, logger in compress(names.items(), are_loggers):
            if any(
                _is_the_default_chain(each) and each is not chain.processors()
                for each in vars(logger).values()
            ):
                yield f"{name}.{key}"


def _is_the_default_chain(value: object) -> bool:
    return (
        type(value) is list
        and structlog.dev.set_exc_info in value
        and isinstance(value[-1], structlog.dev.ConsoleRenderer)
    )


_PUSHED_OUT = (
    "a later structlog.configure() took the recorder out of the chain, so log calls are not "
    "recorded. Call sselog.install() after it, or list the recorder among the processors."
)
_MUTED = (
    "the log level filters out info calls before the recorder sees them. To record them, "
    "{remedy}, or log through a session's handle."
)
_RENAMED = (
    "a processor renames or renders `event` before the recorder, so log calls are not recorded. "
    "List a sselog.Recorder before that processor, in the place of sselog.install()."
)
_BOUND_EARLY = (
    "the logger {name} was bound before structlog.configure(), so its calls are not recorded. "
    "Bind it later, or give its keys to structlog.get_logger()."
)
