"""The one place where stored records are changed or deleted.

Retention, erasure and masking all end in `rewrite_active`, `rewrite_closed` or `delete`, under
`archive_lock`. A file is replaced only by renaming a finished, synced copy, so a crash leaves at
worst a hidden temporary file, which the next holder of the lock removes.

The active file is copied without its own lock, which is taken only to copy what came meanwhile.
The writers then find a new file at the path, and carry on.
"""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import IO, Any, BinaryIO, Protocol, TypeVar

from sselog.errors import SselogError
from sselog.logfiles import compressed_path, delete_indexes_of, rotated_files
from sselog.sink.descriptor import Descriptor
from sselog.sink.file import sync, sync_folder
from sselog.sink.locking import is_at, locked, open_private

CHUNK = 4 * 2**20
LOCK_TIMEOUT = 30.0
_MAX_LINE = 256 * 2**20
_LOGROTATE_PACKERS = {".bz2": "bz2", ".xz": "lzma"}
PACKED_SUFFIXES = (".gz", ".zst", *_LOGROTATE_PACKERS)


class FileEdit(Protocol):
    """Decides what becomes of one file's lines, which it is given in order."""

    @property
    def has_changed(self) -> bool: ...

    def edited(self, line: bytes) -> bytes:
        """Return the lines that take this one's place, which may be none."""


Edit = TypeVar("Edit", bound=FileEdit)


@contextmanager
def archive_lock(log: Path, timeout: float) -> Iterator[None]:
    """Let one process at a time change a log's files. Writers never wait for this lock."""
    with locked(log.with_name(f".{log.name}.lock"), timeout):
        _scratch_path(log).unlink(missing_ok=True)  # it can hold records that are about to go
        yield


def own_files(log: Path) -> list[Path]:
    """Return the log's rotated files, oldest first, and then the active one if it exists."""
    rotated = [each.path for each in rotated_files(log)]
    return [*rotated, log] if log.exists() else rotated


def delete(path: Path) -> None:
    """Delete a file that nobody writes to any more, in both its forms."""
    compressed_path(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    delete_indexes_of(path)


def rewrite_log(
    log: Path, new_edit: Callable[[], Edit], *, dry_run: bool = False
) -> Iterator[tuple[Path, Edit]]:
    """Edit each of a log's own files, oldest first, and yield it with its finished edit.

    If the active file is rotated meanwhile, its lines are given again to a new edit.
    """
    done: set[Path] = set()
    while True:
        for rotated in rotated_files(log):
            if rotated.path not in done:
                done.add(rotated.path)
                edit = new_edit()
                rewrite_closed(log, rotated.path, edit, dry_run=dry_run)
                yield rotated.path, edit
        if not log.exists():
            if done.issuperset(own_files(log)):
                return
            continue
        edit = new_edit()
        if rewrite_active(log, edit, done, dry_run=dry_run):
            yield log, edit
            return


def rewrite_closed(log: Path, path: Path, edit: FileEdit, *, dry_run: bool = False) -> None:
    """Edit a file that nobody writes to any more. It keeps its time of last change."""
    if dry_run:
        with reading(path) as source:
            _try_out(lines_of(source, path), edit)
        return
    found = path.stat()
    with _scratch_file(log) as file:
        with reading(path) as source, _packing(file, path) as target:
            size = _copy(lines_of(source, path), target, edit)
        if not edit.has_changed:
            return
        if size == 0 and path in own_files(log) and path != log:
            delete(path)
            return
        compressed_path(path).unlink(missing_ok=True)
        _put_in_place(log, file, path, found)
    delete_indexes_of(path)
    os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))


