"""What a program leaves running keeps its proxy, which then ends by itself.

Whatever is left waits at a gate, a socket of the test's, so no test depends on timing.
"""

import json
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support import SSELOG, python_command, records, sselog_cli, wait_until
from support.servers import anthropic_answer

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux marks descendants")

HELPERS = """
import json, os, socket, subprocess, sys
from urllib.request import Request, urlopen

def wait_at_gate():
    with socket.create_connection(("127.0.0.1", int(open("gate").read()))) as gate:
        gate.recv(1)

def ask(url):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}
    urlopen(Request(url + "/v1/messages", json.dumps(body).encode())).read()

def leave(source, **options):
    source = open("helpers.py").read() + source
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.Popen([sys.executable, "-c", source], **quiet, **options)
"""
ASKS_LATER = "wait_at_gate(); ask(open('url').read())"


@pytest.fixture(autouse=True)
def gateway(tmp_path, monkeypatch, server):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    for name in ("ANTHROPIC", "OPENAI", "GOOGLE_GEMINI"):
        monkeypatch.setenv(f"{name}_BASE_URL", server.url)
    Path("helpers.py").write_text(HELPERS)
    server.reply(*anthropic_answer("Hi"))


@pytest.fixture
def gate():
    """Call it to wait for a process to arrive. Closing what it returns lets that one go on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        Path("gate").write_text(str(listener.getsockname()[1]))
        yield lambda: listener.accept()[0]


@pytest.fixture
def claude(tmp_path, log_path):
    """Return the command that runs a stand-in, which notes its `--settings` and their base URL."""

    def command(source="", *arguments):
        Path("stand_in.py").write_text(f"""{HELPERS}
open("file", "w").write(file := sys.argv[sys.argv.index("--settings") + 1])
open("url", "w").write(json.load(open(file))["env"]["ANTHROPIC_BASE_URL"])
{source}""")
        (path := tmp_path / "claude").write_text(f'#!/bin/sh\n{sys.executable} stand_in.py "$@"')
        path.chmod(0o700)
        return [*SSELOG, "run", "--log", log_path, path, *arguments]

    return command


def run(command):
    """It returns only when no process holds the pipes, and with what sselog said."""
    return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stderr


def staying_proxy(said):
    return psutil.Process(int(re.search(r"still recording .* --pid (\d+)", said)[1]))


def proxy_of(launcher):
    [proxy] = [
        each
        for each in psutil.Process(launcher.pid).children()
        if "launch_proxy" in each.cmdline()[-1]
    ]
    return proxy


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def settings_file():
    return Path(Path("file").read_text())


def settings():
    return json.loads(settings_file().read_text())


@pytest.mark.parametrize(
    "options",
    ["", "start_new_session=True", pytest.param("env={}, start_new_session=True", marks=on_linux)],
)
def test_a_child_that_calls_later_is_recorded_and_then_the_proxy_ends(gate, log_path, options):
    source = f"""{HELPERS}
open("url", "w").write(os.environ["ANTHROPIC_BASE_URL"])
leave({ASKS_LATER!r}, {options})
"""
    said = run([*SSELOG, "run", "--log", log_path, "--proxy", *python_command(source)])
    proxy = staying_proxy(said)
    gate().close()
    wait_until(lambda: has_ended(proxy))
    look = sselog_cli(*said.partition("To look: sselog ")[2].split(), "--json")
    turn = json.loads(look.stdout)
    assert (turn["prompt"], turn["outcome"]) == ("Hello", "complete")


@on_linux
def test_a_daemon_is_followed_when_it_forks_after_the_program_has_ended(gate, claude, log_path):
    daemon = f"wait_at_gate(); leave({ASKS_LATER!r}, start_new_session=True)"
    proxy = staying_proxy(run(claude(f"leave({daemon!r}, env={{}})")))
    gate().close()
    with gate(), pytest.raises(psutil.TimeoutExpired):
        proxy.wait(0.6)  # time for two looks
    wait_until(lambda: has_ended(proxy))
    assert len(records(log_path, "sselog.stream_end")) == 1


def test_a_session_of_an_older_background_service_keeps_the_proxy(gate, claude, log_path):
    Path("home/.claude/daemon").mkdir(parents=True)
    with subprocess.Popen(python_command(HELPERS + ASKS_LATER)) as session, gate():
        source = f"""
