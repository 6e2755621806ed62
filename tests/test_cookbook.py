"""Runs what docs/analysis.md prints and links to, and checks the answers."""

import io
import json
import re
import runpy
import subprocess
import time
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import duckdb
import pandas
import pytest

import sselog
from manual import DEMO_LOG, DOCS, as_after_make_demo, run_script, shown_commands
from read.logs import Script, chunk
from read.tabular import sql
from sselog import format as fmt
from support import ROOT, data, expected_of, payload, program, records, shared
from support.cli import invoke

QUERIES = ROOT / "samples" / "queries"
PAGE = DOCS / "analysis.md"
ANALYSIS = PAGE.read_text(encoding="utf-8")
LINKED = re.findall(r"\(\.\./samples/queries/(\w+\.\w+)\)", ANALYSIS)
RECIPES = sorted({Path(name).stem for name in LINKED})
TYPES = {  # in Arrow, pandas and SQL
    "text": ("large_string", "str", "VARCHAR"),
    "integer": ("int64", "Int64", "BIGINT"),
    "real": ("double", "float64", "DOUBLE"),
    "boolean": ("bool", "bool", "BOOLEAN"),
    "time": ("timestamp[us, tz=UTC]", "datetime64[us, UTC]", "TIMESTAMP WITH TIME ZONE"),
    "map": ("map<string, string>", "object", "MAP(VARCHAR, VARCHAR)"),
}

pytestmark = pytest.mark.filterwarnings("ignore:sselog skipped")


@pytest.fixture
def demo(monkeypatch):
    as_after_make_demo(monkeypatch)


def answer(recipe, log):
    """The rows on which pandas, SQL and any jq form agree."""
    with mock.patch("sys.argv", ["", str(log)]), redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(QUERIES / f"{recipe}.py"))
    rows = sql(log, (QUERIES / f"{recipe}.sql").read_text(encoding="utf-8"))
    if (in_jq := QUERIES / f"{recipe}.jq").exists():
        jq = subprocess.run([program("jq"), "-nRc", "-f", in_jq, log], capture_output=True)
        assert (jq.returncode, jq.stderr) == (0, b"")
        assert [json.loads(line) for line in jq.stdout.splitlines()] == rows
    assert [json.loads(line) for line in printed.getvalue().split("\n") if line] == rows
    return [tuple(row.values()) for row in rows]


def test_the_cookbook_links_every_form_of_its_recipes():
    assert len(RECIPES) == 7
    assert set(LINKED) == {file.name for file in QUERIES.iterdir() if file.stem in RECIPES}


def right_answers(stored):
    """From the demo's script, and from its log read without sselog."""
    ends = [(each, payload(each)) for each in stored if each["event"] == fmt.STREAM_END]
    waits = [
        (each["sid"], each["metadata"]["turn_id"], end["model"], end["first_token_ms"])
        for each, end in ends
        if end["first_token_ms"]
    ]
    counts, sizes = Counter(each["event"] for each in stored), Counter()
    for each in stored:
        sizes[each["event"]] += len(each["line"].replace("data: ", "").encode())
    said = runpy.run_path(str(ROOT / "samples" / "model_server.py"))["ANSWERS"]
    said["Now explain it at length"] = " ".join(said["Now explain it at length"].split()[:30])
    said["And once more, briefly"] = "Every token is kept,"
    prompts = [payload(each)["message"] for each in stored if each["event"] == fmt.USER_MESSAGE]
    first_turn = [each for each in stored if each["flow_id"] == "fix-tests__turn_1"]
    return {
        "prompt_events": [("fix-tests", at, each["event"]) for at, each in enumerate(first_turn)],
        "last_answers": [(prompt, said[prompt]) for prompt in prompts[-3:]],
        "slowest_first_token": sorted(waits, key=lambda wait: -wait[3])[:3],
        "cut_off": [("poetry", "2", "length"), ("poetry", "3", "truncated")],
        "session_tokens": [("fix-tests", 92, 26), ("poetry", 154, 49)],
        "tool_calls": [
            ("fix-tests", "run_tests", '{"path": "tests/"}', "1 failed, 41 passed in tests/")
        ],
        "space": [(event, counts[event], size) for event, size in sizes.most_common(5)],
    }


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_answers_despite_done_multi_line_data_and_torn_lines(recipe, demo, tmp_path):
    stored, lines = records(DEMO_LOG), []
    for at, each in enumerate(stored):
        if each["event"] == "chat.completion.chunk":
            each["line"] = fmt.line_of(json.dumps(data(each), indent=1))
        elif each["event"] == fmt.STREAM_END and payload(each)["first_token_ms"]:
            end = data(each)
            end["payload"]["first_token_ms"] += at / 1024  # so that no two are equally slow
            each["line"] = fmt.line_of(json.dumps(end))
        lines += [json.dumps(each)] + [json.dumps(each)[:90]] * (at % 50 == 1)
    assert any(each["line"] == "data: [DONE]" for each in stored)
    (log := tmp_path / "log.jsonl").write_text("\n".join([*lines, lines[0][:40]]))
    assert answer(recipe, log) == right_answers(stored)[recipe]


