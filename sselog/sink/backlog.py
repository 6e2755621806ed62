"""The lines that wait for the writer."""

import threading
from collections import deque
from io import BytesIO

_LEAST_RESERVE = 256 * 2**10


class Backlog:
    """Producers, one at a time, fill `buffer`; the writer swaps it for an empty one.

    The two sides share no lock, so a signal handler can never find one held. To add a line, a
    producer raises `accepted` and `lines`, then calls `buffer.write`, with no other call among
    the three: Python switches threads and runs signal handlers only around calls.

    The two buffers are reused, since touching fresh memory would cost a tenth of the speed.
    """

    __slots__ = (
        "_calm", "_end", "_lines_taken", "_start", "_taken", "_waiters", "accepted", "buffer",
        "calm_until", "limit", "lines", "lines_released", "released", "reserve", "unwatched",
    )  # fmt: skip

    def __init__(self, limit: int) -> None:
        self.buffer, self._taken = BytesIO(), BytesIO()
        self._start = self._end = 0  # what is left to write of the taken buffer
        self.accepted = self.released = 0  # bytes, ever
        self.lines = self._lines_taken = self.lines_released = 0
        self.limit = limit
        self.reserve = max(limit // 4, _LEAST_RESERVE)  # further room for records that matter most
        self._calm = limit // 2 + 1
        self.calm_until = self._calm  # while `accepted` is below this, no producer need wait
        self.unwatched = True  # the writer sleeps, so the next producer must wake it
        self._waiters: deque[threading.Lock] = deque()

    @property
    def size(self) -> int:
        """Bytes that are not yet in the file: all that a crash would lose."""
        return self.accepted - self.released

    @property
    def count(self) -> int:
        return self.lines - self.lines_released

    @property
    def has_batch(self) -> bool:
        return self._start < self._end

    def never_calm(self) -> None:
        self._calm = self.calm_until = 0

    def batch(self) -> memoryview:
        """What is left of the last batch, or else everything that has come since."""
        if not self.has_batch:
            try:
                self._taken.seek(0)
                self._taken.write(b"")
            except BufferError:  # the traceback of a failed write still holds a view of it
                self._taken = BytesIO()
            self._taken, self.buffer, self._lines_taken = self.buffer, self._taken, self.lines
            self._start, self._end = 0, self._taken.tell()
        return self._taken.getbuffer()[self._start : self._end]

    def release(self, done: memoryview) -> int:
        """Lets go of the start of the batch, and returns how many lines that was."""
        self._start += len(done)
        count = self._lines_taken - self.lines_released
        if self.has_batch:
            count = done.tobytes().count(b"\n")
        self.lines_released += count
        self.released += len(done)
        self.calm_until = self.released + self._calm
        return count

    def shrink(self) -> None:
        """Gives back the memory of a past burst."""
        if not self.has_batch:
            self._taken = BytesIO()

    def announce_progress(self) -> None:
        while self._waiters:
            self._waiters.popleft().release()

    def wait_for_progress(self, released: int, timeout: float) -> None:
        """Returns at once if the writer has come as far as `released` already."""
        waiter = threading.Lock()
        waiter.acquire()
        self._waiters.append(waiter)
        if self.released >= released or not waiter.acquire(timeout=max(timeout, 0)):
            try:
                self._waiters.remove(waiter)
            except (ValueError, RuntimeError, IndexError):  # the writer got there first
                pass
