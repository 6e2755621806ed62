"""The replays that are entered now. The innermost one answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple
from urllib.parse import urlsplit

from sselog.replaying.library import Library

_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}


class Entered(NamedTuple):
    library: Library
    allow: set[str]  # hosts as "name" or "name:port", in lower case


entered: list[Entered] = []
_is_live = ContextVar("live_for_sselog", default=False)


@contextmanager
def going_live() -> Iterator[None]:
    """Let a request through the libraries below its own, such as urllib3 below requests."""
    token = _is_live.set(True)
    try:
        yield
    finally:
        _is_live.reset(token)


def library_for(url: str) -> Library | None:
    """Return the recordings that answer for this URL, or None if it may be reached."""
    if _is_live.get():
        return None
    for library, allow in entered[-1:]:
        if allow.isdisjoint(_names_of_host(url)):
            return library
    return None


def _names_of_host(url: str) -> list[str]:
    """Return each way in which `allow` can name the host of this URL."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    if ":" in host:
        return [host, f"[{host}]", f"[{host}]:{port}"]
    return [host, f"{host}:{port}"]
