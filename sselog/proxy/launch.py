"""Runs a program with the recording proxy between it and its providers."""

import gc
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from socket import socket
from typing import TYPE_CHECKING, NamedTuple

from sselog import notices
from sselog.errors import SettingError, SselogError
from sselog.events.sessions import new_id
from sselog.protocol.http import RawRequest
from sselog.proxy import agents
from sselog.proxy.agents import any_program
from sselog.proxy.launch_child import Child, hold_signals
from sselog.proxy.launch_plan import Plan
from sselog.proxy.listener import listen
from sselog.proxy.routes import parse_upstreams
from sselog.settings import STDOUT, Settings
from sselog.sink.sink import Sink
from sselog.taps import proxied

if TYPE_CHECKING:
    from sselog.taps.exchange import Exchange


class Ran(NamedTuple):
    status: int  # the negative of a signal, if one ended it
    log: Path
    requests: int
    obstacle: str


def run(command: list[str], upstreams: list[str], log: Path | None) -> Ran:
    """Notices wait until the program has ended. Once it runs, signals are for it alone."""
    path = _checked_log(log, command[0])
    with listen() as listener, tempfile.TemporaryDirectory(prefix="sselog-") as scratch:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        plan = plan_for(command, address, parse_upstreams(upstreams), Path(scratch))
        hold_signals()
        try:
            child = Child(plan.command, plan.environment | proxied.announcement(address, path))
        except OSError as error:
            raise SselogError(f"cannot run {command[0]}: {error.strerror}") from None
        with notices.held(), ExitStack() as stack:
            try:
                requests = stack.enter_context(_recording(listener, plan, path))
            except Exception:
                child.terminate()
                raise
            finally:
                status = child.wait()
    return Ran(status, path, next(requests), plan.obstacle)


def plan_for(command: list[str], address: str, upstreams: dict[str, str], scratch: Path) -> Plan:
    plan = Plan(command, address, upstreams, scratch)
    (agents.agent_run_by(command[0]) or any_program).redirect(plan)
    plan.environment |= plan.bypassing_proxies()
    if unused := sorted(upstreams.keys() - plan.routes.keys() - {""}):
        known = ", ".join(prefix[1:] for prefix in plan.routes) or "none"
        raise SettingError(f"{command[0]} uses no provider {unused[0][1:]}, only: {known}")
    return plan


def _checked_log(log: Path | None, program: str) -> Path:
    """A bad setting or path should stop the command before the program starts."""
    settings = Settings.load(path=log)
    if settings.path == STDOUT:
        raise SettingError(f"standard output is {program}'s, so give a file as --log")
    Sink(settings, notices.Notices()).close()
    return settings.path


@contextmanager
def _recording(listener: socket, plan: Plan, log: Path) -> Iterator[Iterator[int]]:
    """Gives a counter of the requests. The imports are slow, so the program starts meanwhile."""
    gc.disable()  # its first request waits for them, and they leave little to collect
    from sselog.proxy.server import serving
    from sselog.recorder import Recorder

    gc.freeze()
    gc.enable()
    requests, sid = count(), new_id("c")

    def open_exchange(sent: RawRequest) -> "Exchange":
        next(requests)
        return agents.open_exchange(recorder, sid, sent)

    with Recorder(log) as recorder:
        on_fault = recorder._pipeline.notices.fault
        with serving(listener, plan.routes, open_exchange, on_fault, plan.key_routes):
            yield requests
