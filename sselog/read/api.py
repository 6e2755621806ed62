"""Reading logs from Python.

Each function takes a file (which brings its rotated siblings), a folder, a glob or a list of
those, by default the log that the settings name, and the command line's filters as keywords.
Damaged lines are skipped, with a `UserWarning` that counts them.
"""

import sys
import time
import warnings
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any, Unpack

from sselog.errors import SettingError
from sselog.read.files.discover import Paths
from sselog.read.files.scan import Logs
from sselog.read.filters import FilterKeywords, Filters
from sselog.read.index.ids import resolve
from sselog.read.index.select import select_turns
from sselog.read.matching import matching_records
from sselog.read.membership import prepare
from sselog.read.record import Record
from sselog.read.requests.find import find_call
from sselog.read.requests.rebuild import rebuild
from sselog.read.tail import POLL_SECONDS, Follower
from sselog.read.turns.model import Stream, Turn

__all__ = ["Record", "Stream", "Turn", "afollow", "follow", "read", "request", "turns"]

_BATCH = 1000


def read(path: Paths = None, **filters: Unpack[FilterKeywords]) -> Iterator[Record]:
    """Return the records that pass the filters, oldest first. They are read as you iterate."""
    logs = Logs(path)
    whole = prepare(logs, Filters.of(filters))

    def records() -> Iterator[Record]:
        with logs:
            yield from matching_records(logs, whole)
        _warn_of_damage(logs)

    return records()


# `sselog.read` is this function, which hides the package: its modules have to be found on it.
vars(read).update(api=sys.modules[__name__])


def turns(path: Paths = None, **filters: Unpack[FilterKeywords]) -> list[Turn]:
    """Return a summary of each turn that the filters select, oldest first."""
    with opened(path, filters) as (logs, whole):
        return select_turns(logs, whole)


def request(id: str, path: Paths = None) -> Any:
    """Return the body of the request that caused a stream, as parsed JSON.

    `id` is the stream's, a unique start or end of it, or the `HASH.N` that `sselog tail` prints. A
    part that is gone or was cut has a marker in its place, and a `UserWarning` names it.
    """
    with opened(path, {}) as (logs, _):
        rebuilt = rebuild(logs, find_call(logs, id))
    for gap in rebuilt.gaps:
        warnings.warn(f"sselog: {gap}", stacklevel=2)
    return rebuilt.copy_of_body()


def follow(
    path: Paths = None, *, last: int | None = 0, **filters: Unpack[FilterKeywords]
) -> Generator[Record, None, None]:
    """Yield the `last` records (None for all), and then each one that is written after this call.

    It waits for a log that does not exist yet. The session may not exist yet either, so `sid` is
    never taken for a shortened id. With `tag` or `model`, a turn's records wait until it has shown
    that.
    """
    logs, follower = _start_following(path, last, filters)

    def records() -> Generator[Record, None, None]:
        try:
            while not follower.ended:
                yield from follower.poll()
                _warn_of_damage(logs)
                time.sleep(POLL_SECONDS)
        finally:
            follower.close()

    return records()


def afollow(
    path: Paths = None, *, last: int | None = 0, **filters: Unpack[FilterKeywords]
) -> AsyncGenerator[Record, None]:
    """Follow a log from asyncio. The call notes where it ends, and aiofiles' threads read on."""
    import asyncio

    from aiofiles.os import wrap

    logs, follower = _start_following(path, last, filters)
    take = wrap(lambda records: list(islice(records, _BATCH)))

    async def records() -> AsyncGenerator[Record, None]:
        reading: asyncio.Future[list[Record]] | None = None
        try:
            while not follower.ended:
                found = follower.poll()
                while True:
                    reading = asyncio.ensure_future(take(found))
                    batch = await asyncio.shield(reading)
                    if not batch:
                        break
                    for record in batch:
                        yield record
                _warn_of_damage(logs)
                await asyncio.sleep(POLL_SECONDS)
        finally:
            # A thread cannot be cancelled. If one still reads, the files close when it lets go.
            if reading is None or (reading.done() and not reading.cancelled()):
                follower.close()

    return records()


@contextmanager
def opened(path: Paths, given: FilterKeywords) -> Iterator[tuple[Logs, Filters]]:
    """Open the logs, and complete the filters' ids. Afterwards, warn of what was skipped."""
    with Logs(path) as logs:
        yield logs, prepare(logs, Filters.of(given))
    _warn_of_damage(logs, stacklevel=5)


def _warn_of_damage(logs: Logs, stacklevel: int = 3) -> None:
    for note in logs.take_notes():
        warnings.warn(f"sselog {note}", stacklevel=stacklevel)


def _start_following(path: Paths, last: int | None, given: FilterKeywords) -> tuple[Logs, Follower]:
    if last is not None and last < 0:
        raise SettingError(f"bad last: expected 0 or more, or None, got {last}")
    logs, filters = Logs(path, must_exist=False), Filters.of(given)
    filters = replace(resolve(logs, replace(filters, sid=None)), sid=filters.sid)
    return logs, Follower(logs, filters, last)
