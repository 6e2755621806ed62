"""What goes in comes out: the bytes, their pace, and the way that they end."""

import gzip
import json
import signal
import socket
import struct
import subprocess
import threading
import zlib

import anthropic
import brotli
import httpx2
import openai
import pytest
import zstandard

from sselog.taps.exchange import Exchange
from support import SSELOG, payload, records, run_python
from support.cli import invoke
from support.logs import written
from support.proxies import (
    ASK,
    CHAT,
    EVENTS,
    NO_CONTENT,
    SSE_HEAD,
    Upstream,
    chunked,
    connect,
    proxy_to,
    read_all,
    read_until,
    send,
    the_end,
)
from support.servers import HELLO, anthropic_answer, chat_answer, chat_chunk, closed_port, reset


@pytest.fixture
def upstream():
    with Upstream() as running:
        yield running


def test_the_sdks_are_relayed_and_recorded(rec, server):
    server.reply(*chat_answer("Hi", " there"))
    server.reply(*anthropic_answer("Good", " day"))
    with proxy_to({"": server.url, "/anthropic": f"{server.url}/"}, rec) as url:
        chat = openai.OpenAI(base_url=f"{url}/v1", api_key="k").chat.completions
        chunks = chat.create(**ASK)
        assert "".join(each.choices[0].delta.content or "" for each in chunks) == "Hi there"
        messages = anthropic.Anthropic(base_url=f"{url}/anthropic", api_key="k").messages
        with messages.stream(model="a-1", max_tokens=9, messages=HELLO) as stream:
            assert stream.get_final_text() == "Good day"
    starts = [payload(each)["url"] for each in written(rec, "sselog.stream_start")]
    assert starts == [server.url + CHAT, f"{server.url}/v1/messages"]
    ends = [payload(each) for each in written(rec, "sselog.stream_end")]
    assert [(end["outcome"], end["usage"]["output_tokens"]) for end in ends] == [
        ("complete", 2),
        ("complete", 15),
    ]


def test_a_request_and_its_answer_keep_their_bytes(rec, upstream):
    kept = ["x-Odd: a", "x-Odd: b", "Cookie: b=2;a=1", "X-Name: caf\xc3\xa9", "Content-Length: 256"]
    hops = ["Connection: close, X-Hop", "X-Hop: 1", "Proxy-Authorization: Basic eA=="]
    answer = [b"HTTP/1.1 418 Short And Stout", b"Set-Cookie: a=1", b"Set-Cookie: b=2", b"Date: now"]
    answer, body = b"\r\n".join([*answer, b"Content-Length: 256", b""]), bytes(range(256))
    with (
        proxy_to({"/p": f"{upstream.url}/base"}, rec) as url,
        send(url, ["PATCH /p//a%2Fb/%7e?q=a+b%20&q=&z HTTP/1.1", *kept, *hops], body) as client,
    ):
        served, head = upstream.accept()
        assert head.decode("latin-1").split("\r\n")[:-2] == [
            "PATCH /base//a%2Fb/%7e?q=a+b%20&q=&z HTTP/1.1",
            f"Host: {upstream.url.removeprefix('http://')}",
            *kept,
        ]
        assert read_until(served, b"\xff") == body
        served.sendall(answer + b"Keep-Alive: timeout=5\r\n\r\n" + body)
        assert read_all(client) == answer + b"Connection: close\r\n\r\n" + body


def test_a_header_that_comes_again_in_another_case_is_kept(rec, upstream):
    with proxy_to(upstream.url, rec) as url, send(url, [*EVENTS, "X-A: 1", "x-a: 2"]):
        assert b"x-a: 1\r\nx-a: 2\r\n" in upstream.accept()[1].lower()


