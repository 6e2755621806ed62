"""Warnings for the person running the host program.

They go straight to stderr: `warnings` can be set to raise, and `logging` may lead back here.
"""

import sys
import time

_REPEAT_AFTER = 60.0


def say(message: str) -> None:
    try:
        sys.stderr.write(f"sselog: {message}\n")
        sys.stderr.flush()
    except Exception:  # stderr may be closed, None, or in the write that a signal interrupted
        pass


class Notices:
    """Keeps each topic from flooding stderr."""

    def __init__(self) -> None:
        self._said: dict[str, float] = {}

    def once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self.sparingly(topic, message)

    def sparingly(self, topic: str, message: str) -> None:
        now = time.monotonic()
        if now - self._said.get(topic, -_REPEAT_AFTER) >= _REPEAT_AFTER:
            self._said[topic] = now
            say(message)
