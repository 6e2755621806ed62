"""Whether a restart would change what a live writer runs with."""

from pathlib import Path
from typing import NamedTuple

from sselog.errors import SettingError
from sselog.features.drift.config import Described, describe, in_effect
from sselog.features.drift.status_file import Note, look_at_all
from sselog.features.drift.watched import Watched
from sselog.settings import resolve


class Verdict(NamedTuple):
    state: str  # "current", "restart required" or "invalid"
    reasons: list[str]


def judge(note: Note) -> Verdict:
    try:
        now = _settings_after_restart(note)
        watched = look_at_all(now["watch"], note.settings_file)
    except SettingError as error:
        return Verdict("invalid", [str(error)])
    before = {path: Watched(*each) for path, each in note.watched.items()}
    touched = {
        path: each
        for path, each in watched.items()
        if path in before
        and each != before[path]
        and not (each.text and each.text == before[path].text)
    }
    broken = {
        path: each for path, each in touched.items() if each.problem and not before[path].problem
    }
    if problems := [f"{path}: {each.problem}" for path, each in broken.items()]:
        return Verdict("invalid", problems)
    then, now = in_effect(note.settings), in_effect(now)
    shared = sorted((then.keys() | now.keys()) & note.settings.keys() - _followers(then, now))
    changes = [f"{name} changed" for name in shared if then.get(name) != now.get(name)]
    changes += [
        f"{path} changed" for path, each in touched.items() if each.meaning != before[path].meaning
    ]
    return Verdict("restart required" if changes else "current", changes)


def _followers(then: dict[str, object], now: dict[str, object]) -> set[str]:
    """Settings that only come or go with the feature that they belong to."""
    return (then.keys() ^ now.keys()) - {"rotate_bytes"}


def _settings_after_restart(note: Note) -> Described:
    file = Path(note.settings_file)
    environ = {"SSELOG_CONFIG": str(file)} if note.file_is_required else {}
    resolved = resolve({}, environ, file.parent, Path(note.users_file))
    now = describe(resolved.settings)
    if "path" not in resolved.from_file:  # the default depends on the writer's own user
        now["path"] = note.default_path
    return now | {name: note.settings[name] for name in note.pinned}
