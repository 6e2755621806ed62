"""Output that is safe and tidy on a terminal. Logged text goes through `safe` or `one_line`."""

import codecs
import io
import json
import os
import re
import select
import shutil
import sys
import time
from collections.abc import Iterable
from functools import cache
from typing import Any, cast

import orjson

_CODES = {
    "bold": "1", "dim": "2", "italic": "3", "red": "31", "green": "32", "yellow": "33",
    "blue": "34", "magenta": "35", "cyan": "36",
}  # fmt: skip
# Control characters, and those that reorder or break lines unseen.
_HIGH = "\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069"
_UNSAFE = re.compile(f"[\x00-\x08\x0b-\x1f{_HIGH}]")
_UNSAFE_IN_JSON = re.compile(f"[{_HIGH}]")
_NOT_ASCII = re.compile("[^\x00-\x7f]")
_ASCII_MARKS = str.maketrans("│·…→←✓✗×", "|-~><+xx")
_PROGRESS_AFTER, _PROGRESS_EVERY = 0.7, 0.1


def safe(text: str) -> str:
    """The text with control characters spelled out, so that a terminal does not obey them."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, most: int = 200) -> str:
    """Safe, without line breaks, and at most this many columns wide."""
    start = text[: 8 * most + 8]
    return fit(safe(" ".join(start.split())) + "…" * (len(start) < len(text)), most)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text) + sum(map(_extra_width, _NOT_ASCII.findall(text)))


def fit(text: str, most: int) -> str:
    if len(text) <= 2 * most and width_of(text) <= most:
        return text
    text = text[: max(0, most - 1)]
    while text and width_of(text) >= most:
        text = text[:-1]
    return text + "…"


class Screen:
    """Standard output. `width` is None where lines should not be fitted, as in a pipe."""

    def __init__(self) -> None:
        self._is_terminal = sys.stdout.isatty()
        wanted = self._is_terminal and os.environ.get("TERM") != "dumb"
        forced = os.environ.get("FORCE_COLOR", "0") not in ("", "0")
        self._colours = (wanted or forced) and not os.environ.get("NO_COLOR")
        has_width = self._is_terminal or os.environ.get("COLUMNS", "").isdecimal()
        self.width = max(40, shutil.get_terminal_size().columns) if has_width else None
        if isinstance(sys.stdout, io.TextIOWrapper):
            if isinstance(sys.stdout.buffer, io.RawIOBase):  # PYTHONUNBUFFERED
                encoding = sys.stdout.encoding
                sys.stdout = open(sys.stdout.fileno(), "w", encoding=encoding, closefd=False)  # noqa: SIM115
            cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="sselog.ascii")

    def paint(self, text: str, style: str) -> str:
        """`style` is names such as "bold red". The text must be safe already."""
        if not (self._colours and style and text):
            return text
        return f"\x1b[{';'.join(_CODES[name] for name in style.split())}m{text}\x1b[0m"

    def write(self, text: str) -> None:
        if self._is_terminal:
            PROGRESS.clear()
        sys.stdout.write(text)

    def print(self, line: str = "") -> None:
        self.write(line + "\n")

    def print_json(self, objects: Iterable[dict[str, Any]]) -> None:
        self.print_stored(map(_json, objects))

    def print_stored(self, lines: Iterable[bytes]) -> None:
        """Lines of JSON, always in UTF-8. A terminal gets the same values, escaped further."""
        sys.stdout.flush()
        for line in lines:
            if self._is_terminal:
                PROGRESS.clear()
                text = line.decode("utf-8", "replace").replace("\r", " ")
                line = _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()
            sys.stdout.buffer.write(line + b"\n")


def note(message: str) -> None:
    """A line for the user, on stderr."""
    PROGRESS.clear()
    sys.stdout.flush()
    print(f"sselog: {one_line(message, 1000)}", file=sys.stderr)


def reader_has_left() -> bool:
    """True once the other end of stdout is closed, which otherwise only a write would tell."""
    if not hasattr(select, "poll"):
        return False
    watcher = select.poll()
    watcher.register(sys.stdout, select.POLLERR)
    return any(events & select.POLLERR for _, events in watcher.poll(0))


class _Progress:
    """A bar on stderr, once a scan has taken long enough to need one."""

    def __init__(self) -> None:
        self._next = time.monotonic() + _PROGRESS_AFTER
        self._shown = 0

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() < self._next:
            return
        from sselog.units import format_size

        share = min(1.0, done / total)
        bar = f"reading {'#' * round(20 * share):.<20} {share:4.0%} of {format_size(total)}"
        sys.stdout.flush()
        print("\r" + bar.ljust(self._shown), end="", file=sys.stderr, flush=True)
        self._next, self._shown = time.monotonic() + _PROGRESS_EVERY, len(bar)

    def clear(self) -> None:
        self._next = time.monotonic() + _PROGRESS_AFTER  # output shows progress enough
        if self._shown:
            print(f"\r{' ' * self._shown}\r", end="", file=sys.stderr, flush=True)
            self._shown = 0


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    """For an output encoding that lacks a character."""
    missing = cast(UnicodeEncodeError, error)
    text = missing.object[missing.start : missing.end].translate(_ASCII_MARKS)
    return text.encode("ascii", "backslashreplace").decode(), missing.end


codecs.register_error("sselog.ascii", _in_ascii)
PROGRESS = _Progress()


@cache
def _extra_width(character: str) -> int:
    from rich.cells import cell_len

    return cell_len(character) - 1


def _json(value: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # nested deeper than orjson writes, which is less than it reads
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 3000))
        return json.dumps(value, separators=(",", ":")).encode()
