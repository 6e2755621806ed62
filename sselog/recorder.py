"""The Recorder: a structlog processor, and the way in to everything that records."""

import asyncio
import os
import threading
from collections.abc import AsyncIterable, Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from time import time
from typing import Any, Self, overload

from orjson import dumps
from structlog import DropEvent
from structlog.typing import EventDict, Processor

from sselog import format
from sselog.errors import AlreadyInstalledError
from sselog.events.values import MAX_DEPTH, OPTIONS, is_shallow
from sselog.processors.selection import LOUD_LEVELS, as_id, public_name
from sselog.recording import chain
from sselog.recording.core import Core
from sselog.recording.iterators import Item, RecordedAsyncIterator, RecordedIterator, record_items
from sselog.recording.lane import Lane
from sselog.recording.session import Session
from sselog.recording.stream import Stream
from sselog.recording.tap import Tap
from sselog.settings import Settings

_NAMES_CACHED = 1024
_MEANINGFUL = (format.USER_MESSAGE, format.TURN_COMPLETED, format.TURN_ABORTED, format.SHUTDOWN)
_NOT_PLAIN = frozenset({"sse", "turn_id", "exc_info", "_record"})
_NEEDS_THOUGHT = _NOT_PLAIN | {"level"}
_FORMATTER_KEYS = frozenset({"_record", "_from_structlog"})


@dataclass(frozen=True)
class Stats:
    written: int  # records in the file
    dropped: int  # records lost
    queued_bytes: int
    sessions: int
    errors: int  # failed writes, and faults while recording


