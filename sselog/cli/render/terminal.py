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
from typing import TYPE_CHECKING, Any, cast

import orjson

if TYPE_CHECKING:  # output to a pipe needs neither, and they take a while to load
    from rich.progress import Progress
    from rich.style import Style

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
        """`style` is Rich's, such as "bold red". The text must be safe, and is never markup."""
        if not (self._colours and style and text):
            return text
        return _style(style).render(text)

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
        self._bar: Progress | None = None

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() < self._next:
            return
        sys.stdout.flush()
        self._bar = self._bar or _started_bar()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total, refresh=True)
        self._next = time.monotonic() + _PROGRESS_EVERY

    def clear(self) -> None:
        self._next = time.monotonic() + _PROGRESS_AFTER  # output shows progress enough
        if self._bar:
            self._bar.stop()
            self._bar = None


def _started_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress

    bar = Progress(
        "reading",
        BarColumn(),
        DownloadColumn(binary_units=True),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=None)
    bar.start()
    bar.console.show_cursor()  # or it stays hidden if the process is killed
    return bar


def _in_ascii(error: UnicodeError) -> tuple[str, int]:
    """For an output encoding that lacks a character."""
    missing = cast(UnicodeEncodeError, error)
    text = missing.object[missing.start : missing.end].translate(_ASCII_MARKS)
    return text.encode("ascii", "backslashreplace").decode(), missing.end


codecs.register_error("sselog.ascii", _in_ascii)
PROGRESS = _Progress()


@cache
def _style(names: str) -> "Style":
    from rich.style import Style

    return Style.parse(names)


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
