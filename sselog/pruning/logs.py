"""A log as `prune` sees it: every file that the readers would read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sselog.errors import SselogError, UnreadableLogError
from sselog.read.files.blocks import starts_json_lines
from sselog.read.files.discover import Log, active_of, is_pipe, siblings
from sselog.read.files.scan import Logs, name_of
from sselog.sink import retention, rewrite
from sselog.sink.rewrite import Edit


class StoredLog:
    """A log that is being pruned. Hold `locked` while using its other methods."""

    def __init__(self, log: Log) -> None:
        if is_pipe(log.path):
            raise SselogError(f"cannot prune {name_of(log.path)}: it is not a stored file")
        given = log.path.resolve()
        self.path = active_of(given)
        self._log = Log(log.path)
        # A glob or a name can choose some rotated files, without the rest of their log.
        self._only = {each.resolve() for each in log.only or ()}
        if given != self.path:
            self._only = {given}

    def has_records(self) -> bool:
        """Return whether this is a log at all. A folder can hold other JSON Lines too."""
        try:
            with self.reading() as logs:
                return any(logs.records())
        except UnreadableLogError:
            return False

    @contextmanager
    def locked(self) -> Iterator[None]:
        with rewrite.archive_lock(self.path, rewrite.LOCK_TIMEOUT):
            for path in self.files():
                _refuse_other_forms(path)
            yield

    def reading(self) -> Logs:
        return Logs(sorted(self._only) or self._log.path)

    def files(self) -> Iterator[Path]:
        """Yield the active file first, so that a rotation in the meantime hides nothing."""
        if not self._only:
            yield self.path
        yield from self._closed_files()
        if not self._only:
            yield from (path for path in rewrite.own_files(self.path) if path != self.path)

    def rewrite(self, new_edit: Callable[[], Edit], dry_run: bool) -> Iterator[tuple[Path, Edit]]:
        """Edit each file, and yield it with its finished edit."""
        for path in self._closed_files():
            edit = new_edit()
            rewrite.rewrite_closed(self.path, path, edit, dry_run=dry_run)
            yield path, edit
        if not (self._only or self._is_packed()):
            yield from rewrite.rewrite_log(self.path, new_edit, dry_run=dry_run)

    def files_to_delete(self, cutoff: float | None, max_bytes: int | None) -> list[Path]:
        return list(
            filter(self._is_chosen, retention.files_to_delete(self.path, cutoff, max_bytes))
        )

    def expire(
        self, cutoff: float, max_event_bytes: int, dry_run: bool
    ) -> Iterator[tuple[Path, int]]:
        """Erase the records from before the cutoff, and yield how many each file lost."""
        done = set(self.files_to_delete(cutoff, None))  # a dry run has left them
        while path := self._next_begun_before(cutoff, done):
            expiry = retention.Expiry(cutoff, max_event_bytes)
            if path != self.path or self._is_packed():
                rewrite.rewrite_closed(self.path, path, expiry, dry_run=dry_run)
            else:
                known = set(rewrite.own_files(self.path))
                if not rewrite.rewrite_active(path, expiry, known, dry_run=dry_run):
                    continue  # it has been rotated, and comes up again by its new name
            done.add(path)
            if expiry.erased:
                yield path, expiry.erased

    def _next_begun_before(self, cutoff: float, done: set[Path]) -> Path | None:
        old = retention.files_begun_before(self.path, cutoff)
        return next((path for path in old if path not in done and self._is_chosen(path)), None)

    def _is_chosen(self, path: Path) -> bool:
        return not self._only or path in self._only

    def _is_packed(self) -> bool:
        return self.path.suffix in rewrite.PACKED_SUFFIXES

    def _closed_files(self) -> list[Path]:
        """Return those that `rewrite_log` does not cover, such as logrotate's copies."""
        if self._only:
            return sorted(self._only)
        copies = [each.path for each in siblings(self._log) if each.stamp is None]
        return [*copies, self.path] if self._is_packed() else copies


def _refuse_other_forms(path: Path) -> None:
    """Raise unless a file can be edited line by line. The readers take more forms than that."""
    try:
        with rewrite.reading(path) as file:
            head = next(rewrite.lines_of(file, path), b"") + file.read(64)
    except (FileNotFoundError, SselogError, EOFError):  # Deleting it may still work.
        return
    if not starts_json_lines(head):
        raise SselogError(
            f"cannot prune {path}: it is not plain JSON Lines in UTF-8; "
            "`sselog tail --all --raw` prints a copy that is"
        )
