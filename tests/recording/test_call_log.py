"""`log_calls`: an ordinary log line for each finished call."""

import json
import logging
import os
import threading

import httpx2
import openai
import pytest
import structlog

import sselog
from support import records, run_python, wait_until
from support.chats import Chat, client_of, send
from support.servers import HELLO, chat_answer


@pytest.fixture
def lines():
    capture = structlog.testing.LogCapture()
    structlog.configure(processors=[capture])
    return capture.entries


def test_each_attempt_has_a_line_with_its_context_and_figures_and_no_text(log_path, server, lines):
    server.refuse(429, "A secret message")
    server.reply(*chat_answer("a", "secret", "answer"))
    server.reply(b"data: no model's\n\n")
    client = openai.OpenAI(base_url=server.url, api_key="k")
    with sselog.install(log_path, log_calls=True) as rec, rec.tap():
        with (
            rec.session("s", tags={"plan": "pro"}),
            structlog.contextvars.bound_contextvars(user=7),
        ):
            answer = client.chat.completions.create(model="m", messages=HELLO, stream=True)
        list(answer)
        httpx2.get(server.url)
        assert rec.flush()
        refused, answered = lines
    assert (refused["log_level"], refused["status"], refused["attempt"]) == ("warning", 429, 1)
    end = records(log_path, "sselog.stream_end")[1]
    expected = {
        "event": "sselog.call", "log_level": "info", "sid": "s", "turn_id": "1", "user": 7,
        "plan": "pro", "model": "m-1", "outcome": "complete", "attempt": 2, "output_tokens": 3,
        "stream": end["stream"], "user_msg_hash": end["metadata"]["user_msg_hash"],
    }  # fmt: skip
    assert {key: answered[key] for key in expected} == expected
    assert 0 < answered["first_token_ms"] <= answered["duration_ms"]
    assert not any(text in json.dumps(lines) for text in ("secret", "Hello"))


def test_there_is_none_unless_asked_for(log_path, lines):
    with sselog.install(log_path) as rec, rec.tap(), client_of(httpx2.Client) as client:
        send(client, *Chat().say("Hi").ask())
    assert (lines, len(records(log_path, "sselog.stream_end"))) == ([], 1)


def test_a_chain_that_blocks_or_fails_does_not_stop_the_recording(log_path, capsys):
    go_on = threading.Event()

    def broken(logger, method, event_dict):
        assert go_on.wait(30)
        raise RuntimeError

    structlog.configure(processors=[broken])
    with sselog.Recorder(log_path, log_calls=True) as rec, client_of(httpx2.Client) as client:
        rec.tap()
        for written in (4, 9):
            send(client, *Chat().say("Hi").ask())
            wait_until(lambda least=written: rec.stats().written > least)
        go_on.set()
    assert "could not be logged: RuntimeError" in capsys.readouterr().err


def test_the_last_calls_line_is_out_before_the_program_ends(log_path, server):
    server.reply(*chat_answer("a"))
    program = """
        import sys, httpx2, sselog
        sselog.install(sys.argv[1], log_calls=True).tap()
        httpx2.post(sys.argv[2] + "/chat/completions", json={"model": "m", "stream": True})
    """
    assert run_python(program, log_path, server.url).stdout.count("sselog.call") == 1


def test_a_tag_can_have_any_name(log_path, lines):
    with sselog.Recorder(log_path, log_calls=True) as rec, rec.session(tags={"self": "x"}):
        list(rec.stream([Chat().answer()]))
    assert [line["event"] for line in lines] == ["sselog.call"]


def test_the_standard_library_is_left_with_no_thread_that_cannot_be_joined(log_path, caplog):
    structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())
    with caplog.at_level(logging.INFO), sselog.Recorder(log_path, log_calls=True) as rec:
        list(rec.stream([Chat().answer()]))
    [line] = caplog.records
    assert line.thread not in [thread.ident for thread in threading.enumerate()]


def test_lines_that_are_stuck_at_the_end_are_reported(log_path, capsys):
    go_on = threading.Event()

    def stuck(*_):
        go_on.wait(30)
        raise structlog.DropEvent

    structlog.configure(processors=[stuck])
    with sselog.Recorder(log_path, log_calls=True, flush_timeout=0.05) as rec:
        list(rec.stream([Chat().answer()]))
        rec.close(30)
    go_on.set()
    assert "gave up on call lines" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_that_is_forked_during_a_line_can_log(log_path):
    program = """
        import os, signal, sys, threading, structlog, sselog
        writing, forking = threading.Event(), threading.Event()
        class Output:
            def write(self, text):
                writing.set()
                forking.wait()
            def flush(self): pass
        structlog.configure(logger_factory=structlog.PrintLoggerFactory(Output()))
        list(sselog.install(sys.argv[1], log_calls=True).stream([sys.argv[2]]))
        writing.wait()
        os.register_at_fork(before=forking.set)
        if not os.fork():
            signal.alarm(10)
            structlog.get_logger().info("child")
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_python(program, log_path, Chat().answer().decode()).stdout == "0\n"


def test_under_eventlet_the_hosts_chain_is_left_alone(log_path):
    program = """
        import eventlet; eventlet.monkey_patch()
        import sys, sselog
        list(sselog.install(sys.argv[1], log_calls=True).stream([sys.argv[2]]))
    """
    done = run_python(program, log_path, Chat().answer().decode())
    assert (done.stdout, done.stderr.count("log_calls is off")) == ("", 1)
    assert records(log_path, "sselog.stream_end")


def test_the_line_reaches_the_host_even_if_every_event_is_recorded(log_path, lines):
    with sselog.install(log_path, log_calls=True, events=["*"]) as rec:
        with rec.tap(), client_of(httpx2.Client) as client:
            send(client, *Chat().say("Hi").ask())
        assert rec.flush()
    assert [line["event"] for line in lines] == ["sselog.call"]
    assert [turn.prompt for turn in sselog.turns(log_path)] == ["Hi"]
