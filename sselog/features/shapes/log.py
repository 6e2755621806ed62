"""Appends each distinct request shape once, from a thread of its own."""

import os
from functools import partial
from pathlib import Path

import orjson

from sselog.errors import UnwritableLogError
from sselog.features.shapes.shape import shape_record
from sselog.format import parse_json
from sselog.large_json import read_json
from sselog.notices import Notices
from sselog.protocol.http import RawRequest
from sselog.recording.observer import Observer
from sselog.settings import Settings
from sselog.sink.locking import locked, open_private
from sselog.sink.threads import Worker

_MAX_WAITING_BYTES = 64 * 2**20


class ShapeLog(Observer):
    """The file that the setting `shape_log` names."""

    def __init__(self, path: Path, settings: Settings, notices: Notices) -> None:
        self._path, self._notices = path, notices
        self._limit, self._patience = settings.shape_log_max, settings.flush_timeout
        self._known: set[str] = set()
        self._read_to = (0, 0)  # the file's inode, and how much of it is in `_known`
        try:
            open_private(path).close()
        except OSError as error:
            raise UnwritableLogError(f"cannot write shape_log {path}: {error.strerror}") from error
        self.after_fork()

    def request(self, sid: str, request: RawRequest, *, answered: bool) -> None:
        if not (request.content and request.dialect and len(self._known) < self._limit):
            return
        if self._offered - self._done > _MAX_WAITING_BYTES:
            self._notices.sparingly("behind", f"skipping shapes: {self._path} is not keeping up")
            return
        self._offered += len(request.content)
        self._worker.submit(
            partial(self._try_to_note, request.url, request.dialect, request.content)
        )

    def flush(self, timeout: float) -> None:
        self._worker.wait(timeout, cooperative=True)

    def after_last_write(self) -> None:
        self._worker.wait(self._patience)

    def after_fork(self) -> None:
        self._worker = Worker()
        self._offered = self._done = 0

    def _try_to_note(self, url: str, dialect: str, content: bytes) -> None:
        try:
            self._note(url, dialect, content)
        except Exception as error:
            self._notices.fault(error, f"cannot write a shape to {self._path}")
        self._done += len(content)

    def _note(self, url: str, dialect: str, content: bytes) -> None:
        body = read_json(content)
        if not isinstance(body, dict):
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
                other = parse_json(line)
                if isinstance(other, dict):
                    self._known.add(str(other.get("digest")))
                offset += len(line) if line.endswith(b"\n") else 0
            self._read_to = (found.st_ino, offset)
            if record["digest"] not in self._known and len(self._known) < self._limit:
                file.write(b"\n" * (not line.endswith(b"\n")) + orjson.dumps(record) + b"\n")
                file.flush()
                self._known.add(record["digest"])
