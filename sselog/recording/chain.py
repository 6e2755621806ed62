"""The host's structlog configuration: joining it, leaving it, and noticing when it mutes us."""

import logging
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

import structlog
from structlog.typing import Processor

from sselog.processors import Envelope, JSONLRenderer

_FINISHING_CLASSES = (
    structlog.dev.ConsoleRenderer,
    structlog.processors.EventRenamer,
    structlog.processors.JSONRenderer,
    structlog.processors.KeyValueRenderer,
    structlog.processors.LogfmtRenderer,
    structlog.processors.UnicodeEncoder,
    Envelope,
    JSONLRenderer,
)
_FINISHING_FUNCTIONS = (
    structlog.stdlib.ProcessorFormatter.wrap_for_formatter,
    structlog.stdlib.render_to_log_args_and_kwargs,
    structlog.stdlib.render_to_log_kwargs,
)
_LOG_CALL = structlog.BoundLoggerBase._proxy_to_logger.__code__


def processors() -> Sequence[Processor]:
    return structlog.get_config()["processors"]  # type: ignore[no-any-return]


def contains(processor: Processor) -> bool:
    return any(each is processor for each in processors())


def insert(processor: Processor) -> list[Processor]:
    """Changes the list in place: loggers that are already bound or cached share it."""
    chain = processors()
    if not isinstance(chain, list):
        structlog.configure(processors=(chain := list(chain)))
    finishing = (at for at, each in enumerate(chain) if _renames_or_renders(each))
    chain.insert(next(finishing, max(len(chain) - 1, 0)), processor)
    return chain


def remove(processor: Processor, joined: list[Processor]) -> None:
    # A thread that is walking the list would skip a processor if one were taken out under it.
    in_use = any(map(_is_in_log_call, sys._current_frames().values()))
    if not in_use:
        joined[:] = [each for each in joined if each is not processor]
    if contains(processor):
        structlog.configure(processors=[each for each in processors() if each is not processor])


def has_just_seen(processor: Processor) -> bool:
    """Whether this thread is in a structlog call that has passed through `processor`."""
    return contains(processor) and _is_in_log_call(sys._getframe())


def timestamp_keys(processor: Processor) -> frozenset[str]:
    """The keys that the chain stamps on every call. A record has its own `t`."""
    stampers = [each for each in processors() if isinstance(each, structlog.processors.TimeStamper)]
    return frozenset(each.key for each in stampers) if contains(processor) else frozenset()


def lets_through(logger: Any, level: int) -> bool:
    """Whether a bound logger's calls at this level reach the processors after any filter."""
    if structlog.stdlib.filter_by_level in processors():
        wrapped = getattr(logger, "_logger", None)
        if isinstance(wrapped, logging.Logger) and not wrapped.isEnabledFor(level):
            return False
    filters = hasattr(type(logger), "is_enabled_for")
    return isinstance(logger, structlog.stdlib.BoundLogger) or (
        not filters or logger.is_enabled_for(level)
    )


def muting_level(*, stdlib: bool) -> str | None:
    """What to change, if the log level keeps `info` calls from every processor."""
    config = structlog.get_config()
    wrapper = config["wrapper_class"]
    if wrapper in map(structlog.make_filtering_bound_logger, (30, 40, 50)):
        return "configure wrapper_class=structlog.make_filtering_bound_logger(logging.INFO)"
    filtered = stdlib and structlog.stdlib.filter_by_level in config["processors"]
    if filtered and not logging.getLogger().isEnabledFor(logging.INFO):
        return "set the logger's level to logging.INFO"
    return None


def _renames_or_renders(processor: Processor) -> bool:
    return isinstance(processor, _FINISHING_CLASSES) or processor in _FINISHING_FUNCTIONS


def _is_in_log_call(frame: FrameType | None) -> bool:
    while frame and frame.f_code is not _LOG_CALL:
        frame = frame.f_back
    return frame is not None
