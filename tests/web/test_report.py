"""What goes on the page, and how the file is written."""

import json
import os
import re
import stat
import tracemalloc
from pathlib import Path

import pytest

import sselog
from read.agent import finished, recording
from read.logs import (
    as_codex,
    chunk,
    conversation,
    run,
    transcripts,
    write,
    write_sample_log,
)
from sselog import format as fmt
from sselog.errors import UnwritableReportError
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.web.contents import Limits, gather
from sselog.web.output import checked_target, write_page
from support import ROOT, records, run_python, shared
from support.cli import invoke
from support.logs import stalled

FIGURES = {
    "sid": "sid", "turn": "turn_id", "hash": "user_msg_hash", "outcome": "outcome",
    "first": "first_token_ms", "stall": "max_gap_ms", "took": "duration_ms",
    "input": "input_tokens", "output": "output_tokens", "cost": "cost", "model": "model",
}  # fmt: skip

TIMED = Path("timed.jsonl")


def report(path, limits=None, **filters):
    """The page's turns that have their details, and its notes."""
    with Logs(path) as logs:
        found = gather(logs, Filters.of(filters), Limits(**limits or {}))
    details, turns = found.details, []
    rows = map(json.loads, found.rows[len(found.rows) - len(details.phases) :])
    for row, steps, phases in zip(rows, details.transcripts, details.phases, strict=True):
        names = {"sid": row["key"][0], "turn": row["key"][2]}
        turns.append(row | names | {"steps": json.loads(steps), "phases": json.loads(phases)})
    return turns, found.left_out


def assert_agrees(turns, expected):
    assert expected
    assert [{key: turn.get(key) for key in FIGURES} for turn in turns] == [
        {key: getattr(each.turn, name) for key, name in FIGURES.items()} for each in expected
    ]
    assert [[step.get("name") or step["text"] for step in turn["steps"]] for turn in turns] == [
        [step.call.name if step.call else step.text for step in each.steps] for each in expected
    ]


def spans(turn):
    return [(p["kind"], p["start"], p.get("first"), p["end"]) for p in turn["phases"]]


def chat(agent, turns, answer):
    session = agent.session("chat")
    for number in range(turns):
        session.prompt(f"question {number}")
        session.answer(answer)
    return agent.log


def serving(agent):
    """Each response starts before its prompt is logged, and the last never ends."""
    session = agent.session("web")

    def endpoint(number):
        yield b": waiting\n\n"
        session.prompt(f"request {number}")
        session.answer("upstream")
        yield finished("relayed")

    for number in range(3):
        agent.serve("web", endpoint(number))
    *found, end = agent.timed()
    assert end["event"] == fmt.STREAM_END
    return found


@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize("most", [10_000, 5])
def test_the_latest_turns_are_those_of_turns_and_show(tmp_path, logged, most):
    write_sample_log(path := tmp_path / "log.jsonl", 2500, logged=logged)
    expected = transcripts(path)
    turns, notes = report(path, {"turns": most})
    assert_agrees(turns, expected[-most:])
    earlier = [note.split(" of ")[0] for note in notes if "earliest" in note]
    assert earlier == [f"the earliest {len(expected) - 5} turns"] * (most == 5)


@pytest.mark.parametrize("most", [10, 2])
@pytest.mark.parametrize("envelope", [dict, as_codex])
@pytest.mark.parametrize(
    "play", [lambda _: conversation().records, serving], ids=["retry", "served"]
)
def test_retries_and_served_streams_agree_in_both_envelopes(agent, play, envelope, most):
    log = write(TIMED, map(envelope, play(agent)))
    assert_agrees(report(log, {"turns": most})[0], transcripts(log)[-most:])


@pytest.mark.parametrize(
    "filters",
    [
        {"sid": "chat-57"},
        {"pid": 4242},
        {"cwd": "/srv"},
        {"grep": "header"},
        {"event": "chat.*"},
        {"since": "2026-03-01T09:00:01Z"},
        {"until": "2026-03-01T09:00:01Z"},
        {"hash": conversation().records[-1]["metadata"]["user_msg_hash"]},
    ],
    ids=lambda filters: next(iter(filters)),
)
def test_filters_select_whole_turns(log_path, filters):
    conversation().save(log_path)
    assert_agrees(report(log_path, **filters)[0], transcripts(log_path, **filters))


def test_turns_that_start_together_keep_the_logs_order(agent):
    slow, quick = agent.session("slow"), agent.session("quick")
    slow.prompt("first")
    agent.pause(-200)
    quick.prompt("second")
    quick.answer("done")
    slow.answer("done")
    write(TIMED, agent.timed())
    assert len({turn.time for turn in sselog.turns(TIMED)}) == 1
    assert [turn["sid"] for turn in report(TIMED)[0]] == ["slow", "quick"]


def test_a_running_total_counts_from_turns_that_are_left_out():
    path = shared("logs/codex-style.jsonl")
    turns, _ = report(path, {"turns": 3})
    assert_agrees(turns, transcripts(path)[1:])
    assert (turns[0]["input"], turns[0]["output"]) == (1500, 20)


