"""Skips the deltas of a log without parsing them. They are most of it, and a row needs none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from sselog import format as fmt
from sselog.read.record import OWN_EVENTS, Record, parse_line

_START = b'{"event":"'
_STREAM = b',"stream":"'
_OWN_STARTS = tuple(_START + prefix.encode() for prefix in OWN_EVENTS)
_ENDINGS = (b'"}\n', b'"}\r\n')
_HELD_BYTES = 32 * 2**20
_STAMPS_REMEMBERED = 4096


def stamps_of(lines: list[bytes]) -> list[bytes]:
    """Return, for each whole delta in the recorder's own spelling, what it shares with others.

    That is its stream, its metadata and its turn. Any other line gets b"".
    """
    return [
        line[at + len(_STREAM) : line.rfind(b',"data_count":')]
        if line.rfind(b'"event"') == 1  # and not again, as after a torn line
        and line.endswith(_ENDINGS)
        and not line.startswith(_OWN_STARTS)
        and (at := line.rfind(_STREAM)) > 0
        else b""
        for line in lines
    ]


class WithoutDeltas:
    """Parses lines, but not the deltas that a `sselog.stream_end` sums up.

    Whether one will come is not known yet, so they wait unparsed.
    """

    def __init__(self) -> None:
        self.events_left_out: defaultdict[str | None, set[str]] = defaultdict(set)  # by stream
        self._held: dict[bytes, list[bytes]] = {}  # by stream, oldest first

    def records_in(self, blocks: Iterable[list[bytes]]) -> Iterator[Record]:
        held, bytes_since_count = self._held, 0
        stream_in = lru_cache(_STAMPS_REMEMBERED)(_stream_in)
        for lines in blocks:
            for line, stamp in zip(lines, stamps_of(lines), strict=True):
                stream = stream_in(stamp)
                if stream in held:
                    held[stream].append(line)
                elif stream:
                    held[stream] = [line]
                else:
                    yield from self._after_its_deltas(parse_line(line)[0])
            bytes_since_count += sum(map(len, lines))
            if bytes_since_count > _HELD_BYTES // 4:
                bytes_since_count = 0
                yield from self._overflow()
        for lines in held.values():
            yield from _parsed(lines)

    def _after_its_deltas(self, records: list[Record]) -> Iterator[Record]:
        """Yield each record after its stream's held deltas, unless it sums those up."""
        for record in records:
            is_end = record.event == fmt.STREAM_END
            if is_end or not record.event.startswith(fmt.RESERVED_PREFIX):
                deltas = self._held.pop((record.stream or "").encode(), [])
                if is_end and deltas and _sums_up(record, deltas):
                    self.events_left_out[record.stream] |= _names_of(deltas)
                else:
                    yield from _parsed(deltas)
            yield record

    def _overflow(self) -> Iterator[Record]:
        """Yield the deltas of the oldest streams, which may never end, once too many wait."""
        room = _HELD_BYTES
        for stream in list(reversed(self._held)):
            room -= sum(map(len, self._held[stream]))
            if room < 0:
                yield from _parsed(self._held.pop(stream))


def _stream_in(stamp: bytes) -> bytes:
    return stamp.partition(b'"')[0]


def _sums_up(end: Record, deltas: list[bytes]) -> bool:
    """Return whether a stream's end says all that a row needs from these deltas.

    It does not if the stream failed, since it lacks the time of the error, or if a served stream
    has moved to another turn.
    """
    has_failed = '"outcome":"complete"' not in end.line and end.payload.get("outcome") == "error"
    return not has_failed and _turn_in(deltas[0]) == _turn_in(end.raw) != b""


def _turn_in(line: bytes) -> bytes:
    return line.rpartition(b',"metadata":')[2].rpartition(b',"data_count":')[0]


def _names_of(deltas: list[bytes]) -> set[str]:
    quoted = {line[len(_START) - 1 : line.find(b',"t":')] for line in deltas}
    return {str(fmt.parse_json(name, "")) for name in quoted}


def _parsed(lines: list[bytes]) -> Iterator[Record]:
    return (record for line in lines for record in parse_line(line)[0])
