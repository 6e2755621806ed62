"""An export as `prune` sees it.

Its table of events holds whole records. They are written out as a temporary log, so that they are
chosen and edited exactly as a log's are. The rows that the other tables have for the changed runs
are then built again from what is left.
"""

import gzip
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, date
from itertools import count
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from sselog import format as fmt
from sselog.errors import SselogError
from sselog.notices import say
from sselog.read.files.scan import Logs
from sselog.read.record import parse_line, utc_text
from sselog.read.tables import columns
from sselog.read.tables.destination import Destination
from sselog.read.tables.older_exports import completed_groups
from sselog.read.tables.parts import Part, PartFile
from sselog.read.tables.text_tables import text_pieces
from sselog.read.turns.build import build_turns
from sselog.read.turns.reading import read_turns_in
from sselog.read.turns.transcript import TranscriptBuilder
from sselog.sink.locking import locked
from sselog.sink.rewrite import LOCK_TIMEOUT, Edit

_Run = tuple[str, str | None, int | None]  # sid, run and pid
_Place = tuple[date | None, _Run, str | None]  # with the day and the turn's id

_METADATA = ("turn_id", "ver", "pid", "cwd", "user_msg_hash")
_SUMMARIES = [table for table in columns.ALL_SCHEMAS if table != "events"]


class StoredExport:
    """An export that is being pruned. Hold `locked` while using its other methods."""

    def __init__(self, folder: Path) -> None:
        self.path = folder
        self._numbers = count()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out every host that has exported here, and take the copy of the events."""
        with ExitStack() as stack:
            for lock in sorted(self.path.glob(".*.lock")):
                stack.enter_context(locked(lock, LOCK_TIMEOUT))
            for left_by_a_crash in self.path.glob(".*.tmp"):
                left_by_a_crash.unlink()
            self._destination = Destination(self.path, "prune", sees_all=True)
            self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sselog-")))
            self._days = self._destination.days("events")
            self._events = self._destination.parts("events", self._days)
            self._note_days_without_events()
            self._copy = self._new_path(".jsonl.gz")
            try:
                with gzip.open(self._copy, "wb", compresslevel=1) as copy:
                    for part in self._events:
                        for lines in _lines_in(part):
                            copy.write(b"".join(lines))
                yield
            except pa.ArrowException as error:
                raise SselogError(f"cannot prune the export {self.path}: {error}") from None

    def reading(self) -> Logs:
        return Logs(self._copy)

    def files(self) -> Iterator[Path]:
        yield self._copy

    def rewrite(self, new_edit: Callable[[], Edit], dry_run: bool) -> Iterator[tuple[Path, Edit]]:
        """Edit the events as one file, and yield the folder with the finished edit."""
        edit, edited_log = new_edit(), self._new_path(".jsonl.gz")
        staged: dict[Path, Path] = {}
        changed_runs: set[_Run] = set()
        with gzip.open(edited_log, "wb", compresslevel=1) as log:
            for part in self._events:
                path = self._new_path(".parquet")
                file = PartFile(path, columns.EVENTS)
                for lines in _lines_in(part):
                    edited = list(map(edit.edited, lines))
                    changed = [old for old, new in zip(lines, edited, strict=True) if old != new]
                    if changed:
                        staged[part.path] = path
                        changed_runs.update(_runs_of(_events_table(changed)))
                    log.write(b"".join(edited))
                    file.add(_events_table(edited))
                file.close()
        if staged and not dry_run:
            # The events go last: after an interruption, they still show what is to be done.
            with Logs(edited_log) as logs:
                self._rebuild_summaries(logs, changed_runs)
            for target, path in staged.items():
                self._destination.replace(target, path)
        yield self.path, edit

    def _rebuild_summaries(self, logs: Logs, runs: set[_Run]) -> None:
        sids = {sid for sid, _, _ in runs}
        built = [turn for turn in build_turns(logs.records()) if turn.key.sid in sids]
        turns = [turn.row for turn in built]
        self._replace_rows("turns", [columns.turns_table(turns)], runs)
        self._replace_rows("streams", [columns.streams_table(turns)], runs)
        for table in columns.TEXT_SCHEMAS:
            if self._destination.days(table):
                read = read_turns_in(logs.records(), built, TranscriptBuilder)
                transcripts = (each for _, each in read)
                self._replace_rows(table, text_pieces(table, transcripts), runs)

    def _replace_rows(self, table: str, pieces: Iterable[pa.Table], runs: set[_Run]) -> None:
        """Replace these runs' rows in a table.

        A rebuilt row goes in the file that had its turn, which its host will compare later.
        """
        schema = columns.ALL_SCHEMAS[table]
        rebuilt = pa.concat_tables([schema.empty_table(), *pieces])
        rows_by_place: dict[_Place, list[int]] = {}
        for number, place in enumerate(_places_of(rebuilt)):
            rows_by_place.setdefault(place, []).append(number)
        for part in self._destination.parts(table, self._days):
            path, has_changed = self._new_path(".parquet"), False
            file = PartFile(path, schema)
            for group in completed_groups(part.path, schema):
                places = _places_of(group)
                stale = [place for place in places if place[1] in runs]
                has_changed |= bool(stale)
                fresh = [row for place in stale for row in rows_by_place.pop(place, ())]
                file.add(group.filter(pa.array([each[1] not in runs for each in places], "bool")))
                file.add(rebuilt.take(pa.array(fresh, pa.int64())))
            file.close()
            if has_changed:
                self._destination.replace(part.path, path)
            path.unlink()

    def _note_days_without_events(self) -> None:
        days = {day for table in _SUMMARIES for day in self._destination.days(table)}
        if unreached := sorted(days.difference(self._days)):
            span = f"{unreached[0]} to {unreached[-1]}"
            say(f"{self.path} has no events for some days from {span}, so their rows all stay")

    def _new_path(self, suffix: str) -> Path:
        return self._scratch / f"{next(self._numbers)}{suffix}"


def _lines_in(part: Part) -> Iterator[list[bytes]]:
    """Yield a file's events as the lines of a log, one row group at a time."""
    for group in completed_groups(part.path, columns.EVENTS):
        yield [orjson.dumps(_stored_form(row)) + b"\n" for row in group.to_pylist()]


def _stored_form(row: dict[str, Any]) -> dict[str, Any]:
    row["t"] = utc_text(row["t"].astimezone(UTC))
    row["line"] = fmt.line_of(row["data"])
    row["metadata"] = {key: row[key] for key in _METADATA if row[key] is not None}
    return {key: row[key] for key in (fmt.KEYS if row["run"] else fmt.CODEX_KEYS)}


def _events_table(texts: Iterable[bytes]) -> pa.Table:
    lines = b"".join(texts).split(b"\n")
    return columns.records_table([record for line in lines for record in parse_line(line)[0]])


def _runs_of(table: pa.Table) -> list[_Run]:
    return list(zip(*(table[name].to_pylist() for name in ("sid", "run", "pid")), strict=True))


def _places_of(table: pa.Table) -> list[_Place]:
    days = [time.astimezone(UTC).date() for time in table["t"].to_pylist()]
    return list(zip(days, _runs_of(table), table["turn_id"].to_pylist(), strict=True))
