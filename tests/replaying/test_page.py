"""docs/replay.md, with its own commands and code, on a copy of the samples."""

import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import sselog
from manual import DOCS, STAND_IN, blocks, run_script, shown_commands
from read.logs import findings
from support import ROOT, program, wait_until

PAGE = DOCS / "replay.md"


def serve_the_bad_turn(provider):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    (start,) = blocks(PAGE, "sh")
    start = start.replace("8000", port).replace(STAND_IN, provider).rstrip(" &\n")
    (curl, shown), (extract, _) = shown_commands(PAGE)
    said = Path("uvicorn.txt")
    command = ["bash", "-c", start.replace("uvicorn", "exec uvicorn")]
    with said.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as uvicorn:
        try:
            wait_until(lambda: "running on" in said.read_text(), 60)
            assert run_script(curl.replace("8000", port))[0] == shown.strip()
        finally:
            uvicorn.terminate()
    assert "1 turn" in run_script(extract)[1]


def run(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True).stdout


def apply_the_fix():
    context, *added = (line[1:] for line in blocks(PAGE, "diff")[0].splitlines(keepends=True))
    backend = Path("samples", "backend.py")
    backend.write_text(backend.read_text().replace(context, "".join([context, *added])))


@pytest.mark.skipif(os.name != "posix", reason="the page's commands are for a POSIX shell")
def test_a_failed_turn_becomes_a_failing_test_and_then_a_passing_one(monkeypatch, nowhere):
    program("curl")
    shutil.copytree(ROOT / "samples", "samples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{nowhere}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    # Other plugins would only take time to load.
    monkeypatch.setenv("PYTEST_ADDOPTS", "--disable-plugin-autoload -p sselog.pytest_plugin")
    test, experiment = blocks(PAGE, "python")
    pytest_command = re.search(r"`(python -m pytest .+?)`", PAGE.read_text())[1].split()

    with runpy.run_path("samples/model_server.py")["serve"]() as provider:
        serve_the_bad_turn(provider)
        [turn] = sselog.turns("cut_off.jsonl")
        assert [stream.dialect for stream in turn.streams] == ["embeddings", "openai-chat"]
        assert findings("cut_off.jsonl") == []

        Path("test_help_desk.py").write_text(test)
        failed = run(*pytest_command)
        assert ("1 failed" in failed, "+ Refunds usually reach you" in failed) == (True, True)
        apply_the_fix()
        assert "1 passed" in run(*pytest_command)

        monkeypatch.setenv("OPENAI_BASE_URL", provider)
        answer, live_calls = run("python", "-c", experiment).splitlines()
    assert answer == "Refunds usually reach you within five working days."
    assert re.findall(r"no recording for POST (\S+)\.", live_calls) == ["/v1/chat/completions"]
    [turn] = sselog.turns("shorter.jsonl")
    assert (turn.outcome, len(turn.streams)) == ("complete", 2)
    assert [stream.cost > 0 for stream in turn.streams] == [False, True]
