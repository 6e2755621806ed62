"""The folder of an export: TABLE/day=2026-03-01/NUMBER.NAME.RANDOM.parquet.

A file appears, or is replaced, by one rename of a finished and synced copy.
"""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from pathlib import Path

from sselog.read.tables.parts import Part

_OWN_FILE = re.compile(r"(?P<number>\d{6,})\.(?P<name>.+)\.[0-9a-f]{12}\.parquet")


class Destination:
    """One process at a time may use a name."""

    def __init__(self, folder: Path, name: str, *, sees_all: bool) -> None:
        self._folder, self._name, self._sees_all = folder.absolute(), name, sees_all
        # Hidden, and not *.parquet, so that no engine reads what a crash leaves.
        self._scratch = self._folder / f".{name}.tmp"
        self._scratch.unlink(missing_ok=True)

    def days(self, table: str) -> list[date]:
        found = []
        for name in _names_in(self._folder / table):
            with suppress(ValueError):
                found.append(date.fromisoformat(name.partition("day=")[2]))
        return sorted(found)

    def parts(self, table: str, days: Iterable[date | None]) -> list[Part]:
        return [
            Part(day, self._day_folder(table, day) / name)
            for day in days
            for name in _names_in(self._day_folder(table, day))
            if self._is_seen(name)
        ]

    def own_files(self, table: str) -> Iterator[Path]:
        """Those of this name, newest first."""
        for day in reversed(self.days(table)):
            yield from (p.path for p in self.parts(table, [day])[::-1] if self._is_own(p.path.name))

    def add(self, table: str, part: Part) -> None:
        folder = self._day_folder(table, part.day)
        folder.mkdir(parents=True, exist_ok=True)
        earlier = filter(None, map(_OWN_FILE.fullmatch, _names_in(folder)))
        number = 1 + max((int(each["number"]) for each in earlier), default=0)
        self.replace(folder / f"{number:06}.{self._name}.{secrets.token_hex(6)}.parquet", part.path)

    def replace(self, target: Path, source: Path) -> None:
        try:
            with open(source, "rb") as staged, open(self._scratch, "wb") as copy:
                shutil.copyfileobj(staged, copy)
                copy.flush()
                os.fsync(copy.fileno())
            os.replace(self._scratch, target)
        finally:
            self._scratch.unlink(missing_ok=True)
        with suppress(OSError):  # not every system can sync a folder
            descriptor = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _day_folder(self, table: str, day: date | None) -> Path:
        return self._folder / table / f"day={day}"

    def _is_seen(self, name: str) -> bool:
        if self._sees_all:  # also files that a cluster has compacted and named anew
            return name.endswith(".parquet") and name[0] not in "._"
        return self._is_own(name)

    def _is_own(self, name: str) -> bool:
        return bool((own := _OWN_FILE.fullmatch(name)) and own["name"] == self._name)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
