"""A recorder's note beside its log, which tells `sselog status` that it runs, and with what.

The recorder holds the note's lock for as long as it lives. So a note that can be locked is a
dead writer's, whatever has become of its pid.
"""

import glob
import os
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import orjson

from sselog.errors import SettingError
from sselog.events.sessions import current_folder, new_id
from sselog.events.values import to_json
from sselog.features.drift.config import Described, config_hash, describe
from sselog.features.drift.watched import Watched, look_at
from sselog.format import well_formed
from sselog.recording.observer import Observer
from sselog.settings import STDOUT, Resolved, Settings, default_path, users_own_file
from sselog.sink.descriptor import Descriptor
from sselog.sink.file import FD_ALIASES
from sselog.sink.locking import is_at, lock, open_private, unlock
from sselog.sink.threads import Lock


@dataclass
class Note:
    """What a status file holds."""

    host: str
    cwd: str | None
    ver: str
    config_hash: str
    settings_file: str
    file_is_required: bool
    settings: Described
    pinned: list[str]  # set by an argument or a variable, which the file cannot override
    default_path: str
    watched: dict[str, Any]
    users_file: str = os.devnull  # the settings file of the writer's own user
    pid: int = 0
    sessions: int = 0
    dropped: int = 0
    started: float = field(default_factory=time.time)


def look_at_all(paths: list[str], settings_file: str) -> dict[str, Watched]:
    """Look at each watched file but the settings file, which is judged by its settings."""
    return {well_formed(path): look_at(Path(path)) for path in paths if path != settings_file}


def _default_path_of(settings: Settings) -> str:
    """Return where this writer's log would be if its `path` setting were taken away."""
    try:
        return str(default_path())
    except SettingError:  # it has no home folder, and so no other place to write
        return str(settings.path)


class StatusFile(Observer):
    """Keeps the note. `counts` gives the live sessions and the dropped records."""

    def __init__(self, resolved: Resolved, counts: Callable[[], tuple[int, int]]) -> None:
        self.settings, self._counts = resolved.settings, counts
        described, file = describe(self.settings), str(resolved.file)
        watched = look_at_all(described["watch"], file)
        self.config_hash = config_hash(
            described, {path: each.meaning for path, each in watched.items()}
        )
        if "redact_identifiers" in resolved.pinned and described["redact_identifiers"]:
            described["redact_identifiers"] = "given"
        self._note = Note(
            host=socket.gethostname(),
            cwd=current_folder(),
            ver=self.settings.ver,
            config_hash=self.config_hash,
            settings_file=file,
            file_is_required=resolved.file_is_required,
            settings=described,
            pinned=sorted(resolved.pinned),
            default_path=_default_path_of(self.settings),
            watched=watched,
            users_file=str(users_own_file()),
        )
        self._file: Descriptor | None = None
        self.after_fork()

    def after_fork(self) -> None:
        if self._file:
            self._file.close()  # or the parent would seem alive for as long as this child is
        self._file, self._withdrawn = None, False
        self._announced: tuple[int, int] | None = None
        self._lock = Lock()
        log = Path(os.path.realpath(self.settings.path))
        self._log, self._path = log, log.with_name(f".{log.name}.{new_id('w')}.writer")

    def keep_house(self) -> None:
        with self._lock:
            try:
                counts = self._counts()
                if not self._withdrawn and (self._announced != counts or not self._is_in_place()):
                    self._write(*counts)
            except OSError:  # the log matters, and reports its own trouble; this note does not
                self._announced = None

    def after_last_write(self) -> None:
        self._withdrawn = True
        if self._lock.acquire(timeout=1):
            try:
                self._remove()
            except OSError:
                pass
            finally:
                self._lock.release()

    def _is_in_place(self) -> bool:
        return bool(self._file and self._file.is_ours() and is_at(self._path, self._file.fileno()))

    def _write(self, sessions: int, dropped: int) -> None:
        path = self.settings.path
        if path == STDOUT or str(path).startswith(FD_ALIASES) or not path.is_file():
            return
        if not (self._file and self._is_in_place()):
            self._remove()
            list(live_notes(self._log))  # clears away dead writers' notes
            self._file = open_private(self._path)
            lock(self._file, 1)
        note = replace(self._note, pid=os.getpid(), sessions=sessions, dropped=dropped)
        os.ftruncate(self._file.fileno(), 0)
        self._file.write(to_json(asdict(note)) + b"\n")
        self._announced = (sessions, dropped)

    def _remove(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()
            self._path.unlink(missing_ok=True)


def live_notes(log: Path) -> Iterator[Path]:
    for path in sorted(log.parent.glob(f".{glob.escape(log.name)}.w*.writer")):
        try:
            with Descriptor(os.open(path, os.O_RDONLY)) as file:
                unlock(lock(file, 0))
                if file.identity.st_size:  # an empty one is about to be locked
                    path.unlink()
        except TimeoutError:
            yield path
        except OSError:  # gone already, or another user's
            continue


def read_note(path: Path) -> Note | None:
    for _ in range(50):  # its writer rewrites it in place
        try:
            stored = orjson.loads(path.read_bytes())
            return Note(**{key: stored[key] for key in Note.__dataclass_fields__ if key in stored})
        except FileNotFoundError:
            break
        except (ValueError, TypeError):
            time.sleep(0.002)
    return None
