"""For asserting on an agent's own events in its tests."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from sselog.read.api import Record, Turn, read, turns
from sselog.read.filters import FilterKeywords
from sselog.recorder import Recorder, install

__all__ = ["Capture", "capture"]


class Capture:
    """What has been recorded so far. It stays readable after its block."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def records(self, **filters: Unpack[FilterKeywords]) -> list[Record]:
        """Return the records that pass the readers' filters, sselog's own included."""
        self.recorder.flush()
        return list(read(self.recorder.settings.path, **filters))

    def events(self) -> list[str]:
        """Return the names of the agent's and the streams' events, in order."""
        return [each.event for each in self.records() if not each.event.startswith("sselog.")]

    def turns(self, **filters: Unpack[FilterKeywords]) -> list[Turn]:
        self.recorder.flush()
        return turns(self.recorder.settings.path, **filters)


@contextmanager
def capture(**settings: Any) -> Iterator[Capture]:
    """Install a real recorder on a temporary file, and tap every HTTP client."""
    folder = Path(tempfile.mkdtemp(prefix="sselog-"))
    with install(folder / "sse_lines.jsonl", **settings) as recorder:
        captured = Capture(recorder)
        weakref.finalize(captured, shutil.rmtree, folder, ignore_errors=True)
        recorder.tap()
        yield captured
