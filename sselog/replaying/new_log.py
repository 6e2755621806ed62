"""Records a run, with its replayed calls and its live ones, as a log that replays by itself."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from sselog.errors import SettingError, SselogError, UnwritableLogError
from sselog.logfiles import DEFAULT_NAME
from sselog.read.files.scan import Logs
from sselog.recorder import Recorder, installed
from sselog.replaying.library import refusals_in
from sselog.settings import Settings

# Whatever the project's settings say, this log is one whole file, and has no credentials.
_SETTINGS: dict[str, Any] = {
    "envelope": "sselog",
    "calls": "all",
    "redact": "credentials",
    "overflow": "block",
    "rotate_bytes": None,
    "shape_log": "off",
    "log_calls": False,
    "handle_sigterm": False,
}
_HIDES_TEXT = (
    "cannot record a log to replay, because the settings hide text. For this run, set "
    "SSELOG_CONTENT=full and SSELOG_REDACT=credentials, with no patterns or identifiers"
)


class NewLog:
    """A log that is being recorded. It gets the name `target` only once it is whole."""

    def __init__(self, target: str | os.PathLike[str] | None) -> None:
        self.target = None if target is None else Path(target).expanduser().absolute()
        self.path: Path | None = None  # where it is, once it has stopped
        self._settings = _settings_for_recording()
        if self.target:
            refuse_if_taken(self.target)

    def start(self) -> None:
        self._draft = Path(tempfile.mkdtemp(prefix="sselog-"), DEFAULT_NAME)
        self._recorder = Recorder(self._draft, **self._settings)
        self._recorder.tap()

    def stop(self) -> None:
        self._is_written = self._recorder.close()
        self.path = self._draft

    def problems(self) -> list[str]:
        """Say what would keep it from being replayed."""
        if not self._is_written:
            return ["the recording could not be written to its end"]
        with Logs(self.path) as logs:
            return refusals_in(logs)

    def publish(self) -> None:
        assert self.target
        try:
            copy_as_new_log(self._draft, self.target)
        except SselogError as error:
            raise SselogError(f"{error}. The run is recorded in {self._draft}") from None
        self.discard()
        self.path = self.target

    def discard(self) -> None:
        shutil.rmtree(self._draft.parent, ignore_errors=True)
        self.path = None


def refuse_if_taken(new_log: Path) -> None:
    if os.path.lexists(new_log):
        raise UnwritableLogError(f"will not write {new_log}: it exists")


def copy_as_new_log(draft: Path, new_log: Path) -> None:
    """Make a private copy of the draft, which gets its name only once it is whole."""
    refuse_if_taken(new_log)
    try:
        new_log.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".sselog-", dir=new_log.parent) as folder:
            copy = Path(shutil.copyfile(draft, Path(folder, "copy")))
            copy.chmod(0o600)
            copy.rename(new_log)
    except OSError as error:
        raise UnwritableLogError(f"cannot write {new_log}: {error.strerror}") from None


def _settings_for_recording() -> dict[str, Any]:
    project = Settings.load()
    if project.hides_text:
        raise SettingError(_HIDES_TEXT)
    settings = _SETTINGS | {"requests": "full" if project.requests == "full" else "new"}
    if host := installed():  # so that its sessions and turns are those of the program
        settings |= {"sid_key": host.settings.sid_key, "ver": host.settings.ver}
        if host.settings.names_its_turn_key:
            settings["turn_key"] = host.settings.turn_key or "off"
    return settings
