"""Finds the processes that a program has left running, and that may still call the proxy."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

import psutil

from sselog.proxy.claude_settings import SettingsFile


class Leftovers:
    """No one sign finds them all, so a process counts if it has any of these three.

    - It descends from the program. Only Linux tells this of one whose parent has ended.
    - Its variables or arguments hold the proxy's address, or the settings file that names it.
    - Claude Code lists it as a background session with that settings file.
    """

    def __init__(self, address: str, settings_file: SettingsFile | None) -> None:
        signs = [re.escape(address) + r"(?!\d)"]
        if settings_file:
            signs.append(re.escape(settings_file.path.name))
        self._sign = re.compile("|".join(signs))
        self._settings_file = settings_file
        self._running: set[psutil.Process] = set()

    def add_children_of(self, launcher: int) -> None:
        """Take note of the orphans that the launcher has adopted, before it ends."""
        with suppress(psutil.Error):
            self._keep(psutil.Process(launcher).children(recursive=True))

    def any_is_running(self) -> bool:
        """Look at the known ones, and search all processes only when those have ended."""
        self._running = set(filter(_is_alive, self._running))
        if not self._running:
            self._keep(filter(self._knows_the_proxy, psutil.process_iter()))
            self._keep(self._background_sessions())
        return bool(self._running)

    def name_one(self) -> str:
        """Name one of them for the user, as in "node (pid 412)"."""
        for process in sorted(self._running, key=lambda each: each.pid):
            with suppress(psutil.Error):
                return f"{process.name()} (pid {process.pid})"
        return ""

    def _keep(self, processes: Iterable[psutil.Process]) -> None:
        self._running |= {each for each in processes if each.pid != os.getpid() and _is_alive(each)}

    def _knows_the_proxy(self, process: psutil.Process) -> bool:
        texts: list[str] = []
        with suppress(psutil.Error, OSError):  # It has ended, or hides its variables.
            texts += process.cmdline()
            texts += process.environ().values()
        return self._sign.search("\n".join(texts)) is not None

    def _background_sessions(self) -> list[psutil.Process]:
        found = []
        for pid in self._settings_file.background_pids() if self._settings_file else []:
            with suppress(psutil.Error):
                found.append(psutil.Process(pid))
        return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
