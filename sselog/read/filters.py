"""The filters that every reader takes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

from sselog.errors import SettingError
from sselog.read.times import Moment, parse_moment
from sselog.read.turn_filter import Tags, TurnFilter


class FilterKeywords(TypedDict, total=False):
    """The filters as a caller gives them."""

    sid: str | None
    hash: str | None
    event: str | Sequence[str] | None
    since: Moment | None
    until: Moment | None
    pid: int | None
    cwd: str | os.PathLike[str] | None
    grep: str | None
    tag: Tags | None
    outcome: str | Sequence[str] | None
    model: str | Sequence[str] | None
    failed: str | Sequence[str] | None
    score: str | float | None


@dataclass(frozen=True)
class Filters:
    """Checked filters. They compare ids exactly: `membership.prepare` completes shortened ones."""

    sid: str | None = None
    hash: str | None = None
    events: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    pid: int | None = None
    cwd: str | None = None
    grep: str | None = None
    turn: TurnFilter | None = None

    @classmethod
    def of(cls, given: FilterKeywords) -> "Filters":
        for name, value in given.items():
            if name not in FilterKeywords.__annotations__:
                known = ", ".join(FilterKeywords.__annotations__)
                raise SettingError(f"unknown filter {name}; there are {known}")
            if value == "":
                raise SettingError(f"bad {name}: it is empty")
        sid, event, cwd = given.get("sid"), given.get("event"), given.get("cwd")
        since, until = given.get("since"), given.get("until")
        digest, pid = _checked_hash(given.get("hash")), _checked_pid(given.get("pid"))
        return cls(
            sid=None if sid is None else str(sid),
            hash=digest,
            events=(event,) if isinstance(event, str) else tuple(event or ()),
            since=None if since is None else parse_moment(since, "since"),
            until=None if until is None else parse_moment(until, "until", end_of_day=True),
            pid=pid,
            cwd=None if cwd is None else _folder(str(cwd)),
            grep=given.get("grep"),
            turn=TurnFilter.of(*map(given.get, ("tag", "outcome", "model", "failed", "score"))),
        )

    def admits_time(self, time: datetime) -> bool:
        return not ((self.since and time < self.since) or (self.until and time >= self.until))

    def admits_origin(self, sid: str, pid: int | None, cwd: str | None) -> bool:
        if self.sid not in (None, sid) or self.pid not in (None, pid):
            return False
        if self.cwd is None:
            return True
        return cwd is not None and _as_folder(cwd).startswith(self.cwd)


def _checked_hash(given: object) -> str | None:
    if given is None:
        return None
    digits = str(given).strip()
    if not re.fullmatch(r"[0-9a-fA-F]{1,64}", digits):
        raise SettingError(f"bad hash: expected up to 64 hexadecimal digits, got {given!r}")
    return digits.lower()


def _checked_pid(given: object) -> int | None:
    if given is None:
        return None
    if not str(given).isdecimal():
        raise SettingError(f"bad pid: expected a whole number, got {given!r}")
    return int(str(given))


def _folder(given: str) -> str:
    """Make a folder's path absolute. One from another system is taken as it is."""
    if not re.match(r"[A-Za-z]:|[\\/]", given):
        given = os.path.abspath(os.path.expanduser(given))
    return _as_folder(given)


def _as_folder(path: str) -> str:
    return path.replace("\\", "/").rstrip("/") + "/"
