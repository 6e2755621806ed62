"""The host's structlog configuration: joining it, leaving it, and noticing when it mutes us."""

import logging
import sys
import threading
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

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


class _Left(NamedTuple):
    """A list that still holds a closed recorder, and the copy without it that took its place."""

    original: list[Processor]
    closed: Processor
    copy: list[Processor]


_left: list[_Left] = []


def insert(processor: Processor) -> list[Processor]:
    """Changes the list in place: loggers that are already bound or cached share it."""
    chain = processors()
    if _left and (left := _left.pop()).copy is chain == _without(left.closed, left.original):
        left.original[left.original.index(left.closed)] = processor
        structlog.configure(processors=left.original)
        return left.original
    if not isinstance(chain, list):
        structlog.configure(processors=(chain := list(chain)))
    finishing = (at for at, each in enumerate(chain) if _renames_or_renders(each))
    chain.insert(next(finishing, max(len(chain) - 1, 0)), processor)
    return chain


def remove(processor: Processor, joined: list[Processor]) -> None:
    # A call that is walking the list would skip a processor if one were taken out under it.
    others = set(threading.enumerate()) - {threading.current_thread()}
    if all(each.name.startswith("sselog-") for each in others) and not _is_in_log_call():
        joined[:] = _without(processor, joined)
    if contains(processor):
        structlog.configure(processors=(copy := _without(processor, processors())))
        _left[:] = [_Left(joined, processor, copy)] if processor in joined else []


def _without(processor: Processor, chain: Sequence[Processor]) -> list[Processor]:
    return [each for each in chain if each is not processor]


def has_just_seen(processor: Processor) -> bool:
    """Whether this thread is in a structlog call that has passed through `processor`."""
    return contains(processor) and _is_in_log_call()


def timestamp_keys(processor: Processor) -> frozenset[str]:
    """The keys that the chain stamps on every call. A record has its own `t`."""
    stampers = [each for each in processors() if isinstance(each, structlog.processors.TimeStamper)]
    return frozenset(each.key for each in stampers) if contains(processor) else frozenset()


def callers_logger() -> Any:
    """The logger that `structlog.get_logger()` would give the code that called sselog."""
    if not isinstance(structlog.get_config()["logger_factory"], structlog.stdlib.LoggerFactory):
        return structlog.get_logger().bind()
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("sselog.", "structlog")):
        frame = frame.f_back
    return structlog.get_logger(frame.f_globals.get("__name__")).bind()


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
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()] if filtered else []
    levels = [each.getEffectiveLevel() for each in loggers if isinstance(each, logging.Logger)]
    if levels and min(levels) > logging.INFO:
        return "set the logger's level to logging.INFO"
    return None


def _renames_or_renders(processor: Processor) -> bool:
    return isinstance(processor, _FINISHING_CLASSES) or processor in _FINISHING_FUNCTIONS


def _is_in_log_call() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not _LOG_CALL:
        frame = frame.f_back
    return frame is not None
