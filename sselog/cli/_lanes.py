"""Keeps concurrent streams apart on one screen.

Every line starts with the tag of its lane. One lane at a time writes word by word. The others
wait until they have a whole line, or for a second, so that none is cut into single words.
"""

import re
import time
import zlib
from dataclasses import dataclass, field
from datetime import datetime

from sselog.cli._figures import local_time
from sselog.cli._flow import Flow
from sselog.cli._terminal import Screen, fit, one_line, safe, width_of

_TAG_WIDTH = 8
_MARGIN = len("00:00:00 ") + _TAG_WIDTH + len(" │ ")
_COLOURS = ("cyan", "green", "yellow", "blue", "magenta")
_PATIENCE, _PATIENCE_FOR_A_WORD = 1.0, 0.2
_LAST_WORD = re.compile(r"[ \t]*\S{0,40}\r?\Z")


@dataclass(eq=False)
class Lane:
    tag: str
    style: str = ""
    waiting: list[str] = field(default_factory=list)  # text that is not on the screen yet
    since: float = 0.0
    time: datetime = datetime.min


class Lanes:
    def __init__(self, screen: Screen) -> None:
        self.room = screen.width - _MARGIN if screen.width else 200
        self._screen = screen
        self._waiting: dict[Lane, None] = {}
        self._writing: tuple[Lane, Flow] | None = None

    def add_text(self, lane: Lane, at: datetime, text: str, style: str) -> None:
        if style != lane.style:
            self._end_text(lane)
        if not lane.waiting:
            lane.since, lane.time = time.monotonic(), at
        lane.style = style
        lane.waiting.append(text)
        self._waiting[lane] = None

    def add_line(self, lane: Lane, at: datetime, text: str, style: str, *, whole: bool) -> None:
        """Something that stands alone. It is wrapped if it is to be `whole`, and else cut."""
        self._end_text(lane)
        flow = self._new_flow(lane, at)
        flow.add(safe(text).strip("\n") if whole else one_line(text, self.room), style)
        flow.end_line()

    def add_items(self, lane: Lane, at: datetime, items: list[str], style: str) -> None:
        self._end_text(lane)
        self._new_flow(lane, at).add_items([one_line(item, 1000) for item in items], style)

    def add_gap(self) -> None:
        self._stop_writing()
        self._screen.print()

    def catch_up(self) -> None:
        """Writes the text that is due."""
        for lane in list(self._waiting):
            waited, text = time.monotonic() - lane.since, "".join(lane.waiting)
            has_turn = self._writing is None or self._writing[0] is lane
            if has_turn or waited > _PATIENCE or width_of(text) >= self.room:
                # The next delta may go on with the last word.
                last = _LAST_WORD.search(text, max(0, len(text) - 48))
                is_stale = has_turn and waited > _PATIENCE_FOR_A_WORD
                cut = last.start() if last else len(text)
                self._write(lane, cut or (len(text) if is_stale or waited > _PATIENCE else 0))

    def finish(self, lane: Lane | None = None) -> None:
        """Writes all the text of one lane, or of every lane."""
        for each in [lane] if lane else list(self._waiting):
            self._end_text(each)
        if lane is None:
            self._stop_writing()

    def _end_text(self, lane: Lane) -> None:
        self._write(lane, sum(map(len, lane.waiting)))
        if self._writing and self._writing[0] is lane:
            self._stop_writing()

    def _write(self, lane: Lane, length: int) -> None:
        if not length:
            return
        text = "".join(lane.waiting)
        text, rest = text[:length], text[length:]
        lane.waiting, lane.since = [rest] if rest else [], time.monotonic()
        if not rest:
            self._waiting.pop(lane, None)
        if not (self._writing and self._writing[0] is lane):
            self._writing = (lane, self._new_flow(lane, lane.time))
            text = text.removeprefix(" ").lstrip("\n")
        self._writing[1].add(safe(text), lane.style)

    def _new_flow(self, lane: Lane, at: datetime) -> Flow:
        self._stop_writing()
        paint, tag = self._screen.paint, fit(one_line(lane.tag), _TAG_WIDTH)
        colour = _COLOURS[zlib.crc32(lane.tag.encode()) % len(_COLOURS)]
        tagged = paint(f"{tag}{' ' * (_TAG_WIDTH - width_of(tag))} │", colour) + " "
        first = f"{paint(local_time(at, '%H:%M:%S'), 'dim')} {tagged}"
        return Flow(self._screen, " " * 9 + tagged, _MARGIN, first)

    def _stop_writing(self) -> None:
        if self._writing:
            self._writing[1].end_line()
        self._writing = None
