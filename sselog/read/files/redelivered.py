"""Leaves out the records that a log shipper has delivered twice."""

from collections.abc import Iterable, Iterator

from sselog.read.record import Record

_TURNS_REMEMBERED = 4000


def without_repeats(records: Iterable[Record]) -> Iterator[Record]:
    """Yield each record once. Two of a turn with the same number, time and data are one."""
    turns: dict[object, set[int]] = {}
    for record in records:
        if record.data_count is not None:
            turn = (record.flow_id, record.run, record.pid)
            seen = turns.get(turn)
            if seen is None:
                seen = turns[turn] = set()
                if len(turns) > _TURNS_REMEMBERED:
                    turns = dict(list(turns.items())[_TURNS_REMEMBERED // 2 :])
            digest = hash((record.data_count, record.t, record.line))
            if digest in seen:
                continue
            seen.add(digest)
        yield record
