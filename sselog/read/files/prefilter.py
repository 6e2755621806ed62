"""Picks, from a block, the lines that are worth parsing.

A prefilter may let through too much, and whoever uses one checks the parsed records. It looks at
two things: whether a line holds an id, and whether it is a delta, which is most of a log.
"""

import re
from collections.abc import Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field
from io import BytesIO

from sselog import format as fmt
from sselog.read.record import OWN_EVENTS, Record, parse_line

_MOST_NEEDLES = 8  # more searches than these take longer than looking at every line
_MOST_HELD_BYTES = 32 * 2**20

# JSON has one other spelling of these characters, which starts with _ESCAPE.
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_.:@ -]+")
_ESCAPE = b"\\u00"
_OWN_STARTS = tuple(b'{"event":"' + prefix.encode() for prefix in OWN_EVENTS)
_STREAM_KEY = b',"stream":"'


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


@dataclass(slots=True)
class _Held:
    metadata: bytes = b""
    lines: list[bytes] = field(default_factory=list)


class WithoutDeltas(Prefilter):
    """Leaves out the deltas that a `sselog.stream_end` sums up.

    Whether one will come is not known yet, so they wait unparsed. A stream's first delta in each
    turn always passes, to show that the stream was there. Give the parsed records to `completed`.
    """

    def __init__(self, texts: Collection[str] = ()) -> None:
        super().__init__(texts)
        self._held: dict[bytes, _Held] = {}
        self._held_bytes = 0

    def lines(self, block: bytes) -> Iterator[bytes]:
        while self._held_bytes > _MOST_HELD_BYTES:
            yield from self._release(next(iter(self._held)))
        for line in super().lines(block):
            if (stream := _stream_of_delta(line)) is None:
                yield line
                continue
            if (held := self._held.get(stream)) is None:
                held = self._held[stream] = _Held()
            metadata = line[line.rfind(b',"metadata":') : line.rfind(b',"data_count":')]
            if metadata == held.metadata:
                held.lines.append(line)
                self._held_bytes += len(line)
            else:
                held.metadata = metadata
                yield line

    def completed(self, records: Iterable[Record]) -> Iterator[Record]:
        """The same records, with the deltas that turn out to be needed, each stream's in order."""
        for record in records:
            if record.stream and (stream := record.stream.encode()) in self._held:
                if record.event == fmt.STREAM_END:
                    self._release(stream)
                elif not record.event.startswith(fmt.RESERVED_PREFIX):
                    yield from _parsed(self._take(stream))
            yield record
        for stream in list(self._held):
            yield from _parsed(self._release(stream))

    def _release(self, stream: bytes) -> list[bytes]:
        lines = self._take(stream)
        del self._held[stream]
        return lines

    def _take(self, stream: bytes) -> list[bytes]:
        held = self._held[stream]
        lines, held.lines = held.lines, []
        self._held_bytes -= sum(map(len, lines))
        return lines


def _parsed(lines: list[bytes]) -> Iterator[Record]:
    return (record for line in lines for record in parse_line(line)[0])


def _stream_of_delta(line: bytes) -> bytes | None:
    """None unless it is a whole delta as sselog writes them, with no other record glued to it."""
    if (
        line.endswith((b'"}\n', b'"}\r\n'))
        and not line.startswith(_OWN_STARTS)
        and line.rfind(b'"event"') == 1
        and line.startswith(b'{"event":"')
        and (at := line.rfind(_STREAM_KEY) + len(_STREAM_KEY)) >= len(_STREAM_KEY)
        and (stream := line[at : line.find(b'"', at)]).isalnum()
    ):
        return stream
    return None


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
