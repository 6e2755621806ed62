"""The proxy of `sselog run`, in a process of its own, so that it can outlive the command.

That process has no terminal and none of the caller's pipes. It talks with the launcher through its
standard input and output:

    launcher: a `Job`
    proxy:    None once it is serving, or the error that keeps it from that
    launcher: closes the pipe when the program has ended, as its own death also does
    proxy:    a `Report`

Then the proxy serves whatever the program has left running, and ends after the last of that.
"""

import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from sselog import notices
from sselog.errors import SselogError
from sselog.events.sessions import new_id
from sselog.protocol.http import RawRequest
from sselog.proxy import agents
from sselog.proxy.claude_settings import SettingsFile
from sselog.proxy.launch_plan import Plan
from sselog.sink.file import FD_ALIASES

if TYPE_CHECKING:
    from sselog.recorder import Recorder
    from sselog.taps.exchange import Exchange

_POLL_SECONDS = 0.25
_FLUSH_SECONDS = 5


class Job(NamedTuple):
    """What the launcher tells the proxy's process at its start."""

    mark: int  # which the program's descendants have
    listener: int | bytes  # the socket's descriptor, or on Windows what stands for it
    address: str
    routes: dict[str, str]
    key_routes: dict[str, str]
    log: Path
    settings_file: SettingsFile | None


class Report(NamedTuple):
    """What the proxy's process tells the launcher once the program has ended."""

    requests: int
    notices: list[str]
    left_running: str  # one of the processes for which the proxy stays, or "" if it has ended


class ProxyProcess:
    """The launcher's side. Connections wait at the listener until the process is serving."""

    def __init__(self, listener: socket.socket, plan: Plan, log: Path, mark: int) -> None:
        with ExitStack() as stack:
            inherited = [listener.fileno()]
            if plan.settings_file:
                inherited.append(plan.settings_file.lock_fd)
            if str(log).startswith(FD_ALIASES):  # Such a name means another file over there.
                inherited.append(os.open(log, os.O_WRONLY | os.O_APPEND))
                stack.callback(os.close, inherited[-1])
                log = Path(f"/dev/fd/{inherited[-1]}")
            self._process = _start_detached(inherited)
        self.pid = self._process.pid
        assert self._process.stdin
        assert self._process.stdout
        self._orders, self._answers = self._process.stdin, self._process.stdout
        shared: int | bytes = listener.fileno()
        if sys.platform == "win32":
            shared = listener.share(self.pid)
        job = Job(mark, shared, plan.address, plan.routes, plan.key_routes, log, plan.settings_file)
        _send(job, self._orders)

    def wait_until_serving(self) -> None:
        try:
            error = pickle.load(self._answers)
        except EOFError:
            error = "the proxy's process ended before it could serve"
        if error:
            raise SselogError(error)

    def finish(self) -> Report | None:
        """Say that the program has ended. Return None if the proxy's process had died."""
        self._orders.close()
        try:
            report: Report = pickle.load(self._answers)
        except EOFError:
            return None
        return report


def _start_detached(inherited: list[int]) -> subprocess.Popen[bytes]:
    # -P keeps the modules of the user's folder from standing in for ours.
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=() if sys.platform == "win32" else inherited,
        start_new_session=True,
        creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
    )


def _send(message: object, pipe: IO[bytes]) -> None:
    with suppress(OSError):  # The other side has died, which its own pipe tells.
        pickle.dump(message, pipe)
        pipe.flush()


def main() -> None:
    """Run the proxy's process."""
    job: Job = pickle.load(sys.stdin.buffer)
    try:
        with notices.held() as held_notices:
            last_report = _serve(job, held_notices)
    except Exception as error:
        known = isinstance(error, SselogError)
        _send(str(error) if known else f"the proxy failed: {error!r}", sys.stdout.buffer)
    else:
        _send(last_report, sys.stdout.buffer)
    finally:
        if job.settings_file:
            job.settings_file.restore()


def _serve(job: Job, held_notices: dict[str, None]) -> Report:
    """Serve until nothing needs the proxy. The launcher reads only the first report."""
    stop_signals: list[int] = []
    # When a whole service is told to stop, the program may still make a last call.
    signal.signal(signal.SIGTERM, lambda number, frame: stop_signals.append(number))
    with _Relay(job).running() as relay:
        _send(None, sys.stdout.buffer)
        from sselog.proxy.leftovers import Leftovers

        leftovers = Leftovers(job.address, job.mark, job.settings_file)
        sys.stdin.buffer.read()

        def is_needed() -> bool:
            if stop_signals:
                return False
            if leftovers.any_is_running():
                return True
            # A process may have read the settings, or forked and ended, during that search.
            if job.settings_file:
                job.settings_file.restore()
            return leftovers.any_is_running()

        if is_needed():
            relay.recorder.flush(_FLUSH_SECONDS)
            _send(Report(relay.requests, [*held_notices], leftovers.name_one()), sys.stdout.buffer)
            while is_needed():
                time.sleep(_POLL_SECONDS)
    return Report(relay.requests, [*held_notices], "")


class _Relay:
    """The server and its recorder."""

    recorder: "Recorder"

    def __init__(self, job: Job) -> None:
        self.requests = 0
        self._job, self._default_sid = job, new_id("c")

    @contextmanager
    def running(self) -> Iterator["_Relay"]:
        # The program's first request waits for these imports, and they leave little to collect.
        gc.disable()
        from sselog.proxy.server import serving
        from sselog.recorder import Recorder

        gc.freeze()
        gc.enable()
        job = self._job
        with Recorder(job.log) as self.recorder:
            on_fault = self.recorder._pipeline.notices.fault
            with serving(self._listener(), job.routes, self._open, on_fault, job.key_routes):
                yield self

    def _listener(self) -> socket.socket:
        if sys.platform == "win32":
            return socket.fromshare(self._job.listener)
        return socket.socket(fileno=int(self._job.listener))

    def _open(self, sent: RawRequest) -> "Exchange":
        self.requests += 1
        return agents.open_exchange(self.recorder, self._default_sid, sent)
