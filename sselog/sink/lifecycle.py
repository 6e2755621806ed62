"""Keeps every open sink right through the ways that a process forks and ends."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import NoReturn, Protocol

from sselog.interrupts import reraise_interrupt


class Participant(Protocol):
    def at_exit(self) -> None: ...
    def after_fork(self) -> None: ...


_participants: list[Participant] = []
_wants_sigterm: list[Participant] = []


def join(participant: Participant, *, sigterm: bool) -> None:
    _participants.append(participant)
    if sigterm:
        _wants_sigterm.append(participant)
    watch_this_process()


def watch_this_process() -> None:
    """At set-up, and in a forked child at its first record."""
    # Process 1 ignores a default SIGTERM, so there is no exit to prepare for.
    if _wants_sigterm and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL and os.getpid() != 1:
        _set_sigterm(_on_sigterm)
    if not isinstance(os._exit, _ExitAfterWriting) and _is_forked_child():
        os._exit = _ExitAfterWriting(os._exit)


def leave(participant: Participant) -> None:
    for members in (_participants, _wants_sigterm):
        if participant in members:
            members.remove(participant)
    if not _wants_sigterm and signal.getsignal(signal.SIGTERM) is _on_sigterm:
        _set_sigterm(signal.SIG_DFL)
    if not _participants:
        _restore_exit()


def exit_has_begun() -> bool:
    """If so, an exit hook registered now might never run."""
    return not threading.main_thread().is_alive()


def server_is_stopping() -> bool:
    """Whether uvicorn holds SIGTERM and has had it. It then dies by it, with no exit hooks."""
    if "uvicorn" not in sys.modules:
        return False
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return getattr(server, "should_exit", False) is True


_forked = False
_FORKED_WITHOUT_EXEC = 0x40  # among Linux's process flags


def _is_forked_child() -> bool:
    """Such a process ends in `os._exit`, with no exit hooks: a job of RQ's, or a pool's worker."""
    if _forked or "multiprocessing.forkserver" in sys.modules:
        return True
    try:  # the fork may have come before sselog was imported
        with open("/proc/self/stat", "rb") as stat:
            return bool(int(stat.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
    except OSError as error:
        reraise_interrupt(error)
        return hasattr(os, "fork")


class _ExitAfterWriting:
    """Stands for `os._exit`, or for the wrapper that someone else has put there."""

    def __init__(self, inner: Callable[[int], NoReturn]) -> None:
        self.inner = inner

    def __call__(self, status: int) -> NoReturn:
        try:
            _at_exit()
        finally:
            self.inner(status)


def _restore_exit() -> None:
    if isinstance(os._exit, _ExitAfterWriting):
        os._exit = os._exit.inner  # type: ignore[assignment]


def _set_sigterm(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> None:
    try:
        signal.signal(signal.SIGTERM, handler)
    except ValueError as error:  # only the main thread may
        reraise_interrupt(error)


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    if signal.getsignal(signal.SIGTERM) is not _on_sigterm:
        return  # called by a later handler, which decides what happens
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        _at_exit()
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def _at_exit() -> None:
    for participant in list(_participants):
        participant.at_exit()


_forking = threading.local()


def _before_fork() -> None:
    """Python discards a signal that reaches a new child too early, where the default would kill."""
    ours = signal.getsignal(signal.SIGTERM) is _on_sigterm
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]) if ours else None


def _restore_mask() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork() -> None:
    global _forked
    _forked = True
    _restore_exit()
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:  # the child has nothing to write yet
        _set_sigterm(signal.SIG_DFL)
    _restore_mask()
    for participant in _participants:
        participant.after_fork()


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_restore_mask, after_in_child=_after_fork
    )
