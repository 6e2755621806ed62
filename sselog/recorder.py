"""The Recorder: a structlog processor, and the way in to everything that records."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, overload

from structlog import DropEvent
from structlog.typing import EventDict

from sselog.errors import AlreadyInstalledError
from sselog.events.calls import LOUD_LEVELS
from sselog.events.event import as_id
from sselog.features.drift.status_file import StatusFile
from sselog.features.receipts import Receipts
from sselog.format import FEEDBACK
from sselog.notices import Notices
from sselog.recording.feedback import feedback_keys
from sselog.recording.iterators import Item, RecordedAsyncIterator, RecordedIterator, record_items
from sselog.recording.observer import Observer
from sselog.recording.pipeline import Pipeline
from sselog.recording.session import Session
from sselog.recording.setup_checks import SetupChecks
from sselog.recording.tap import Tap
from sselog.recording.turns.caller import Block
from sselog.settings import Settings, resolve

_FORMATTER_KEYS = ("_record", "_from_structlog")  # which `ProcessorFormatter` documents
_LONGEST_WAIT_FOR_STATS = 1.0


@dataclass(frozen=True)
class Stats:
    """What `Recorder.stats` returns."""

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
        resolved, notices = resolve({"path": path, **settings}, os.environ), Notices()
        status_file = StatusFile(resolved, lambda: (len(pipeline.live), pipeline.dropped))
        observers: list[Observer] = [status_file]
        if shape_log := resolved.settings.shape_log:
            from sselog.features.shapes.log import ShapeLog

            observers.append(ShapeLog(shape_log, resolved.settings, notices))
        if resolved.settings.log_calls:
            from sselog.features.call_log import CallLog

            observers.append(CallLog(resolved.settings, notices))
        self._pipeline = pipeline = Pipeline(resolved.settings, notices, status_file.config_hash)
        self._receipts, self._setup = Receipts(pipeline), SetupChecks(self, notices)
        status_file.keep_house()
        pipeline.start([*observers, self._receipts, self._setup])

    def __repr__(self) -> str:
        return f"<sselog.Recorder {str(self.settings.path)!r}>"

    @property
    def settings(self) -> Settings:
        return self._pipeline.settings

    def __call__(self, logger: object, method: str, event_dict: EventDict) -> EventDict:
        pipeline = self._pipeline
        try:
            selected = pipeline.calls.selects(event_dict)
        except AttributeError:  # it has been rendered already
            selected = False
        if not selected or pipeline.closed:
            if not (isinstance(event_dict, Mapping) and "event" in event_dict):
                self._setup.note_nameless_call(event_dict, pipeline.calls.prefixes)
            return event_dict
        timestamps = self._setup.timestamps
        if timestamps is None:
            timestamps = self._setup.look_at_the_chain()
        if "_record" in event_dict:
            # ProcessorFormatter runs once per handler, and lets DropEvent escape to the caller.
            if pipeline.is_first_sight(event_dict["_record"]):
                pipeline.log(method, event_dict, (*timestamps, *_FORMATTER_KEYS))
            return event_dict
        pipeline.log(method, event_dict, timestamps)
        if method in LOUD_LEVELS or pipeline.settings.passthrough:
            return event_dict
        raise DropEvent

    def session(
        self,
        sid: object = None,
        *,
        cwd: str | os.PathLike[str] | None = None,
        identifiers: Iterable[str] = (),
        tags: Mapping[str, object] | None = None,
    ) -> Session:
        """Return a session's handle. Without `sid`, it is a new one that ends with its block.

        From now on `identifiers` are redacted from its records, and its turns have `tags`.
        """
        self._setup.check()
        return Session(self._pipeline, self, self._receipts.tag, sid, cwd, identifiers, tags)

    def agent(self, name: str) -> Block:
        """Return a context manager whose model calls are a sub-agent's, in its parent's turn."""
        return Block(self._pipeline.callers.agent, name)

    def side(self, name: str) -> Block:
        """Return a context manager whose model calls are side work, and never the answer."""
        return Block(self._pipeline.callers.side, name)

    def feedback(
        self, turn: str, *, score: float | None = None, comment: str | None = None
    ) -> bool:
        """Rate the turn that `session.turn_ref` named, from any process and at any time.

        A client may have sent the arguments. So bad ones give a warning and False, and never raise.
        """
        try:
            keys = feedback_keys(turn, score, comment)
        except ValueError as error:
            self._pipeline.notices.sparingly("feedback", f"feedback was left out, because {error}")
            return False
        self._pipeline.log("info", {"event": FEEDBACK, **keys})
        return True

    @overload
    def stream(self, chunks: Iterable[Item]) -> RecordedIterator[Item]: ...
    @overload
    def stream(self, chunks: AsyncIterable[Item]) -> RecordedAsyncIterator[Item]: ...
    def stream(self, chunks: Iterable[Item] | AsyncIterable[Item]) -> Any:
        """Record raw SSE bytes or text, or parsed events, and pass them on unchanged."""
        return record_items(chunks, self._pipeline, self._pipeline.current_sid())

    def tap(self, client: object = None) -> Tap:
        """Record the model calls and streams of one SDK client or HTTP client, or of all.

        To stop, call the result's `undo`, or use it as a context manager.
        """
        from sselog.taps import clients  # loaded only when wanted

        return clients.tap(self._pipeline, client)

    def observe(self, transcript: str | os.PathLike[str]) -> list[str]:
        """Mark as observed the receipts whose markers are in the last 4 MiB of this file.

        It returns their ids, within 2 seconds. A miss or an unreadable file changes nothing.
        """
        return self._receipts.observe(transcript)

    def end_session(self, sid: object) -> None:
        """Free a session's state. Its open streams are still recorded."""
        self._pipeline.end_session(as_id(sid))

    def stats(self) -> Stats:
        """Return the counts so far, which include the calls that came before this one."""
        pipeline, writer = self._pipeline, self._pipeline.writer
        writer.catch_up(_LONGEST_WAIT_FOR_STATS)
        return Stats(
            written=writer.sink.written,
            dropped=pipeline.dropped,
            queued_bytes=writer.queued_bytes,
            sessions=len(pipeline.live),
            errors=pipeline.notices.faults,
        )

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until all that was recorded is in the file. Return False if the time ran out."""
        self._setup.check()
        return self._pipeline.flush(timeout)

    def close(self, timeout: float | None = None) -> bool:
        """Leave structlog's chain, undo the taps, end the streams and sessions, and flush."""
        self._detach()
        return self._pipeline.writer.close(timeout)

    async def aflush(self, timeout: float | None = None) -> bool:
        return await _off_the_loop(self.flush, timeout)

    async def aclose(self, timeout: float | None = None) -> bool:
        self._detach()
        try:
            return await _off_the_loop(self._pipeline.writer.close, timeout)
        finally:
            self._pipeline.writer.leave_process()  # only the main thread can give a signal back

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def _detach(self) -> None:
        global _installed
        if _installed is self:
            _installed = None
        self._setup.leave()
        for tap in list(self._pipeline.taps):
            tap.undo()


