import json
import os
import re
import signal
import subprocess
import time

import httpx2
import pytest

import sselog
from read.agent import SSE, URL, finished, recording
from read.logs import Script, chunk, conversation, run, write_sample_log
from sselog import format as fmt
from sselog.cli.render.live import LiveView
from sselog.cli.render.terminal import Screen, width_of
from support import SSELOG
from support.cli import invoke
from support.servers import sse


@pytest.fixture
def agent(log_path):
    with recording(log_path) as found:
        yield found


def texts(output):
    return [line.partition("│ ")[2] for line in output.splitlines() if line]


def last_records(log, count):
    lines = invoke(f"tail --json -n {count} --log {log}").stdout.splitlines()
    return list(map(json.loads, lines))


def two_streams(path, words):
    with recording(path) as agent:
        sessions = {sid: agent.session(sid) for sid in "ab"}
        for sid, session in sessions.items():
            session.prompt(f"Ask {sid}")
        streams = {sid: session.start() for sid, session in sessions.items()}
        for _ in range(words):
            for sid, stream in streams.items():
                stream.say(f" {sid}", sid * 3)
        for stream in streams.values():
            stream.end()
    return path


def test_json_and_raw_give_the_last_records(log_path):
    script = conversation()
    stored = script.save(log_path).read_text(encoding="utf-8")
    assert run("tail", "--raw", "--all", "--log", "-", input=stored).stdout == stored
    last, end = last_records(log_path, 2)
    assert (last["data"], last["pid"], last["turn_id"]) == (chunk("Autumn moon"), 77, "1")
    assert end["event"] == fmt.STREAM_END


def test_concurrent_streams_in_the_past_are_whole_under_their_prompts(log_path):
    shown = texts(invoke(f"tail --log {two_streams(log_path, 3)}").stdout)
    assert [shown[at] for at in (1, 3, 6, 8)] == [
        "> Ask a", "aaaa aaaa aaaa", "> Ask b", "bbbb bbbb bbbb",
    ]  # fmt: skip


def test_live_streams_share_the_screen_by_whole_lines_and_words(log_path, capsys, monkeypatch):
    records = list(sselog.read(two_streams(log_path, 40)))
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    view = LiveView(Screen(), every_event=False)
    for record in records:
        view.show([record])
    view.close()
    output = capsys.readouterr().out
    said = [text.split() for text in texts(output) if text[:2] in ("aa", "bb")]
    assert sorted(word for words in said for word in words) == ["aaaa"] * 40 + ["bbbb"] * 40
    assert all(len(set(words)) == 1 for words in said)
    assert len(said) < 20
    assert max(map(width_of, output.splitlines())) <= 60


def test_a_relay_and_hidden_deltas_show_their_text_once(log_path):
    def endpoint(session):
        session.prompt("Hi")
        session.answer("Redacted")
        yield finished("Redacted")

    with recording(log_path, redact=True) as agent:
        agent.serve("a", endpoint(agent.session("a")))
    output = invoke(f"tail --log {log_path}").stdout
    assert (output.count("Redacted"), output.count("sselog hid")) == (1, 0)


