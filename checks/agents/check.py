"""Holds each real agent's log to the provider's own account: check.py NPM FOLDER [AGENT...]"""

import json
import re
import runpy
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import in_a_terminal
import psutil
from compare import SSELOG, differences, report
from provider import PROMPTS, Call, Provider, serving
from setups import KEY, SETUPS, Setup
from terminal import running

import sselog

_ACCOUNT_ID = re.compile(r"(?:device_id|installation_id)\W+([0-9a-f-]{32,})")
_PROMPT = "turn.user_message"
_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "x-opencode-session-id")


def check(name: str, npm: Path, folder: Path) -> list[str]:
    shutil.rmtree(folder, ignore_errors=True)
    log, requests = folder / "log.jsonl", folder / "requests.jsonl"
    with serving(Provider(SETUPS[name]("").script, requests)) as provider:
        setup = SETUPS[name](provider.url)
        environment = _prepare(name, setup, npm, folder)
        for arguments, prompt in zip((setup.first, setup.later), PROMPTS, strict=True):
            provider.expect(prompt)
            command = [*SSELOG, "run", "--log", log, name, *arguments, prompt]
            done = _run(command, folder, environment)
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
    version = re.match(r"[^/]+/[\d.]+", headers["user-agent"])
    if (versions := {turn.ver for turn in sselog.turns(log)}) != {version and version[0]}:
        problems.append(f"the versions are {versions}")
    secrets = {KEY, *_ACCOUNT_ID.findall(sent)}
    return problems + [f"the log holds {each}" for each in secrets if each in log.read_text()]


def check_terminal(name: str, npm: Path, folder: Path) -> list[str]:
    """A person types while the agent works, stops it and uses its commands."""
    shutil.rmtree(folder, ignore_errors=True)
    log, work = folder / "log.jsonl", folder / "work"
    script = in_a_terminal.prepared(name, SETUPS[name](""), work).script
    with serving(Provider(script, folder / "requests.jsonl")) as provider:
        setup = in_a_terminal.prepared(name, SETUPS[name](provider.url), work)
        environment = _prepare(name, setup, npm, folder)
        with running([*SSELOG, "run", "--log", log, name], folder, environment) as terminal:
            try:
                in_a_terminal.SESSIONS[name](in_a_terminal.Person(terminal, provider, work))
            except TimeoutError as error:
                return [str(error)]
    if not _comes_true(lambda: "sselog.session_end" in log.read_text()):
        return ["the proxy did not end"]
    problems = differences(log, provider.turns)
    first = sselog.turns(log)[0]
    if name == "codex" and first.time < next(
        each.time for each in sselog.read(log) if each.event == _PROMPT
    ):
        problems.append("the first turn starts at the warm-up call")
    return problems


def check_background(npm: Path, folder: Path) -> list[str]:
    """Claude Code's background sessions work, with and without sselog, and the proxy then ends."""
    shutil.rmtree(folder, ignore_errors=True)
    log, requests = folder / "log.jsonl", folder / "requests.jsonl"
    with serving(Provider(lambda body: "Done.", requests)) as provider:
        provider.expect("")
        # Its background service refuses a gateway in the variables that is not its own too.
        trusted = {"projects": {str(folder / "work"): {"hasTrustDialogAccepted": True}}}
        state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
        setup = SETUPS["claude"]("")._replace(files={".claude.json": json.dumps(state | trusted)})
        environment = _prepare("claude", setup, npm, folder) | {"ANTHROPIC_BASE_URL": provider.url}
        recorded = [*SSELOG, "run", "--log", log, "claude"]

        def run(*command: str | Path) -> str:
            done = _run(list(command), folder, environment)
            return done.stdout + done.stderr

        def is_asked(prompt: str) -> bool:
            return _comes_true(lambda: requests.exists() and prompt in requests.read_text())

        try:
            said = run(*recorded, "--bg", "Recorded prompt")
            if not (stays := re.search(r"still recording .* --pid (\d+)", said)):
                return [f"the proxy did not stay: {said}"]
            proxy = psutil.Process(int(stays[1]))
            said += run("claude", "--bg", "Plain prompt")
            lost = [each for each in ("Recorded prompt", "Plain prompt") if not is_asked(each)]
            for session in re.findall(r"claude stop (\w+)", said):
                run(*recorded, "stop", session)
            has_ended = _comes_true(lambda: not proxy.is_running())
        finally:
            run("claude", "daemon", "stop", "--any")
        # The command that it prints at an interactive exit names this file.
        [settings] = folder.glob("home/.local/state/sselog/claude/*.json")
        resumed = run("claude", "--settings", settings, "-p", "-c", "Resumed prompt")
    problems = [f"{each!r} did not reach the model" for each in lost]
    if not has_ended:
        problems.append("the proxy did not end")
    if "Done." not in resumed:
        problems.append(f"its settings file no longer works: {resumed}")
    if (prompts := [turn.prompt for turn in sselog.turns(log)]) != ["Recorded prompt"]:
        problems.append(f"the log's prompts are {prompts}")
    return problems


def check_dotenv(npm: Path, folder: Path) -> list[str]:
    """With the default settings, the keys in a file that Claude Code reads are not in the log."""
    shutil.rmtree(folder, ignore_errors=True)
    log, requests, dotenv = folder / "log.jsonl", folder / "requests.jsonl", folder / "work/.env"
    keys = runpy.run_path("tests/support/keys.py")  # Its package needs pytest.

    def script(body: str) -> Call | str:
        return "Read." if '"tool_result"' in body else ("Read", {"file_path": str(dotenv)})

    with serving(Provider(script, requests)) as provider:
        provider.expect("")
        environment = _prepare("claude", SETUPS["claude"](provider.url), npm, folder)
        dotenv.write_text(keys["ALL_OF_THEM"])
        arguments = ["-p", "Read .env", "--allowedTools", "Read"]
        _run([*SSELOG, "run", "--log", log, "claude", *arguments], folder, environment)
    if keys["leaked"](requests.read_text()) != [*keys["FORMS"]]:
        return ["the model did not get all the keys"]
    if "DB_PASSWORD" not in log.read_text():
        return ["the log does not show the file"]
    return [f"the log holds the {form} secret" for form in keys["leaked"](log.read_text())]


def _run(
    command: list[str | Path], folder: Path, environment: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder / "work",
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=180,
    )


def _comes_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + 90
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.2)
    return condition()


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
    for name in filter(in_a_terminal.SESSIONS.get, names or SETUPS):
        problems = check_terminal(name, Path(npm), Path(folder, f"{name}-terminal"))
        passed.append(report(f"{name}-terminal", problems))
    if "claude" in (names or SETUPS):
        for name, case in (
            ("claude-background", check_background),
            ("claude-dotenv", check_dotenv),
        ):
            passed.append(report(name, case(Path(npm), Path(folder, name))))
    sys.exit(not all(passed))
