"""The way to the upstream: TLS against a local certificate, and the proxy variables."""

import base64
import socket
import ssl
import threading
from contextlib import suppress
from datetime import datetime

import httpx2
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from websockets.sync.client import connect
from websockets.sync.server import serve

from sselog.errors import SettingError
from support.proxies import ASK, CHAT, EVENTS, Upstream, proxy_to, read_until, send, the_end
from support.servers import chat_answer

VARIABLES = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"]
AUTHORITY = trustme.CA()


@pytest.fixture
def trust(tmp_path, monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    return lambda name="SSL_CERT_FILE": monkeypatch.setenv(name, str(tmp_path / "ca.pem"))


def context_for(host):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert(host).configure_cert(context)
    return context


def secured(server, host="127.0.0.1"):
    """Turns the scripted server to TLS, and gives its URL."""
    context, accept = context_for(host), server.get_request

    def get_request():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    server.get_request = get_request
    server.reply(*chat_answer("Hi"))
    return server.url.replace("http", "https")


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_trusted_upstream_is_relayed_and_recorded(rec, server, trust, variable):
    trust(variable)
    with proxy_to(secured(server), rec) as url:
        assert httpx2.post(url + CHAT, json=ASK).content == b"".join(chat_answer("Hi"))
    assert the_end(rec)["outcome"] == "complete"


@pytest.mark.parametrize(
    ("is_trusted", "host", "cause"),
    [(False, "127.0.0.1", "unable to get local issuer"), (True, "other.example", "mismatch")],
)
def test_a_bad_certificate_gets_no_request(rec, server, trust, is_trusted, host, cause):
    if is_trusted:
        trust()
    with proxy_to(secured(server, host), rec) as url:
        response = httpx2.post(url + CHAT, json=ASK)
    assert (response.status_code, server.requests) == (502, [])
    assert cause in response.json()["error"]["message"]
    assert cause in the_end(rec)["error"]


def test_a_websocket_is_relayed_over_tls(rec, trust):
    trust()
    with serve(lambda peer: peer.send("hi"), "127.0.0.1", 0, ssl=context_for("127.0.0.1")) as own:
        threading.Thread(target=own.serve_forever, daemon=True).start()
        with (
            proxy_to(f"https://127.0.0.1:{own.socket.getsockname()[1]}", rec) as url,
            connect(url.replace("http", "ws")) as client,
        ):
            assert client.recv(20) == "hi"


def copy(source, target):
    with suppress(OSError):
        while chunk := source.recv(2**16):
            target.sendall(chunk)


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy", "ALL_PROXY"])
def test_tls_goes_through_the_users_proxy(rec, server, trust, monkeypatch, variable):
    trust()
    with Upstream() as gateway:
        monkeypatch.setenv(variable, gateway.url.replace("//", "//me:pass@"))
        with (
            proxy_to(secured(server), rec) as url,
            send(url, [*EVENTS, "Authorization: secret"]) as client,
            socket.create_connection(server.server_address) as onward,
        ):
            tunnel, head = gateway.accept()
            assert head.startswith(b"CONNECT 127.0.0.1:%d " % server.server_port)
            assert base64.b64encode(b"me:pass") in head
            assert b"secret" not in head
            tunnel.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            for ends in ((tunnel, onward), (onward, tunnel)):
                threading.Thread(target=copy, args=ends, daemon=True).start()
            assert read_until(client, b"[DONE]").startswith(b"HTTP/1.1 200")


def test_a_refusal_by_the_users_proxy_is_named_without_its_password(rec, server, monkeypatch):
    with Upstream() as gateway:
        monkeypatch.setenv("HTTPS_PROXY", gateway.url.replace("//", "//me:secret@"))
        with proxy_to(secured(server), rec) as url, send(url, EVENTS) as client:
            gateway.accept()[0].sendall(b"HTTP/1.1 407 Who Are You\r\n\r\n")
            answer = read_until(client, b"}}").decode()
    assert answer.startswith("HTTP/1.1 502")
    for text in (answer, the_end(rec)["error"]):
        assert "407" in text
        assert "secret" not in text


def test_http_proxy_and_no_proxy_are_honoured(rec, monkeypatch):
    with Upstream() as gateway, Upstream() as upstream:
        monkeypatch.setenv("HTTP_PROXY", gateway.url.removeprefix("http://"))
        with proxy_to(upstream.url, rec) as url, send(url, EVENTS):
            assert gateway.accept()[1].startswith(f"GET {upstream.url}/events ".encode())
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with proxy_to(upstream.url, rec) as url, send(url, EVENTS):
            assert upstream.accept()[1].startswith(b"GET /events ")


def test_a_socks_proxy_is_refused_and_not_gone_around(rec, server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", server.url.replace("http", "socks5"))
    with pytest.raises(SettingError, match="through a socks5 proxy"), proxy_to(server.url, rec):
        pass


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [
        ("localhost 127.0.0.1", True),
        ("example.org, 127.0.0.0/8", True),
        ("example.org *", True),
        ("::1/128 10.0.0.0/8 27.0.0.1 127.0.0.1:1", False),
    ],
)
def test_no_proxy_takes_spaces_and_ranges(rec, monkeypatch, no_proxy, is_direct):
    with Upstream() as gateway, Upstream() as upstream:
        monkeypatch.setenv("HTTP_PROXY", gateway.url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        with proxy_to(upstream.url, rec) as url, send(url, EVENTS):
            assert (upstream if is_direct else gateway).accept()[1].startswith(b"GET ")


def test_an_authority_that_fails_the_strict_checks_is_trusted(rec, server, tmp_path, monkeypatch):
    def as_in_python_3_13():
        context = default_context()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    # It has no key usage, and its basic constraints are not marked critical.
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Firewall")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1)
        .not_valid_before(datetime(2020, 1, 1))
        .not_valid_after(datetime(2099, 1, 1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = certificate.public_bytes(Encoding.PEM)
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (tmp_path / "firewall.pem").write_bytes(pem)
    default_context = ssl.create_default_context
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "firewall.pem"))
    monkeypatch.setitem(globals(), "AUTHORITY", trustme.CA.from_pem(pem, secret))
    with httpx2.Client() as client:
        monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
        with proxy_to(secured(server), rec) as url:
            assert client.post(url + CHAT, json=ASK).status_code == 200
