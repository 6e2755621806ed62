"""Text that flows beside a margin, wrapped at words to the terminal's width."""

import re

from sselog.cli.render.terminal import Screen, width_of

_WORDS = re.compile(r"[ \t]*[^ \t]+|[ \t]+")


class Flow:
    """One paragraph, which can be added to."""

    def __init__(self, screen: Screen, margin: str, indent: int, first: str | None = None) -> None:
        """`margin` starts each line and is `indent` columns wide, as is `first` for the first."""
        self._screen, self._margin, self._next_margin = screen, margin, first or margin
        self._room = screen.width - indent if screen.width else None
        self._column: int | None = None  # None between lines

    def add(self, text: str, style: str = "") -> None:
        """The text must be safe already."""
        for number, line in enumerate(text.split("\n")):
            if number:
                self._put("", "")
                self.end_line()
            for word in _WORDS.findall(line.expandtabs(4)) if self._room else [line]:
                self._add_word(word, style)

    def add_items(self, items: list[str], style: str) -> None:
        """A line of its own, with the first item in this style. It breaks only between items."""
        self.add(items[0], style)
        for item in items[1:]:
            fits = not self._room or (self._column or 0) + width_of(item) + 3 <= self._room
            if not fits:
                self.end_line()
            self.add(" · " * fits + item, "dim")
        self.end_line()

    def _add_word(self, word: str, style: str = "") -> None:
        """Breaks it only if it is longer than a line."""
        room = self._room
        if room and self._column and self._column + width_of(word) > room:
            self.end_line()
            word = word.lstrip(" ")
        if room is None or width_of(word) <= room:
            if word:
                self._put(word, style)
            return
        for character in word:
            if (self._column or 0) + width_of(character) > room:
                self.end_line()
            self._put(character, style)

    def end_line(self) -> None:
        if self._column is not None:
            self._screen.print()
        self._column = None

    def _put(self, text: str, style: str) -> None:
        if self._column is None:
            self._screen.write(self._next_margin)
            self._next_margin, self._column = self._margin, 0
        self._screen.write(self._screen.paint(text, style))
        self._column += width_of(text) if self._room else 1
