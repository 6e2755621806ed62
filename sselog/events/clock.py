"""A record's `t`, formatted once per millisecond."""

import time


class Clock:
    """`text` and `encoded` hold the time for as long as ``since <= now < until``."""

    __slots__ = ("_local", "_second", "_whole", "encoded", "since", "text", "until")

    def __init__(self, *, local: bool = False) -> None:
        self._local = local
        self._second = -1
        self.since = self.until = 0.0

    def read(self) -> float:
        now = time.time()
        if not self.since <= now < self.until:
            self.set(now)
        return now

    def set(self, now: float) -> None:
        ticks = int(now * 1000)
        second, millisecond = divmod(ticks, 1000)
        if second != self._second:
            parts = time.localtime(second) if self._local else time.gmtime(second)
            self._whole, self._second = time.strftime("%Y-%m-%dT%H:%M:%S", parts), second
        self.text = f"{self._whole}.{millisecond:03}{'' if self._local else 'Z'}"
        self.encoded = self.text.encode()
        self.since, self.until = ticks / 1000, (ticks + 1) / 1000
