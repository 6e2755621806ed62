"""Masks the credentials in events: in each by itself, and in texts that go on over several."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, TypeVar

from sselog.credentials import MASK, Doubt, Masker, SplitGuard, is_secret_key, mask
from sselog.events.deltas import is_delta
from sselog.events.event import Event
from sselog.events.values import to_json
from sselog.format import parse_json
from sselog.large_json import read_json

Place = TypeVar("Place")

# Names and the other lines of a block repeat in most events.
_mask_short = lru_cache(512)(mask)
_LONGEST_REMEMBERED = 256


class Masking:
    """The rule `credentials`, or with `is_on` false, nothing at all."""

    def __init__(self, *, is_on: bool, masker: Masker | None = None) -> None:
        self.is_on, self.masker = is_on, masker or Masker()

    def apply(self, event: Event) -> None:
        if not self.is_on:
            return
        event.data = self.masker.text(event.data)
        event.name = _mask_short(event.name)
        if event.ctx:
            event.ctx = self.masker.text(event.ctx)
        if event.wire:
            is_short = len(event.wire) <= _LONGEST_REMEMBERED
            event.wire = _mask_short(event.wire) if is_short else self.masker.text(event.wire)

    def text(self, text: str) -> str:
        return self.masker.text(text) if self.is_on else text

    def value(self, value: Any, *, is_small: bool = False) -> Any:
        """Return a masked copy of parsed JSON."""
        if not self.is_on:
            return value
        try:
            return self.masker.value(value, is_small=is_small)
        except (TypeError, RecursionError):  # too deep to be stored whole in any case
            return parse_json(self.masker.text(to_json(value).decode()))

    def by_name(self, keys: Any) -> Any:
        """Mask whatever is under a secret's name. It is for keys that nobody chose to log."""
        if not (self.is_on and isinstance(keys, dict)):
            return keys
        masked = {key: self.by_name(value) for key, value in keys.items()}
        for key, value in keys.items():
            if is_secret_key(key) and value != MASK:
                self.masker.on_masked(f"value of {key}", str(value))
                masked[key] = MASK
        return masked


class SplitTexts(Generic[Place]):
    """One stream's events, or one turn's log calls. Each goes on to `write`, in order.

    An event waits here while it holds a part of what may turn out to be a credential, and later
    ones wait behind it. `on_wait` is told of each event that has joined that queue.
    """

    __slots__ = ("_guard", "_on_wait", "_queue", "_write")

    def __init__(
        self,
        masking: Masking,
        write: Callable[[Event, Place], object],
        on_wait: Callable[["SplitTexts[Place]", Event], None] = lambda texts, event: None,
    ) -> None:
        self._guard = SplitGuard(masking.masker)
        self._write, self._on_wait = write, on_wait
        self._queue: deque[tuple[Event, Place, Doubt | None]] = deque()

    @property
    def first_waiting(self) -> Event | None:
        return self._queue[0][0] if self._queue else None

    def add(self, event: Event, place: Place, parsed: Any) -> None:
        """`parsed` is its data as JSON or else as text, or None if it continues no text."""
        doubt = self._guard.read(event.name, event.data, parsed)
        if doubt is None and not self._queue:
            self._write(event, place)
            return
        self._queue.append((event, place, doubt))
        self._write_decided()
        self._on_wait(self, event)

    def release(self, *, is_complete: bool) -> None:
        """Write all that wait. Unless the texts are complete, a doubtful beginning is masked."""
        self._guard.settle(is_complete=is_complete)
        self._write_decided()

    def _write_decided(self) -> None:
        while self._queue:
            event, place, doubt = self._queue[0]
            if doubt and doubt.undecided:
                return
            self._queue.popleft()
            if doubt:
                event.data = doubt.masked(event.data)
            self._write(event, place)


def part_in(logged: Event) -> Any:
    """Return a log call's parsed data if it may be one part of a longer text, and else None."""
    data = read_json(logged.data, logged.data)
    return data if logged.verbatim or is_delta(logged.name, data) else None
