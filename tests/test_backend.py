"""The opening of docs/backend.md, with two real workers."""

import json
import os
import re
import runpy
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

import sselog
from read.logs import findings
from support import ROOT, wait_until
from support.cli import invoke

PAGE = (ROOT / "docs" / "backend.md").read_text(encoding="utf-8").partition("\n## ")[0]


def ask_both_workers(url):
    """A worker that is stopped accepts nothing, so each question goes to the one that is not."""
    started = re.compile(r"Started server process \[(\d+)\]")
    wait_until(lambda: Path("uvicorn.txt").read_text().count("startup complete") == 2, 60)
    workers = list(map(int, started.findall(Path("uvicorn.txt").read_text())))
    for at, path in enumerate(re.findall(r"curl -s 'http://127.0.0.1:8000(.*)'", PAGE)):
        os.kill(workers[at % 2], signal.SIGSTOP)
        try:
            assert httpx2.get(url + path, timeout=30, trust_env=False).status_code == 200
        finally:
            os.kill(workers[at % 2], signal.SIGCONT)
    return workers


@pytest.mark.skipif(os.name != "posix", reason="it stops and continues the workers")
def test_the_page_leads_from_one_line_to_cost_per_user():
    shown_start = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
    assert (ROOT / "samples" / "backend.py").read_text().startswith(shown_start)
    Path("samples").symlink_to(ROOT / "samples")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    command = re.search(r"^uvicorn .*", PAGE, re.M)[0].replace("8000", port).split()
    command += ["--host", "127.0.0.1", "--timeout-worker-healthcheck", "60"]
    serve = runpy.run_path("samples/model_server.py")["serve"]
    with serve() as provider, open("uvicorn.txt", "w") as said:
        environment = os.environ | {"OPENAI_BASE_URL": provider, "OPENAI_API_KEY": "none"}
        with subprocess.Popen(
            [sys.executable, "-m", *command], env=environment, stdout=said, stderr=said
        ) as uvicorn:
            try:
                workers = ask_both_workers(f"http://127.0.0.1:{port}")
            finally:
                uvicorn.terminate()

    assert {turn.pid for turn in sselog.turns(sid="trip")} == set(workers)
    by_turn = invoke("turns --sid trip").stdout
    assert re.findall(r" (#\d) ", by_turn) == ["#1", "#2"]
    assert [turn.tags for turn in sselog.turns()] == [{"user_id": n} for n in ("42", "42", "7")]
    ((table, shown),) = re.findall(r"^\$ sselog (.*)\n((?:[^$`].*\n)*)", PAGE, re.M)
    for printed, line in zip(invoke(table).stdout.splitlines(), shown.splitlines(), strict=True):
        assert (printed.split()[:3], printed.split()[-3:]) == (line.split()[:3], line.split()[-3:])
    first = json.loads(invoke(f"{table} --json").stdout.splitlines()[0])
    assert (first["tag:user_id"], first["cost"]) == ("42", pytest.approx(13 * 15e-8 + 11 * 60e-8))

    further = re.findall(r"`sselog (\w+ [^`]+)`", PAGE)
    assert len(further) == 2
    assert all(invoke(each).stdout for each in further)
    assert [turn.sid for turn in sselog.turns()] == ["poem"]
    assert findings(None) == []
