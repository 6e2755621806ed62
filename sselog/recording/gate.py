"""Runs steps one at a time, in the order in which they were asked for.

A signal handler or `__del__` can log in the middle of a step. A plain lock would deadlock
there, and a re-entrant one would let the newcomer overtake. So the newcomer's step is set
aside, and runs right after the interrupted one.

A step may leave a burst open. For as long as nothing else comes by, its owner then adds to a
list of its own, with no lock::

    if gate.burst_owner is self:
        self.pending.append(item)

No call, and so no other thread, comes between the test and the append. The burst is settled, in
bulk, before any later step, and the writer runs one after each batch.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol


class BurstOwner(Protocol):
    def settle(self) -> None:
        """Records what is pending. If Ctrl-C interrupts it, it is called again."""


class Gate:
    __slots__ = (
        "_busy", "_deferred", "_on_error", "_real_lock", "_unsettled", "burst_owner",
        "lock",
    )  # fmt: skip

    def __init__(self, on_error: Callable[[Exception], None]) -> None:
        self._real_lock = threading.RLock()
        self.lock: threading.RLock | _ExitLock = self._real_lock
        self.burst_owner: BurstOwner | None = None
        self._unsettled: BurstOwner | None = None
        self._on_error = on_error
        self._busy = False
        self._deferred: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()

    def run(self, step: Callable[..., object], *arguments: Any) -> bool:
        """True if the step has run; False if it was set aside."""
        with self.lock:
            self.burst_owner = None
            if self._busy:
                self._deferred.append((step, arguments))
                return False
            self._busy = True
            try:
                if self._unsettled or self._deferred:
                    self._catch_up()
                step(*arguments)
            finally:
                self._busy = False
                if self._deferred:
                    self.run(_nothing)
        return True

    def open_burst(self, owner: BurstOwner) -> None:
        """As the last thing in a step."""
        # A debugger or profiler runs code of its own between any two lines.
        if not (sys.gettrace() or sys.getprofile() or self._deferred):
            self.burst_owner = self._unsettled = owner

    def settle(self) -> None:
        if self._unsettled:
            self.run(_nothing)

    def run_unless_taken(self, step: Callable[[], object]) -> None:
        if self._real_lock.acquire(blocking=False):
            try:
                self.run(step)
            finally:
                self._real_lock.release()

    def interrupted(self) -> bool:
        """Whether this thread is in the middle of a step."""
        with self.lock:
            return self._busy

    def postpone(self, action: Callable[[], object]) -> bool:
        """If this thread is in the middle of a step, runs `action` right after it, unhindered."""
        if interrupted := self.interrupted():
            self.run(self._run_unhindered, action)
        return interrupted

    def prepare_for_exit(self) -> None:
        self.lock = _ExitLock(self, self._real_lock)

    def _run_unhindered(self, action: Callable[[], object]) -> None:
        self._busy = False
        try:
            action()
        finally:
            self._busy = True

    def _catch_up(self) -> None:
        while self._unsettled or self._deferred:
            self.burst_owner = None
            owner = self._unsettled
            step, arguments = (owner.settle, ()) if owner else self._deferred.popleft()
            try:
                step(*arguments)
            except Exception as error:
                self._on_error(error)
            if owner:
                self._unsettled = None


def _nothing() -> None:
    pass


class _ExitLock:
    """While the interpreter finalises, a frozen daemon thread may hold the lock for ever."""

    def __init__(self, gate: Gate, lock: "threading.RLock") -> None:
        self._gate, self._lock = gate, lock

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=not sys.is_finalizing()):
            self._gate._busy = False
            self._lock = threading.RLock()
            self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()