def test_a_stream_has_its_wait_and_its_stalls(agent):
    session = agent.session("s")
    session.prompt("go")
    stream = session.start()
    for said in (chunk(role="assistant"), "a"):
        stream.say(said)
        agent.pause(2000)
    stream.say(finished("b"))
    stream.end()
    [turn], _ = report(write(TIMED, agent.timed()))
    assert spans(turn) == [("stream", 100, 2300, 4500)]
    assert turn["phases"][0]["stalls"] == [[2300, 4400]]


def test_the_pause_before_a_tool_result_is_tool_time_and_before_a_retry_is_not(agent):
    (with_tool, retried, _), _ = report(conversation().save(TIMED))
    assert spans(with_tool) == [("stream", 100, 200, 500), ("stream", 500, 600, 900)]
    assert [(p["outcome"], p["attempt"]) for p in retried["phases"]] == [
        ("error", 1),
        ("complete", 2),
    ]
    session = agent.session("s")
    session.prompt("go")
    session.answer(retries=0, status=529)
    agent.pause(1000)
    session.answer(chunk(call=("c1", "shell", "{}")), retries=1)
    agent.pause(3000)
    session.answer("done", messages=[{"role": "tool", "tool_call_id": "c1", "content": "ok"}])
    [turn], _ = report(write(TIMED, agent.timed()))
    assert [span for span in spans(turn) if span[0] == "tool"] == [("tool", 1500, None, 4600)]


def test_a_logged_result_alone_times_the_tool_that_the_model_named(agent):
    session = agent.session("s")
    session.prompt("go")
    session.answer(chunk(call=("c1", "run_tests", "{}")))
    agent.pause(1000)
    session.log("turn.exec.end", call_id="c1", stdout="ok")
    session.answer("done")
    [turn], _ = report(write(TIMED, agent.timed()))
    tools = [phase for phase in turn["phases"] if phase["kind"] == "tool"]
    assert tools == [{"kind": "tool", "name": "run_tests", "start": 300, "end": 1400}]


def test_logged_events_alone_make_a_timeline(agent):
    session = agent.session("s")
    session.prompt("go")
    session.log("turn.exec.begin", call_id="c1", command="ls")
    session.log("turn.exec.end", call_id="c1", stdout="a.txt")
    session.log("turn.agent_message.delta", delta="One ")
    agent.pause(5000)
    session.log("turn.agent_message.delta", delta="file.")
    [turn], _ = report(write(TIMED, map(as_codex, agent.timed())))
    assert spans(turn) == [
        ("speech", 0, 100, 100),
        ("tool", 100, None, 200),
        ("speech", 200, 300, 5400),
    ]
    assert turn["phases"][-1]["stalls"] == [[300, 5400]]


def test_the_earliest_transcripts_and_phases_give_way_and_are_counted(agent):
    limits = {"all_transcripts_bytes": 3500, "all_phases_bytes": 440}
    turns, notes = report(chat(agent, 10, "x" * 1000), limits)
    assert [turn["steps"] is not None for turn in turns] == [False] * 7 + [True] * 3
    assert [turn["phases"] is not None for turn in turns] == [False] * 8 + [True] * 2
    assert "transcripts of the earliest 7 turns" in notes[0]
    assert "streams and tools of the earliest 8 turns" in notes[1]


def test_a_long_text_keeps_its_ends(agent):
    [turn], [note] = report(chat(agent, 1, "abcdef" + "-" * 90 + "yz"), {"text_characters": 8})
    assert turn["steps"][1]["text"] == ["abcdef", 90, "yz"]
    assert note.startswith("shortened 1 long transcript,")


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ('{"text":"one\\ntw', [["text", "one\ntw"]]),
        ('{"text":"one\\n\\', [["text", "one\n"], ["…", "\\"]]),
        ('{"a":[{"b":{"c":"],\\n\\u00', [["a[0].b.c", "],\n"], ["…", "\\u00"]]),
        ('{"text":"one\\n", "mo', [["text", "one\n"], ["…", '"mo']]),
        ('{"text":"one\\n","all":tr', [["text", "one\n"], ["…", '"all":tr']]),
        ('{"text":"one\\n","at":[1,2', [["text", "one\n"], ["at", "[1,2]"]]),
        ('{"text":"one\\n",', [["text", "one\n"]]),
        ('{"te', '{"te'),
        ("{not: JSON}", "{not: JSON}"),
    ],
)
def test_arguments_are_readable_wherever_they_were_cut_off(agent, raw, shown):
    session = agent.session("s")
    session.prompt("go")
    session.answer(chunk(call=("c1", "write", raw), finish="length"), tokens=None)
    [turn], _ = report(agent.log)
    call = turn["steps"][1]
    assert (call["cutOff"], call.get("fields") or call["text"]) == (True, shown)