def test_each_piece_is_passed_on_before_the_next_exists(rec, upstream):
    with proxy_to(upstream.url, rec) as url, send(url, EVENTS) as client:
        served, _ = upstream.accept()
        served.sendall(SSE_HEAD)
        assert read_until(client).startswith(b"HTTP/1.1 200 OK")
        for piece in (b": ping\n\n", b"data: caf\xc3", b"\xa9\r", b"\n\r\n"):
            served.sendall(chunked(piece))
            assert read_until(client, piece + b"\r\n") == chunked(piece)
        served.sendall(chunked(b""))
        assert read_until(client) == chunked(b"")
    assert the_end(rec)["events"] == 1


def fill(served):
    """Sends until nothing more is taken, and gives the number of bytes of body."""
    served.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % 2**30)
    served.settimeout(0.3)
    for blocks in range(2**10):
        try:
            served.sendall(b"x" * 2**16)
        except TimeoutError:
            return blocks * 2**16
    pytest.fail("the proxy took 64 MiB that its client had not read")


def test_a_slow_client_holds_the_upstream_back_and_then_gets_all_before_a_cut(rec, upstream):
    with proxy_to(upstream.url, rec) as url, send(url, EVENTS) as client:
        served, _ = upstream.accept()
        sent = fill(served)
        served.shutdown(socket.SHUT_WR)
        assert sent <= len(read_all(client).partition(b"\r\n\r\n")[2]) < sent + 2**16


@pytest.mark.parametrize("cut", [b"", b"not a chunk\r\n"])
def test_a_cut_is_passed_on_after_all_that_came_before_it(rec, upstream, cut):
    with proxy_to(upstream.url, rec) as url, send(url, EVENTS) as client:
        served, _ = upstream.accept()
        served.sendall(SSE_HEAD)
        read_until(client)
        served.sendall(chunked(b"data: 1\n\n") + cut)
        served.close()
        assert read_all(client) == chunked(b"data: 1\n\n")
    end = the_end(rec)
    assert (end["outcome"], end["events"]) == ("error", 1)


def test_a_reset_breaks_the_clients_stream(rec, server):
    server.reply(chat_chunk("Hi"), seen := threading.Event(), reset)
    with proxy_to(server.url, rec) as url, httpx2.stream("POST", url + CHAT, json=ASK) as response:
        chunks = response.iter_raw()
        assert next(chunks) == chat_chunk("Hi")
        seen.set()
        with pytest.raises(httpx2.RemoteProtocolError):
            next(chunks)
    assert the_end(rec)["outcome"] == "error"


@pytest.mark.parametrize(("is_reset", "ending"), [(False, chunked(b"")), (True, b"")])
def test_a_body_without_a_length_is_whole_unless_it_is_reset(rec, upstream, is_reset, ending):
    with proxy_to(upstream.url, rec) as url, send(url, [*EVENTS, "Connection: close"]) as client:
        served, _ = upstream.accept()
        served.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
        read_until(client, b"1\n\n\r\n")
        served.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_reset, 0))
        served.close()
        assert read_all(client) == ending
    assert the_end(rec)["outcome"] == ("error" if is_reset else "complete")


def test_an_upstream_that_hangs_up_without_an_answer_is_not_given_one(rec, upstream):
    with proxy_to(upstream.url, rec) as url, send(url, EVENTS) as client:
        upstream.accept()[0].close()
        assert read_all(client) == b""
    assert "ServerDisconnectedError" in the_end(rec)["error"]


@pytest.mark.parametrize("answer", [b"", SSE_HEAD + chunked(b"data: 1\n\n")])
def test_a_client_that_leaves_ends_the_upstreams_work(rec, upstream, answer):
    with proxy_to(upstream.url, rec) as url:
        with send(url, EVENTS) as client:
            served, _ = upstream.accept()
            served.sendall(answer)
            if answer:
                read_until(client, b"1\n\n\r\n")
        assert read_all(served) == b""
        assert the_end(rec)["outcome"] == "abandoned"


