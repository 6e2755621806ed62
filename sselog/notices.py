"""Warnings for the person running the host program.

They go straight to stderr: `warnings` can be set to raise, and `logging` may lead back here.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sselog.interrupts import reraise_interrupt

_REPEAT_AFTER = 60.0
_MOST_HELD = 100

_held: dict[str, None] | None = None


@contextmanager
def held() -> Iterator[dict[str, None]]:
    """Collect the notices in place of saying them, while another program has the screen."""
    global _held
    messages: dict[str, None] = {}
    _held = messages
    try:
        yield messages
    finally:
        _held = None


def say(message: str) -> None:
    waiting = _held
    if waiting is not None:
        waiting[message if len(waiting) < _MOST_HELD else "further notices were left out"] = None
        return
    try:
        sys.stderr.write(f"sselog: {message}\n")
        sys.stderr.flush()
    except Exception as error:  # stderr may be closed, None, or in an interrupted write
        reraise_interrupt(error)


class Notices:
    """Counts faults, and keeps each topic from flooding stderr."""

    def __init__(self) -> None:
        self.faults = 0
        self._last_said_at: dict[str, float] = {}

    def once(self, topic: str, message: str) -> None:
        if topic not in self._last_said_at:
            self.sparingly(topic, message)

    def sparingly(self, topic: str, message: str) -> None:
        now = time.monotonic()
        if now - self._last_said_at.get(topic, -_REPEAT_AFTER) >= _REPEAT_AFTER:
            self._last_said_at[topic] = now
            say(message)

    def fault(self, error: BaseException, what: str = "an event could not be recorded") -> None:
        """Names only the error's type, since its message may quote private text."""
        self.faults += 1
        self.sparingly(what, f"{what}: {type(error).__name__}")
