"""Writes delivery receipts: `emitted` for a tagged text, `observed` once its marker is seen."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sselog import format
from sselog.protocol import markers

if TYPE_CHECKING:
    from sselog.recording.core import Core

TIME_LIMIT = 1.9
_IDS_REMEMBERED = 10_000


class Receipts:
    def __init__(self, core: "Core") -> None:
        self._core, self._prefix = core, core.settings.receipt_prefix
        self._observed: OrderedDict[str, None] = OrderedDict()  # a chat resends its history
        self._searches: list[threading.Thread] = []

    def tag(self, sid: str, context: str, cap_bytes: int | None) -> str:
        receipt_id = markers.new_id()
        text, length, marked = markers.tagged(context, self._prefix, receipt_id, cap_bytes)
        facts = {
            "prefix": self._prefix,
            "length": length,
            "cut": length < markers.size_of(context),
            "marked": marked,
        }
        self._write(sid, receipt_id, "emitted", facts)
        return text

    def note_request(self, sid: str, content: bytes) -> None:
        self._note_observed([(each, sid) for each in markers.ids_in(content)], "request")

    def observe(self, transcript: str | os.PathLike[str]) -> list[str]:
        """On a thread of its own, so that even a stalled disk cannot outlast the limit."""
        found: list[str] = []
        if thread := self._start(transcript, found):
            thread.join(TIME_LIMIT)
        return found[:]

    def at_turn_end(self) -> None:
        self._searches = [thread for thread in self._searches if thread.is_alive()]
        if (transcript := self._core.settings.transcript) and len(self._searches) < 2:
            self._searches += filter(None, [self._start(transcript, [])])

    def finish(self) -> None:
        deadline = time.monotonic() + TIME_LIMIT
        self.at_turn_end()
        for thread in self._searches:
            thread.join(max(deadline - time.monotonic(), 0))

    def _start(
        self, transcript: str | os.PathLike[str], found: list[str]
    ) -> threading.Thread | None:
        arguments = (transcript, found)
        thread = threading.Thread(
            target=self._search, args=arguments, name="sselog-receipts", daemon=True
        )
        try:
            thread.start()
        except RuntimeError:  # no thread can start during exit
            self._search(*arguments)
            return None
        return thread

    def _search(self, transcript: str | os.PathLike[str], found: list[str]) -> None:
        core = self._core
        try:
            # Other processes' receipts are known only to the log, so this borrows a reader.
            reader: Any = import_module("sselog.read.receipts")
            ids = reader.ids_in_transcript(os.path.expanduser(transcript)) - self._observed.keys()
            if ids and core.writer.flush(TIME_LIMIT / 2):
                found += self._note_observed(
                    reader.unobserved(core.settings.path, ids), "transcript"
                )
        except Exception as error:
            core.ledger.notices.sparingly("receipts", f"receipts stay emitted: {error}")

    def _note_observed(self, receipts: Iterable[tuple[str, str]], where: str) -> list[str]:
        fresh = []
        for receipt_id, sid in receipts:
            if receipt_id not in self._observed:
                self._observed[receipt_id] = None
                self._write(sid, receipt_id, "observed", {"via": where})
                fresh.append(receipt_id)
        while len(self._observed) > _IDS_REMEMBERED:
            self._observed.popitem(last=False)
        return fresh

    def _write(self, sid: str, receipt_id: str, level: str, facts: dict[str, Any]) -> None:
        # The id stands apart from its prefix, so that the log never holds a marker to be found.
        payload = {"id": receipt_id, "level": level, **facts}
        ledger, entry = (
            self._core.ledger,
            self._core.entries.own(sid, format.RECEIPT, payload).entry,
        )
        ledger.run(ledger.write_event, sid, None, entry)
