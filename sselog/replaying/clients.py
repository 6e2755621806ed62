"""Stands in for the network under the HTTP clients of this process."""

from collections.abc import Collection
from typing import Any, Self

from sselog.errors import DivergenceError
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
from sselog.replaying.library import Library
from sselog.taps.patch import Patches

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
) -> "Replay":
    """A context manager in which the SDKs get their answers from `log`, and not the network.

    `sid` picks one session and `hash` one turn. `speed=1` keeps the recorded pace. `allow` lists
    hosts, as "name" or "name:port", that are still reached. Any other request with no recording,
    a tool's included, raises `DivergenceError`.
    """
    with Logs(log) as logs:
        filters = resolve(logs, Filters.of({"sid": sid, "hash": hash}))
        return Replay(Library(logs, filters, speed), allow)


class Replay:
    """While it is entered, HTTP clients are answered from its recordings."""

    def __init__(self, library: Library, allow: Collection[str]) -> None:
        self._library = library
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

    def __enter__(self) -> Self:
        active.entered.append(self._entered)
        self._patches.append(
            Patches(
                lambda library: _STAND_INS[library.__name__].targets(library),
                lambda fault: say(f"{fault}; its calls are not replayed"),
            )
        )
        return self

    def __exit__(self, *exception: object) -> None:
        active.entered.remove(self._entered)
        self._patches.pop().release()
