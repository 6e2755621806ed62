"""urllib, http.client, and urllib3 by itself."""

import gzip
import http.client
import io
import json
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, Request, build_opener, urlopen

import pytest
import requests
import urllib3

import sselog
from support import python_command, sselog_cli
from support.answers import said, said_in, turns_in
from support.logs import ends, written
from support.servers import HELLO, chat_answer, chat_chunk, closed_port, reset

ASK = json.dumps({"model": "m", "messages": HELLO, "stream": True}).encode()
ANSWER = chat_answer("Hel", "lo")
SENT = b"".join(ANSWER)
PATH = "/chat/completions"
HELLO_SAID = ("Hello", "complete", 3, 2)


def by_urllib(url):
    return urlopen(Request(url + PATH, ASK))


def by_http_client(url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", PATH, body=ASK)
    return connection.getresponse()


def by_urllib3(url):
    return urllib3.PoolManager().request(
        "POST", url + PATH, body=ASK, preload_content=False, retries=False
    )


CLIENTS = pytest.mark.parametrize("chat", [by_urllib, by_http_client, by_urllib3])
READERS = {
    "read": lambda response: response.read(),
    "read some": lambda response: b"".join(iter(lambda: response.read(7), b"")),
    "read1": lambda response: b"".join(iter(lambda: response.read1(7), b"")),
    "lines": b"".join,
    "readlines": lambda response: b"".join(response.readlines()),
    "readinto": lambda response: b"".join(iter(io.BufferedReader(response, 16).read1, b"")),
    "text": lambda response: "".join(io.TextIOWrapper(response, "utf-8")).encode(),
}


def outcomes(rec):
    return [(end["outcome"], end["ending"]) for end in ends(rec)]


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_way_of_reading_gets_and_records_the_same_bytes(rec, server, read):
    rec.tap()
    server.reply(*ANSWER)
    server.reply(SENT, content_length=str(len(SENT)))
    assert [read(by_urllib(server.url)) for _ in range(2)] == [SENT] * 2
    assert outcomes(rec) == [("complete", "eof")] * 2
    assert {(end["events"], end["bytes"]) for end in ends(rec)} == {(4, len(SENT))}


@CLIENTS
def test_a_call_is_recorded_and_replays_without_its_server(log_path, server, chat):
    server.reply(*ANSWER)
    with sselog.install(log_path) as rec, rec.tap():
        assert chat(server.url).read() == SENT
    assert said_in(log_path) == HELLO_SAID
    assert sselog.turns(log_path)[0].streams[0].url == server.url + PATH
    with sselog.replay(log_path):
        assert chat(server.url).read() == SENT
        with pytest.raises(sselog.DivergenceError):
            chat(server.url)
    assert len(server.requests) == 1
    server.reply(*ANSWER)
    with sselog.replay(log_path, allow=["127.0.0.1"]):
        assert chat(server.url).read() == SENT
    assert len(server.requests) == 2


@CLIENTS
def test_leaving_abandons_a_stream_and_a_reset_fails_it(rec, server, chat):
    rec.tap()
    server.reply(chat_chunk("a"), server.over)
    with chat(server.url) as response:
        assert response.read1(999) == chat_chunk("a")
    server.reply(chat_chunk("a"), reset)
    with pytest.raises((OSError, http.client.HTTPException, urllib3.exceptions.HTTPError)):
        chat(server.url).read()
    assert outcomes(rec) == [("abandoned", "left"), ("error", "failed")]


def test_a_compressed_answer_is_recorded_unpacked(rec, server):
    rec.tap()
    for _ in range(2):
        server.reply(gzip.compress(SENT), content_encoding="gzip")
    assert gzip.decompress(by_urllib(server.url).read()) == SENT
    assert urllib3.request("POST", server.url + PATH, body=ASK).data == SENT
    assert [(end["outcome"], end["events"]) for end in ends(rec)] == [("complete", 4)] * 2


def test_a_refusal_and_a_failed_connection_are_errors_without_the_key(rec, server, log_path):
    rec.tap()
    server.refuse(429)
    with pytest.raises(HTTPError) as refusal:
        by_urllib(server.url)
    assert b"Slow down" in refusal.value.read()
    with closed_port() as nowhere:
        with pytest.raises(URLError):
            by_urllib(nowhere)
        with pytest.raises(urllib3.exceptions.MaxRetryError):
            urllib3.request("POST", f"{nowhere}{PATH}?code=opensesame", body=ASK, retries=1)
    assert [end["outcome"] for end in ends(rec)] == ["error"] * 3
    assert ends(rec)[0]["error"] == "HTTP 429: Slow down"
    assert "opensesame" not in log_path.read_text()


def test_behind_a_proxy_the_url_is_the_providers(rec, server):
    rec.tap()
    server.reply(*ANSWER)
    with closed_port() as provider:
        build_opener(ProxyHandler({"http": server.url})).open(provider + PATH, ASK).read()
    assert turns_in(rec)[0].streams[0].url == provider + PATH


def test_other_requests_are_left_alone_and_a_library_on_top_counts_once(rec, server):
    rec.tap()
    server.reply(b"{}", content_type="application/json")
    with urlopen(f"{server.url}/orders", b"{}") as response:
        assert (type(response), response.read()) == (http.client.HTTPResponse, b"{}")
    assert written(rec) == []
    server.reply(*ANSWER)
    requests.post(server.url + PATH, ASK)
    assert (len(ends(rec)), said(rec)) == (1, HELLO_SAID)


@pytest.mark.parametrize(
    ("module", "call"),
    [
        ("urllib.request", "urllib.request.urlopen(url, body).read()"),
        ("urllib3", "urllib3.request('POST', url, body=body)"),
    ],
)
def test_run_loads_nothing_until_the_first_connection(server, log_path, module, call):
    program = f"""
        import sys, {module}
        from concurrent.futures import ThreadPoolExecutor
        assert "sselog" not in sys.modules
        url, body = sys.argv[1], {ASK!r}
        list(ThreadPoolExecutor(3).map(lambda _: {call}, range(3)))
    """
    for _ in range(3):
        server.reply(*ANSWER)
    done = sselog_cli("run", "--log", log_path, "--", *python_command(program, server.url + PATH))
    assert done.returncode == 0, done.stderr
    streams = [stream for turn in sselog.turns(log_path) for stream in turn.streams]
    assert [stream.outcome for stream in streams] == ["complete"] * 3
