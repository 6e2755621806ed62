"""Keeps concurrent streams apart on one screen.

Every line starts with the label of its track. A track that is alone writes word by word. With
others, each waits until it has a whole line, or for two seconds, so that none is cut into shreds.
"""

import re
import time
import zlib
from dataclasses import dataclass, field
from datetime import datetime

from sselog.cli.render.figures import local_time
from sselog.cli.render.flow import Flow
from sselog.cli.render.terminal import Screen, fit, one_line, safe, width_of

_USUAL_LABEL, _WIDEST_LABEL = 8, 12
_AROUND_LABEL = len("00:00:00  │ ")
# Blues and violets. Red, yellow and green tell outcomes, and many themes draw magenta as red.
_COLOURS = ("color(32)", "color(37)", "color(67)", "color(99)", "color(104)")
_PATIENCE, _PATIENCE_FOR_A_WORD = 2.0, 0.2
_LAST_WORD = re.compile(r"[ \t]*\S{0,40}\r?\Z")


@dataclass(eq=False)
class Track:
    """The lines of one stream, or of one turn's log calls."""

    label: str
    rails: str = ""  # a sub-agent's lines are set in
    style: str = ""
    waiting: list[str] = field(default_factory=list)  # text that is not on the screen yet
    since: float = 0.0
    time: datetime = datetime.min  # of its first piece
    latest: datetime = datetime.min


class Tracks:
    """Decides whose text is written when."""

    def __init__(self, screen: Screen) -> None:
        self._screen, self._margin = screen, _AROUND_LABEL + _USUAL_LABEL
        self._waiting: dict[Track, None] = {}
        self._writing: tuple[Track, Flow] | None = None

    @property
    def _room(self) -> int:
        return self._screen.width - self._margin if self._screen.width else 200

    def add_text(self, track: Track, at: datetime, text: str, style: str) -> None:
        if style != track.style:
            self._end_text(track)
        if not track.waiting:
            track.since, track.time = time.monotonic(), at
        track.style, track.latest = style, at
        track.waiting.append(text)
        self._waiting[track] = None

    def add_line(self, track: Track, at: datetime, text: str, style: str, *, whole: bool) -> None:
        """Something that stands alone. It is wrapped if it is to be `whole`, and else cut."""
        self._end_text(track)
        flow, room = self._new_flow(track, at), max(1, self._room - len(track.rails))
        flow.add(safe(text).strip("\n") if whole else one_line(text, room), style)
        flow.end_line()

    def add_items(self, track: Track, at: datetime, items: list[str], style: str) -> None:
        self._end_text(track)
        self._new_flow(track, at).add_items([one_line(item, 1000) for item in items], style)

    def add_gap(self) -> None:
        self._stop_writing()
        self._screen.print()

    def catch_up(self) -> None:
        """Writes the text that is due."""
        speaking = self._waiting.keys() | {self._writing[0]} if self._writing else self._waiting
        is_alone = len(speaking) == 1
        for track in list(self._waiting):
            if not is_alone and (length := _whole_lines("".join(track.waiting), self._room)):
                self._write(track, length)
                self._stop_writing()
            waited, text = time.monotonic() - track.since, "".join(track.waiting)
            if is_alone or waited > _PATIENCE:
                # The next delta may go on with the last word.
                last = _LAST_WORD.search(text, max(0, len(text) - 48))
                words = last.start() if last else len(text)
                self._write(track, words or len(text) * (waited > _PATIENCE_FOR_A_WORD))

    def finish(self, track: Track | None = None) -> None:
        """Writes all the text of one track, or of every track."""
        for each in [track] if track else list(self._waiting):
            self._end_text(each)
        if track is None:
            self._stop_writing()

    def _end_text(self, track: Track) -> None:
        self._write(track, sum(map(len, track.waiting)))
        if self._writing and self._writing[0] is track:
            self._stop_writing()

    def _write(self, track: Track, length: int) -> None:
        if not length:
            return
        text = "".join(track.waiting)
        text, rest = text[:length], text[length:]
        track.waiting, track.since = [rest] if rest else [], time.monotonic()
        if not rest:
            self._waiting.pop(track, None)
        if not (self._writing and self._writing[0] is track):
            self._writing = (track, self._new_flow(track, track.time))
            text = text.removeprefix(" ").lstrip("\n")
        self._writing[1].add(safe(text), track.style)
        track.time = track.latest

    def _new_flow(self, track: Track, at: datetime) -> Flow:
        self._stop_writing()
        paint, label = self._screen.paint, one_line(track.label, _WIDEST_LABEL)
        self._margin = max(self._margin, needed := _AROUND_LABEL + width_of(label))
        colour = _COLOURS[zlib.crc32(track.label.encode()) % len(_COLOURS)]
        lane = paint(f"{label}{' ' * (self._margin - needed)} │", colour) + " "
        lane += paint(track.rails, "dim")
        first = f"{paint(local_time(at, '%H:%M:%S'), 'dim')} {lane}"
        return Flow(self._screen, " " * 9 + lane, self._margin + len(track.rails), first)

    def _stop_writing(self) -> None:
        if self._writing:
            self._writing[1].end_line()
        self._writing = None


def _whole_lines(text: str, room: int) -> int:
    """How many characters at the start of the text fill whole lines."""
    end = max(0, text.rstrip("\n").rfind("\n"))
    while True:
        start = end + (text[end : end + 1] in (" ", "\n"))
        ahead = text[start : start + room + 1]
        if width_of(ahead) <= room:
            return end
        line = fit(ahead, room + 1)
        space = line.rfind(" ")
        end = start + (space if space > 0 else len(line) - 1)
