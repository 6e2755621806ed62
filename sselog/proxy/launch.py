"""Runs a program with the recording proxy between it and its providers."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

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
from sselog.recorder import Recorder
from sselog.settings import STDOUT
from sselog.taps.exchange import PROXY_VARIABLE, Exchange


class Ran(NamedTuple):
    status: int  # the negative of a signal, if one ended it
    log: Path
    requests: int
    obstacle: str


def run(command: list[str], upstreams: list[str], log: Path | None) -> Ran:
    """Notices wait until the program has ended. From here on, no signal ends this process."""
    requests, sid = 0, new_id("c")

    def open_exchange(sent: RawRequest) -> Exchange:
        nonlocal requests
        requests += 1
        return agents.open_exchange(recorder, sid, sent)

    hold_signals()
    with listen() as listener, tempfile.TemporaryDirectory(prefix="sselog-") as scratch:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        plan = plan_for(command, address, parse_upstreams(upstreams), Path(scratch))
        with notices.held(), Recorder(log) as recorder, ExitStack() as serves:
            path = recorder.settings.path
            if path == STDOUT:
                raise SettingError(f"standard output is {command[0]}'s, so give a file as --log")
            try:
                child = Child(
                    plan.command, plan.environment | {PROXY_VARIABLE: f"{address}/ {path}"}
                )
            except OSError as error:
                raise SselogError(f"cannot run {command[0]}: {error.strerror}") from None
            try:
                from sselog.proxy.server import serving  # slow, so the program starts meanwhile

                on_fault = recorder._pipeline.notices.fault
                serves.enter_context(serving(listener, plan.routes, open_exchange, on_fault))
            except Exception:
                child.terminate()
                raise
            finally:
                status = child.wait()
    return Ran(status, path, requests, plan.obstacle)


def plan_for(command: list[str], address: str, upstreams: dict[str, str], scratch: Path) -> Plan:
    plan = Plan(command, address, upstreams, scratch)
    (agents.agent_run_by(command[0]) or any_program).redirect(plan)
    plan.environment |= plan.bypassing_proxies()
    if unused := sorted(upstreams.keys() - plan.routes.keys() - {""}):
        known = ", ".join(prefix[1:] for prefix in plan.routes) or "none"
        raise SettingError(f"{command[0]} uses no provider {unused[0][1:]}, only: {known}")
    return plan
