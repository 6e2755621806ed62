"""Where callers leave their work, and the one function that does it, in order.

`put` takes no lock, so it is safe from a signal handler or `__del__`. Only `drain` runs the steps,
one at a time, so what they touch needs no lock either.
"""

import time
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from math import inf
from typing import Any, Final

from sselog.notices import Notices
from sselog.sink.threads import Lock

_OVERHEAD = 512  # about what an entry takes in memory, and what an envelope adds to it
# One huge request or value must not fill the inbox, or the answer that follows it would be refused.
_MOST_COUNTED = 8 * 2**20


EVENT: Final = "makes records, and is refused while the inbox is full"
ESSENTIAL: Final = "makes a prompt or a start, and is never refused"
ENDING: Final = "makes an end, perhaps as an exception passes, so it never waits for room"
NOTE: Final = "changes state: nobody waits for it, and it does not count as lost"

Kind = str
Step = Callable[..., object]


class Inbox:
    """A queue of steps. `attend` is called after a `put` that passes `attention`."""

    def __init__(
        self, limit: float, attend: Callable[[Kind, int], object], notices: Notices
    ) -> None:
        self.accepted = self.taken = 0  # bytes, ever
        self.attention = -1
        self.keeps_context = False  # whether a step runs in a copy of its caller's context
        self.refused = 0
        self.now = 0.0  # when the step that is running was put
        self.busy_since = inf
        self._entries: deque[tuple[Step, tuple[Any, ...], float, int, Kind]] = deque()
        self._limit, self._attend, self._notices = limit, attend, notices
        self._draining = Lock()

    @property
    def size(self) -> int:
        return self.accepted - self.taken

    @property
    def is_full(self) -> bool:
        """Then what is never refused should shed its bulk."""
        return self.size > self._limit

    @property
    def waiting(self) -> int:
        return len(self._entries)

    @property
    def is_drained(self) -> bool:
        return not self._entries and not self._draining.locked()

    def put(self, kind: Kind, size: int, step: Step, *arguments: Any) -> bool:
        """Queues ``step(*arguments)``, which holds `size` bytes. False if it was refused."""
        if self.accepted - self.taken > self._limit and kind is EVENT:
            self.refused += 1
            self._notices.sparingly(
                "behind", "dropping records: recording has fallen too far behind"
            )
            return False
        if self.keeps_context:
            step, arguments = copy_context().run, (step, *arguments)
        size = (size if size < _MOST_COUNTED else _MOST_COUNTED) + _OVERHEAD
        entry = (step, arguments, time.time(), size, kind)
        self.accepted += size  # no thread or signal comes in here: Python waits for a call
        self._entries.append(entry)
        if self.accepted > self.attention:
            self._attend(kind, size)
        return True

    def mark(self, step: Step) -> None:
        """Queues a step of the writer's own, which takes no room and needs no attention."""
        entry = (step, (), time.time(), 1, NOTE)
        self.accepted += 1
        self._entries.append(entry)

    def drain(self, seconds: float, until: int) -> bool:
        """Runs steps for about so long, or until `taken` is `until`. False if there was none."""
        entries, clock = self._entries, time.monotonic
        if not (entries and self._draining.acquire(blocking=False)):
            return False
        try:
            self.busy_since = began = clock()
            deadline = began + seconds
            while entries and self.taken < until and began <= deadline:
                step, arguments, self.now, size, _ = entries.popleft()
                self.taken += size
                try:
                    step(*arguments)
                except BaseException as error:  # the steps after it are still good
                    self._notices.fault(error)
                self.busy_since = began = clock()
        finally:
            self.busy_since = inf
            self._draining.release()
        return True

    def count_events(self) -> int:
        return sum(entry[-1] is not NOTE for entry in self._entries.copy())

    def discard(self) -> int:
        """Empties it, and returns how many events that lost."""
        lost = 0
        while self._entries:
            *_, size, kind = self._entries.popleft()
            self.taken += size
            lost += kind is not NOTE
        return lost

    def abandon(self) -> None:
        """From now on, whatever is put is forgotten."""
        self._attend, self.attention = lambda kind, size: self.discard(), -1
        self.discard()
