"""Runs first in every Python that `sselog run` starts; its folder is put on PYTHONPATH.

It loads nothing until the program imports an HTTP library, so that the program's own start-up
order holds. That Python may be another environment's, without sselog, and any version.
"""

from __future__ import annotations

import _thread
import functools
import importlib.util
import os
import sys
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
# These are imported in the middle of other imports, and by many programs that never connect.
# So for them recording begins when one of these classes is first used.
_CONNECTIONS = {"http.client": "HTTPConnection", "urllib3": "HTTPConnectionPool"}


class _Recording:
    def __init__(self) -> None:
        self._recorder: Any = None
        self._has_begun = False
        self._first_connection = _thread.RLock()

    def note_import(self, library: Any) -> None:
        if library.__name__ not in _CONNECTIONS:
            self.begin()
        elif not self._has_begun and hasattr(library, _CONNECTIONS[library.__name__]):
            self._begin_with(getattr(library, _CONNECTIONS[library.__name__]))

    def _begin_with(self, kind: Any) -> None:
        original = kind.__init__

        @functools.wraps(original)
        def initialise(*arguments: Any, **keywords: Any) -> None:
            with self._first_connection:  # another thread must not connect before the tap is on
                self.begin()
                if kind.__init__ is initialise:
                    kind.__init__ = original
            original(*arguments, **keywords)

        kind.__init__ = initialise

    def begin(self) -> None:
        """Start to record, when the first HTTP library is imported. The tap finds the rest."""
        if self._has_begun or "sselog.proxy.listener" in sys.modules:  # a proxy records by itself
            return
        self._has_begun = True
        version, _, folders = os.environ.get("_SSELOG_HOME", "").partition(os.pathsep)
        same_version = version == sys.implementation.cache_tag
        borrowed = [f for f in folders.split(os.pathsep) if same_version and f not in sys.path]
        sys.path += borrowed
        try:
            from sselog.recorder import Recorder
            from sselog.taps.clients import tap_unclaimed

            self._recorder = Recorder()
            tap_unclaimed(self._pipeline)
        except Exception as error:
            missing = isinstance(error, ImportError)
            remedy = f"; install sselog for {sys.executable}" if missing else ""
            print(f"sselog: not recording: {error}{remedy}", file=sys.stderr)
        finally:
            for folder in borrowed:
                sys.path.remove(folder)

    def _pipeline(self) -> Any:
        """Two recorders on one file would each know only half of a session."""
        theirs, ours = sys.modules["sselog.recorder"].installed(), self._recorder
        return (theirs if theirs and theirs.settings.path == ours.settings.path else ours)._pipeline


def _without_its_package(name: str) -> Any:
    path = os.path.join(_HERE, "..", "..", "taps", f"{name}.py")
    spec: Any = importlib.util.spec_from_file_location(f"_sselog_{name}", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize"):
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    _without_its_package("imports").listen(_Recording().note_import)
    _run_the_hidden_sitecustomize()
