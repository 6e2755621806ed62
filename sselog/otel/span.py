"""A span as plain data, with ids that depend only on the log."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from blake3 import blake3


class HostSpan(NamedTuple):
    """A span of the recorded program's own."""

    trace_id: int
    span_id: int
    is_sampled: bool


@dataclass(eq=False)
class Span:
    """Attributes that are None are left out."""

    id: int
    name: str
    start: datetime
    end: datetime
    attributes: dict[str, Any]
    is_client: bool = False
    failure: str | None = None  # what is said of it, which may be nothing
    events: list[tuple[str, datetime, dict[str, Any]]] = field(default_factory=list)
    link: HostSpan | None = None
    children: list["Span"] = field(default_factory=list)

    def cover_children(self) -> None:
        """Widens it where its parts began earlier or ended later."""
        for child in self.children:
            child.cover_children()
            self.start, self.end = min(self.start, child.start), max(self.end, child.end)

    def walk(self, parent: int | None) -> Iterator[tuple["Span", int | None]]:
        """Yield each span with its parent's id. Children come first, as a root closes its trace."""
        for child in self.children:
            yield from child.walk(self.id)
        yield self, parent


class Trace(NamedTuple):
    """One turn."""

    id: int
    parent: int | None  # the id of the host's span
    root: Span


def stable_id(size: int, *names: object) -> int:
    """Changing this would make receivers keep a second copy of all that they were sent."""
    return int.from_bytes(blake3(ascii(names).encode()).digest(size)) or 1
