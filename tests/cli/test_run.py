import os
import shutil
import signal
import subprocess
import sys
import venv

import pytest

from support import SSELOG, payload, records, sselog_cli
from support.servers import chat_answer, chat_chunk

AGENT = """
import sys, httpx2
body = {"stream": True, "messages": [{"role": "user", "content": "Hello"}]}
with httpx2.stream("POST", sys.argv[1] + "/v1/chat/completions", json=body) as response:
    for chunk in response.iter_bytes():
        print(__name__, sys.argv[2:], flush=True)
sys.exit(7)
"""


@pytest.mark.parametrize(
    "program", [[sys.executable, "agent.py"], [sys.executable, "-m", "agent"], ["./script"]]
)
def test_the_program_keeps_its_arguments_and_status(tmp_path, log_path, server, program):
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "script").write_text(f"#!{sys.executable}{AGENT}")
    (tmp_path / "script").chmod(0o700)
    server.reply(b"".join(chat_answer("Hi")))
    done = sselog_cli("run", "--log", log_path, *program, server.url, "--log", "--help", text=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, "__main__ ['--log', '--help']\n", "")
    assert payload(records(log_path, "turn.user_message")[0])["message"] == "Hello"
    assert payload(records(log_path, "sselog.stream_end")[0])["outcome"] == "complete"


def test_aiohttp_and_requests_are_tapped_too(log_path, server):
    source = """
import asyncio, sys, requests, aiohttp
async def main():
    async with aiohttp.request("GET", sys.argv[1]) as response:
        await response.read()
requests.get(sys.argv[1]), asyncio.run(main())
"""
    for _ in range(2):
        server.reply(*chat_answer("Hi"))
    sselog_cli("run", "--log", log_path, sys.executable, "-c", source, server.url)
    ends = records(log_path, "sselog.stream_end")
    assert [payload(end)["outcome"] for end in ends] == ["complete"] * 2


def test_a_signal_reaches_the_program_and_its_stream_is_abandoned(log_path, server):
    server.reply(chat_chunk("a"), server.over)
    command = [*SSELOG, "run", "--log", log_path, sys.executable, "-c", AGENT, server.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
    assert payload(records(log_path, "sselog.stream_end")[0])["outcome"] == "abandoned"


@pytest.mark.parametrize("own", ["sselog.install().tap()", "sselog.install()"])
def test_a_program_with_its_own_recorder_is_recorded_once_by_it(log_path, server, own):
    server.reply(*chat_answer("Hi"))
    source = (
        f"import sselog, structlog; {own}; structlog.get_logger().info('turn.user_message')" + AGENT
    )
    sselog_cli("run", "--log", log_path, sys.executable, "-c", source, server.url)
    assert len(records(log_path, "sselog.stream_end")) == 1
    assert len({record["run"] for record in records(log_path)}) == 1


def test_another_environment_keeps_its_sitecustomize_and_borrows_sselog(tmp_path, log_path):
    venv.create(tmp_path / "bare")
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("MINE = True")
    (tmp_path / "own/httpx.py").write_text(
        "class Client: send = print\nclass AsyncClient(Client): pass"
    )
    source = (
        "import sys, sitecustomize, httpx; print(sitecustomize.MINE, httpx.Client.send is print)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "own")}
    done = sselog_cli("run", "--log", log_path, "bare/bin/python", "-c", source, env=environment)
    assert (done.stdout, done.stderr) == (b"True False\n", b"")


@pytest.mark.parametrize(
    ("program", "cause"),
    [(["absent"], "cannot run absent"), ([sys.executable, "-uI", "a"], "-I skips")],
)
def test_what_cannot_be_recorded_is_refused(program, cause):
    done = sselog_cli("run", *program, text=True)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_another_language_is_told_of_the_proxy(tmp_path):
    (tmp_path / "node").symlink_to(shutil.which("true"))
    (tmp_path / "agent").write_text(f"#!{tmp_path}/node\n")
    (tmp_path / "agent").chmod(0o700)
    done = sselog_cli("run", "./agent", text=True)
    notice = "sselog: this records only Python; for agent itself, use sselog run --proxy\n"
    assert (done.returncode, done.stderr) == (0, notice)
