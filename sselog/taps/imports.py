"""Says when an HTTP library is imported, so that a program pays for none that it does not use.

`sselog run` loads this file by its path, before sselog itself and under any version of Python.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from typing import Any

LIBRARIES = (
    "httpx2", "httpx", "aiohttp", "requests", "botocore.httpsession", "urllib3", "http.client",
)  # fmt: skip

listeners: list[Callable[[Any], None]] = []


def listen(listener: Callable[[Any], None]) -> None:
    """Give the listener each library, now or on import, while it is among the `listeners`."""
    if _finder not in sys.meta_path:  # for good: removing it could derail another thread's import
        sys.meta_path.insert(0, _finder)
    listeners.append(listener)
    for name in LIBRARIES:
        if sys.modules.get(name):
            listener(importlib.import_module(name))  # waits, if another thread is still at it


class _Finder:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name not in LIBRARIES or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader)
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for listener in listeners[:]:
            listener(module)


_finder = _Finder()
