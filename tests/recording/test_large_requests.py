"""Huge requests, answers and values, in real processes that have little address space to spare."""

import gzip
import json
import subprocess
import sys
from functools import partial

import httpx2
import pytest

import sselog
from sselog.errors import DivergenceError, NotStoredError
from support import payload, python_command, records, run_python, wait_until
from support.servers import chat_answer, chat_chunk

MIB = 2**20
PATH = "/v1/chat/completions"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit"),
]

# Each thread's own heap would take 64 MiB of addresses, at a time that varies.
LIMITED = """
import ctypes, pathlib, resource, sys
ctypes.CDLL(None).mallopt(-8, 1)

def allow(mebibytes):
    used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (used + mebibytes * 2**20,) * 2)
"""
HOST = f"""{LIMITED}
import requests, sselog
log, url, body = sys.argv[1:]
rec = sselog.install(log)
rec.tap()
content = pathlib.Path(body).read_bytes()
allow(250)
headers = {{"content-encoding": "gzip"}} if content[0] == 0x1F else {{}}
requests.post(url, data=content, headers=headers)
rec.flush(50)
print(rec.stats().errors, rec.stats().dropped)
"""


def asking(messages):
    return {"messages": messages, "model": "m", "stream": True}


def images(count):
    urls = [f"data:image/png;base64,{n:04}" + "A" * MIB for n in range(count)]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return asking([{"role": "user", "content": [{"type": "text", "text": "look"}, *parts]}])


