"""Runs a program with the recording proxy between it and its providers."""

from pathlib import Path
from typing import NamedTuple

from sselog import notices
from sselog.errors import SettingError, SselogError
from sselog.proxy import agents
from sselog.proxy.agents import any_program
from sselog.proxy.launch_child import Child, hold_signals, new_mark
from sselog.proxy.launch_plan import Plan
from sselog.proxy.launch_proxy import ProxyProcess, Report
from sselog.proxy.listener import listen
from sselog.proxy.routes import parse_upstreams
from sselog.settings import STDOUT, Settings
from sselog.sink.sink import Sink
from sselog.taps import proxied


class Ran(NamedTuple):
    status: int  # the negative of a signal, if one ended it
    log: Path
    proxy_pid: int  # which its records have
    report: Report | None  # None if the proxy died
    obstacle: str


def run(command: list[str], upstreams: list[str], log: Path | None) -> Ran:
    """Return as soon as the program has ended. Once it runs, signals are for it alone."""
    path = _checked_log(log, command[0])
    mark = new_mark()
    with listen() as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        plan = plan_for(command, address, parse_upstreams(upstreams))
        proxy = ProxyProcess(listener, plan, path, mark)
    hold_signals()
    try:
        child = Child(plan.command, plan.environment | proxied.announcement(address, path), mark)
    except OSError as error:
        raise SselogError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        proxy.wait_until_serving()
    except SselogError:
        child.terminate()
        raise
    finally:
        status = child.wait()
    report = proxy.finish()
    if report is None and plan.settings_file:
        plan.settings_file.restore()
    return Ran(status, path, proxy.pid, report, plan.obstacle)


def plan_for(command: list[str], address: str, upstreams: dict[str, str]) -> Plan:
    plan = Plan(command, address, upstreams)
    (agents.agent_run_by(command[0]) or any_program).redirect(plan)
    plan.environment |= plan.bypassing_proxies()
    if unused := sorted(upstreams.keys() - plan.routes.keys() - {""}):
        known = ", ".join(prefix[1:] for prefix in plan.routes) or "none"
        raise SettingError(f"{command[0]} uses no provider {unused[0][1:]}, only: {known}")
    return plan


def _checked_log(log: Path | None, program: str) -> Path:
    """Return the log's path. A bad setting or path raises here, before the program starts."""
    settings = Settings.load(path=log)
    if settings.path == STDOUT:
        raise SettingError(f"standard output is {program}'s, so give a file as --log")
    Sink(settings, notices.Notices()).close()
    return settings.path