def test_a_long_transcript_keeps_its_start_and_its_answer(agent):
    session = agent.session("s")
    session.prompt("go")
    for letter in "abcde":
        session.answer(letter * 100)
    [turn], _ = report(agent.log, {"transcript_bytes": 300})
    texts = [step["text"] for step in turn["steps"]]
    assert texts == ["go", "a" * 100, "3 steps left out", "e" * 100]


def test_an_endless_turn_keeps_its_figures_and_says_where_its_text_stops(agent):
    session = agent.session("s")
    session.prompt("go")
    session.answer("a" * 10_000, "b" * 10_000, "c")
    [turn], _ = report(agent.log, {"read_of_a_turn": 15_000})
    assert [step["text"] for step in turn["steps"][1:]] == [
        "a" * 10_000,
        "The last 3 records left out",
    ]
    assert (turn["outcome"], turn["output"]) == ("complete", 100)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_text_of_the_turns():
    def peak_with(characters):
        with recording(Path(f"{characters}.jsonl")) as agent:
            session = agent.session("s")
            for _ in range(120):
                session.prompt("go")
                session.answer(*["x" * (characters // 5)] * 5)
            log = agent.log
        tracemalloc.start()
        try:
            report(log, {"all_transcripts_bytes": 10**5, "requests": 10})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    report(conversation().save(Path("loads-the-prices.jsonl")))
    assert peak_with(50_000) - peak_with(50) < 120 * 50_000 / 5


def test_losses_are_told(log_path):
    with recording(log_path, max_queue_bytes=20_000) as agent:
        session = agent.session("s")
        session.prompt("go")
        session.answer(chunk("ok") | {"model": "home-made"})
        with stalled(agent.log):
            sent = 0
            while agent.recorder.stats().dropped < 2:
                session.log("turn.note", text="x" * 10_000)
                sent += 1
    lost = sent - len(records(log_path, "turn.note"))
    with open(log_path, "a") as file:
        file.write('{"event":"torn')
    dropped, unpriced, damaged = report(log_path)[1]
    assert dropped == f"the recorder dropped {lost} records of these turns"
    assert unpriced == "the cost leaves out 1 call to a model with no known price (set `prices`)"
    assert damaged.startswith("skipped 1 damaged line")


def test_the_page_is_private_even_where_an_older_one_was_not(log_path, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("<!DOCTYPE html>old")
    page.chmod(0o644)
    done = run("report", "--log", "-", input=conversation().save(log_path).read_text())
    assert (done.returncode, done.stdout) == (0, "")
    assert "sselog: wrote report.html: 3 turns" in done.stderr
    assert "Why does the build fail?" in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600


def test_a_failed_write_leaves_the_old_page_and_nothing_else(tmp_path):
    def pieces():
        yield "<!doctype html>new"
        raise OSError(28, "No space left on device")

    (page := tmp_path / "report.html").write_text("old")
    with pytest.raises(UnwritableReportError, match="No space left"):
        write_page(page, pieces())
    assert (os.listdir(tmp_path), page.read_text()) == (["report.html"], "old")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("empty.log", "the log that is being read"),
        ("link.html", "the log that is being read"),
        ("other.txt", "not an HTML page"),
        ("new.jsonl", "named like a log"),
        ("old.jsonl.1.gz", "named like a log"),
        (".", "a folder"),
        ("absent/", "a folder"),
        ("absent/report.html", "no folder"),
        ("pipe", "not a regular file"),
        ("", "expected a file's name"),
        ("x" * 300, "too long"),
    ],
)
def test_what_is_no_place_for_a_page_is_refused(tmp_path, output, cause):
    (tmp_path / "empty.log").touch()
    (tmp_path / "link.html").symlink_to("empty.log")
    conversation().save(tmp_path / "other.txt")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UnwritableReportError, match=cause):
        checked_target(output, Logs("empty.log"))


def test_the_command_leaves_a_log_alone_and_says_why(log_path):
    before = conversation().save(log_path).read_bytes()
    assert invoke(f"report --log {log_path} -o {log_path}", code=2).stderr.count("\n") == 1
    assert log_path.read_bytes() == before


def test_without_the_query_extra_only_the_cost_is_missing(log_path, tmp_path):
    source = """
        import sys
        sys.modules.update(dict.fromkeys(["genai_prices", "pandas", "pyarrow", "duckdb"]))
        from sselog.cli import main
        main()
    """
    done = run_python(source, "report", "--log", conversation().save(log_path))
    assert done.returncode == 0
    assert "3 calls for lack of genai-prices (install sselog[query])" in done.stderr
    page = (tmp_path / "report.html").read_text()
    assert '"input":2200' in page
    assert '"cost":' not in page


MANUAL = (ROOT / "docs" / "watching.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("example", re.findall(r"^sselog (report .*)", MANUAL, re.MULTILINE))
def test_the_manuals_examples_write_their_pages(log_path, tmp_path, monkeypatch, example):
    conversation().save(log_path)
    monkeypatch.setenv("SSELOG_PATH", str(log_path))
    invoke(example)
    assert "Why does the build fail?" in (tmp_path / example.split()[-1]).read_text()
