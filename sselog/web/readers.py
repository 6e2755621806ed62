"""The threads that answer the live page's questions, each with its own connection to the index."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sselog.protocol.dialects.base import Json
from sselog.read.files.discover import find_logs
from sselog.read.files.scan import Logs
from sselog.read.index.database import path_for
from sselog.web.answers import rows

Question = Callable[[Logs, Json], bytes]

_OTHER_QUESTIONS_AT_ONCE = 3


class Readers:
    """A small pool of readers. One only lists the turns, so that no search holds that up."""

    def __init__(self, paths: list[Path]) -> None:
        self._lister = _Reader(paths)
        self._others = [_Reader(paths) for _ in range(_OTHER_QUESTIONS_AT_ONCE)]

    async def answer(self, question: Question, asked: Json) -> bytes:
        # An index that is not kept in a file cannot be shared.
        if question is rows or self._lister.index_path is None:
            return await self._lister.answer(question, asked)
        least_busy = min(self._others, key=lambda reader: reader.questions)
        return await least_busy.answer(question, asked)

    def let_go_of_deleted_indexes(self) -> None:
        """Close an index that `prune` has deleted. Its text stays on disk while it is open."""
        for reader in (self._lister, *self._others):
            reader.let_go_of_deleted_index()


class _Reader:
    def __init__(self, paths: list[Path]) -> None:
        self.index_path: Path | None = None
        self.questions = 0  # that it has yet to answer
        self._paths = paths
        self._thread = ThreadPoolExecutor(1, "sselog-ui")
        self._logs: Logs | None = None
        self._index_inode: int | None = None

    async def answer(self, question: Question, asked: Json) -> bytes:
        self.questions += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(self._ask, question, asked))
        finally:
            self.questions -= 1

    def let_go_of_deleted_index(self) -> None:
        if not self.questions and self._has_deleted_index():
            self._thread.submit(self._close_deleted_index)

    def _ask(self, question: Question, asked: Json) -> bytes:
        self._close_deleted_index()
        if self._logs is None:
            self._logs = Logs(self._paths, must_exist=False)
            self.index_path = path_for(self._logs)
        self._logs.logs = find_logs(self._paths, must_exist=False)  # A folder may have a new one.
        try:
            return question(self._logs, asked)
        finally:
            self._index_inode = _inode_of(self.index_path)

    def _has_deleted_index(self) -> bool:
        if self._logs is None or self.index_path is None:
            return False
        return self._index_inode is None or self._index_inode != _inode_of(self.index_path)

    def _close_deleted_index(self) -> None:
        if self._logs and self._has_deleted_index():
            self._logs.at_exit.close()
            self._logs = None


def _inode_of(path: Path | None) -> int | None:
    try:
        return os.stat(path).st_ino if path else None
    except OSError:
        return None