_installed: Recorder | None = None
_installed_by_cell: int | None = None
_installing = threading.Lock()


def install(path: str | os.PathLike[str] | None = None, **settings: Any) -> Recorder:
    """Build a Recorder and put it in structlog's chain, before anything renames or renders.

    A second call raises until the first recorder is closed. In a notebook, a later cell's recorder
    replaces the earlier one.
    """
    global _installed, _installed_by_cell
    with _installing:
        cell = _running_cell()
        is_a_later_cell = cell is not None and _installed_by_cell not in (None, cell)
        if _installed is not None and not is_a_later_cell:
            raise AlreadyInstalledError(f"{_installed!r} is already installed; close it first")
        recorder = Recorder(path, **settings)
        if _installed is not None:
            _installed.close()
        _installed, _installed_by_cell = recorder, cell
        recorder._setup.join()
    return recorder


def _running_cell() -> int | None:
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)
    return getattr(get_shell(), "execution_count", None)


def installed() -> Recorder | None:
    return _installed


async def _off_the_loop(wait: Callable[[float | None], bool], timeout: float | None) -> bool:
    try:
        waiting = asyncio.get_running_loop().run_in_executor(None, wait, timeout)
    except RuntimeError:  # not asyncio, or its executor has shut down
        trio = sys.modules.get("trio")
        lowlevel = getattr(trio, "lowlevel", None)
        if trio and getattr(lowlevel, "in_trio_task", bool)():
            return bool(await trio.to_thread.run_sync(wait, timeout))
        return wait(timeout)
    return await waiting
