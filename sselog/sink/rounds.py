"""The writer's thread, which drains the inbox into the sink, and the sink into the file.

While there is work it makes a round every 40 ms, and gives up the GIL between short slices. If it
is stuck in the disk, a stand-in thread drains meanwhile. So no step runs where a signal handler can
break into it, unless no thread can run at all, as during exit: then whoever waits does the work.
"""

import sys
from collections.abc import Callable
from math import inf
from time import monotonic

from sselog.interrupts import reraise_interrupt
from sselog.sink.inbox import Inbox
from sselog.sink.sink import Sink
from sselog.sink.threads import Bell, Lock, Worker, sleep, start_thread, thread_id

MOMENT = 0.02
_ROUND = 0.04
_SLICE = 0.001  # how long the host may have to wait for the GIL
_FORCED_SWITCH = 0.004  # a wait this long means that the host never gives the GIL up by itself
_IDLE_AFTER = 0.2
_LARGE_BATCH = 2**20


class Rounds:
    """`before` is called before each round, and at least once a second."""

    def __init__(self, inbox: Inbox, sink: Sink, limit: int, before: Callable[[], None]) -> None:
        self.asleep = True
        self.threaded: bool | None = None  # None until a thread has been tried
        self._inbox, self._sink, self._limit, self._before = inbox, sink, limit, before
        self._bell, self._ended = Bell(), Bell()
        self._waiters: set[Bell] = set()
        self._working, self._stand_in = Lock(), Worker()
        self._own_threads: set[int] = set()
        self._attends_all = self._stopped = False
        self._away_since = inf  # in the disk, or in housekeeping
        self._write_took = 0.0
        self._announced = (0, 0)

    def is_own_thread(self) -> bool:
        return thread_id() in self._own_threads

    def attend_every_put(self) -> None:
        self._attends_all, self._inbox.attention = True, -1

    def wake(self) -> None:
        try:
            if self.threaded is None:
                self.threaded = True
                start_thread(self._run, ())
        except RuntimeError as error:
            reraise_interrupt(error)
            self.threaded = False
        self._bell.ring()

    def stop(self, *, wait: bool) -> None:
        self._stopped = True
        self.attend_every_put()
        self._bell.ring()
        if not self.threaded:
            self._sink.close()
        elif wait and not (self.is_own_thread() or sys.is_finalizing()):
            self._ended.wait(1)

    def wait(self, done: Callable[[], bool], seconds: float, *, cooperative: bool) -> bool:
        deadline, progress = monotonic() + seconds, Bell()
        try:
            self._waiters.add(progress)
            while not (done() or self._stopped or self.is_own_thread()):
                self.wake()
                left = max(deadline - monotonic(), 0)
                if self.threaded and not sys.is_finalizing():
                    self.call_stand_in()
                    progress.wait(min(left, MOMENT), cooperative=cooperative)
                elif not self._work(lock_timeout=left) and sys.is_finalizing():
                    break  # the thread that was at it is frozen for good
                elif not done():
                    sleep(min(left, MOMENT))
                if monotonic() >= deadline:
                    break
        finally:
            self._waiters.discard(progress)
        return done()

    def call_stand_in(self) -> None:
        needed = self._is_stuck() and self._inbox.waiting and not self._stand_in.jobs
        if needed and not self._stand_in.submit(self._stand_in_for_the_writer, optional=True):
            self._inbox.drain(inf, self._inbox.accepted)

    def _is_stuck(self) -> bool:
        return monotonic() - self._away_since > MOMENT

    def _run(self) -> None:
        self._own_threads.add(thread_id())
        inbox, sink, worked = self._inbox, self._sink, monotonic()
        while not self._stopped:
            self._away_since = began = monotonic()
            worked = began if inbox.waiting or sink.size else worked
            self.asleep = began - worked > _IDLE_AFTER
            self._arm()
            self._before()
            self._away_since = inf
            if inbox.waiting or sink.size:
                self._work()
            # What comes now waits for this pause, and then for a round as long as this one.
            pause = 1 if self.asleep and not inbox.waiting else _ROUND - 2 * (monotonic() - began)
            self._bell.wait(pause)
        sink.close()
        self._ended.ring()

    def _arm(self) -> None:
        """Callers need no attention until they have used up the room that there is now."""
        room = min(self._limit // 2 - self._sink.size, _LARGE_BATCH)
        self._inbox.attention = -1 if self.asleep or self._attends_all else self._inbox.taken + room

    def _work(self, lock_timeout: float | None = None) -> bool:
        """Drains and writes what is there now. False if another thread is at it."""
        if not self._working.acquire(blocking=False):
            return False
        inbox, sink, is_guest = self._inbox, self._sink, not self.is_own_thread()
        try:
            self._own_threads.add(thread_id())
            goal, polite, wrote = inbox.accepted, True, monotonic()
            while self._drain(goal) and inbox.taken < goal:
                now = monotonic()
                # Beside a busy thread each system call costs a wait for the GIL, so fewer are made.
                is_due = now - wrote > max(_FORCED_SWITCH, self._write_took)
                if is_due or sink.size > min(self._limit // 4, _LARGE_BATCH):
                    self._write(lock_timeout)
                    wrote = monotonic()
                elif polite:
                    sleep(1e-6)
                    polite = monotonic() - now < _FORCED_SWITCH
            self._write(lock_timeout)
        finally:
            if is_guest:
                self._own_threads.discard(thread_id())
            self._working.release()
        self._announce()
        return True

    def _drain(self, goal: int) -> bool:
        return self._inbox.drain(_SLICE, min(goal, self._inbox.taken + self._limit // 8 + 1))

    def _write(self, lock_timeout: float | None) -> None:
        self._announce()
        self._away_since = began = monotonic()
        self._sink.write(lock_timeout)
        self._away_since, self._write_took = inf, min(monotonic() - began, _ROUND)
        self._arm()

    def _announce(self) -> None:
        """Only news: a waiter that is woken rings back."""
        if self._announced != (progress := (self._inbox.taken, self._sink.released)):
            self._announced = progress
            for waiter in [*self._waiters]:
                waiter.ring()

    def _stand_in_for_the_writer(self) -> None:
        self._own_threads.add(thread_id())
        while self._is_stuck() and not self._stopped:
            if self._drain(self._inbox.accepted):
                self._announce()
                sleep(1e-6)
            else:
                self._bell.wait(_ROUND)
        self._own_threads.discard(thread_id())
        self._bell.ring()  # it may have taken a ring that was meant for the writer
