from collections.abc import Callable
from typing import Self


class Tap:
    """Undoes a `Recorder.tap`. Streams that are open by then are recorded to their end."""

    def __init__(self, active: dict["Tap", Callable[[], None]], remove: Callable[[], None]) -> None:
        self._active = active
        active[self] = remove

    def undo(self) -> None:
        if remove := self._active.pop(self, None):
            remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()
