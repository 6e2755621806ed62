"""Whom the proxy serves, where it sends, what it stores, and its limits."""

import json
from contextlib import ExitStack
from functools import partial

import httpx2
import pytest

from sselog.errors import SettingError
from sselog.proxy import server as proxy_server
from sselog.proxy.agents import open_exchange
from sselog.proxy.listener import listen
from sselog.proxy.routes import parse_upstreams
from support import wait_until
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
    url_of,
)
from support.servers import chat_answer, closed_port, scripted_server

UPGRADE = [
    "Upgrade: websocket",
    "Connection: Upgrade",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
]


@pytest.fixture
def upstream():
    with Upstream() as running:
        yield running


def status_of(url, head, body=b""):
    with send(url, head, body) as client:
        return int(read_until(client).split()[1])


def test_it_listens_on_loopback():
    with listen() as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_requests_from_web_pages_are_refused(rec, upstream):
    marks = [
        "Host: pages.example",
        "Host: localhost.pages.example",
        "Host: pages.example@127.0.0.1",
        "Origin: https://pages.example",
        "Origin: http://localhost:3000",
        "Origin: null",
        "Sec-Fetch-Site: cross-site",  # as for an image, which sends no Origin
        "Sec-Fetch-Site: same-site",
    ]
    with proxy_to(upstream.url, rec) as url:
        for mark in marks:
            for head in (["POST / HTTP/1.1"], ["OPTIONS / HTTP/1.1"], ["GET / HTTP/1.1", *UPGRADE]):
                assert status_of(url, [*head, mark]) == 403, (head, mark)
    assert not upstream.was_called()


@pytest.mark.parametrize("mark", ["Origin: http://localhost", "Sec-Fetch-Mode: cors"])
def test_what_programs_send_is_not_taken_for_a_page(rec, server, mark):
    server.reply(b"data: 1\n\n")
    with proxy_to(server.url, rec) as url:
        assert status_of(url, [*EVENTS, mark]) == 200


def test_no_request_chooses_where_it_goes(rec, upstream):
    with Upstream() as other, proxy_to({"/p": f"{upstream.url}/base"}, rec) as url:
        address = other.url.removeprefix("http://")
        refused = {
            f"GET {other.url}/p": 400,
            f"CONNECT {address}": 404,
            f"GET /p@{address}/": 404,
            f"GET //{address}/p": 404,
            "GET /px": 404,
            "GET /p/../secret": 400,
            "GET /p/a/%2E%2e": 400,
            "GET /p/..%2fsecret": 400,
            "GET /p/..\\secret": 400,
        }
        assert {line: status_of(url, [f"{line} HTTP/1.1"]) for line in refused} == refused
        with send(url, [f"GET /p//{address}/ HTTP/1.1", f"Host: {address}"]):
            assert upstream.accept()[1].startswith(f"GET /base//{address}/ ".encode())
        assert not other.was_called()
    assert not upstream.was_called()


@pytest.mark.parametrize("more", [[], UPGRADE])
def test_a_redirect_is_passed_on_and_not_followed(rec, server, upstream, more):
    server.reply(status=307, location=upstream.url)
    with proxy_to(server.url, rec) as url:
        assert status_of(url, ["GET / HTTP/1.1", *more]) == 307
    assert not upstream.was_called()


def test_a_key_takes_its_own_route_where_there_is_one(rec, upstream):
    logins, keys = {"/p": f"{upstream.url}/login"}, {"/p": f"{upstream.url}/key"}
    opener = partial(open_exchange, rec, "run")
    with listen() as listener, proxy_server.serving(listener, logins, opener, key_routes=keys):
        for token, path in (("sk-1", b"/key/a"), ("eyJ1", b"/login/a")):
            with send(url_of(listener), ["GET /p/a HTTP/1.1", f"Authorization: Bearer {token}"]):
                assert upstream.accept()[1].split()[1] == path


