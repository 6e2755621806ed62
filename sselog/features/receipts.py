"""Writes delivery receipts: `emitted` for a tagged text, `observed` once its marker is seen."""

import os
from collections import OrderedDict
from collections.abc import Iterable
from functools import partial
from importlib import import_module
from typing import Any

from sselog import format
from sselog.protocol import markers
from sselog.protocol.http import RawRequest
from sselog.recording.observer import Observer
from sselog.recording.pipeline import Pipeline
from sselog.sink.inbox import ESSENTIAL
from sselog.sink.threads import Worker

TIME_LIMIT = 1.9
_IDS_REMEMBERED = 10_000


class Receipts(Observer):
    """Searches run on a thread of their own, so that a stalled disk cannot outlast the limit."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._prefix = pipeline, pipeline.settings.receipt_prefix
        self._observed: OrderedDict[str, None] = OrderedDict()  # a chat resends its history
        if pipeline.settings.transcript:
            _reader()  # here, since a fork could cut another thread's import short
        self.after_fork()

    def tag(self, sid: str, context: str, cap_bytes: int | None) -> str:
        receipt_id = markers.new_id()
        text, length, marked = markers.tagged(context, self._prefix, receipt_id, cap_bytes)
        facts = {
            "prefix": self._prefix,
            "length": length,
            "cut": length < markers.size_of(context),
            "marked": marked,
        }
        self._queue(sid, receipt_id, "emitted", facts)
        return text

    def observe(self, transcript: str | os.PathLike[str]) -> list[str]:
        found: list[str] = []
        (search := Worker()).submit(partial(self._search, transcript, found))
        search.wait(TIME_LIMIT, cooperative=True)
        return found[:]

    def request(self, sid: str, request: RawRequest, *, answered: bool) -> None:
        for receipt_id in self._fresh(markers.ids_in(request.content or b"") if answered else ()):
            self._write(sid, receipt_id, "observed", {"via": "request"})

    def turn_ended(self) -> None:
        if (transcript := self._pipeline.settings.transcript) and self._searches.jobs < 2:
            self._searches.submit(partial(self._search, transcript, []), optional=True)

    def finish(self, reason: str) -> None:
        if transcript := self._pipeline.settings.transcript:
            self._searches.submit(partial(self._search, transcript, []))
            self._searches.wait(TIME_LIMIT)

    def after_fork(self) -> None:
        self._searches = Worker()

    def _search(self, transcript: str | os.PathLike[str], found: list[str]) -> None:
        pipeline = self._pipeline
        try:
            ids = _reader().ids_in_transcript(os.path.expanduser(transcript))
            if (ids := ids.difference([*self._observed])) and pipeline.writer.flush(TIME_LIMIT / 2):
                sids = dict(_reader().unobserved(pipeline.settings.path, ids))
                for receipt_id in self._fresh(sids):
                    self._queue(sids[receipt_id], receipt_id, "observed", {"via": "transcript"})
                    found.append(receipt_id)
                pipeline.writer.flush(TIME_LIMIT / 4)  # so that no other process observes them too
        except Exception as error:
            pipeline.notices.sparingly("receipts", f"receipts stay emitted: {error}")

    def _fresh(self, ids: Iterable[str]) -> list[str]:
        fresh = [each for each in dict.fromkeys(ids) if each not in self._observed]
        self._observed.update(dict.fromkeys(fresh))
        while len(self._observed) > _IDS_REMEMBERED:
            self._observed.popitem(last=False)
        return fresh

    def _queue(self, sid: str, *receipt: Any) -> None:
        self._pipeline.inbox.put(ESSENTIAL, 0, self._write, sid, *receipt)

    def _write(self, sid: str, receipt_id: str, level: str, facts: dict[str, Any]) -> None:
        """In the drain. The id stands apart from its prefix, so that the log holds no marker."""
        sequencer, payload = self._pipeline.sequencer, {"id": receipt_id, "level": level, **facts}
        sequencer.write_own(format.RECEIPT, payload, sequencer.place(sid), essential=False)


def _reader() -> Any:
    """Other processes' receipts are known only to the log."""
    return import_module("sselog.read.receipts")
