"""Every example in docs/reading.md runs, and prints what the page says."""

import re
import shlex

import pytest

from read.logs import conversation, run
from support import ROOT, run_python

PAGE = (ROOT / "docs" / "reading.md").read_text(encoding="utf-8")
COMMANDS = [
    example.split("\n", 1)
    for block in re.findall(r"^```console\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
    for example in re.split(r"(?m)^\$ sselog ", block)[1:]
]
PROGRAMS = re.findall(r"^```python\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def default_log(isolated, log_path, monkeypatch):
    monkeypatch.setenv("SSELOG_PATH", str(conversation().save(log_path)))


@pytest.mark.parametrize(("command", "shown"), COMMANDS, ids=[each[0] for each in COMMANDS])
def test_a_command_prints_what_the_page_shows(command, shown):
    result = run(*shlex.split(command), env={"COLUMNS": "100"})
    assert (result.returncode, result.stdout) == (0, shown)


def test_the_programs_run():
    assert [run_python(program).stdout.splitlines() for program in PROGRAMS] == [
        [
            "Why does the build fail? complete 0.0069 2",
            "Fix it complete 0.00328 2",
            "2026-03-01 09:00:01.800000+00:00 chat-57 Write a haiku",
        ],
    ]