def test_following_waits_for_the_file_and_ends_quietly_on_ctrl_c(log_path):
    command = [*SSELOG, "tail", "-f", "--json", "--log", log_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        try:
            assert b"waiting for" in tail.stderr.readline()
            script = conversation()
            script.save(log_path)
            shown = [json.loads(tail.stdout.readline())["t"] for _ in script.records]
        finally:
            tail.send_signal(signal.SIGINT)
        assert (tail.wait(), tail.stderr.read()) == (0, b"")
    assert shown == [record["t"] for record in script.records]


@pytest.mark.parametrize("options", [["--all"], ["-f", "-n", "1", "--raw"]])
def test_a_closed_pipe_ends_it_quietly(options, tmp_path):
    write_sample_log(tmp_path / "log", 12_000 if "--all" in options else 10)
    command = [*SSELOG, "tail", "--log", "log", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        assert tail.stdout.readline()
        tail.stdout.close()
        assert (tail.wait(), tail.stderr.read()) == (0, b"")


def test_it_reads_only_the_ends_of_a_huge_log(log_path):
    write_sample_log(log_path.parent.with_name("start"), 200)
    stored = conversation().save(log_path).read_bytes()
    with log_path.open("wb") as file:
        file.write(stored)
        file.seek(2**40)  # a hole, which would take hours to read
        file.write(b"\n" + log_path.parent.with_name("start").read_bytes() * 5)
    try:
        assert len(last_records(log_path, 3)) == 3
    finally:
        os.unlink(log_path)


def test_an_ascii_output_loses_no_text(log_path):
    output = run("tail", "--log", conversation().save(log_path), env={"PYTHONIOENCODING": "ascii"})
    assert "| A header is missing: caf\\xe9.h" in output.stdout


def shown_by_tail(log, capsys, *, live=False):
    """Live, records come one by one, but a prompt comes with its request's start."""
    view, batch = LiveView(Screen(), every_event=False), []
    if live:
        view.show([])
    for record in sselog.read(log):
        batch.append(record)
        if live and record.event != fmt.USER_MESSAGE:
            view.show(batch)
            batch = []
    view.show(batch)
    view.close()
    return capsys.readouterr().out


def tapped_client(recorder):
    def provider(request):
        if json.loads(request.content)["stream"]:
            said = sse(finished("Lima.") | {"id": "chatcmpl-1"})
            return httpx2.Response(200, headers=SSE, content=iter([said]))
        choice = {"index": 0, "message": {"content": "maps"}, "finish_reason": "stop"}
        return httpx2.Response(200, json={"object": "chat.completion", "choices": [choice]})

    recorder.tap(client := httpx2.Client(transport=httpx2.MockTransport(provider)))

    def ask(text, stream=True):
        body = {"model": "m", "stream": stream, "messages": [{"role": "user", "content": text}]}
        lines = client.post(URL, json=body).text.splitlines()
        yield from (json.loads(line[5:]) for line in lines if line.startswith("data:"))

    return ask


@pytest.mark.parametrize("live", [False, True])
def test_a_generator_under_a_tap_shows_its_answer_once_below_its_prompt(agent, capsys, live):
    ask = tapped_client(agent.recorder)
    for question in ("Capital?", "Largest city?"):
        list(agent.recorder.stream(ask(question)))
    shown = texts(shown_by_tail(agent.log, capsys, live=live))
    said = [text for text in shown if text.startswith((">", "Lima"))]
    assert said == ["> Capital?", "Lima.", "> Largest city?", "Lima."]
    assert "= the same answer as in turn 2" in shown


@pytest.mark.parametrize(
    ("live", "form"), [(False, "side call: {}"), (True, "> {} (from the request)")]
)
def test_a_side_calls_prompt_does_not_pass_for_a_persons(agent, capsys, live, form):
    ask, question = tapped_client(agent.recorder), "What is the capital of Peru?"
    list(ask(routing := f"Say which tool fits this question: {question}", stream=False))
    list(ask(question))
    shown = texts(shown_by_tail(agent.log, capsys, live=live))
    assert [text for text in shown if "Peru" in text] == [form.format(routing), f"> {question}"]


def test_only_failures_are_red_and_no_lane_has_an_outcomes_colour(log_path, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    output = shown_by_tail(conversation().save(log_path), capsys)
    painted = re.findall(r"\x1b\[([\d;]+)m([^\x1b]+)", output)
    reddish = [text for codes, text in painted if re.fullmatch(r"(\d;)?[39][15]", codes)]
    assert [text.split(":")[0] for text in reddish] == ["✗ error", "✗ truncated"]
    lanes = [codes.removeprefix("38;5;") for codes, text in painted if text.endswith("│")]
    cube = [(int(code) - 16) for code in lanes]  # 36 * red + 6 * green + blue
    assert len(set(cube)) > 1
    assert all(0 <= at < 216 and at % 6 > at // 36 and at % 6 >= at // 6 % 6 for at in cube)


@pytest.mark.parametrize(
    ("outcome", "is_red"),
    [
        *((each, False) for each in ("complete", "length", "abandoned", "unfinished", None)),
        *((each, True) for each in ("error", "truncated", "refused")),
    ],
)
def test_an_ending_is_red_only_if_it_failed(log_path, capsys, monkeypatch, outcome, is_red):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.delenv("NO_COLOR", raising=False)
    (chat := (script := Script()).session("s")).prompt("Hi")
    chat.answer("Hello", outcome=outcome)
    output = shown_by_tail(script.save(log_path), capsys)
    assert bool(re.search(r"\x1b\[(1;)?31m", output)) == is_red
