"""The flight recorder for LLM agents' streams.

The names in ``__all__``, ``sselog.processors`` and ``sselog.testing`` are the public API.
Each loads on first use, so a reader never pays for the writer, nor a writer for pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sselog.errors import DivergenceError
    from sselog.file_sink import AsyncFileSink
    from sselog.findings.search import why
    from sselog.handler import Handler
    from sselog.middleware import ASGIMiddleware
    from sselog.read.api import afollow, follow, read, request, turns
    from sselog.read.tables import to_arrow, to_pandas
    from sselog.recorder import Recorder, install
    from sselog.recording.session import Session
    from sselog.replaying.clients import replay
    from sselog.settings import Settings

__all__ = [
    "ASGIMiddleware",
    "AsyncFileSink",
    "DivergenceError",
    "Handler",
    "Recorder",
    "Session",
    "Settings",
    "afollow",
    "follow",
    "install",
    "read",
    "replay",
    "request",
    "to_arrow",
    "to_pandas",
    "turns",
    "why",
]

_HOMES = {
    "ASGIMiddleware": "middleware",
    "AsyncFileSink": "file_sink",
    "DivergenceError": "errors",
    "Handler": "handler",
    "Recorder": "recorder",
    "Session": "recording.session",
    "Settings": "settings",
    "afollow": "read.api",
    "follow": "read.api",
    "install": "recorder",
    "read": "read.api",
    "replay": "replaying.clients",
    "request": "read.api",
    "to_arrow": "read.tables",
    "to_pandas": "read.tables",
    "turns": "read.api",
    "why": "findings.search",
}

# The first import of the package sselog.read would hide the function of that name,
# so it happens here, where it can be undone.
import_module("sselog.read")
del globals()["read"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("processors", "testing"):
            return import_module(f"sselog.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'sselog' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"sselog.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted(__all__)
