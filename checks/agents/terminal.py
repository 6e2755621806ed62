"""A program in a terminal of its own, to type into and to read from. It needs tmux."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_PATIENCE = 60  # seconds


class Terminal:
    def __init__(self, folder: Path, environment: dict[str, str]) -> None:
        self._folder, self._environment = folder, environment | {"LANG": "C.UTF-8"}

    def tmux(self, *arguments: str | Path) -> str:
        # A socket's path must be short, so it is given from the folder.
        command = ["tmux", "-S", "tmux.socket", *arguments]
        keys = {"cwd": self._folder, "env": self._environment}
        return subprocess.run(command, capture_output=True, text=True, **keys).stdout

    @property
    def screen(self) -> str:
        return self.tmux("capture-pane", "-p", "-S", "-500")

    def enter(self, text: str) -> None:
        self.settle()
        self.tmux("send-keys", "-l", text)
        self.settle()  # An Enter that comes at once is taken for a part of something pasted.
        self.press("Enter")

    def press(self, key: str) -> None:
        self.tmux("send-keys", key)

    def settle(self) -> None:
        time.sleep(1)

    def wait_for(self, text: str) -> None:
        self.wait_until(lambda: text in self.screen, repr(text))

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{what} did not come:\n{self.screen.strip()[-2000:]}")
            time.sleep(0.2)


@contextmanager
def running(
    command: list[str | Path], folder: Path, environment: dict[str, str]
) -> Iterator[Terminal]:
    terminal = Terminal(folder, environment)
    terminal.tmux("new-session", "-d", "-x", "140", "-y", "100", "-c", folder / "work", *command)
    try:
        yield terminal
    finally:
        terminal.tmux("kill-server")
