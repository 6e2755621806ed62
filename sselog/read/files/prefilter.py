"""Picks, from a block, the lines that are worth parsing.

A prefilter may let through too much, and whoever uses one checks the parsed records. It looks at
two things: whether a line holds an id, and whether it is a delta, which is most of a log.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO

from sselog import format as fmt
from sselog.read.record import OWN_EVENTS, Record, parse_line

_MOST_NEEDLES = 8  # more searches than these take longer than looking at every line
_HELD_BYTES = 32 * 2**20

# Some writers escape punctuation, so an id is searched for by a run of these characters. JSON has
# one other spelling of them, _ESCAPED_PLAIN.
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_-]+")
_PLAIN_RUN_OF_A_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_ESCAPED_PLAIN = re.compile(rb"\\u00(?i:2[de]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5f)")
_START = b'{"event":"'
_OWN_STARTS = tuple(_START + prefix.encode() for prefix in OWN_EVENTS)
_STREAM_KEY = b',"stream":"'
_ENDINGS = (b'"}\n', b'"}\r\n')
_COMPLETE = fmt.line_of(f'{{"type":"{fmt.STREAM_END}","payload":{{"outcome":"complete"')


def id_needle(text: str) -> bytes:
    """What each line holds that has this text in a value."""
    return max(_PLAIN_RUN.findall(text), key=len, default="").encode()


def flow_needle(flow_id: str) -> bytes:
    """With the closing quote, or turn 1 would bring turns 10 to 19."""
    run = _PLAIN_RUN.match(flow_id[::-1])
    return (run[0][::-1].encode() if run else b"") + b'"'


def event_needle(glob: str) -> bytes:
    """It keeps the dots, because "turn" alone is in every line."""
    literal = re.split(r"[*?[]", glob.lstrip("*"))[0]
    return max(_PLAIN_RUN_OF_A_NAME.findall(literal), key=len, default="").encode()


class Prefilter:
    """For the lines with any of these needles, or without needles for all.

    With `deltas_of`, it leaves out the deltas of all streams but those.
    """

    def __init__(
        self, needles: Iterable[bytes] = (), deltas_of: Iterable[str] | None = None
    ) -> None:
        distinct = set(needles)
        self._needles = [] if b"" in distinct or len(distinct) > _MOST_NEEDLES else list(distinct)
        self._streams = None if deltas_of is None else {stream.encode() for stream in deltas_of}

    def lines(self, block: bytes) -> Iterable[bytes]:
        if (wanted := self._streams) is None:
            return self._found_in(block)
        found = _with_streams(self._found_in(block))
        return (line for line, stream in found if stream in wanted or not stream.isalnum())

    def _found_in(self, block: bytes) -> list[bytes]:
        if not self._needles:
            return BytesIO(block).readlines()
        escapes = [b"\\u00"] if self._hides_needles(block) else []
        return _lines_with([*self._needles, *escapes], block)

    def _hides_needles(self, block: bytes) -> bool:
        return bool(_ESCAPED_PLAIN.search(block))


class Growing(Prefilter):
    """Takes more needles during a pass. They count from the line after the last that it gave."""

    def add(self, needles: Iterable[bytes]) -> None:
        self._needles = [*self._needles, *needles]

    def lines(self, block: bytes) -> Iterator[bytes]:
        needles = self._needles
        for line in self._found_in(block):
            yield line
            if self._needles is not needles:
                yield from self.lines(block.partition(line)[2])
                return

    def _hides_needles(self, block: bytes) -> bool:
        """It trusts the Recorder's blocks: escapes take four times as long to find as a hash."""
        first, last = block[: block.find(b"\n") + 1], block[block.rfind(b"\n", 0, -1) + 1 :]
        is_trusted = _is_recorders_spelling(first) and _is_recorders_spelling(last)
        return not is_trusted and super()._hides_needles(block)


class WithoutDeltas(Prefilter):
    """Leaves out the deltas that a `sselog.stream_end` sums up, unless `keeps` their event's name.

    Whether one will come is not known yet, so they wait unparsed, and `completed` adds those that
    turn out to be needed to the parsed records.
    """

    def __init__(self, needles: Iterable[bytes], keeps: Callable[[str], object] | None) -> None:
        super().__init__(needles)
        self._keeps = keeps
        self._held: dict[bytes, list[bytes]] = {}  # by stream, oldest first
        self._bytes_since_count = 0

    def lines(self, block: bytes) -> Iterator[bytes]:
        self._bytes_since_count += len(block)
        if self._bytes_since_count > _HELD_BYTES // 4:
            yield from self._overflow()
        held, keeps = self._held, self._keeps
        for line, stream in _with_streams(self._found_in(block)):
            if keeps and _is_kept(line, keeps):
                yield line
            elif stream in held:
                held[stream].append(line)
            elif stream.isalnum():
                held[stream] = [line]
            else:
                yield line

    def completed(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            is_end = record.event == fmt.STREAM_END
            follows_deltas = is_end or not record.event.startswith(fmt.RESERVED_PREFIX)
            if follows_deltas and (held := self._held.pop((record.stream or "").encode(), None)):
                yield from () if is_end and _sums_up(record, held) else _parsed(held)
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


def _sums_up(end: Record, deltas: list[bytes]) -> bool:
    """An end does not tell when an error came, nor which turn a served stream has left."""
    if not end.line.startswith(_COMPLETE) and end.payload.get("outcome") == "error":
        return False
    return _stamp_of(deltas[0]) == _stamp_of(end.raw) != b""


def _stamp_of(line: bytes) -> bytes:
    """Its `metadata` and `flow_id`, unparsed."""
    return line.rpartition(b',"metadata":')[2].rpartition(b',"data_count":')[0]


def _is_kept(delta: bytes, keeps: Callable[[str], object]) -> bool:
    name = delta[len(_START) : delta.find(b'"', len(_START))].decode(errors="replace")
    return "\\" in name or not delta.startswith(_START) or bool(keeps(name))


def _parsed(lines: list[bytes]) -> Iterator[Record]:
    return (record for line in lines for record in parse_line(line)[0])


def _with_streams(lines: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each line with its stream's id, if it is a whole delta with no other record glued to it.

    What any other line comes with is not alphanumeric, as the ids that sselog writes are.
    """
    streams = [
        line.rpartition(_STREAM_KEY)[2].partition(b'"')[0]
        if line.rfind(b'"event"') == 1
        and line.endswith(_ENDINGS)
        and not line.startswith(_OWN_STARTS)
        else b""
        for line in lines
    ]
    return zip(lines, streams, strict=True)


def _lines_with(needles: list[bytes], block: bytes) -> list[bytes]:
    ends = {}
    for needle in needles:
        end = 0
        while (at := block.find(needle, end)) >= 0:
            end = block.find(b"\n", at) + 1 or len(block)
            ends[block.rfind(b"\n", 0, at) + 1] = end
    return [block[start : ends[start]] for start in sorted(ends)]


def _is_recorders_spelling(line: bytes) -> bool:
    has_ends = line.startswith(_START) and line.endswith(b'"}\n')
    return has_ends and line.rfind(b'","run":"') > 0 and not _ESCAPED_PLAIN.search(line)


EVERY_LINE = Prefilter()
