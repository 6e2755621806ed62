"""Runs a program so that its terminal and its caller cannot tell that we are in between.

It stays in our process group, so the terminal's signals reach it by themselves. We pass on those
that were sent to us alone, stop when it stops, and end as it ended.
"""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from typing import NoReturn


def new_mark() -> int:
    """Return a number by which the proxy can tell all of a program's descendants on Linux.

    It becomes the program's limit on file locks, which Linux no longer enforces. A daemon may
    leave its parent and its session, clear its variables and close its files, but it keeps that.
    """
    return 2**30 + secrets.randbelow(2**30)


if sys.platform == "win32":
    import shutil

    def hold_signals() -> None:
        signal.signal(signal.SIGINT, lambda *_: None)

    class Child:
        def __init__(self, command: list[str], environment: dict[str, str], mark: int) -> None:
            program = shutil.which(command[0]) or command[0]
            process = subprocess.Popen([program, *command[1:]], env=environment)
            self.wait, self.terminate = process.wait, process.terminate

    def end_as(status: int) -> NoReturn:
        sys.exit(status)

else:
    import ctypes
    import resource

    _PR_SET_PDEATHSIG = 1
    _RLIMIT_LOCKS = 10
    _KEYS = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP}
    _HELD = _KEYS | {
        signal.SIGALRM, signal.SIGCHLD, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1,
        signal.SIGUSR2, signal.SIGWINCH,
    }  # fmt: skip

    def hold_signals() -> None:
        """From here to the end. Call it before any thread starts, since they inherit this."""
        signal.signal(signal.SIGCHLD, lambda *_: None)  # an ignored one could be dropped
        signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)

    class Child:
        def __init__(self, command: list[str], environment: dict[str, str], mark: int) -> None:
            prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None

            def prepare() -> None:
                if prctl:  # A SIGKILL is meant for the program, and cannot be passed on.
                    prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
                    _, hard = resource.getrlimit(_RLIMIT_LOCKS)
                    with suppress(ValueError):  # An administrator has set a lower limit.
                        resource.setrlimit(_RLIMIT_LOCKS, (mark, hard))
                signal.pthread_sigmask(signal.SIG_SETMASK, ())

            self._process = subprocess.Popen(
                command, env=environment, close_fds=False, preexec_fn=prepare
            )
            self._pid = self._process.pid

        def terminate(self) -> None:
            os.kill(self._pid, signal.SIGTERM)

        def wait(self) -> int:
            """Returns its exit status, or the negative of the signal that ended it."""
            while True:
                number, has_it = self._next_signal()
                if number != signal.SIGCHLD:
                    if not has_it:
                        os.kill(self._pid, number)
                    continue
                status = self._change()
                while status is not None and _stops_us_too(status):
                    _take(os.WSTOPSIG(status))
                    # A shell's `fg` wakes it too, and it may have stopped itself again since.
                    status = self._change()
                    if status is None:
                        os.kill(self._pid, signal.SIGCONT)
                if status is not None and (os.WIFEXITED(status) or os.WIFSIGNALED(status)):
                    self._process.returncode = os.waitstatus_to_exitcode(status)
                    return self._process.returncode

        def _change(self) -> int | None:
            """Its wait status, if it has ended, stopped or been woken since the last look."""
            pid, status = os.waitpid(self._pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED)
            return status if pid else None

        def _next_signal(self) -> tuple[int, bool]:
            """And whether the program has had it too."""
            if sys.platform == "darwin":  # which does not tell the sender
                number = signal.sigwait(_HELD)
                return number, number in _KEYS and _is_in_the_foreground()
            sent = signal.sigwaitinfo(_HELD)
            by_terminal = sent.si_code > 0 and sent.si_signo in (*_KEYS, signal.SIGWINCH)
            return sent.si_signo, by_terminal or sent.si_pid == self._pid

    def end_as(status: int) -> NoReturn:
        if status < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # or ours would replace its own
            _take(-status)
        sys.exit(status if status >= 0 else 128 - status)

    def _take(number: int) -> None:
        """Lets a signal have its default effect on us, once."""
        with suppress(OSError):  # SIGKILL and SIGSTOP have no other
            signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        signal.pthread_sigmask(
            signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        )

    def _stops_us_too(status: int) -> bool:
        # In the background, whoever sent it SIGSTOP would not think of waking us too.
        return os.WIFSTOPPED(status) and (
            os.WSTOPSIG(status) != signal.SIGSTOP or _is_in_the_foreground()
        )

    def _is_in_the_foreground() -> bool:
        with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
        return False
