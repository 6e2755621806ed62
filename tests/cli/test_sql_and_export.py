import csv
import io
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest

from read.agent import recording
from read.logs import conversation
from read.tabular import exported, sql, tables_of
from sselog.errors import SselogError
from sselog.sink.locking import locked
from support import SSELOG, run_python, wait_until
from support.cli import invoke

FORMULAS = ["=1+1", "+1", "-2", "@SUM(A1)", "\t=1", " \n=1", "＝1"]


@pytest.fixture
def log(tmp_path):
    return conversation().save(tmp_path / "log.jsonl")


def test_csv_holds_no_formula_and_loses_no_text(tmp_path):
    plain = 'a = "b",\nc é'
    with recording(tmp_path / "log.jsonl") as agent:
        for prompt in [*FORMULAS, plain]:
            agent.session("s").prompt(prompt)
    query = 'select prompt as "=x", -1.5 as n, model from turns order by turn_id'
    with open(os.dup(0)) as stdin, open(tmp_path / "log.jsonl") as piped:
        os.dup2(piped.fileno(), 0)
        try:
            printed = invoke(f"sql {shlex.quote(query)} --csv --log -").stdout
        finally:
            os.dup2(stdin.fileno(), 0)
    assert list(csv.reader(io.StringIO(printed))) == [
        ["'=x", "n", "model"],
        *([f"'{prompt}", "-1.5", ""] for prompt in FORMULAS),
        [plain, "-1.5", ""],
    ]


def test_a_table_shows_text_as_text_and_says_what_it_left_out(log):
    query = "select chr(27) || '[2J[red]' as text, null as nothing, range as n from range(1001)"
    result = invoke(f"sql {shlex.quote(query)} --log {log}")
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
    ("command", "cause"),
    [
        ("sql", "give one query"),
        ("sql 'select 1' --json --csv", "not both"),
        ("sql -f absent.sql", "cannot read absent.sql"),
        ("export s3://bucket", "a local or mounted folder"),
        ("export out --name ../x", "bad --name"),
    ],
)
def test_bad_options_name_their_cause(command, cause):
    assert cause in invoke(command, code=2).stderr


def test_a_missing_log_is_no_empty_table():
    result = invoke("sql 'select 1 as fine; from turns' --json", code=2)
    assert result.stdout == '{"fine":1}\n'
    assert result.stderr.startswith("sselog: there is no log at ")


def test_an_unusable_folder_is_one_line_and_exit_2(log):
    result = invoke(f"export {log} --log {log}", code=2)
    assert result.stderr == f"sselog: cannot export to {log}: Not a directory\n"


def test_an_exports_counts_line_up(log):
    lines = invoke(f"export out --text --log {log}").stdout.splitlines()
    assert (lines[2], lines[4]) == ("turns       3 written", "tool_calls  1 written")


def invoke_meanwhile(arguments, is_busy, act, code=0):
    """A thread acts once the command is busy. `is_busy` gets what it has put on stderr."""

    def watch(before=sys.stderr):
        try:
            wait_until(lambda: sys.stderr is not before and is_busy(sys.stderr.buffer.getvalue()))
        finally:
            act()
        return time.monotonic()

    with ThreadPoolExecutor() as pool:
        acted = pool.submit(watch)
        done = invoke(shlex.join(map(str, arguments)), code)
    assert time.monotonic() - acted.result() < 20
    return done


def is_waiting(stderr):
    return b"waiting for another export" in stderr


def test_an_export_waits_for_another_and_completes_one_that_was_killed(log, tmp_path):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    arguments = ["export", "out", "--name", "a", "--log", str(log), "--json"]
    killed_before_its_last_rename = """
        import os, sys
        from sselog.cli import main
        sys.addaudithook(
            lambda name, given: name == "os.rename" and "/events/day=" in str(given[1])
            and os.kill(os.getpid(), 9)
        )
        main()
    """
    killed = run_python(killed_before_its_last_rename, *arguments, env=environment)
    assert killed.returncode == -signal.SIGKILL
    assert [bool(rows) for rows in exported("out").values()] == [False, True, True]
    with ExitStack() as other:
        other.enter_context(locked(Path("out/.a.lock")))
        done = invoke_meanwhile(arguments, is_waiting, other.close)
    written = [json.loads(line)["written"] for line in done.stdout.splitlines()]
    assert written == [len(conversation().records), 0, 0]
    assert exported("out") == tables_of(log)
    assert not Path("out/.a.tmp").exists()


STOP_SIGNALS = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
MINUTES_LONG = "select sum(hash(range)) from events, range(5000000000)"


def stopped_as_a_process(arguments, number, is_busy, temporary):
    environment, told = {**os.environ, "TMPDIR": str(temporary)}, Path("stderr")
    with told.open("wb") as stderr:
        streams = {"stdout": subprocess.DEVNULL, "stderr": stderr}
        with subprocess.Popen([*SSELOG, *arguments], env=environment, **streams) as process:
            try:
                wait_until(lambda: is_busy(told.read_bytes()))
                process.send_signal(number)
                assert process.wait(20) == 128 + number
            finally:
                process.kill()
    return told.read_text()


def stopped_here(arguments, number, is_busy, temporary):
    def stop():
        signal.pthread_kill(threading.main_thread().ident, number)

    with ExitStack() as afterwards, mock.patch.object(tempfile, "tempdir", str(temporary)):
        for each in STOP_SIGNALS:  # the command leaves its handlers, since it expects to exit
            afterwards.callback(signal.signal, each, signal.signal(each, lambda *_: None))
        return invoke_meanwhile(arguments, is_busy, stop, 128 + number).stderr


@pytest.fixture
def temporary(tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    return folder


@pytest.mark.parametrize("number", STOP_SIGNALS)
@pytest.mark.parametrize("statement", ["{}", "create table sums as {}"])
def test_a_terminated_query_leaves_no_copy_of_the_log(statement, number, log, temporary):
    def is_busy(stderr):
        return Path("begun.csv").exists() and list(temporary.glob("*/*.parquet"))

    query = f"select count(*) from events; copy (select 1) to 'begun.csv'; {statement}"
    arguments = ["sql", query.format(MINUTES_LONG), "--json", "--log", log]
    stopped = stopped_as_a_process if (statement, number) == ("{}", signal.SIGINT) else stopped_here
    assert stopped(arguments, number, is_busy, temporary) == ""
    assert not list(temporary.iterdir())


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_terminated_export_leaves_no_copy_of_the_log(number, log, temporary):
    def is_busy(stderr):
        return is_waiting(stderr) and list(temporary.iterdir())

    stopped = stopped_as_a_process if number == signal.SIGTERM else stopped_here
    with locked(Path("out/.a.lock")):
        told = stopped(["export", "out", "--name", "a", "--log", log], number, is_busy, temporary)
    assert told == "sselog: waiting for another export to out\n"
    assert not list(temporary.iterdir())