def test_recipes_take_hidden_text_from_its_own_record_and_a_relayed_answer_once(tmp_path):
    script = Script()
    session = script.session("web")
    session.prompt("Secret?")
    for stream in (session.start(), session.start("served")):
        session.say(stream, chunk(fmt.hidden_marker(2)), chunk(fmt.hidden_marker(2)))
        session.log(fmt.TEXT, stream, text="Yes.")
        session.end(stream)
    log = script.save(tmp_path / "log.jsonl")
    assert answer("last_answers", log) == [("Secret?", "Yes.")]
    assert answer("session_tokens", log) == [("web", 1000, 100)]


def test_each_command_prints_what_the_page_shows(demo):
    examples = shown_commands(PAGE)
    assert len(examples) == 4
    for command, shown in examples:
        assert run_script(command) == (shown, "")


def test_the_manual_has_every_column_with_its_types(demo):
    sections = [section.split("\n", 1) for section in ANALYSIS.split("\n### In ")[1:]]
    for table in ("events", "streams", "turns", "answers", "tool_calls"):
        columns = [
            (name, TYPES[kind])
            for title, text in sections
            if title == "every table" or f"`{table}`" in title
            for names, kind in re.findall(r"^\| (`.+?`) \| (\w+) \|", text, re.M)
            for name in re.findall(r"\w+", names)
        ]
        arrow, frame = sselog.to_arrow("logs", table).schema, sselog.to_pandas("logs", table)
        in_sql = {
            row["column_name"]: row["column_type"] for row in sql("logs", f"describe {table}")
        }
        assert sorted(columns) == sorted(
            (field.name, (str(field.type), str(frame[field.name].dtype), in_sql[field.name]))
            for field in arrow
        )


def test_every_tool_agrees_on_a_log_of_all_the_provider_recordings(log_path):
    recordings = {f"{p.parent.name}/{p.stem}": p for p in sorted(shared("streams").glob("*/*.sse"))}
    with sselog.Recorder(log_path, overflow="block") as recorder:
        for sid, path in recordings.items():
            time.sleep(0.002)  # SQL has no order for sessions within one millisecond
            with recorder.session(sid) as session:
                session.user_message(f"Replay {sid}")
                list(session.stream([path.read_bytes()]))
    printed, stored = invoke(f"turns --json --log {log_path}").stdout, records(log_path)
    turns = [json.loads(line) for line in printed.split("\n")[:-1]]
    assert [turn["sid"] for turn in turns] == list(recordings)
    assert sql(log_path, "from turns") == turns
    assert answer("session_tokens", log_path) == sorted(
        (turn["sid"], turn["input_tokens"], turn["output_tokens"]) for turn in turns
    )
    assert sorted(answer("cut_off", log_path)) == sorted(
        (turn["sid"], "1", turn["outcome"]) for turn in turns if turn["outcome"] != "complete"
    )
    assert len(answer("space", log_path)) == 5
    streams = sselog.to_pandas(log_path, "streams")
    assert list(streams.events) == [expected_of(path)["events"] for path in recordings.values()]
    calls = {(sid, name) for sid, name, *_ in answer("tool_calls", log_path)}
    assert calls == {
        (sid, call["name"])
        for sid, path in recordings.items()
        for call in expected_of(path)["tool_calls"]
    }
    lines = [each["line"] for each in stored]
    assert list(pandas.read_json(log_path, lines=True).line) == lines
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as plain:
        found = plain.execute("select line from read_json_auto(?)", [str(log_path)]).fetchall()
    assert [line for (line,) in found] == lines
