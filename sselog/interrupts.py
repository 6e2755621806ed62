"""Tells the host's own exceptions from faults in what sselog was doing.

A signal handler can raise anywhere, as the time limits of Celery and RQ do. Every `except` that
runs on the host's threads, and could catch such an exception, calls `reraise_interrupt` first.
"""

import inspect
import signal
import traceback
from types import FrameType
from typing import NoReturn

_SIGNALS = signal.valid_signals()


def reraise_interrupt(error: BaseException) -> None:
    """Also where a library such as pydantic has wrapped it in an error of its own."""
    for each in (error, error.__cause__):
        if each is not None and is_interrupt(each):
            raise each


def raise_as_interrupt(error: BaseException) -> NoReturn:
    """For one that has lost its traceback. This frame then stands for the handler's."""
    raise error from None


def is_interrupt(error: BaseException) -> bool:
    """Whether it came from outside the code that it stopped: a signal, a cancellation, an exit."""
    if not isinstance(error, Exception):
        return True
    handlers = set(map(_code_of, [raise_as_interrupt, *map(signal.getsignal, _SIGNALS)]))
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(frame.f_code in handlers or _was_given_its_caller(frame) for frame in frames)


def _code_of(handler: object) -> object:
    return getattr(getattr(handler, "func", handler), "__code__", None)


def _was_given_its_caller(frame: FrameType) -> bool:
    """Python hands a handler the frame that it interrupts. This finds one that has since left."""
    named, rest, _, values = inspect.getargvalues(frame)
    given = [values.get(name) for name in named]
    if rest and type(values.get(rest)) is tuple:
        given += values[rest]
    return frame.f_back is not None and any(each is frame.f_back for each in given)
