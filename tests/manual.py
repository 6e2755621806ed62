"""Runs the manual's examples. A process is slow to start, so only those that need one get it."""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import sselog
from support import ROOT, program
from support.cli import invoke

DOCS = ROOT / "docs"
DEMO_LOG = Path("logs", "sse_lines.jsonl")
STAND_IN = "http://127.0.0.1:8808/v1"
# CI itself and test_packaging.py run these, and the tests put their own environment on the path.
SET_UP = re.compile(r"make |source |export SSELOG_PATH=logs/sse_lines.jsonl$")
# An example that starts one of these belongs in a `console` block that no test runs.
CODING_AGENTS = re.compile(r"\b(claude|codex|gemini|opencode)(?![\w-])")
CHANGES_ITS_PROCESS = re.compile(
    r"^(sselog\.install|structlog\.configure|logging\.basicConfig)", re.MULTILINE
)


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```$"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def shown_commands(page):
    """Each command of the page's `console` blocks, with the output below it."""
    return [
        tuple(example.split("\n", 1))
        for block in blocks(page, "console")
        for example in re.split(r"(?m)^\$ ", block)[1:]
    ]


@functools.cache
def demo_log():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, ROOT / "samples" / "agent.py"]
        subprocess.run(command, cwd=folder, env={}, check=True, capture_output=True)
        return Path(folder, DEMO_LOG).read_bytes()


def as_after_make_demo(monkeypatch):
    """Makes the current folder like the repository, as the README leaves it."""
    DEMO_LOG.parent.mkdir()
    DEMO_LOG.write_bytes(demo_log())
    Path("samples").symlink_to(ROOT / "samples")
    monkeypatch.setenv("SSELOG_PATH", str(DEMO_LOG))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.delenv("FORCE_COLOR", raising=False)


def run_program(source):
    """The names that it leaves, if it could run in this process."""
    if CHANGES_ITS_PROCESS.search(source):
        subprocess.run([sys.executable, "-c", source], check=True)
        return {}
    names = {}
    try:
        exec(source, names)
    finally:
        if isinstance(names.get("rec"), sselog.Recorder):
            names["rec"].close()
    return names


def run_script(source):
    """Its stdout and stderr. Lines that all start with `sselog` run here, up to their pipes."""
    assert not CODING_AGENTS.search(source)
    if "jq " in source:
        program("jq")
    lines = [line for line in source.replace("|\n", "|").splitlines() if not SET_UP.match(line)]
    if not all(line.startswith("sselog ") for line in lines):
        return _in_bash("\n".join(lines))
    printed = said = ""
    for line in lines:
        command, _, pipe = line.removeprefix("sselog ").partition("  # ")[0].partition(" | ")
        done = invoke(command)
        out, err = _in_bash(pipe, done.stdout) if pipe else (done.stdout, "")
        printed, said = printed + out, said + done.stderr + err
    return printed, said


def _in_bash(script, given=""):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], input=given, capture_output=True, text=True
    )
    assert done.returncode == 0, script + done.stderr
    return done.stdout, done.stderr
