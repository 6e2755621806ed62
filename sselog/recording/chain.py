"""The host's structlog configuration: joining it, leaving it, and calling through it."""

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
    if threading.active_count() == 1 and not _is_in_log_call():
        joined[:] = _without(processor, joined)
    if contains(processor):
        structlog.configure(processors=(copy := _without(processor, processors())))
        _left[:] = [_Left(joined, processor, copy)] if processor in joined else []


def _without(processor: Processor, chain: Sequence[Processor]) -> list[Processor]:
    return [each for each in chain if each is not processor]


def has_just_seen(processor: Processor) -> bool:
    """Whether this thread is in a structlog call that has passed through `processor`."""
    return contains(processor) and _is_in_log_call()


def callers_logger() -> tuple[Any, logging.Logger | None]:
    """The logger that `get_logger()` would give sselog's caller, and the stdlib's under it."""
    factory = structlog.get_config()["logger_factory"]
    if not isinstance(factory, structlog.stdlib.LoggerFactory):
        made = factory() if structlog.stdlib.filter_by_level in processors() else None
        return structlog.get_logger().bind(), made if isinstance(made, logging.Logger) else None
    frame = sys._getframe()
    while frame.f_back and _module_of(frame).startswith(("sselog.", "structlog")):
        frame = frame.f_back
    return structlog.get_logger(_module_of(frame)).bind(), factory(_module_of(frame))


def lets_through(logger: Any, wrapped: logging.Logger | None, level: int) -> bool:
    """Whether a bound logger's calls at this level reach the processors after any filter."""
    filtered = wrapped is not None and not wrapped.isEnabledFor(level)
    if filtered and structlog.stdlib.filter_by_level in processors():
        return False
    filters = hasattr(type(logger), "is_enabled_for")
    return isinstance(logger, structlog.stdlib.BoundLogger) or (
        not filters or logger.is_enabled_for(level)
    )


def _renames_or_renders(processor: Processor) -> bool:
    return isinstance(processor, _FINISHING_CLASSES) or processor in _FINISHING_FUNCTIONS


def _is_in_log_call() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and not _module_of(frame).startswith("structlog."):
        frame = frame.f_back
    return frame is not None


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))
