"""A method of an HTTP library that stays wrapped for as long as anyone needs it."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from sselog.interrupts import reraise_interrupt
from sselog.taps import imports

Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]
Target = tuple[type, str, Wrap]  # a class, the name of its method, and what wraps that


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


class Patches:
    """Patches each HTTP library, now or when it is imported, until `release`."""

    def __init__(
        self, targets: Callable[[Any], Iterable[Target]], on_fault: Callable[[str], object]
    ) -> None:
        self._targets, self._on_fault = targets, on_fault
        self._applied: list[Patch] = []
        imports.listen(self._apply)

    def add(self, target: Target) -> None:
        self._applied.append(Patch.apply(*target))

    def release(self) -> None:
        imports.listeners.remove(self._apply)
        while self._applied:
            self._applied.pop().release()

    def _apply(self, library: Any) -> None:
        try:
            for target in self._targets(library):
                self.add(target)
        except Exception as error:  # an unknown version, or another module of that name
            reraise_interrupt(error)
            self._on_fault(f"cannot patch {library.__name__}: {error}")
