import json

import pytest

from read.agent import recording
from read.logs import conversation, run
from sselog.cli.render.terminal import width_of
from support.cli import invoke


@pytest.fixture
def log(log_path):
    return conversation().save(log_path)


def test_json_rows_can_be_sorted_and_limited(log):
    row = json.loads(invoke(f"turns --log {log} --sort first-token -n 1 --json").stdout)
    wanted = {"sid": "chat-42", "turn_id": "2", "prompt": "Fix it", "outcome": "complete"}
    wanted |= {"input_tokens": 1300, "output_tokens": 3, "cost": 0.00328, "retries": 1}
    assert row.items() >= wanted.items()


def test_totals_of_piped_input_with_a_torn_line(log):
    result = run("turns", "--by", "day", "--log", "-", input=log.read_text("utf-8") + '{"eve')
    assert result.stdout.splitlines()[1].split()[:3] == ["2026-03-01", "3", "1"]
    assert "skipped 1 damaged line in standard input" in result.stderr


@pytest.mark.parametrize("columns", [80, 160])
def test_the_table_fits_with_wide_and_hostile_text(columns, log_path):
    with recording(log_path) as agent:
        session = agent.session("019b0000-0000-7000-8000-0000000000a1")
        for prompt in ("日本語のプロンプト" * 30, "\x1b[2J[bold]x[/bold]\nnext"):
            session.prompt(prompt)
            session.answer("Yes")
    output = run("turns", "--log", log_path, env={"COLUMNS": str(columns)}).stdout
    assert set(map(width_of, output.splitlines())) == {columns}
    assert "\\x1b[2J[bold]" in output
    assert "$0.0035" in output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--log missing.jsonl", "there is no log at missing.jsonl"),
        (f"--log '{__file__}'", "it is not an SSE log"),
        ("--sort colour", "bad sort"),
    ],
)
def test_misuse_gets_one_line(options, cause):
    result = invoke(f"turns {options}", code=2)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert cause in result.stderr


@pytest.mark.parametrize("command", ["", "turns", "tail", "prune", "shapes replay"])
def test_the_help_gives_flags_no_type(command):
    text = invoke(f"{command} --help").stdout
    assert ("--help" in text, "bool" in text) == (True, False)
