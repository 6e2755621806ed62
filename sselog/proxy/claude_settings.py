"""The file that Claude Code is given as `--settings`, which has to outlive the proxy.

Claude Code remembers the file's path: it prints it in the command to resume, and starts a
background session with it again, even weeks later. So the file is never deleted. It names the proxy
while that runs, and then becomes what the user would have given without sselog.

    NAME.json   what Claude Code reads
    NAME.own    the user's own settings, or a link to them, which replace NAME.json at the end
    NAME.lock   locked while the proxy runs, so that a later run can put right what a crash left
"""

import json
import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sselog.protocol.dialects.base import Json, as_object
from sselog.sink.locking import lock, open_private


class SettingsFile(NamedTuple):
    """The settings file of one run, which names the proxy until it is restored."""

    path: Path
    lock_fd: int  # The proxy's process inherits it.
    home: Path  # Claude Code's own folder

    def restore(self) -> None:
        """Put the user's own settings in the place of those that name the proxy."""
        _restore(self.path, self.home)

    def background_pids(self) -> list[int]:
        """Return the processes of the background sessions that were started with this file.

        Claude Code's service may have been running before, and tells a session of its settings
        through a socket. So nothing about such a process shows that it uses the proxy.
        """
        try:
            roster = as_object(json.loads((self.home / "daemon/roster.json").read_bytes()))
        except (OSError, ValueError):
            return []
        workers = as_object(roster.get("workers"))
        ours = [each for each in workers.values() if self.path.name in json.dumps(each)]
        pids = [as_object(each).get("pid") for each in ours]
        return [pid for pid in pids if isinstance(pid, int) and pid > 0]


def write(
    folder: Path, redirected: Json, own: Json, own_file: Path | None, home: Path
) -> SettingsFile:
    """Write the `redirected` settings. `own` are the user's, and `own_file` is where they were."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _restore_abandoned(folder, home)
    path = folder / f"{secrets.token_hex(6)}.json"
    with open_private(path.with_suffix(".lock")) as lock_file:
        lock_fd = os.dup(lock(lock_file, 0))
    _write_private(path, redirected)
    if own_file and _can_be_linked(own_file):
        # A link follows the user's later edits, and keeps no copy of a key that the file holds.
        path.with_suffix(".own").symlink_to(own_file.resolve())
    else:
        _write_private(path.with_suffix(".own"), own)
    return SettingsFile(path, lock_fd, home)


def users_own(file: Path, folder: Path) -> Path:
    """Return the user's own settings, if `file` is that of a proxy that is still running."""
    own = file.with_suffix(".own")
    return own if file.parent == folder and own.exists() else file


def _can_be_linked(file: Path) -> bool:
    """Return whether a link to the file would last. A pipe or another run's NAME.own would not."""
    return sys.platform != "win32" and file.is_file() and file.resolve().suffix != ".own"


def _write_private(path: Path, settings: Json) -> None:
    with open_private(path) as file:
        file.write(json.dumps(settings).encode())


def _restore(path: Path, home: Path) -> None:
    own = path.with_suffix(".own")
    with suppress(OSError):  # It was done before, or the user has removed the folder.
        # A copy may hold a key. Claude Code, too, keeps one only for a background session.
        if not own.is_symlink() and not _has_background_session(path, home):
            with own.open("r+b") as file:
                file.write(b"{}")
                file.truncate()
        own.replace(path)
        path.with_suffix(".lock").unlink()


def _has_background_session(path: Path, home: Path) -> bool:
    """Tell whether one, running or stopped, would be started again with this file."""
    for state in home.glob("jobs/*/state.json"):
        with suppress(OSError):
            if path.name.encode() in state.read_bytes():
                return True
    return False


def _restore_abandoned(folder: Path, home: Path) -> None:
    for own in folder.glob("*.own"):
        # The lock of a proxy that still runs cannot be had.
        with suppress(OSError), open_private(own.with_suffix(".lock")) as lock_file:
            lock(lock_file, 0)
            _restore(own.with_suffix(".json"), home)
