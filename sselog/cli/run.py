import os
import re
import shlex
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from sselog.errors import SselogError
from sselog.proxy.programs import is_an_agent, is_another_language

if TYPE_CHECKING:
    from sselog.proxy.launch import Ran
    from sselog.read.files.scan import Logs
    from sselog.read.turns.model import Turn

_NOTABLE_DOLLARS, _NOTABLE_SECONDS = 0.05, 30


def command(
    program: Annotated[
        list[str], typer.Argument(metavar="COMMAND...", help="The program and its arguments.")
    ],
    log: Annotated[Path | None, typer.Option(metavar="PATH", help="The log to append to.")] = None,
    proxy: Annotated[
        bool, typer.Option("--proxy", help="Record any language, through the base-URL variables.")
    ] = False,
    upstream: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[PROVIDER=]URL", help="Where the proxy sends calls, if not where they went."
        ),
    ] = None,
) -> None:
    """Run a program and record its model calls: python agent.py, claude, codex, gemini, opencode

    The terminal, signals and the exit status are the program's own. On Linux,
    a kill -9 of sselog kills a coding agent too, and a signal to their whole
    process group reaches it twice. A Python script that has an agent's name
    is run as Python.

    Under --proxy, calls go on to what the base-URL variables held before, or
    else to the provider. A Python child with its own tap on the same log is
    not recorded twice.

    The proxy stays while anything that the program started is running.
    Outside Linux, it stays only for a process whose variables or arguments
    name it, or for a background session of Claude Code. If the proxy crashes,
    what uses it loses its model. If --log is a pipe, the proxy holds it open.

    Claude Code: `claude attach` needs no `sselog run`. A background session
    is recorded for as long as its proxy runs. The settings file in the resume
    command points at the proxy while that runs, and then becomes your own
    --settings. A !command is a turn of its own. A title that is asked for
    just before a prompt counts in the turn before.

    Codex: without a gateway, calls with an API key go to OpenAI's API, and
    others to ChatGPT. A /btw has its own session. A message that cuts an
    answer short aborts that call, and the turn goes on. Sessions on its
    shared background server are not recorded.

    If you leave an agent without a prompt, its own calls can show as a turn
    that has none.
    """
    runs_by_itself = os.sep in program[0] and os.access(program[0], os.X_OK)
    if program[0].endswith(".py") and not runs_by_itself:
        program = [sys.executable, *program]
    if proxy or is_an_agent(program[0]):
        _run_proxied(program, upstream or [], log)
    if upstream:
        raise SselogError("--upstream needs --proxy")
    _run_python(program, log)


def _run_proxied(program: list[str], upstreams: list[str], log: Path | None) -> NoReturn:
    from sselog.notices import say
    from sselog.proxy import launch, launch_child

    began = datetime.now(UTC).replace(microsecond=0)
    ran = launch.run(program, upstreams, log)
    name = Path(program[0]).name
    if ran.report is None:
        say(f"the proxy's process died, so {name} lost its model from then on")
        launch_child.end_as(ran.status)
    for notice in ran.report.notices:
        say(notice)
    options = [] if log is None else ["--log", str(ran.log)]
    # What is left running may not have made its first call yet.
    if ran.report.requests or not ran.report.left_running:
        try:
            say(_summary(ran, ran.report.requests, name, began, options))
        except SselogError as error:  # the program's status matters more
            say(str(error))
    if ran.report.left_running:
        look = shlex.join(["sselog", "turns", "--pid", str(ran.proxy_pid), *options])
        say(f"still recording what {name} left running: {ran.report.left_running}. To look: {look}")
    launch_child.end_as(ran.status)


def _summary(ran: "Ran", requests: int, name: str, began: datetime, options: list[str]) -> str:
    """Return the closing line: what was recorded, what it cost, and how to look at it."""
    if not requests:
        why = f"nothing was recorded, because {name} sent no request through the proxy"
        return f"{why}; {ran.obstacle}" if ran.obstacle else why
    if not ran.log.is_file():  # a pipe cannot be read again
        return f"recorded in {ran.log}"
    from sselog.cli.render import figures
    from sselog.read.files.scan import Logs
    from sselog.read.filters import Filters
    from sselog.read.index.select import select_turns
    from sselog.read.pricing.cost import sum_of
    from sselog.read.turns.model import cost_in
    from sselog.units import counted

    with Logs(ran.log) as logs:
        turns = select_turns(logs, Filters(since=began, pid=ran.proxy_pid))
        worst = _worth_a_line(logs, turns)
    if not turns:
        return f"no turn was recorded: {name} sent {counted(requests, 'request')}, but no prompt"
    count, cost = sum(turn.prompt is not None for turn in turns), sum_of([*map(cost_in, turns)])
    price = "cost unknown" if cost.dollars is None else figures.dollars(cost.dollars)
    if cost.unpriced:
        price = f"{price} ({cost.reason})" if cost.dollars is None else f"at least {price}"
    sids = {turn.sid for turn in turns}
    look = ["show", *sids] if len(sids) == 1 else ["turns", "--pid", str(ran.proxy_pid)]
    spent = f"{counted(count, 'turn')}, {price}."
    if worst:
        look = ["why", *look[1:]]
        spent += f" {worst}."
    return f"{spent} To look: sselog {shlex.join(look + options)}"


def _worth_a_line(logs: "Logs", turns: "list[Turn]") -> str | None:
    """Return the top finding, if it cost more than small change."""
    from sselog.cli.render.findings import cost_of
    from sselog.cli.render.terminal import one_line
    from sselog.findings.search import search

    for finding in search(logs, turns).findings:
        if (finding.dollars or 0) >= _NOTABLE_DOLLARS or (finding.seconds or 0) >= _NOTABLE_SECONDS:
            return f"{one_line(finding.headline)} ({cost_of(finding)})"
    return None


def _run_python(program: list[str], log: Path | None) -> None:
    """Become the program, with a start-up hook that records any Python in it."""
    import signal
    import site
    import subprocess

    import sselog
    from sselog.notices import say
    from sselog.recorder import Recorder

    _refuse_isolated_python(program)
    # A bad setting or path should stop this command, not surprise the program later.
    with Recorder(log, compress=False, retention_age=0, retention_bytes=0) as trial:
        path = trial.settings.path
    package = Path(sselog.__file__).parent
    search_path = [str(package / "cli" / "startup"), os.environ.get("PYTHONPATH")]
    home = [sys.implementation.cache_tag, str(package.parent), *site.getsitepackages()]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "SSELOG_PATH": str(path),
        "_SSELOG_HOME": os.pathsep.join(home),
    }
    if is_another_language(program[0]):
        say(f"this records only Python; for {Path(program[0]).name} itself, use sselog run --proxy")
    try:
        if sys.platform == "win32":  # its exec returns at once
            signal.signal(signal.SIGINT, lambda *_: None)
            raise typer.Exit(subprocess.call(program, env=environment))
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(program[0], program, environment)
    except OSError as error:
        raise SselogError(f"cannot run {program[0]}: {error.strerror}") from None


def _refuse_isolated_python(program: list[str]) -> None:
    if not Path(program[0]).name.startswith("python"):
        return
    for argument in program[1:]:
        if flag := re.match(r"-[bBdiOPqRsuvx]*([EIS])", argument):
            raise SselogError(
                f"python -{flag[1]} skips the start-up hook, so nothing would be recorded"
            )
        if not argument.startswith("-") or argument[1:2] in "cm":
            return
