"""Runs first in every Python that `sselog run` starts; its folder is put on PYTHONPATH.

It loads nothing until the program imports httpx2 or httpx, so that the program's own start-up
order holds. That Python may be another environment's, without sselog, and any version.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))


class _TapOnImport:
    def __init__(self) -> None:
        self._finding: set[str] = set()
        self._recorder: Any = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name not in ("httpx2", "httpx") or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_tap(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    self._tap(module)

            spec.loader.exec_module = execute_then_tap
        return spec

    def _tap(self, library: Any) -> None:
        version, _, folders = os.environ.get("_SSELOG_HOME", "").partition(os.pathsep)
        same_version = version == sys.implementation.cache_tag
        borrowed = [f for f in folders.split(os.pathsep) if same_version and f not in sys.path]
        sys.path += borrowed
        try:
            from sselog.recorder import Recorder
            from sselog.taps.httpx_clients import tap_unclaimed

            self._recorder = self._recorder or Recorder()
            tap_unclaimed(self._pipeline, library)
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


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize"):
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _TapOnImport())
    _run_the_hidden_sitecustomize()
