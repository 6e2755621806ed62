"""Finds the processes that a program has left running, and that may still call the proxy."""

import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from sselog.proxy.claude_settings import SettingsFile


class Leftovers:
    """The processes that may still use the proxy. Any one of three signs is enough.

    - It descends from the program, and so has its mark. Only Linux has such a mark.
    - It began after the proxy, and names it in a variable or an option.
    - Claude Code lists it as a background session with the proxy's settings file.
    """

    def __init__(self, address: str, mark: int, settings_file: SettingsFile | None) -> None:
        self._address = re.compile(re.escape(address) + r"(?!\d)")
        self._mark, self._settings_file = mark, settings_file
        self._running: list[psutil.Process] = []

    def any_is_running(self) -> bool:
        """Look at the known ones, and search all processes only when those have ended."""
        self._running = list(filter(_is_alive, self._running)) or self._search()
        return bool(self._running)

    def name_one(self) -> str:
        """Name one of them for the user, as in "node (pid 412)"."""
        for process in self._running:
            with suppress(psutil.Error):
                return f"{process.name()} (pid {process.pid})"
        return ""

    def _search(self) -> list[psutil.Process]:
        began = psutil.Process().create_time()
        sessions = self._settings_file.background_pids() if self._settings_file else []
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):  # It has ended, or is another user's.
                process = psutil.Process(pid)
                if pid == os.getpid() or not _is_alive(process):
                    continue
                is_known = pid in sessions or _has_mark(pid, self._mark)
                # An older process can only mean an earlier proxy that had the same port.
                if is_known or (process.create_time() >= began and self._names_the_proxy(process)):
                    found.append(process)
        return found

    def _names_the_proxy(self, process: psutil.Process) -> bool:
        variables, arguments = process.environ().values(), " ".join(process.cmdline())
        if self._address.search(" ".join([*variables, arguments])):
            return True
        if self._settings_file is None:
            return False
        # An editor or a pager that has the file open does not count.
        return "--settings" in arguments and self._settings_file.path.name in arguments


def _has_mark(pid: int, mark: int) -> bool:
    """Return whether a process has inherited the mark from `launch_child.new_mark`.

    Unlike `prlimit`, this file can also be read for a process under `sudo`.
    """
    try:
        return f" {mark} " in Path(f"/proc/{pid}/limits").read_text()
    except OSError:
        return False


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
