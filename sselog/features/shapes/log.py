"""Appends each distinct request shape once, from a thread of its own."""

import os
import queue
import threading
from collections.abc import Callable
from pathlib import Path

import orjson

from sselog.errors import UnwritableLogError
from sselog.features.shapes.shape import shape_record
from sselog.format import parse_json
from sselog.notices import Notices
from sselog.sink.locking import locked, open_private

_MAX_WAITING_BYTES = 64 * 2**20


class ShapeLog:
    def __init__(self, path: Path, limit: int, on_error: Callable[[], None]) -> None:
        self._path, self._limit, self._on_error = path, limit, on_error
        self._notices = Notices()
        self._known: set[str] = set()
        self._read_to = (0, 0)  # the file's inode, and how much of it is in `_known`
        try:
            os.close(open_private(path))
        except OSError as error:
            raise UnwritableLogError(f"cannot write shape_log {path}: {error.strerror}") from error
        self.after_fork()

    def after_fork(self) -> None:
        self._work: queue.SimpleQueue[tuple[str, str, bytes] | threading.Event | None]
        self._work = queue.SimpleQueue()
        self._starting = threading.Lock()
        self._offered = self._done = 0

    def offer(self, url: str, dialect: str, content: bytes) -> None:
        if len(self._known) >= self._limit:
            return
        if self._offered - self._done > _MAX_WAITING_BYTES:
            self._notices.sparingly("behind", f"skipping shapes: {self._path} is not keeping up")
            return
        self._offered += len(content)
        self._work.put((url, dialect, content))
        if self._starting.acquire(blocking=False):
            threading.Thread(target=self._run, name="sselog-shapes", daemon=True).start()

    def flush(self, timeout: float) -> None:
        if self._offered > self._done:
            self._work.put(reached := threading.Event())
            reached.wait(timeout)

    def close(self) -> None:
        self._work.put(None)

    def _run(self) -> None:
        while item := self._work.get():
            if isinstance(item, threading.Event):
                item.set()
                continue
            try:
                self._note(*item)
            except Exception as error:
                self._on_error()
                self._notices.sparingly("shape", f"cannot write a shape to {self._path}: {error!r}")
            self._done += len(item[2])

    def _note(self, url: str, dialect: str, content: bytes) -> None:
        if not isinstance(body := parse_json(content), dict):
            return
        record = shape_record(url, dialect, body)
        if record["digest"] in self._known:
            return
        with locked(self._path) as fd, open(fd, "a+b", closefd=False) as file:
            found = os.fstat(fd)
            inode, offset = self._read_to
            if inode != found.st_ino or offset > found.st_size:
                self._known, offset = set(), 0
            file.seek(offset)
            line = b"\n"
            for line in file:
                if isinstance(other := parse_json(line), dict):
                    self._known.add(str(other.get("digest")))
                offset += len(line) if line.endswith(b"\n") else 0
            self._read_to = (found.st_ino, offset)
            if record["digest"] not in self._known and len(self._known) < self._limit:
                file.write(b"\n" * (not line.endswith(b"\n")) + orjson.dumps(record) + b"\n")
                file.flush()
                self._known.add(record["digest"])
