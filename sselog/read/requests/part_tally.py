"""Tells which parts of requests some records name, but do not hold."""

from sselog import format as fmt
from sselog.protocol.request_parts import ids_in, parts_in, root_of
from sselog.read.record import Record


class PartTally:
    """Keeps track of which parts of requests are stored. Feed it records in order."""

    def __init__(self) -> None:
        self.stored: set[str] = set()

    def lacked_by(self, record: Record) -> set[str]:
        """Return the ids that this record names, and that none so far has defined."""
        if record.event not in (fmt.STREAM_START, fmt.REQUEST_PARTS):
            return set()
        parts = parts_in(record.event, record.payload)
        self.stored |= parts.keys()
        named = {name for form in parts.values() for name in ids_in(form)}
        if root := root_of(record.payload):
            named.add(root)
        return named - self.stored
