"""The things that `prune` can do to some stores. Each yields its changes as it makes them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from sselog.errors import SselogError
from sselog.notices import say
from sselog.pruning.by_tag import TagErasure
from sselog.pruning.logs import StoredLog
from sselog.pruning.secrets import Found, SecretsEdit, SecretsPlan
from sselog.pruning.stores import Store, refuse_unless_rewritable, sessions_in
from sselog.read.record import utc_text
from sselog.read.turn_filter import TurnFilter
from sselog.sink import rewrite
from sselog.sink.erase import Erasure, ReplacementFor, ShouldErase
from sselog.units import counted, format_size

Change = dict[str, Any]  # as `--json` prints it


class Pruner:
    """Erases, masks or shortens some stores. It works on one at a time, under its lock."""

    def __init__(self, stores: list[Store], max_event_bytes: int, *, dry_run: bool) -> None:
        self._stores, self._max_event_bytes, self._dry_run = stores, max_event_bytes, dry_run
        self._where = str(stores[0].path) if len(stores) == 1 else f"these {len(stores)} places"

    def erase_session(self, sid: str) -> Iterator[Change]:
        """Erase the session with this whole id. Run twice, a short one could match another."""
        known: set[str] = set()
        for store in self._stores:
            with _holding(store):
                sids = sessions_in(store)
                known |= sids
                if sid in sids:
                    yield from self._erase(store, {"sid": sid}, _is_of_session(sid))
        if sid not in known:
            near = [each for each in known if sid and (each.startswith(sid) or each.endswith(sid))]
            hint = f"; erasing takes a whole id, such as {min(near)!r}" if near else ""
            raise SselogError(f"no session {sid!r} in {self._where}{hint}")

    def erase_tagged(self, tags: list[str]) -> Iterator[Change]:
        wanted, has_matched = TurnFilter.of(tags), False
        assert wanted
        for store in self._stores:
            with _holding(store):
                plan = _plan_for(store, wanted)
                if plan:
                    has_matched = True
                    about = {"tag": tags}
                    yield from self._erase(store, about, plan.should_erase, plan.replacement_for)
        if not has_matched:
            raise SselogError(f"no turn in {self._where} matches {wanted}")

    def mask_secrets(self) -> Iterator[Change]:
        """Yield each credential, without its value, and then each file that had some."""
        for store in self._stores:
            with _holding(store):
                refuse_unless_rewritable(store)
                with store.reading() as logs:
                    plan = SecretsPlan(logs)
                yield from (_describe(found, store) for found in plan.found.values())
                for path, edit in store.rewrite(partial(SecretsEdit, plan), self._dry_run):
                    if edit.masked:
                        yield {"file": str(path), "masked": edit.masked}

    def retain(self, max_age: float | None, max_bytes: int | None) -> Iterator[Change]:
        """Apply limits on age and size to the logs. An export is there to outlast those."""
        logs = [store for store in self._stores if isinstance(store, StoredLog)]
        if not logs:
            raise SselogError(f"{self._where} is an export; to shorten it, delete its day folders")
        for log in logs:
            with _holding(log):
                yield from self._retain(log, max_age, max_bytes)

    def _retain(self, log: StoredLog, age: float | None, max_bytes: int | None) -> Iterator[Change]:
        cutoff = None if age is None else time.time() - age
        deleted = log.files_to_delete(cutoff, max_bytes)
        for path in deleted:
            size = path.stat().st_size
            if not self._dry_run:
                rewrite.delete(path)
            yield {"file": str(path), "bytes": size}
        if cutoff is not None:
            for path, records in log.expire(cutoff, self._max_event_bytes, self._dry_run):
                if path not in deleted:
                    yield {"file": str(path), "records": records}
        if max_bytes is not None and log.path.exists() and log.path.stat().st_size > max_bytes:
            size_text = format_size(log.path.stat().st_size)
            say(f"the active file {log.path} stays, with {size_text}; `retention_bytes` limits it")

    def _erase(
        self,
        store: Store,
        about: Change,
        should_erase: ShouldErase,
        replacement_for: ReplacementFor | None = None,
    ) -> Iterator[Change]:
        erased_runs: set[bytes] = set()
        unattributed = 0

        def new_edit() -> Erasure:
            return Erasure(should_erase, self._max_event_bytes, replacement_for, erased_runs)

        for path, edit in store.rewrite(new_edit, self._dry_run):
            unattributed += edit.unattributed
            if edit.has_changed:
                yield {"file": str(path), **about, "records": edit.erased}
        if unattributed:
            say(f"kept {unattributed} damaged lines that name no session; see `sselog verify`")


@contextmanager
def _holding(store: Store) -> Iterator[None]:
    try:
        with store.locked():
            yield
    except OSError as error:
        raise SselogError(f"cannot prune {store.path}: {error.strerror or error}") from error


def _describe(found: Found, store: Store) -> Change:
    record = found.record
    return {
        "file": str(found.file if isinstance(store, StoredLog) else store.path),
        "kind": found.kind,
        "t": utc_text(record.time),
        "sid": record.sid,
        "turn_id": record.turn_id,
        "event": record.event,
        "copies": found.copies,
    }


def _is_of_session(sid: str) -> Callable[[dict[str, Any]], bool]:
    return lambda record: record.get("sid") == sid


def _plan_for(store: Store, wanted: TurnFilter) -> TagErasure | None:
    with store.reading() as logs:
        plan = TagErasure(logs, wanted)
    if logs.damaged.total():
        say(f"{store.path} has damaged lines, which may hide a turn's tags; see `sselog verify`")
    streams = plan.streams_in_other_turns
    if not (plan.turns or streams):
        return None
    refuse_unless_rewritable(store)
    others = f", and {counted(len(streams), 'stream')} in other turns" if streams else ""
    say(f"found {counted(len(plan.turns), 'turn')}{others} in {store.path}")
    return plan