class Recorder:
    """Records SSE events to one JSONL file. `settings` are the fields of `Settings`.

    Raises if a setting is bad or the path cannot be written, and never after that.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, **settings: Any) -> None:
        self._core = Core({"path": path, **settings})
        self._ledger = self._core.ledger
        self._sid_key, self._bound_sid = self.settings.sid_key, self._core.reader.sid_var.get
        self._fits = self._core.entries.surely_fits // 2
        self._short = min(self._fits, 2 * MAX_DEPTH)  # too short to be nested too deep
        self._plain_names = self._core.plain_names
        self._needs_thought = _NEEDS_THOUGHT
        self._timestamps: frozenset[str] | None = None
        self._joined: list[Processor] | None = None
        self._core.check_setup = self._check_setup

    def __repr__(self) -> str:
        return f"<sselog.Recorder {str(self.settings.path)!r}>"

    @property
    def settings(self) -> Settings:
        return self._core.settings

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        # The short way, for a plain `info` call whose name has been recorded before.
        try:
            name = event_dict["event"]
            plain = (
                name in self._plain_names
                and method == "info"
                and (self._needs_thought.isdisjoint(event_dict) or self._strip(event_dict))
            )
        except Exception:  # no name, or one that cannot be hashed
            plain = False
        if not plain:
            return self._process(method, event_dict)
        del event_dict["event"]
        sid = event_dict.pop(self._sid_key, None)
        if sid is None and (sid := self._bound_sid()) is Ellipsis:
            sid = self._core.unnamed_sid()
        try:
            session = self._ledger.sessions.live[sid]
            lane: Lane = session.current.lanes.get(name) or Lane(self._ledger, session, name)
            # The slice also frees the large buffer that orjson returns.
            keys = dumps(event_dict, None, OPTIONS)[1:]
            if len(keys) > self._short and not (
                len(keys) < self._fits and is_shallow(event_dict, keys)
            ):
                raise ValueError
            if time() < lane.until and self._ledger.gate.burst_owner is lane:
                lane.pending.append(keys)
            else:
                self._ledger.run(lane.write, keys)
        except Exception:  # a new session, or a value that needs more care
            self._core.record(method, {**event_dict, "event": name, self._sid_key: sid})
        raise DropEvent

    def session(
        self,
        sid: object = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        identifiers: Iterable[str] = (),
    ) -> Session:
        """A session's handle. Without `sid`, a new session that ends when its block is left.

        `identifiers` are redacted from this session's records from now on.
        """
        self._check_setup()
        return Session(self._core, self, sid, cwd, identifiers)

    @overload
    def stream(self, chunks: Iterable[Item]) -> RecordedIterator[Item]: ...
    @overload
    def stream(self, chunks: AsyncIterable[Item]) -> RecordedAsyncIterator[Item]: ...
    def stream(self, chunks: Iterable[Item] | AsyncIterable[Item]) -> Any:
        """Passes raw SSE bytes or text, or parsed events, through unchanged and records them."""
        return record_items(chunks, Stream(self._core, "given", self._core.current_sid()))

    def tap(self, client: object = None) -> Tap:
        """Records the streams of one OpenAI, Anthropic, httpx2 or httpx client, or of all.

        The result undoes that: call its `undo`, or use it as a context manager.
        """
        # Taps build on the recorder, so they are found by name, and loaded only when wanted.
        tap: Tap = import_module("sselog.taps.httpx_clients").tap(self._core, client)
        return tap

    def observe(self, transcript: str | os.PathLike[str]) -> list[str]:
        """Marks as observed the receipts whose markers are in the last 4 MiB of this file.

        Returns their ids, within 2 seconds. A miss or an unreadable file changes nothing.
        """
        return self._core.receipts.observe(transcript)

    def end_session(self, sid: object) -> None:
        """Frees a session's state. Its open streams are still recorded."""
        self._core.end_session(as_id(sid))

    def stats(self) -> Stats:
        ledger, writer = self._core.ledger, self._core.writer
        ledger.gate.settle()
        return Stats(
            written=writer.written,
            dropped=self._core.dropped,
            queued_bytes=writer.backlog.size,
            sessions=len(ledger.sessions.live),
            errors=ledger.errors + writer.errors,
        )

    def flush(self, timeout: float | None = None) -> bool:
        """Waits until all that was recorded is in the file. False if the time ran out first."""
        self._check_setup()
        return self._core.flush(timeout)

    def close(self, timeout: float | None = None) -> bool:
        """Leaves the chain, undoes its taps, ends its streams and sessions, and flushes."""
        self._detach()
        return self._core.close(timeout)

    async def aflush(self, timeout: float | None = None) -> bool:
        return await _off_the_loop(self.flush, timeout)

    async def aclose(self, timeout: float | None = None) -> bool:
        self._detach()
        try:
            return await _off_the_loop(self._core.close, timeout)
        finally:
            self._core.writer.leave_process()  # only the main thread can give a signal back

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _process(self, method: str, event_dict: EventDict) -> EventDict:
        core = self._core
        if not core.reader.selects(event_dict) or core.closed:
            return event_dict
        if self._timestamps is None:
            self._timestamps = chain.timestamp_keys(self)
            self._needs_thought = _NEEDS_THOUGHT | self._timestamps
        if "_record" in event_dict:
            # ProcessorFormatter runs once per handler, and lets DropEvent escape to the caller.
            if core.is_first_sight(event_dict["_record"]):
                core.record(method, event_dict, self._timestamps | _FORMATTER_KEYS)
            return event_dict
        core.record(method, event_dict, self._timestamps)
        if method in LOUD_LEVELS or core.settings.passthrough:
            return event_dict
        if "sse" not in event_dict and not core.guard and len(self._plain_names) < _NAMES_CACHED:
            name = event_dict["event"]
            if name not in _MEANINGFUL and name == public_name(name):
                self._plain_names.add(name)
        raise DropEvent

    def _strip(self, event_dict: EventDict) -> bool:
        """Takes out what the chain adds to every call, if the call is plain but for that."""
        if not _NOT_PLAIN.isdisjoint(event_dict) or event_dict.get("level", "info") != "info":
            return False
        for key in ("level", *(self._timestamps or ())):
            event_dict.pop(key, None)
        return True

    def _check_setup(self, *, installing: bool = False) -> None:
        if self._joined is None:
            return
        notices = self._core.ledger.notices
        if not chain.contains(self):
            notices.once("chain", _PUSHED_OUT)
        # The stdlib's level is often set later, and per logger, so it is judged by results.
        elif remedy := chain.muting_level(stdlib=not installing and self._timestamps is None):
            notices.once("level", _MUTED.format(remedy=remedy))

    def _detach(self) -> None:
        global _installed
        self._check_setup()
        joined, self._joined = self._joined, None
        self._plain_names.clear()
        if joined is not None:
            chain.remove(self, joined)
            _installed = None
        for tap in list(self._core.taps):
            tap.undo()


_PUSHED_OUT = (
    "a later structlog.configure() took the recorder out of the chain, so log calls are not "
    "recorded. Call sselog.install() after it, or list the recorder among the processors."
)
_MUTED = (
    "the log level filters out info calls before the recorder sees them. To record them, "
    "{remedy}, or log through a session's handle."
)

_installed: Recorder | None = None
_installing = threading.Lock()


def install(path: str | os.PathLike[str] | None = None, **settings: Any) -> Recorder:
    """Builds a Recorder and puts it in structlog's chain, before anything renames or renders."""
    global _installed
    with _installing:
        if _installed is not None:
            raise AlreadyInstalledError(f"{_installed!r} is already installed; close it first")
        _installed = recorder = Recorder(path, **settings)
        recorder._joined = chain.insert(recorder)
    recorder._check_setup(installing=True)
    return recorder


def installed() -> Recorder | None:
    return _installed


async def _off_the_loop(wait: Callable[[float | None], bool], timeout: float | None) -> bool:
    try:
        waiting = asyncio.get_running_loop().run_in_executor(None, wait, timeout)
    except RuntimeError:  # not asyncio, or its executor has shut down
        return wait(timeout)
    return await waiting
