"""Real threads, also where gevent or eventlet has made greenlets of the standard library's.

A greenlet that waits for a lock or gzips a file would freeze the whole host. So sselog's own
threads use the unpatched originals, and only a wait of the host's own lets other greenlets run.
"""

import sys
import time
from _queue import Empty, SimpleQueue
from collections import deque
from collections.abc import Callable
from importlib import import_module
from typing import Any

from sselog.interrupts import reraise_interrupt


def original(module: str, name: str) -> Any:
    """What the standard library had under this name before any monkey-patching."""
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    if gevent and gevent.is_object_patched(module, name):
        return gevent.get_original(module, name)
    if eventlet and eventlet.already_patched:
        return getattr(eventlet.original(module), name)
    return getattr(import_module(module), name)


Lock: Callable[[], Any] = original("_thread", "allocate_lock")
thread_id: Callable[[], int] = original("_thread", "get_ident")
sleep: Callable[[float], None] = original("time", "sleep")
start_thread: Callable[..., int] = original("_thread", "start_new_thread")

_workers: set[int] = set()


class Bell:
    """Wakes one waiter. It can be rung from a signal handler or `__del__`."""

    def __init__(self) -> None:
        self._rings: SimpleQueue[None] = SimpleQueue()

    def ring(self) -> None:
        if self._rings.empty():
            self._rings.put(None)

    def wait(self, seconds: float, *, cooperative: bool = False) -> None:
        """`cooperative` lets a host's other greenlets run meanwhile."""
        if cooperative and _is_in_a_greenlet():
            deadline = time.monotonic() + seconds
            while self._rings.empty() and time.monotonic() < deadline:
                time.sleep(0.001)
            seconds = 0
        try:
            self._rings.get(seconds > 0, seconds if seconds > 0 else None)
        except Empty:
            pass


def _is_in_a_greenlet() -> bool:
    """The hub, which runs callbacks and signal handlers, has nothing to switch to."""
    library = getattr(time.sleep, "__module__", "").partition(".")[0]
    if library not in ("gevent", "eventlet") or thread_id() in _workers:
        return False
    hub = sys.modules["gevent" if library == "gevent" else "eventlet.hubs"].get_hub()
    return sys.modules["greenlet"].getcurrent() is not getattr(hub, "greenlet", hub)


class Worker:
    """Runs jobs in order, on a thread that lasts only while there are any. No job may raise."""

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], object]] = deque()
        self._running = Lock()

    @property
    def jobs(self) -> int:
        """How many are waiting or running."""
        return len(self._jobs)

    def submit(self, job: Callable[[], object], *, optional: bool = False) -> bool:
        """False where no thread can start, as during exit. It then ran here, unless optional."""
        self._jobs.append(job)
        try:
            if not self._running.locked():
                start_thread(self._run_as_a_thread, ())
        except RuntimeError as error:
            reraise_interrupt(error)
            if optional:
                self._jobs.clear()
            self._run()
            return False
        return True

    def wait(self, seconds: float, *, cooperative: bool = False) -> None:
        """Until the jobs that have been submitted are done."""
        if self._jobs:
            self.submit((done := Bell()).ring)
            done.wait(seconds, cooperative=cooperative)

    def _run_as_a_thread(self) -> None:
        _workers.add(thread_id())
        self._run()
        _workers.discard(thread_id())

    def _run(self) -> None:
        while self._jobs and self._running.acquire(blocking=False):
            try:
                while self._jobs:
                    try:
                        self._jobs[0]()
                    finally:
                        self._jobs.popleft()
            finally:
                self._running.release()
