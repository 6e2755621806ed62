"""A method of an HTTP library that stays wrapped for as long as anyone needs it."""

import threading
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]
LIBRARIES = ("httpx2", "httpx")


def http_libraries() -> list[Any]:
    return [import_module(name) for name in LIBRARIES if find_spec(name)]


class Patch:
    _applied: ClassVar[dict[tuple[type, str, Wrap], "Patch"]] = {}
    _lock = threading.RLock()  # garbage collection can release a patch at any moment

    def __init__(self, owner: type, name: str, wrap: Wrap) -> None:
        self._key = (owner, name, wrap)
        self._users = 0
        self._original = getattr(owner, name)
        self._wrapper = wrap(self._original)
        setattr(owner, name, self._wrapper)

    @classmethod
    def apply(cls, owner: type, name: str, wrap: Wrap) -> "Patch":
        with cls._lock:
            if (owner, name, wrap) not in cls._applied:
                cls._applied[owner, name, wrap] = cls(owner, name, wrap)
            patch = cls._applied[owner, name, wrap]
            patch._users += 1
            return patch

    def release(self) -> None:
        owner, name, _ = self._key
        with self._lock:
            self._users -= 1
            # Under someone else's later patch ours must stay, doing nothing.
            if not self._users and getattr(owner, name) is self._wrapper:
                setattr(owner, name, self._original)
                del self._applied[self._key]
