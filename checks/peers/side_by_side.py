"""Prints each tool's account of one Claude Code session: side_by_side.py NPM FOLDER

The session has two prompts, a tool call, a sub-agent and a retried 500. The first prompt holds a
made-up password. sselog and claude-tap each record a run of it, and ccusage and agentsview read
the files that Claude Code kept of the first run.
"""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

from check import _prepare
from provider import DELEGATES, USES_TOOL, Provider, serving
from setups import claude

PASSWORD = "x7Kq2mVz9Lp4"
PROMPTS = (f"{USES_TOOL}. DB_PASSWORD={PASSWORD}", DELEGATES)
OFFLINE = {"DO_NOT_TRACK": "1", "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1"}
EVERY_SESSION = "session list --include-one-shot --include-automated --include-children --json"
PROGRAMS = Path(sys.executable).parent


def run(program: Path, arguments: list[str], folder: Path, variables: dict[str, str]) -> None:
    print(f"\n$ {program.name}", *arguments, flush=True)
    subprocess.run(
        [program, *arguments],
        cwd=folder,
        env=variables | OFFLINE,
        stdin=subprocess.DEVNULL,
        timeout=180,
        check=True,
    )


def record(tool: str, npm: Path, folder: Path) -> dict[str, str]:
    """Run the session under a recorder, and return the variables that it ran with."""
    with serving(Provider(claude("").script, folder / "requests.jsonl")) as provider:
        setup = claude(provider.url)
        variables = _prepare("claude", setup, npm, folder)
        options = {
            "sselog": ["run", "claude"],
            "claude-tap": ["--tap-target", provider.url, "--tap-no-live", "--tap-no-open", "--"],
        }[tool]
        for arguments, prompt in zip((setup.first, setup.later), PROMPTS, strict=True):
            provider.expect(prompt)
            run(PROGRAMS / tool, [*options, *arguments, prompt], folder / "work", variables)
    print("\nThe provider's own account:", *provider.turns, sep="\n")
    return variables


def read_claudes_files(npm: Path, folder: Path, variables: dict[str, str]) -> None:
    claudes = Path(variables["HOME"], ".claude")
    own = {"HOME": str(folder / "ccusage"), "CLAUDE_CONFIG_DIR": str(claudes)}
    for question in ("daily --offline --json", "claude blocks --offline"):
        run(npm / "node_modules/.bin/ccusage", question.split(), folder, variables | own)
    own = {"HOME": str(folder / "agentsview"), "CLAUDE_PROJECTS_DIR": str(claudes / "projects")}
    try:
        for question in ("sync", "usage daily --offline", EVERY_SESSION, "secrets scan"):
            run(PROGRAMS / "agentsview", question.split(), folder, variables | own)
    finally:
        run(PROGRAMS / "agentsview", ["daemon", "stop"], folder, variables | own)


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("these programs must have no network but loopback: use run.sh")
    npm, folder = map(Path, sys.argv[1:])
    shutil.rmtree(folder, ignore_errors=True)
    variables = record("sselog", npm, folder / "sselog")
    run(PROGRAMS / "sselog", ["turns"], folder, variables | {"COLUMNS": "140"})
    record("claude-tap", npm, folder / "claude-tap")
    read_claudes_files(npm, folder, variables)
    print("\nThese files hold the password:")
    for file in folder.rglob("*"):
        if file.is_file() and not file.is_symlink() and PASSWORD.encode() in file.read_bytes():
            print(file.relative_to(folder))