def test_leaving_ends_what_is_open(rec, upstream, capfd):
    with proxy_to(upstream.url, rec) as url:
        client, idle = send(url, EVENTS), connect(url)
        served, _ = upstream.accept()
        served.sendall(SSE_HEAD)
        read_until(client)
    with client, idle:
        assert read_all(client) == read_all(idle) == read_all(served) == b""
    assert the_end(rec)["outcome"] == "unknown"
    assert the_end(rec)["error"].endswith("the proxy was stopped")
    assert not [each for each in threading.enumerate() if each.name == "sselog-proxy"]
    assert capfd.readouterr() == ("", "")


def test_an_error_keeps_its_status_headers_and_body(rec, server):
    server.refuse(429)
    with proxy_to(server.url, rec) as url:
        response = httpx2.post(url + CHAT, json=ASK)
    assert (response.status_code, response.headers["retry-after-ms"]) == (429, "1")
    assert response.json() == {"error": {"message": "Slow down"}}
    assert (the_end(rec)["status"], the_end(rec)["outcome"]) == (429, "error")


def test_an_unreachable_upstream_gives_a_502_and_a_record(rec):
    with closed_port() as nowhere, proxy_to(nowhere, rec) as url:
        chat = openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0).chat.completions
        with pytest.raises(openai.InternalServerError, match=r"502.*Cannot connect to host 127"):
            chat.create(**ASK)
    end = the_end(rec)
    assert (end["status"], end["outcome"]) == (None, "error")
    assert "Cannot connect to host" in end["error"]


@pytest.mark.parametrize("path", ["/orders", "/v1/messages/count_tokens"])
def test_any_undelivered_request_is_recorded_without_its_body(rec, log_path, path):
    with closed_port() as nowhere, proxy_to(nowhere, rec) as url:
        body = {"messages": [{"role": "user", "content": "private"}]}
        assert httpx2.post(url + path, json=body).status_code == 502
    assert "Cannot connect to host" in the_end(rec)["error"]
    [start] = map(payload, written(rec, "sselog.stream_start"))
    assert (start["url"], start["streamed"]) == (nowhere + path, False)
    assert "private" not in log_path.read_text()


def test_an_undelivered_stream_at_an_unknown_path_keeps_its_prompt(rec):
    with closed_port() as nowhere, proxy_to(nowhere, rec) as url:
        assert httpx2.post(f"{url}/ask", json=ASK).status_code == 502
    assert the_end(rec)["streamed"]
    assert payload(written(rec, "sselog.stream_start")[0])["messages"] == HELLO


def test_an_upstream_that_speaks_no_http_gives_a_502(rec, upstream):
    with proxy_to(upstream.url, rec) as url, send(url, EVENTS) as client:
        upstream.accept()[0].sendall(b"SSH-2.0-server\r\n\r\n")
        assert read_until(client).startswith(b"HTTP/1.1 502")


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("br", brotli.compress),
        ("zstd", zstandard.compress),
    ],
)
def test_compressed_bodies_are_relayed_packed_and_recorded_unpacked(rec, server, name, pack):
    asked, answer = pack(json.dumps(ASK).encode()), pack(b"".join(chat_answer("Hi")))
    server.reply(answer[:20], answer[20:], content_encoding=name)
    with (
        proxy_to(server.url, rec) as url,
        httpx2.stream("POST", url + CHAT, content=asked, headers={"content-encoding": name}) as got,
    ):
        assert b"".join(got.iter_raw()) == answer
    assert server.requests == [asked]
    assert (the_end(rec)["outcome"], the_end(rec)["events"]) == ("complete", 3)
    assert payload(written(rec, "turn.user_message")[0])["message"] == "Hello"


