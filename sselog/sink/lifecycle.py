"""Keeps every open sink right through the ways that a process forks and ends."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Protocol


class Participant(Protocol):
    def at_exit(self) -> None: ...
    def write_from_now_on(self) -> None: ...
    def after_fork(self) -> None: ...
    def postpones(self, action: Callable[[], None]) -> bool: ...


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
    _follow_multiprocessing()


def leave(participant: Participant) -> None:
    for members in (_participants, _wants_sigterm):
        if participant in members:
            members.remove(participant)
    if not _wants_sigterm and signal.getsignal(signal.SIGTERM) is _on_sigterm:
        _set_sigterm(signal.SIG_DFL)


def exit_has_begun() -> bool:
    """If so, an exit hook registered now might never run."""
    return not threading.main_thread().is_alive()


def server_is_stopping() -> bool:
    """Whether uvicorn holds SIGTERM and has had it. It then dies by it, with no exit hooks."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    return getattr(server, "should_exit", False) is True


_followed_in: int | None = None


def _follow_multiprocessing() -> None:
    """Its children skip `atexit`, and clear the finalizers that they were born with."""
    global _followed_in
    util = sys.modules.get("multiprocessing.util")
    if util and _followed_in != os.getpid():
        _followed_in = os.getpid()
        _add_finalizer()
        util.register_after_fork(_add_finalizer, lambda add: add())


def _add_finalizer() -> None:
    sys.modules["multiprocessing.util"].Finalize(None, _at_childs_exit, exitpriority=-100)


def _at_childs_exit() -> None:
    """This comes before the child's threads are joined, and nothing comes after that."""
    if any(
        not thread.daemon
        for thread in threading.enumerate()
        if thread is not threading.main_thread()
    ):
        for participant in list(_participants):
            participant.write_from_now_on()
    else:
        _at_exit()


def _set_sigterm(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> None:
    try:
        signal.signal(signal.SIGTERM, handler)
    except ValueError:  # only the main thread may
        pass


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    if signal.getsignal(signal.SIGTERM) is not _on_sigterm:
        return  # called by a later handler, which decides what happens
    if not any(participant.postpones(_terminate) for participant in _participants):
        _terminate()


def _terminate() -> None:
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