def one_text(mebibytes):
    return asking([{"role": "user", "content": "look " * (mebibytes * MIB // 5)}])


def small_messages(count):
    turn = [{"role": "assistant", "content": "a"}, {"role": "user", "content": "look"}]
    return asking(turn * (count // 2))


def send_from_a_host(log_path, server, content):
    body = log_path.with_name("body")
    body.parent.mkdir(exist_ok=True)
    body.write_bytes(content)
    done = run_python(HOST, log_path, server.url + PATH, body)
    assert done.returncode == 0, done.stderr
    return done


def the_recorded_call(log_path):
    """Its stream's id, once its prompt, model, answer and usage are found whole."""
    [turn] = sselog.turns(log_path)
    assert turn.prompt.startswith("look")
    assert (turn.outcome, turn.model, turn.input_tokens) == ("complete", "m-1", 3)
    [start] = records(log_path, "sselog.stream_start")
    assert payload(start)["model"] == "m"
    return start["stream"]


def test_a_request_below_the_limit_is_kept_whole(log_path, server):
    server.reply(*chat_answer("ok"))
    done = send_from_a_host(log_path, server, json.dumps(images(30)).encode())
    assert done.stdout.split() == ["0", "0"]
    is_equal = sselog.request(the_recorded_call(log_path), log_path) == images(30)
    assert is_equal


def test_one_long_text_is_cut_and_still_replays_with_another_user(log_path, server):
    server.reply(*chat_answer("ok"))
    done = send_from_a_host(log_path, server, json.dumps(one_text(30)).encode())
    assert done.stdout.split() == ["0", "0"]
    with pytest.warns(match="bytes to max_event_bytes"):
        stored = sselog.request(the_recorded_call(log_path), log_path)
    kept, _, marker = stored["messages"][0]["content"].partition("…")
    assert marker == f"[sselog cut {30 * MIB - len(kept)} bytes]"
    with sselog.replay(log_path):
        assert "ok" in httpx2.post(server.url + PATH, json=one_text(30) | {"user": "u"}).text


@pytest.mark.parametrize(
    ("make", "size", "pack"),
    [
        (images, 70, bytes),
        (one_text, 45, bytes),
        (small_messages, 400_000, bytes),
        (images, 45, partial(gzip.compress, compresslevel=1)),
    ],
)
def test_past_the_limit_only_the_body_is_left_out(log_path, server, make, size, pack):
    server.reply(*chat_answer("ok"))
    done = send_from_a_host(log_path, server, pack(json.dumps(make(size)).encode()))
    assert done.stdout.split() == ["1", "0"]
    assert "a request's body was left out" in done.stderr
    with pytest.raises(NotStoredError, match="takes over 32 MiB"):
        sselog.request(the_recorded_call(log_path), log_path)


def test_a_call_that_unpacks_past_all_limits_is_still_recorded(log_path, server):
    server.reply(b'{"model":"m-1","choices":[]}', content_type="application/json")
    send_from_a_host(log_path, server, gzip.compress(json.dumps(images(70)).encode(), 1))
    [start] = records(log_path, "sselog.stream_start")
    assert payload(start)["request"] == {"omitted": "too_large"}
    assert len(records(log_path, "sselog.stream_end")) == 1


def test_a_body_that_was_left_out_replays_for_the_same_bytes(log_path, server):
    server.reply(*chat_answer("ok"))
    content = json.dumps(images(33)).encode()
    send_from_a_host(log_path, server, content)
    with sselog.replay(log_path):
        assert "ok" in httpx2.post(server.url + PATH, content=content).text
    why = "not stored because it takes over 32 MiB"
    with pytest.raises(DivergenceError, match=why), sselog.replay(log_path):
        httpx2.post(server.url + PATH, content=content.replace(b"look", b"see"))


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_huge_answer_is_cut_and_keeps_its_usage(log_path, server, is_streamed):
    text, usage = "word " * (8 * MIB), {"prompt_tokens": 3, "completion_tokens": 1}
    if is_streamed:
        server.reply(chat_chunk(text), *chat_answer("ok"))
    else:
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        answer = {"object": "chat.completion", "choices": [choice], "model": "m-1", "usage": usage}
        server.reply(json.dumps(answer).encode(), content_type="application/json")
    asked = images(0) | {"stream": is_streamed}
    done = send_from_a_host(log_path, server, json.dumps(asked).encode())
    assert done.stdout.split() == ["0", "0"]
    [turn] = sselog.turns(log_path)
    assert turn.input_tokens == 3
    assert b"word word" in log_path.read_bytes()


@pytest.mark.parametrize(
    "call",
    [
        'log.info("turn.exec.end", output=text)',
        'log.info("turn.exec.end", output=raw)',
        'log.info("turn.exec.end", sse={"done": 1}, output=text)',
        'log.info("turn.user_message", message=text)',
        'log.info("turn.user_message", message=[{"text": text}])',
    ],
)
def test_a_huge_logged_value_is_cut(log_path, call):
    source = f"""{LIMITED}
import structlog, sselog
rec, log = sselog.install(sys.argv[1]), structlog.get_logger()
text = "word " * (4 * 2**20)
raw = text.encode()
allow(150)
{call}
rec.flush(50)
print(rec.stats().errors, rec.stats().dropped)
"""
    done = run_python(source, log_path)
    assert (done.returncode, done.stdout.split()) == (0, ["0", "0"]), done.stderr
    assert b"[sselog cut " in log_path.read_bytes()


def test_the_proxy_relays_and_records_a_request_past_the_limit(log_path, server):
    source = f"""{LIMITED}
import runpy, sselog.proxy.server
allow(350)
runpy.run_module("sselog", run_name="__main__")
"""
    server.reply(*chat_answer("ok"))
    content = json.dumps(images(45)).encode()
    command = python_command(source, "proxy", "--upstream", server.url, "--log", log_path)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        try:
            url = proxy.stdout.readline().strip()
            assert "ok" in httpx2.post(url + PATH, content=content, timeout=50).text
            wait_until(lambda: records(log_path, "sselog.stream_end"))
        finally:
            proxy.terminate()
    assert [len(each) for each in server.requests] == [len(content)]
    with pytest.raises(NotStoredError, match="takes over 32 MiB"):
        sselog.request(the_recorded_call(log_path), log_path)
