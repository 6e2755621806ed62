"""`sselog run` with the proxy, around stand-ins for the agents, with real terminals and signals."""

import json
import os
import signal
import subprocess
import sys

import pexpect
import pytest

from support import SSELOG, program, records, sselog_cli
from support.servers import anthropic_answer, chat_answer, closed_port

ASK = """
import json, os, sys, time, signal
def ask(variable, path, **headers):
    from urllib.request import Request, urlopen
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}
    if sys.argv[1:2] == ["--settings"]:
        os.environ.update(json.load(open(sys.argv[2]))["env"])
    return urlopen(Request(os.environ[variable] + path, json.dumps(body).encode(), headers)).read()
"""


@pytest.fixture(autouse=True)
def no_real_upstream(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    with closed_port() as url:
        for name in ("ANTHROPIC", "OPENAI", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{name}_BASE_URL", url)
        yield


@pytest.fixture
def stand_in(tmp_path):
    """A script that is named claude, and is always run by its whole path."""

    def write(source):
        (script := tmp_path / "stand_in.py").write_text(ASK + source)
        (path := tmp_path / "claude").write_text(f'#!/bin/sh\nexec {sys.executable} {script} "$@"')
        path.chmod(0o700)
        return str(path)

    return write


def test_an_agent_keeps_its_gateway_and_status_and_gets_one_line(
    stand_in, server, log_path, tmp_path
):
    settings = tmp_path / "home/.claude/settings.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(before := json.dumps({"env": {"ANTHROPIC_BASE_URL": server.url}}))
    server.reply(*anthropic_answer("Hi"))
    claude = stand_in("""
hints = {"x-claude-code-session-id": "s-1", "x-claude-code-request-class": "main"}
print(b"Hi" in ask("ANTHROPIC_BASE_URL", "/v1/messages", **hints), sys.argv[3:])
sys.exit(7)
""")
    prices = {"SSELOG_PRICES": json.dumps({"a-1": {"input": 1000, "output": 1000}})}
    done = sselog_cli("run", "--log", log_path, claude, "-p", "--log", env=os.environ | prices)
    line = f"sselog: 1 turn, $0.0240. To look: sselog show s-1 --log {log_path}\n"
    assert done.stderr.decode() == line
    assert (done.returncode, done.stdout) == (7, b"True ['-p', '--log']\n")
    assert [*settings.parent.iterdir()] == [settings]
    assert settings.read_text() == before


def test_the_closing_line_names_a_dear_finding(stand_in, server, log_path):
    server.reply(*anthropic_answer("Hi")[:3])
    claude = stand_in("""ask("ANTHROPIC_BASE_URL", "/v1/messages")""")
    prices = json.dumps({"a-1": {"input": 10_000, "output": 0}})
    variables = os.environ | {"SSELOG_PRICES": prices, "ANTHROPIC_BASE_URL": server.url}
    said = sselog_cli("run", "--log", log_path, claude, env=variables, text=True).stderr
    finding = "Calls failed because of a stream that broke off"
    assert said.startswith(f"sselog: 1 turn, $0.0900. {finding} ($0.0900 and ")
    look = sselog_cli(*said.partition("To look: sselog ")[2].split(), text=True)
    assert look.stdout.startswith(f"1. {finding}")


def test_the_terminal_is_the_agents_through_ctrl_c_and_ctrl_z(stand_in, log_path):
    claude = stand_in("""
seen = []
signal.signal(signal.SIGINT, lambda *_: (seen.append(1), os.write(1, b"interrupted\\n")))
signal.signal(signal.SIGCONT, lambda *_: os.write(1, b"continued\\n"))
# Each line is one write, which a handler's cannot split.
os.write(1, b"terminal %r\\n" % all(map(os.isatty, range(3))))
for line in sys.stdin:
    if line == "suspend\\n":  # as a program does that reads Ctrl-Z itself
        os.kill(os.getpid(), signal.SIGSTOP)
    os.write(1, b"count %d\\n" % len(seen))
sys.exit(3)
""")
    environment = os.environ | {"PS1": "ready> ", "TERM": "dumb"}
    with pexpect.spawn(program("bash"), ["--norc"], env=environment, encoding="utf-8") as shell:
        shell.sendline(" ".join([*SSELOG, "run", "--log", str(log_path), claude]))
        shell.expect("terminal True")
        shell.sendintr()
        shell.expect("interrupted")
        shell.sendcontrol("z")
        shell.expect("Stopped.*ready> ")
        shell.sendline("fg")
        shell.expect("continued")
        shell.sendline("suspend")
        shell.expect("Stopped.*ready> ")
        shell.sendline("fg")
        shell.expect("count 1\r")
        shell.sendeof()
        shell.expect("sselog: nothing was recorded, because claude sent no request.*ready> ")
        shell.sendline("echo status $?")
        shell.expect("status 3")


@pytest.mark.parametrize("wake", [os.kill, os.killpg])
def test_it_stops_and_goes_on_with_the_agent_each_time(stand_in, log_path, wake):
    claude = stand_in("for _ in range(20): os.kill(os.getpid(), signal.SIGTSTP)\nsys.exit(3)")
    command = [*SSELOG, "run", "--log", log_path, claude]
    with subprocess.Popen(command, process_group=0) as process:
        stops = 0
        while os.WIFSTOPPED(status := os.waitpid(process.pid, os.WUNTRACED)[1]):
            stops += 1
            wake(process.pid, signal.SIGCONT)
    assert (stops, os.waitstatus_to_exitcode(status)) == (20, 3)


def test_signals_are_passed_on_and_a_death_by_one_is_ours_too(stand_in, log_path):
    claude = stand_in("""
for each in (signal.SIGINT, signal.SIGHUP):
    signal.signal(each, lambda number, _: os.write(1, b"%d\\n" % number))
os.write(1, b"0\\n")
while True:
    time.sleep(0.01)
""")
    command = [*SSELOG, "run", "--log", log_path, claude]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"0\n"
        for number in (signal.SIGINT, signal.SIGHUP):
            process.send_signal(number)
            assert int(process.stdout.readline()) == number
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
        assert b"nothing was recorded" in process.stderr.read()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a child of it")
def test_the_agent_does_not_outlive_a_kill(stand_in, log_path):
    claude = stand_in("print(flush=True); time.sleep(20); print('orphaned')")
    command = [*SSELOG, "run", "--log", log_path, claude]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
        assert process.stdout.read() == b""


def test_a_python_program_with_an_agents_name_is_run_as_python(tmp_path, log_path):
    source = "import os, sys; print(sys.argv[1:], os.environ['SSELOG_PATH'])"
    (codex := tmp_path / "codex").write_text(f"#!{sys.executable}\n{source}")
    codex.chmod(0o700)
    done = sselog_cli("run", "--log", log_path, codex, "Hi", text=True)
    assert (done.stdout, done.stderr) == (f"['Hi'] {log_path}\n", "")


def test_notices_wait_until_the_program_has_ended(server, log_path):
    server.reply(b"not gzip", content_encoding="gzip")
    source = f"""{ASK}
ask("OPENAI_BASE_URL", "/chat/completions")
while "stream_end" not in open(sys.argv[1]).read():
    time.sleep(0.01)
print("its last word", file=sys.stderr)
"""
    options = ["--log", log_path, "--proxy", "--upstream", f"openai={server.url}"]
    done = sselog_cli("run", *options, sys.executable, "-c", source, log_path, text=True)
    own, notice, summary = done.stderr.splitlines()
    assert own == "its last word"
    assert "could not be read" in notice
    assert "1 turn" in summary


def test_no_python_is_recorded_twice(server, log_path):
    """Here the proxy and its child both start under the hook of an outer `sselog run`."""
    server.reply(*chat_answer("Hi"))
    source = """
import httpx2, os
body = {"stream": True, "messages": [{"role": "user", "content": "Hello"}]}
httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)
"""
    inner = [*SSELOG, "run", "--proxy", "--upstream", server.url, sys.executable, "-c", source]
    assert sselog_cli("run", "--log", log_path, *inner).returncode == 0
    [start] = records(log_path, "sselog.stream_start")
    assert f"{server.url}/v1/chat/completions" in start["line"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--proxy", "absent"], "cannot run absent"),
        (["--upstream", "http://127.0.0.1:1", "true"], "--upstream needs --proxy"),
        (["--log", "-", "./claude"], "give a file as --log"),
        (["--log", "/dev/null/log", "./claude"], "cannot write the log"),
    ],
)
def test_what_cannot_work_is_refused(arguments, cause):
    done = sselog_cli("run", *arguments, text=True)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_the_program_is_ended_if_the_proxy_cannot_start():
    environment = os.environ | {"http_proxy": "socks5://127.0.0.1:1"}
    done = sselog_cli("run", "--proxy", "sleep", "60", env=environment, text=True, timeout=30)
    assert (done.returncode, "socks5" in done.stderr) == (2, True)
