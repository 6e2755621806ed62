"""The lines that wait for the writer."""

import threading
from collections import deque

_LEAST_RESERVE = 256 * 2**10


class Backlog:
    """Producers, one at a time, add to `lines` and `accepted`; the writer alone takes away.

    The two sides share no lock, so a signal handler can never find one held. A line stays here
    until it is in the file, which makes `size` the whole of what a crash would lose.
    """

    __slots__ = (
        "_calm", "_waiters", "accepted", "calm_until", "limit", "lines", "released", "reserve",
        "unwatched",
    )  # fmt: skip

    def __init__(self, limit: int) -> None:
        self.lines: list[bytes] = []
        self.accepted = self.released = 0  # bytes, ever
        self.limit = limit
        self.reserve = max(limit // 4, _LEAST_RESERVE)  # further room for records that matter most
        self.unwatched = True  # the writer sleeps, so the next producer must wake it
        self._calm = limit // 2
        self.calm_until = self._calm  # while `accepted` is below this, producers need not wait
        self._waiters: deque[threading.Lock] = deque()

    @property
    def size(self) -> int:
        return self.accepted - self.released

    def never_calm(self) -> None:
        self._calm = self.calm_until = -1

    def release(self, count: int, size: int) -> None:
        del self.lines[:count]
        self.released += size
        self.calm_until = self.released + self._calm
        while self._waiters:
            self._waiters.popleft().release()

    def wait_for(self, released: int, timeout: float) -> bool:
        """Waits for the writer's next progress, unless it has come that far already."""
        waiter = threading.Lock()
        waiter.acquire()
        self._waiters.append(waiter)
        if self.released < released and waiter.acquire(timeout=max(timeout, 0)):
            return self.released >= released
        try:
            self._waiters.remove(waiter)
        except (ValueError, RuntimeError, IndexError):  # the writer got there first
            pass
        return self.released >= released
