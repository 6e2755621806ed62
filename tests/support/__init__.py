"""What tests in every folder share."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
NO_SHARED_DATA = "the shared test data is absent"
SSELOG = [sys.executable, "-m", "sselog"]


def shared(name):
    """A path in the shared test data, which is not part of the repository."""
    if not (SHARED / name).exists():
        pytest.skip(f"{NO_SHARED_DATA}: ../shared/{name}")
    return SHARED / name


def shared_streams(pattern="*/*.sse"):
    """Parameters for a test over the provider recordings."""
    found = sorted((SHARED / "streams").glob(pattern))
    absent = pytest.mark.skip(reason=f"{NO_SHARED_DATA}: ../shared/streams")
    return [pytest.param(path, id=f"{path.parent.name}/{path.stem}") for path in found] or [
        pytest.param(None, marks=absent)
    ]


def expected_of(stream):
    return json.loads(stream.with_suffix(".expected.json").read_text(encoding="utf-8"))


def program(name):
    """The path of a system program. Without it a test skips, except in CI, where it fails."""
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return path
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return None


def sselog_cli(*arguments, **options):
    return subprocess.run([*SSELOG, *map(str, arguments)], capture_output=True, **options)


def python_command(source, *arguments):
    return [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]


def run_python(source, *arguments, **options):
    command = python_command(source, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.005)
    return result


def records(path, event=None):
    """A file's records, read without any of sselog's code."""
    for _ in range(100):  # a live writer may be in the middle of a line
        if (content := Path(path).read_bytes())[-1:] in (b"\n", b""):
            break
        time.sleep(0.01)
    found = [json.loads(line) for line in content.split(b"\n") if line]
    return [record for record in found if event in (None, record["event"])]


def data(record):
    return json.loads(record["line"].removeprefix("data: ").replace("\ndata: ", "\n"))


def payload(record):
    return data(record)["payload"]
