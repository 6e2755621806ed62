"""Runs steps one at a time, even when one interrupts another on the same thread.

A signal handler or `__del__` can log in the middle of a step. A plain lock would deadlock
there, and a re-entrant one would let the newcomer overtake. So the newcomer's step is set
aside, and runs right after the interrupted one.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any


class Gate:
    __slots__ = ("_on_error", "_real_lock", "busy", "deferred", "last", "lock")

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self._real_lock = threading.RLock()
        self._on_error = on_error
        self.lock: threading.RLock | _ExitLock = self._real_lock
        self.busy = False
        self.last: object = None  # the lane that passed last, if nothing has passed since
        self.deferred: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()

    def run(self, step: Callable[..., object], *arguments: Any) -> bool:
        """True if the step has run; False if it was set aside."""
        with self.lock:
            self.last = None
            if self.busy:
                self.deferred.append((step, arguments))
                return False
            self.busy = True
            try:
                if self.deferred:
                    self._catch_up()
                step(*arguments)
            finally:
                self.busy = False
                if self.deferred:
                    self.run(_nothing)
        return True

    def postpone(self, action: Callable[[], None]) -> bool:
        """If this thread is in the middle of a step, runs `action` right after it, unhindered."""
        if interrupted := self.interrupted():
            self.run(self._run_unhindered, action)
        return interrupted

    def run_unless_taken(self, step: Callable[[], object]) -> None:
        if self._real_lock.acquire(blocking=False):
            try:
                self.run(step)
            finally:
                self._real_lock.release()

    def interrupted(self) -> bool:
        """Whether this thread is in the middle of a step."""
        with self.lock:
            return self.busy

    def prepare_for_exit(self) -> None:
        self.lock = _ExitLock(self, self._real_lock)

    def _run_unhindered(self, action: Callable[[], None]) -> None:
        self.busy = False
        try:
            action()
        finally:
            self.busy = True

    def _catch_up(self) -> None:
        while self.deferred:
            step, arguments = self.deferred.popleft()
            try:
                step(*arguments)
            except Exception as error:
                self._on_error(error)


def _nothing() -> None:
    pass


class _ExitLock:
    """While the interpreter finalises, a frozen daemon thread may hold the lock for ever."""

    def __init__(self, gate: Gate, lock: "threading.RLock") -> None:
        self._gate, self._lock = gate, lock

    def acquire(self) -> None:
        if not self._lock.acquire(blocking=not sys.is_finalizing()):
            self._gate.busy = False
            self._lock = threading.RLock()
            self._lock.acquire()

    def release(self, *exception: object) -> None:
        self._lock.release()

    __enter__, __exit__ = acquire, release