def rewrite_active(log: Path, edit: FileEdit, known: set[Path], *, dry_run: bool = False) -> bool:
    """Edit the file that writers append to.

    Return False, with nothing changed, if there is now a rotated file beyond the `known` ones.
    """
    with ExitStack() as stack:
        try:
            source = stack.enter_context(reading(log))
        except FileNotFoundError:
            return False
        if dry_run:
            _try_out(lines_of(source, log), edit)
            return True
        file = stack.enter_context(_scratch_file(log))
        _copy(_finished_lines(source, log), file, edit)
        file.flush()
        os.fsync(file.fileno())
        with locked(log, LOCK_TIMEOUT) as fd:
            if set(own_files(log)) - known - {log} or not is_at(log, source.fileno()):
                return False
            _copy(lines_of(source, log), file, edit)
            source.close()
            if edit.has_changed:
                _put_in_place(log, file, log, os.fstat(fd))
                delete_indexes_of(log)
    return True


def compress(log: Path, plain: Path) -> None:
    """Replace a rotated file by its gzipped form."""
    found, target = plain.stat(), compressed_path(plain)
    with _scratch_file(log) as file:
        with reading(plain) as source, _packing(file, target) as packed:
            while chunk := source.read(CHUNK):
                packed.write(chunk)
        _put_in_place(log, file, target, found)
    os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))
    plain.unlink()


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    """Open one of a log's files, and unpack it if its name says so."""
    if path.suffix == ".zst":
        raise SselogError(f"{path} cannot be rewritten; unpack it with `unzstd`, and try again")
    opened = Descriptor(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))
    with io.BufferedReader(opened, 2**18) as file:
        if path.suffix in PACKED_SUFFIXES:
            with import_module(_LOGROTATE_PACKERS.get(path.suffix, "gzip")).open(file) as unpacked:
                yield io.BufferedReader(unpacked, 2**18)
        else:
            yield file


def lines_of(file: IO[bytes], path: Path) -> Iterator[bytes]:
    try:
        while line := file.readline(_MAX_LINE):
            if len(line) == _MAX_LINE:
                raise SselogError(f"{path} has a line over 256 MiB, and was left as it is")
            yield line
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise SselogError(f"{path} is damaged, and was left as it is: {error}") from None


def _finished_lines(file: IO[bytes], path: Path) -> Iterator[bytes]:
    """Stop before a line that a writer is in the middle of."""
    for line in lines_of(file, path):
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line


def _try_out(lines: Iterable[bytes], edit: FileEdit) -> None:
    for line in lines:
        edit.edited(line)


def _copy(lines: Iterable[bytes], target: IO[bytes], edit: FileEdit) -> int:
    """Write what the edit makes of the lines, in large pieces, and return its size."""
    size, piece = 0, bytearray()
    for line in lines:
        piece += edit.edited(line)
        if len(piece) > CHUNK:
            size += target.write(piece)
            piece = bytearray()
    return size + target.write(piece)


def _packing(file: BinaryIO, target: Path) -> AbstractContextManager[Any]:
    if target.suffix == ".gz":
        return gzip.GzipFile(filename="", mode="wb", fileobj=file, compresslevel=3)
    if target.suffix in _LOGROTATE_PACKERS:
        packer = import_module(_LOGROTATE_PACKERS[target.suffix])
        packed: AbstractContextManager[Any] = packer.open(file, "wb")
        return packed
    return nullcontext(file)


def _scratch_path(log: Path) -> Path:
    return log.with_name(f".{log.name}.tmp")


@contextmanager
def _scratch_file(log: Path) -> Iterator[BinaryIO]:
    """Open the one temporary file of whoever holds the archive lock."""
    path = _scratch_path(log)
    path.unlink(missing_ok=True)
    try:
        with io.BufferedWriter(open_private(path)) as file:
            yield file
    finally:
        path.unlink(missing_ok=True)


def _put_in_place(log: Path, file: BinaryIO, target: Path, like: os.stat_result) -> None:
    scratch = _scratch_path(log)
    file.flush()
    sync(file.fileno())
    os.chmod(scratch, like.st_mode & 0o777)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # the owner's writers must still get in
        os.chown(scratch, like.st_uid, like.st_gid)
    os.replace(scratch, target)
    sync_folder(target.parent)