def test_it_adds_no_credentials(rec, upstream, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    with proxy_to(upstream.url.replace("127.0.0.1", "localhost"), rec) as url:
        for _ in range(2):
            with send(url, ["GET / HTTP/1.1"]) as client:
                served, head = upstream.accept()
                assert [line.split()[0] for line in head.strip().splitlines()] == [b"GET", b"Host:"]
                served.sendall(NO_CONTENT.replace(b"\r\n", b"\r\nSet-Cookie: id=secret\r\n", 1))
                read_until(client)


def test_it_stores_no_credentials_or_account_ids(rec, log_path):
    names = ["authorization", "x-api-key", "cookie", "chatgpt-account-id", "openai-organization"]
    with (
        scripted_server() as server,
        closed_port() as nowhere,
        proxy_to({"": server.url, "/down": nowhere}, rec) as url,
    ):
        server.reply(*chat_answer("Hi"), set_cookie="a=secret", anthropic_organization_id="secret")
        for prefix, status in (("", 200), ("/down", 502)):
            target = f"{url}{prefix}{CHAT}?key=secret"
            response = httpx2.post(target, json=ASK, headers=dict.fromkeys(names, "secret"))
            assert response.status_code == status
            assert "secret" not in response.text
    assert len(written(rec, "sselog.stream_end")) == 2
    assert "secret" not in log_path.read_text()


def test_a_large_body_is_refused_before_it_is_sent(rec, upstream):
    head = ["POST / HTTP/1.1", f"Content-Length: {64 * 2**20 + 1}"]
    with proxy_to(upstream.url, rec) as url, send(url, head) as client:
        assert read_until(client).startswith(b"HTTP/1.1 413")
        assert "at most 64 MiB" in json.loads(read_until(client, b"}}"))["error"]["message"]
    assert not upstream.was_called()


def test_a_large_body_is_refused_when_it_names_no_length(rec, upstream, monkeypatch):
    monkeypatch.setattr(proxy_server, "MAX_BODY", 1000)
    head = ["POST / HTTP/1.1", "Transfer-Encoding: chunked"]
    with proxy_to(upstream.url, rec) as url:
        assert status_of(url, head, chunked(b"x" * 600, b"x" * 600)) == 413
    assert not upstream.was_called()


def test_bad_requests_are_refused_and_nothing_is_printed(rec, upstream, capfd, monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])  # as outside pytest
    both = ["Content-Length: 3", "Transfer-Encoding: chunked"]
    with proxy_to(upstream.url, rec) as url:
        for head in (["GET / HTTP/1.1", f"X: {'x' * 70_000}"], ["POST / HTTP/1.1", *both], ["?"]):
            assert status_of(url, head) == 400
    assert not upstream.was_called()
    assert capfd.readouterr() == ("", "")


def test_requests_past_the_limit_are_refused_until_one_ends(rec, upstream, monkeypatch):
    monkeypatch.setattr(proxy_server, "MAX_REQUESTS", 1)
    with proxy_to(upstream.url, rec) as url:
        with send(url, EVENTS) as first:
            served, _ = upstream.accept()
            served.sendall(SSE_HEAD)
            read_until(first)
            assert status_of(url, EVENTS) == 503
        wait_until(lambda: written(rec, "sselog.stream_end"))
        with send(url, EVENTS):
            assert upstream.accept()[1].startswith(b"GET /events")


def test_the_limit_on_open_files_makes_room_for_the_proxys_own(rec, upstream):
    resource = pytest.importorskip("resource")
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1000, hard))
    with proxy_to(upstream.url, rec):
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 1000


def test_connections_past_the_limit_are_closed(rec, upstream, monkeypatch):
    monkeypatch.setattr(proxy_server, "MAX_CONNECTIONS", 2)
    with ExitStack() as stack:
        url = stack.enter_context(proxy_to(upstream.url, rec))
        for _ in range(2):
            stack.enter_context(send(url, EVENTS))
            upstream.accept()
        assert read_all(stack.enter_context(connect(url))) == b""


def test_upstreams_are_named_by_their_prefix():
    given = ["https://a.example/v1/", "b=http://127.0.0.1:1/x=y"]
    assert parse_upstreams(given) == {"": "https://a.example/v1", "/b": "http://127.0.0.1:1/x=y"}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["a.example"], "must be a URL"),
        (["x="], "must be a URL"),
        (["file:///secret"], "must be a URL"),
        (["http://a.example:secret"], "must be a URL"),
        (["http://a.example/a secret"], "must be a URL"),
        (["https://me:secret@a.example"], "cannot have a password"),
        (["https://a.example/?key=secret"], "a query"),
        (["http://a.example", "http://b.example"], "have no name"),
        (["x=http://a.example", "x=http://b.example"], "are named x"),
    ],
)
def test_a_bad_upstream_is_explained_and_not_quoted(given, cause):
    with pytest.raises(SettingError, match=cause) as raised:
        parse_upstreams(given)
    assert "secret" not in str(raised.value)
