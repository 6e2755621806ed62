"""Holds each real agent's log to the provider's own account: check.py NPM FOLDER [AGENT...]"""

import json
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from compare import SSELOG, differences, report
from provider import PROMPTS, Provider, serving
from setups import KEY, SETUPS, Setup

import sselog

_ACCOUNT_ID = re.compile(r"(?:device_id|installation_id)\W+([0-9a-f-]{32,})")
_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "x-opencode-session-id")


def check(name: str, npm: Path, folder: Path) -> list[str]:
    shutil.rmtree(folder, ignore_errors=True)
    log, requests = folder / "log.jsonl", folder / "requests.jsonl"
    with serving(Provider(SETUPS[name]("").script, requests)) as provider:
        setup = SETUPS[name](provider.url)
        environment = _prepare(name, setup, npm, folder)
        for arguments, prompt in zip((setup.first, setup.later), PROMPTS, strict=True):
            provider.expect(prompt)
            done = subprocess.run(
                [*SSELOG, "run", "--log", log, name, *arguments, prompt],
                cwd=folder / "work",
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=180,
            )
            if done.returncode or not re.search(r"^sselog: 1 turn, .*\n\Z", done.stderr, re.M):
                return [f"it ended with {done.returncode}: {done.stderr[-1000:]}"]
    sent = requests.read_text()
    headers = {k.lower(): v for k, v in json.loads(sent.partition("\n")[0])["headers"].items()}
    session = next(({"sid": headers[each]} for each in _SESSION_HEADERS if each in headers), {})
    common = session | {"cwd": str(folder / "work"), "tags": {}, "failed_calls": 0}
    problems = differences(log, [turn | common for turn in provider.turns])
    streams = sselog.turns(log)[-1].streams
    if (agents := {each.agent for each in streams if each.purpose == "sub-agent"}) != {setup.agent}:
        problems.append(f"the sub-agents are {agents}, not {setup.agent}")
    secrets = {KEY, *_ACCOUNT_ID.findall(sent)}
    return problems + [f"the log holds {each}" for each in secrets if each in log.read_text()]


def _prepare(name: str, setup: Setup, npm: Path, folder: Path) -> dict[str, str]:
    """Returns all the variables that the agent gets."""
    for path, text in setup.files.items():
        (folder / "home" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "home" / path).write_text(text)
    subprocess.run(["git", "init", "--quiet", folder / "work"], check=True)
    (programs := folder / "bin").mkdir()
    (programs / name).symlink_to(npm / "node_modules" / setup.program)
    (programs / "node").symlink_to(shutil.which("node") or sys.exit("this check needs Node"))
    return setup.environment | {"HOME": str(folder / "home"), "PATH": f"{programs}:/usr/bin:/bin"}


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("the agents must have no network but loopback: use run.sh")
    npm, folder, *names = sys.argv[1:]
    passed = [report(each, check(each, Path(npm), Path(folder, each))) for each in names or SETUPS]
    sys.exit(not all(passed))
