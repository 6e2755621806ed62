import csv
import io
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from typer import Typer
from typer.testing import CliRunner

from read.agent import recording
from read.logs import conversation, run
from read.tabular import exported, sql, tables_of
from sselog.cli import export as export_module
from sselog.cli import sql as sql_module
from sselog.errors import SselogError
from sselog.sink.locking import locked
from support import SSELOG, run_python, wait_until

FORMULAS = ["=1+1", "+1", "-2", "@SUM(A1)", "\t=1", " \n=1", "＝1"]


@pytest.fixture
def log(tmp_path):
    return conversation().save(tmp_path / "log.jsonl")


def test_csv_holds_no_formula_and_loses_no_text(tmp_path):
    plain = 'a = "b",\nc é'
    with recording(tmp_path / "log.jsonl") as agent:
        for prompt in [*FORMULAS, plain]:
            agent.session("s").prompt(prompt)
    text = agent.recorder.settings.path.read_text(encoding="utf-8")
    query = 'select prompt as "=x", -1.5 as n, model from turns order by turn_id'
    printed = run("sql", query, "--csv", "--log", "-", input=text).stdout
    assert list(csv.reader(io.StringIO(printed))) == [
        ["'=x", "n", "model"],
        *([f"'{prompt}", "-1.5", ""] for prompt in FORMULAS),
        [plain, "-1.5", ""],
    ]


def test_a_table_shows_text_as_text_and_says_what_it_left_out(log):
    query = "select chr(27) || '[2J[red]' as text, null as nothing, range as n from range(1001)"
    result = run("sql", query, "--log", log)
    lines = result.stdout.splitlines()
    assert [line.split() for line in lines[:2]] == [
        ["text", "nothing", "n"],
        ["\\x1b[2J[red]", "-", "0"],
    ]
    assert len(lines) == 1001
    assert "the first 1,000 rows" in result.stderr


def test_json_has_every_value_under_a_key_of_its_own(log):
    query = """create view v as from TURNS; select t, 1 a, 2 a, 'nan'::double n, [1] l,
        '{"k":\n1}'::json j, (select count(*) from events) e from v order by t limit 1"""
    assert sql(log, query) == [
        {"t": "2026-03-01T09:00:00.200Z", "a": 1, "a_1": 2, "n": None, "l": [1], "j": {"k": 1}}
        | {"e": len(conversation().records)}
    ]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("selec", 'syntax error at or near "selec"'),
        (" ", "the query is empty"),
        ("from turn", "no table turn; there are events, streams, turns"),
        ("select ('[DONE]' || sid) ->> 'a' from events", r"so write try\("),
    ],
)
def test_a_bad_query_names_its_cause(query, cause, log):
    with pytest.raises(SselogError, match=cause):
        sql(log, query)


@pytest.mark.parametrize(
    ("module", "arguments", "cause"),
    [
        (sql_module, [], "give one query"),
        (sql_module, ["select 1", "--json", "--csv"], "not both"),
        (sql_module, ["-f", "absent.sql"], "cannot read absent.sql"),
        (export_module, ["s3://bucket"], "a local or mounted folder"),
        (export_module, ["out", "--name", "../x"], "bad --name"),
    ],
)
def test_bad_options_name_their_cause(module, arguments, cause):
    app = Typer()
    app.command()(module.command)
    error = CliRunner().invoke(app, arguments).exception
    assert isinstance(error, SselogError)
    assert cause in str(error)


def test_a_missing_log_is_no_empty_table():
    result = run("sql", "select 1 as fine; from turns", "--json")
    assert (result.returncode, result.stdout) == (2, '{"fine":1}\n')
    assert result.stderr.startswith("sselog: there is no log at ")


def test_an_unusable_folder_is_one_line_and_exit_2(log):
    result = run("export", log, "--log", log)
    assert (result.returncode, result.stderr) == (
        2,
        f"sselog: cannot export to {log}: Not a directory\n",
    )


def test_an_export_waits_for_another_and_completes_one_that_was_killed(log, tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    arguments = ["export", "out", "--name", "a", "--log", str(log), "--json"]
    killed_before_its_last_rename = """
        import os, sys
        from sselog.cli import main
        sys.addaudithook(
            lambda name, given: name == "os.rename" and "events" in str(given[1])[-60:]
            and os.kill(os.getpid(), 9)
        )
        main()
    """
    killed = run_python(killed_before_its_last_rename, *arguments, env=environment)
    assert killed.returncode == -signal.SIGKILL
    assert [bool(rows) for rows in exported("out").values()] == [False, True, True]
    with locked(Path("out/.a.lock")):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        waiting = subprocess.Popen([*SSELOG, *arguments], env=environment, **pipes)
        assert b"waiting for another export" in waiting.stderr.readline()
    written = [json.loads(line)["written"] for line in waiting.communicate()[0].splitlines()]
    assert written == [len(conversation().records), 0, 0]
    assert exported("out") == tables_of(log)
    assert not Path("out/.a.tmp").exists()


STOP_SIGNALS = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
ENDLESS = "select sum(hash(range)) from events, range(1000000000000)"


def assert_stops_cleanly(arguments, number, is_busy):
    (temporary := Path("temporary").absolute()).mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*SSELOG, *arguments], env=environment, **pipes) as process:
        try:
            assert is_busy(process, temporary)
            process.send_signal(number)
            assert (process.wait(20), process.stderr.read()) == (128 + number, b"")
        finally:
            process.kill()
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("number", STOP_SIGNALS)
@pytest.mark.parametrize("statement", ["{}", "create table sums as {}"])
def test_a_terminated_query_leaves_no_copy_of_the_log(statement, number, log):
    def is_busy(process, temporary):
        process.stdout.readline()
        return wait_until(
            lambda: Path("begun.csv").exists() and list(temporary.glob("*/*.parquet"))
        )

    query = f"select count(*) from events; copy (select 1) to 'begun.csv'; {statement}"
    assert_stops_cleanly(["sql", query.format(ENDLESS), "--json", "--log", log], number, is_busy)


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_terminated_export_leaves_no_copy_of_the_log(number, log):
    def is_busy(process, temporary):
        return b"waiting" in process.stderr.readline() and list(temporary.iterdir())

    with locked(Path("out/.a.lock")):
        assert_stops_cleanly(["export", "out", "--name", "a", "--log", log], number, is_busy)
