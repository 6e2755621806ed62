"""Stands in for the network under the HTTP clients of this process."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, Literal, Self

from sselog.errors import DivergenceError, SettingError
from sselog.notices import say
from sselog.read.files.discover import Paths
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.ids import resolve
from sselog.replaying import (
    active,
    under_aiohttp,
    under_botocore,
    under_httpx,
    under_requests,
    under_stdlib,
    under_urllib3,
)
from sselog.replaying.differences import Pattern
from sselog.replaying.library import Library
from sselog.replaying.new_log import NewLog
from sselog.taps.patch import Patches
from sselog.units import counted

_STAND_INS: dict[str, Any] = {
    "httpx2": under_httpx,
    "httpx": under_httpx,
    "aiohttp": under_aiohttp,
    "requests": under_requests,
    "botocore.httpsession": under_botocore,
    "urllib3": under_urllib3,
    "http.client": under_stdlib,
}


def replay(
    log: Paths,
    *,
    sid: str | None = None,
    hash: str | None = None,
    speed: float | None = None,
    allow: Collection[str] = (),
    ignore: Pattern | Iterable[Pattern] = (),
    on_miss: Literal["raise", "live"] = "raise",
    record_to: str | os.PathLike[str] | None = None,
) -> "Replay":
    """Return a context manager in which the SDKs get their answers from `log`.

    `sid` picks one session and `hash` one turn. `speed=1` keeps the recorded pace. `ignore` lists
    regular expressions: text that matches one may differ, and so may a field of that name.

    A request with no recording raises `DivergenceError`. With `on_miss="live"`, a call to a model
    goes to its provider instead, and the whole run is written to the new log `record_to`, or to a
    temporary file. Other requests reach only the hosts in `allow`, as "name" or "name:port".
    """
    if on_miss not in ("raise", "live"):
        raise SettingError(f'bad on_miss: expected "raise" or "live", got {on_miss!r}')
    goes_live = on_miss == "live"
    if record_to is not None and not goes_live:
        raise SettingError('record_to needs on_miss="live"')
    with Logs(log) as logs:
        filters = resolve(logs, Filters.of({"sid": sid, "hash": hash}))
        library = Library(logs, filters, speed, ignore, goes_live=goes_live)
    return Replay(library, allow, NewLog(record_to) if goes_live else None)


class Replay:
    """While it is entered, HTTP clients are answered from its recordings."""

    def __init__(
        self, library: Library, allow: Collection[str], new_log: NewLog | None = None
    ) -> None:
        self._library, self._new_log = library, new_log
        hosts = [allow] if isinstance(allow, str) else allow
        self._entered = active.Entered(library, {host.lower() for host in hosts})
        self._patches: list[Patches] = []

    @property
    def unused(self) -> list[str]:
        """The names of the recordings that no request has asked for."""
        return self._library.unused

    @property
    def divergences(self) -> list[DivergenceError]:
        """Every divergence so far, even those that the program caught."""
        return self._library.divergences[:]

    @property
    def live_calls(self) -> list[str]:
        """For each request that went to its provider, why it was not replayed."""
        return self._library.live_calls[:]

    @property
    def recorded_to(self) -> Path | None:
        """The new log of `on_miss="live"`, once the block has been left."""
        return self._new_log.path if self._new_log else None

    def __enter__(self) -> Self:
        if self._new_log:
            self._new_log.start()
        active.entered.append(self._entered)
        self._patches.append(
            Patches(
                lambda library: _STAND_INS[library.__name__].targets(library),
                lambda fault: say(f"{fault}; its calls are not replayed"),
            )
        )
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        active.entered.remove(self._entered)
        self._patches.pop().release()
        if self._new_log:
            self._finish(self._new_log, error)

    def _finish(self, new_log: NewLog, error: BaseException | None) -> None:
        """Publish the new log. If the block failed, paid calls are kept, but under another name."""
        new_log.stop()
        if new_log.target and error is None:
            new_log.publish()
        elif not self.live_calls:
            new_log.discard()
            return
        if self.live_calls:
            calls = counted(len(self.live_calls), "call")
            say(f"{calls} went live. The run is recorded in {new_log.path}")
        for problem in new_log.problems():
            say(problem)
