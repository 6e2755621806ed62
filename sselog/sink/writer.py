"""The sink: callers queue lines, and one thread appends them in whole batches.

A caller waits in four cases only:

- `durability` is "write" or "fsync", or the process is exiting: until its line is written,
  for at most `flush_timeout`. After one such timeout nobody waits until the disk is back.
- `overflow` is "block" and the queue is full.
- The queue is over half full and the writer is making progress: for a moment, to hand it the GIL.
- It calls `flush` or `close`.
"""

import queue
import sys
import threading
import time
from collections.abc import Callable

from sselog.errors import UnwritableLogError
from sselog.notices import Notices, say
from sselog.settings import Settings
from sselog.sink import lifecycle
from sselog.sink.archive import Archivist
from sselog.sink.backlog import Backlog
from sselog.sink.file import LogFile, open_output

_GATHER = 0.01  # the pause between batches
_LARGE_BATCH = 2**19
_RETRY = 0.1
_TICK = 1.0
_STALLED_AFTER = 0.5
_PACE = 20e6  # bytes a second, for a caller that outruns the writer
_LONGEST_PAUSE = 0.02


class Owner:
    """What a sink tells whoever fills it."""

    def tick(self) -> None:
        """Called on the writer's thread, after each batch and once a second."""

    def at_exit(self) -> None:
        """The last chance to queue something before the process ends."""

    def after_last_write(self) -> None:
        """Called at close or exit, unless the disk has stalled."""

    def after_fork(self) -> None:
        """Called in the child, whose queue starts empty."""

    def postpones(self, action: Callable[[], None]) -> bool:
        """If a signal came in the middle of a record, runs `action` after it and says so."""
        return False


