"""A dictionary of bounded size, for readers that follow a log without end."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedDict(dict[K, V]):
    """A dictionary that forgets its older half whenever it is full."""

    def __init__(self, most: int = 100_000) -> None:
        super().__init__()
        self._most = most

    def __setitem__(self, key: K, value: V) -> None:
        if len(self) >= self._most and key not in self:
            for old in list(self)[: self._most // 2]:
                del self[old]
        super().__setitem__(key, value)
