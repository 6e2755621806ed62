"""Every example in docs/watching.md runs, and prints what the page says."""

import re
import shlex

import pytest

from manual import DOCS, blocks, run_program, run_script, shown_commands
from read.logs import conversation, run

PAGE = DOCS / "watching.md"
COMMANDS = shown_commands(PAGE)


@pytest.fixture(autouse=True)
def default_log(isolated, log_path, monkeypatch):
    monkeypatch.setenv("SSELOG_PATH", str(conversation().save(log_path)))


@pytest.mark.parametrize(("command", "shown"), COMMANDS, ids=[each[0] for each in COMMANDS])
def test_a_command_prints_what_the_page_shows(command, shown):
    result = run(*shlex.split(command)[1:], env={"COLUMNS": "100"})
    assert (result.returncode, result.stdout) == (0, shown)


def test_each_question_has_an_answer():
    commands = re.findall(r"\| `(sselog .*)` \|", PAGE.read_text(encoding="utf-8"))
    assert [len(run_script(each)[0].splitlines()) for each in commands] == [2, 4, 3, 3, 3]


def test_the_program_runs(capsys):
    (source,) = blocks(PAGE, "python")
    run_program(source)
    assert capsys.readouterr().out.splitlines() == [
        "Why does the build fail? complete 0.0069 2",
        "Fix it complete 0.00328 2",
    ]