def test_a_body_that_is_sent_in_chunks_or_on_request_arrives_whole(rec, upstream):
    head = ["PUT / HTTP/1.1", "Transfer-Encoding: chunked", "Expect: 100-continue"]
    with proxy_to(upstream.url, rec) as url, send(url, head) as client:
        assert read_until(client).startswith(b"HTTP/1.1 100")
        client.sendall(chunked(b"one ", b"two", b""))
        served, seen = upstream.accept()
        assert b"Content-Length: 7" in seen
        assert read_until(served, b"two") == b"one two"
        served.sendall(NO_CONTENT)
        assert read_until(client).startswith(b"HTTP/1.1 204")


def test_connections_are_kept_on_both_sides(rec, upstream):
    with proxy_to(upstream.url, rec) as url, send(url, ["HEAD /a HTTP/1.1"]) as client:
        served, _ = upstream.accept()
        served.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n")
        assert b"Content-Length: 5" in read_until(client)
        client.sendall(b"GET /b HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_until(served).startswith(b"GET /b ")
    assert not written(rec, "sselog.stream_start")


@pytest.mark.parametrize("step", ["__init__", "response", "data", "end"])
def test_a_fault_in_recording_is_counted_and_fails_no_request(rec, server, monkeypatch, step):
    monkeypatch.setattr(Exchange, step, lambda *arguments: 1 / 0)
    server.reply(*chat_answer("Hi"))
    with proxy_to(server.url, rec) as url:
        assert httpx2.post(url + CHAT, json=ASK).content == b"".join(chat_answer("Hi"))
    assert rec.stats().errors


def test_a_tap_in_the_same_process_does_not_see_the_proxys_own_calls(rec, server):
    server.reply(*chat_answer("Hi"))
    body = json.dumps(ASK).encode()
    head = [f"POST {CHAT} HTTP/1.1", f"Content-Length: {len(body)}", "Connection: close"]
    with rec.tap(), proxy_to(server.url, rec) as url, send(url, head, body) as client:
        assert b"[DONE]" in read_all(client)
    assert len(written(rec, "sselog.stream_start")) == 1


def test_the_command_records_until_it_is_stopped(server, log_path):
    server.refuse(500)
    answer = brotli.compress(b"".join(chat_answer("Hi")))
    server.reply(answer, content_encoding="br")
    server.reply(b"data: open\n\n", server.over)
    upstreams = ["--upstream", server.url, "--upstream", f"openai={server.url}/v1"]
    command = [*SSELOG, "proxy", *upstreams, "--log", log_path, "--sid", "mine"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as proxy:
        try:
            plain, named = (proxy.stdout.readline().decode().strip() for _ in range(2))
            assert named == f"{plain}/openai"
            asked, packed = (
                zstandard.compress(json.dumps(ASK).encode()),
                {"content-encoding": "zstd"},
            )
            for status in (500, 200):
                got = httpx2.post(f"{named}/chat/completions", content=asked, headers=packed)
                assert got.status_code == status
            with send(plain, EVENTS) as client:
                read_until(client, b"open\n\n")
                proxy.send_signal(signal.SIGTERM)
                assert proxy.wait(20) == 0
        finally:
            proxy.kill()
        assert proxy.stderr.read().decode() == f"sselog: recording session mine in {log_path}\n"
    ends = [payload(each)["outcome"] for each in records(log_path, "sselog.stream_end")]
    assert ends == ["error", "complete", "abandoned"]
    assert len(records(log_path, "turn.user_message")) == 1  # the retry is no second turn
    assert {each["sid"] for each in records(log_path, "sselog.stream_end")} == {"mine"}


def test_without_the_extra_the_command_says_what_to_install(server):
    source = "import sys; sys.modules['aiohttp'] = None; from sselog.cli import main; main()"
    result = run_python(source, "proxy", "--upstream", server.url)
    assert result.returncode == 2
    assert 'pip install ".[proxy]"' in result.stderr


def test_a_port_that_is_taken_is_named(server):
    result = invoke(f"proxy --upstream {server.url} --port {server.server_port}", code=2)
    assert f"cannot listen on port {server.server_port}: Address already in use" in result.stderr
