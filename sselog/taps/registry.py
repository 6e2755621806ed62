"""Which recorders tap which HTTP client."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakKeyDictionary

from sselog.recording.pipeline import Pipeline

everywhere: list[Pipeline] = []
last_resort: list[Callable[[], Pipeline]] = []  # `sselog run` yields to the program's own taps
_by_client: WeakKeyDictionary[Any, list[Pipeline]] = WeakKeyDictionary()
_by_maker: WeakKeyDictionary[Any, list[Pipeline]] = WeakKeyDictionary()


def makes_sessions(client: object) -> bool:
    """google-genai makes its sessions when it first needs them, one for each event loop."""
    return isinstance(getattr(client, "_aiohttp_sessions", None), dict)


def taps_on(client: object) -> list[Pipeline]:
    """The list to join."""
    return (_by_maker if makes_sessions(client) else _by_client).setdefault(client, [])


def pipelines_of(client: object) -> list[Pipeline]:
    own = _by_client.get(client, []) if isinstance(client, Hashable) else []
    for reference in _by_maker.keyrefs():
        if (maker := reference()) and client in _sessions_of(maker):
            own = own + _by_maker[maker]
    return own + everywhere


def _sessions_of(maker: Any) -> list[object]:
    return [
        *maker._aiohttp_sessions.values(),
        getattr(getattr(maker, "_http_options", None), "aiohttp_client", None),
        getattr(maker, "_authorized_session", None),
    ]