workers = {{"a": {{"pid": {session.pid}, "respawnFlags": ["--settings", file]}}}}
open("home/.claude/daemon/roster.json", "w").write(json.dumps({{"workers": workers}}))
"""
        proxy = staying_proxy(run(claude(source)))
    wait_until(lambda: has_ended(proxy))
    assert len(records(log_path, "sselog.stream_end")) == 1


@pytest.mark.parametrize(("option", "stays"), [("--settings", True), ("--view", False)])
def test_a_stranger_counts_only_if_it_uses_the_settings(gate, claude, option, stays):
    with subprocess.Popen(claude("wait_at_gate()"), stderr=subprocess.PIPE, text=True) as launcher:
        with gate():
            proxy = proxy_of(launcher)
            command = python_command("import sys; sys.stdin.read()", option, settings_file())
            stranger = subprocess.Popen(command, stdin=subprocess.PIPE)
        with stranger:
            assert ("still recording" in launcher.stderr.read()) == stays
    wait_until(lambda: has_ended(proxy))


def test_what_the_callers_shell_started_does_not_keep_the_proxy(gate, claude):
    shell = f'{sys.executable} -c "$0" >/dev/null 2>&1 & exec "$@"'
    said = run(["sh", "-c", shell, HELPERS + "wait_at_gate()", *claude()])
    with gate():
        assert "still recording" not in said


def test_the_proxy_ends_when_the_launcher_is_killed(gate, claude):
    with subprocess.Popen(claude("wait_at_gate()")) as launcher, gate():
        proxy = proxy_of(launcher)
        launcher.kill()
    wait_until(lambda: has_ended(proxy))
    assert settings() == {}


def test_the_settings_name_the_proxy_until_it_is_told_to_stop(gate, claude):
    proxy = staying_proxy(run(claude("leave('wait_at_gate()')")))
    with gate():
        assert "ANTHROPIC_BASE_URL" in settings()["env"]
        proxy.terminate()
        wait_until(lambda: has_ended(proxy))
    assert settings() == {}


def test_the_printed_settings_become_the_users_file_and_can_be_recorded_again(claude, log_path):
    Path("own.json").write_text('{"model": "first"}')
    run(claude("", "--settings", "own.json"))
    Path("own.json").write_text('{"model": "edited"}')
    assert settings() == {"model": "edited"}
    run(claude("ask(open('url').read())", "--settings", settings_file(), "--resume"))
    assert settings() == {"model": "edited"}
    assert len(records(log_path, "sselog.stream_end")) == 1


@pytest.mark.parametrize("in_background", [False, True])
def test_settings_given_as_text_are_kept_only_for_a_background_session(claude, in_background):
    Path("home/.claude/jobs/a").mkdir(parents=True)
    job = "open('home/.claude/jobs/a/state.json', 'w').write(json.dumps([file]))"
    given = {"env": {"TOKEN": "invented"}}
    run(claude(job if in_background else "", "--settings", json.dumps(given)))
    assert settings() == (given if in_background else {})
    assert [*settings_file().parent.iterdir()] == [settings_file()]
    assert settings_file().stat().st_mode & 0o777 == 0o600


def test_a_crash_of_the_proxy_is_told_and_the_status_is_the_programs(gate, claude):
    source = "ask(open('url').read()); wait_at_gate(); sys.exit(5)"
    with subprocess.Popen(claude(source), stderr=subprocess.PIPE, text=True) as launcher:
        with gate():
            (proxy := proxy_of(launcher)).kill()
            wait_until(lambda: has_ended(proxy))
        assert "the proxy's process died" in launcher.stderr.read()
    assert (launcher.returncode, settings()) == (5, {})


def test_a_later_run_restores_the_settings_of_a_dead_proxy_only(gate, claude):
    proxy = staying_proxy(run(claude("leave('wait_at_gate()')")))
    first = settings_file()
    with gate():
        run(claude())
        assert "ANTHROPIC_BASE_URL" in first.read_text()
        proxy.kill()
        wait_until(lambda: has_ended(proxy))
    run(claude())
    assert first.read_text() == "{}"


def test_claudes_background_service_inherits_the_users_own_gateway(claude, server):
    assert server.url in run(claude("print(os.environ['ANTHROPIC_BASE_URL'], file=sys.stderr)"))
