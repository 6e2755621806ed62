"""Picks, from a block, the lines that are worth parsing.

A prefilter may let through too much, and whoever uses one checks the parsed records. It looks at
two things: whether a line holds an id, and whether it is a delta, which is most of a log.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from io import BytesIO
from operator import attrgetter

from sselog import format as fmt
from sselog.read.record import OWN_EVENTS, Record, parse_line

_MOST_NEEDLES = 8  # more searches than these take longer than looking at every line
_HELD_BYTES = 32 * 2**20

# JSON has one other spelling of these characters, which starts with _ESCAPE.
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_.:@ -]+")
_ESCAPE = b"\\u00"
_OWN_STARTS = tuple(b'{"event":"' + prefix.encode() for prefix in OWN_EVENTS)
_STREAM_KEY = b',"stream":"'
_ENDINGS = (b'"}\n', b'"}\r\n')
_origin = attrgetter("sid", "run", "turn_id", "user_msg_hash", "cwd")


class Prefilter:
    """For the records with any of these texts in a value, or without texts for all.

    With `deltas_of`, it leaves out the deltas of all streams but those.
    """

    def __init__(self, texts: Collection[str] = (), deltas_of: Iterable[str] | None = None) -> None:
        runs = {max(_PLAIN_RUN.findall(text), key=len, default="").encode() for text in texts}
        self._needles = [] if b"" in runs or len(runs) > _MOST_NEEDLES else list(runs)
        self._streams: Container[bytes | None] | None = None
        if deltas_of is not None:
            self._streams = {None, *(stream.encode() for stream in deltas_of)}

    def lines(self, block: bytes) -> Iterable[bytes]:
        lines = _lines_with(self._needles, block) if self._needles else BytesIO(block)
        if (wanted := self._streams) is None:
            return lines
        return (line for line in lines if _stream_of_delta(line) in wanted)


class WithoutDeltas(Prefilter):
    """Leaves out the deltas that a `sselog.stream_end` sums up.

    Whether one will come is not known yet, so they wait unparsed, and `completed` adds those that
    turn out to be needed to the parsed records.
    """

    def __init__(self, texts: Collection[str] = ()) -> None:
        super().__init__(texts)
        self._held: defaultdict[bytes, list[bytes]] = defaultdict(list)  # by stream, oldest first
        self._bytes_since_count = 0

    def lines(self, block: bytes) -> Iterator[bytes]:
        self._bytes_since_count += len(block)
        if self._bytes_since_count > _HELD_BYTES // 4:
            yield from self._overflow()
        held = self._held
        for line in super().lines(block):
            if stream := _stream_of_delta(line):
                held[stream].append(line)
            else:
                yield line

    def completed(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            is_end = record.event == fmt.STREAM_END
            follows_deltas = is_end or not record.event.startswith(fmt.RESERVED_PREFIX)
            if follows_deltas and (held := self._held.pop((record.stream or "").encode(), None)):
                # A served stream can move on to another turn, and each has to know of it.
                is_summed_up = is_end and all(
                    _origin(first) == _origin(record) for first in _parsed(held[:1])
                )
                yield from () if is_summed_up else _parsed(held)
            yield record
        for held in self._held.values():
            yield from _parsed(held)

    def _overflow(self) -> Iterator[bytes]:
        """The deltas of the oldest streams, which may never end, once too many wait."""
        self._bytes_since_count = 0
        room = _HELD_BYTES
        for stream in list(reversed(self._held)):
            if (room := room - sum(map(len, self._held[stream]))) < 0:
                yield from self._held.pop(stream)


def _parsed(lines: list[bytes]) -> Iterator[Record]:
    return (record for line in lines for record in parse_line(line)[0])


def _stream_of_delta(line: bytes) -> bytes | None:
    """None unless it is a whole delta as sselog writes them, with no other record glued to it."""
    if line.rfind(b'"event"') != 1 or line.startswith(_OWN_STARTS) or not line.endswith(_ENDINGS):
        return None
    _, found, rest = line.rpartition(_STREAM_KEY)
    stream = rest.partition(b'"')[0]
    return stream if found and stream.isalnum() else None


def _lines_with(needles: list[bytes], block: bytes) -> list[bytes]:
    # A writer that escapes letters does so in every record. To search all of each block for
    # that would take longer than everything else.
    if block.find(_ESCAPE, 0, block.find(b"\n")) >= 0:
        needles = [*needles, _ESCAPE]
    ends = {}
    for needle in needles:
        end = 0
        while (at := block.find(needle, end)) >= 0:
            end = block.find(b"\n", at) + 1 or len(block)
            ends[block.rfind(b"\n", 0, at) + 1] = end
    return [block[start : ends[start]] for start in sorted(ends)]


EVERY_LINE = Prefilter()