class Writer:
    def __init__(self, settings: Settings, owner: Owner) -> None:
        self._discarded = self.errors = 0
        self.closed = False
        self._settings, self._owner = settings, owner
        self._notices = Notices()
        self._archivist: Archivist | None = None
        self._writes_through = settings.durability != "queue" or lifecycle.exit_has_begun()
        self._exited = self._ending = self._gave_up = False
        try:
            self._output = open_output(settings, self._note_rotation)
        except OSError as error:
            where = (
                f" ({error.filename})" if error.filename not in (None, str(settings.path)) else ""
            )
            message = f"cannot write the log {settings.path}: {error.strerror}{where}"
            raise UnwritableLogError(message) from error
        if isinstance(self._output, LogFile):
            self._archivist = Archivist(self._output.path, settings)
        self._reset()

    @property
    def written(self) -> int:
        return self.backlog.lines_released - self._discarded

    @property
    def lost(self) -> int:
        return self._discarded + (self.backlog.count if self.closed else 0)

    def start(self) -> None:
        lifecycle.join(self, sigterm=self._settings.handle_sigterm)
        self._wake()

    def attend(self) -> None:
        """What a producer owes after queueing, once it holds no lock."""
        backlog = self.backlog
        if backlog.unwatched:
            self._wake()
        if backlog.accepted < backlog.calm_until or threading.current_thread() is self._thread:
            return
        if self._writes_through and not (self._gave_up or self.closed or self.flush()):
            self._gave_up = True
            self._notices.sparingly("stall", f"carrying on although {self._what_is_left()}")
        if self._settings.overflow == "block":
            while backlog.size > backlog.limit and not (self.closed or self._ending):
                self._wait_until(backlog.accepted - backlog.limit, _TICK)
        elif backlog.size > backlog.limit // 2 and self._is_keeping_up():
            self._bell.put(None)
            time.sleep(min(backlog.size / max(backlog.count, 1) / _PACE, _LONGEST_PAUSE))

    def flush(self, timeout: float | None = None) -> bool:
        timeout = self._settings.flush_timeout if timeout is None else timeout
        return self._wait_until(self.backlog.accepted, timeout)

    def close(self, timeout: float | None = None) -> bool:
        if self.closed:
            return not self.backlog.size
        drained = self._drain(timeout)
        self.closed = True
        self.backlog.never_calm()
        self.leave_process()
        self._bell.put(None)
        if not self._thread:
            self._output.close()
        elif drained and self._thread is not threading.current_thread():
            self._thread.join(_TICK)
        return drained

    def leave_process(self) -> None:
        if self.closed:
            lifecycle.leave(self)

    def stop_blocking(self) -> None:
        """The end is near, and has a bounded wait of its own."""
        self._ending = self._gave_up = True

    def at_exit(self) -> None:
        """It can come twice, and a SIGTERM can come in the middle of it."""
        if not self._exited:
            self.stop_blocking()
            self._owner.at_exit()
            self._drain(None)
            self._write_through()  # threads and exit hooks can still log
            self._exited = True
        elif not self._gave_up:
            self._drain(None)

    def write_from_now_on(self) -> None:
        self._write_through()
        self._owner.tick()
        self._drain(None)

    def after_fork(self) -> None:
        self._discarded = self.errors = 0
        self._output.after_fork()
        if self._archivist:
            self._archivist.after_fork()
        self._reset()
        self._owner.after_fork()

    def postpones(self, action: Callable[[], None]) -> bool:
        return self._owner.postpones(action)

    def _reset(self) -> None:
        self.backlog = Backlog(self._settings.max_queue_bytes)
        self._bell: queue.SimpleQueue[None] = queue.SimpleQueue()  # safe to ring from a signal
        self._thread: threading.Thread | None = None
        self._starting = threading.Lock()
        self._writing = threading.Lock()
        self._batch_began = time.monotonic()
        self._failure: str | None = None
        self._gave_up = False
        if self._writes_through:
            self._write_through()

    def _write_through(self) -> None:
        self._writes_through = True
        self.backlog.never_calm()

    def _watch_for_server_exit(self) -> None:
        if not self._writes_through and lifecycle.server_is_stopping():
            self._write_through()

    def _wake(self) -> None:
        self.backlog.unwatched = False
        self._watch_for_server_exit()
        if self._starting.acquire(blocking=False):
            lifecycle.watch_this_process()
            self._thread = threading.Thread(target=self._run, name="sselog-writer", daemon=True)
            try:
                self._thread.start()
            except RuntimeError:  # no thread can start, as during exit: callers write
                self._thread = None
                self._write_through()
        self._bell.put(None)

    def _is_keeping_up(self) -> bool:
        return not self._failure and time.monotonic() - self._batch_began < _STALLED_AFTER

    def _wait_until(self, released: int, timeout: float) -> bool:
        backlog, deadline = self.backlog, time.monotonic() + timeout
        while backlog.released < released:
            if self.closed or threading.current_thread() is self._thread:
                return False
            self._wake()
            left = deadline - time.monotonic()
            if self._thread and not sys.is_finalizing():
                backlog.wait_for_progress(released, min(left, _TICK))
            elif not self._write_batch(lock_timeout=max(left, 0)):
                time.sleep(_GATHER)
            if time.monotonic() >= deadline:
                break
        return backlog.released >= released

    def _drain(self, timeout: float | None) -> bool:
        timeout = self._settings.flush_timeout if timeout is None else timeout
        deadline = time.monotonic() + timeout
        if not self.flush(timeout):
            self._gave_up = True
            say(f"gave up after {timeout:g} s: {self._what_is_left()}")
            return False
        self._gave_up = False
        self._owner.after_last_write()
        if self._archivist:
            self._archivist.wait(deadline)
        return True

    def _what_is_left(self) -> str:
        cause = self._failure or "the disk is stalled, or another process holds the file's lock"
        return (
            f"{self.backlog.count} records ({self.backlog.size} bytes) were not written "
            f"to {self._settings.path}: {cause}"
        )

    def _run(self) -> None:
        backlog, bell = self.backlog, self._bell
        while not self.closed:
            before = backlog.released
            healthy = self._write_batch()
            self._between_batches()
            if not healthy:
                time.sleep(_RETRY)
            elif backlog.released - before >= _LARGE_BATCH:
                continue  # waiting for the GIL is pause enough
            elif not self._rang(bell, _GATHER) and not backlog.size:
                backlog.unwatched = True
                # A producer may just have missed the flag.
                if not backlog.size and not self._rang(bell, _TICK):
                    backlog.shrink()
                backlog.unwatched = False
        self._output.close()
        self._owner.after_last_write()

    @staticmethod
    def _rang(bell: "queue.SimpleQueue[None]", timeout: float) -> bool:
        try:
            bell.get(timeout=timeout)
        except queue.Empty:
            return False
        while not bell.empty():
            bell.get()
        return True

    def _between_batches(self) -> None:
        try:
            self._watch_for_server_exit()
            self._owner.tick()
            if self._archivist:
                self._archivist.poll()
        except Exception as error:
            self.errors += 1
            self._notices.sparingly("tick", f"housekeeping failed: {error!r}")

    def _write_batch(self, lock_timeout: float | None = None) -> bool:
        """Writes one batch. False if that failed, and should be tried again."""
        if not self._writing.acquire(blocking=False):
            return False
        try:
            batch = self.backlog.batch()
            while batch:
                self._batch_began = time.monotonic()
                batch = batch[self._write_some(batch, lock_timeout) :]
                self._failure, self._gave_up = None, False
            self._batch_began = time.monotonic()
        except (OSError, MemoryError) as error:
            self._note_failure(error)
            return False
        finally:
            self._writing.release()
        return True

    def _write_some(self, batch: memoryview, lock_timeout: float | None) -> int:
        size = self._output.append(batch, lock_timeout)
        try:
            if size and isinstance(self._output, LogFile):
                self._output.sync()
        finally:  # written once, even if the sync failed
            self.backlog.release(batch[:size])
            self.backlog.announce_progress()
        return size

    def _note_failure(self, error: Exception) -> None:
        self.errors += self._failure is None
        self._failure = str(error) or type(error).__name__
        remedy = "Records stay queued, and writing is retried."
        if isinstance(error, BrokenPipeError):  # the reader has gone for good
            self._discarded += self.backlog.release(self.backlog.batch())
            self.backlog.announce_progress()
            remedy = "Records are being dropped."
        self._notices.sparingly("write", f"cannot write {self._settings.path}: {error}. {remedy}")

    def _note_rotation(self) -> None:
        if self._archivist:
            self._archivist.note_rotation()
            self._archivist.poll()
