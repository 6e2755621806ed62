import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from sselog.errors import SselogError


def command(
    program: Annotated[
        list[str], typer.Argument(metavar="COMMAND...", help="The program and its arguments.")
    ],
    log: Annotated[Path | None, typer.Option(metavar="PATH", help="The log to append to.")] = None,
) -> None:
    """Run a Python program and record its model calls, unchanged: sselog run python agent.py"""
    import signal
    import site
    import subprocess

    import sselog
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
    if program[0].endswith(".py") and not (os.sep in program[0] and os.access(program[0], os.X_OK)):
        program = [sys.executable, *program]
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
