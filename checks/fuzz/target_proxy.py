"""No request leaves its upstream's URL, and no WebSocket message is misfiled or makes a fault."""

import json
import posixpath
from typing import Any
from urllib.parse import unquote, urlsplit

from mutation import Choices, pick

from sselog.errors import SettingError
from sselog.protocol.http import RawRequest
from sselog.protocol.sse import Decoder, parse_block
from sselog.proxy.recording import Hooks
from sselog.proxy.routes import RefusedError, parse_upstreams, refuse_web_pages, upstream_url
from sselog.proxy.socket_recording import SocketRecording

_ROUTES = {"": "https://a.example", "/p": "http://b.example:1/base", "/p/q": "http://c.example/c"}
_PIECES = (
    "/", "/p", "/q", ".", "..", "%2e", "%2F", "%5c", "\\", "?", "#", "@", ":", ";", "=", "[", "]",
    "http://", "https://", "localhost", "127.0.0.1", "[::1]", "80", "a.example",
)  # fmt: skip
_KINDS = ("response.create", "response.completed", "error", "x", "a\n\ndata: b", "\ud800", 1, [])
_LANES = (None, "a", "b", {})


def check(choices: Choices) -> None:
    pick(choices, [_check_target, _check_upstream, _check_host, _check_messages])(choices)


def _text(choices: Choices) -> str:
    """Without the spaces and control characters that the HTTP parser refuses."""
    return "".join(
        pick(choices, _PIECES)
        if choices.ConsumeIntInRange(0, 7)
        else chr(choices.ConsumeIntInRange(33, 126))
        for _ in range(choices.ConsumeIntInRange(0, 12))
    )


def _check_target(choices: Choices) -> None:
    target = _text(choices)
    try:
        url = urlsplit(upstream_url(_ROUTES, target))
    except RefusedError:
        return
    [base] = [each for each in map(urlsplit, _ROUTES.values()) if each[:2] == url[:2]]
    path = posixpath.normpath(unquote(url.path).replace("\\", "/") or "/")
    assert f"{path}/".startswith(f"{base.path}/"), target


def _check_upstream(choices: Choices) -> None:
    option = _text(choices)
    try:
        [(prefix, base)] = parse_upstreams([option]).items()
    except SettingError:
        return
    url = urlsplit(upstream_url({prefix: base}, f"{prefix}/@x?y"))
    assert (url.netloc, url.username, url.query) == (urlsplit(base).netloc, None, "y"), option
    assert url.hostname, option


def _check_host(choices: Choices) -> None:
    headers = {"host": _text(choices), "origin": _text(choices)}
    try:
        refuse_web_pages(headers)
    except RefusedError:
        return
    for url in (f"//{headers['host']}", headers["origin"]):
        assert urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"), headers


class _Exchange:
    def __init__(self, request: RawRequest) -> None:
        self.lane, self.chunks, self.endings = _lane_of(request.content), [], 0

    def response(self, *arguments: Any) -> bool:
        return True

    comes_undecoded = response

    def data(self, chunk: bytes) -> None:
        self.chunks.append(chunk)

    def end(self, *arguments: Any) -> None:
        self.endings += 1


def _lane_of(message: str | bytes) -> str:
    try:
        lane = json.loads(message)["stream_id"]
    except (ValueError, TypeError, KeyError):
        return ""
    return lane if isinstance(lane, str) else ""


def _check_messages(choices: Choices) -> None:
    opened, faults = [], []

    def open_exchange(request: RawRequest) -> Any:
        opened.append(_Exchange(request))
        return opened[-1]

    recording = SocketRecording(Hooks(open_exchange, faults.append), RawRequest("GET", "", [], b""))
    for _ in range(choices.ConsumeIntInRange(0, 20)):
        event = {"type": pick(choices, _KINDS), "stream_id": pick(choices, _LANES)}
        message = json.dumps(event, indent=pick(choices, [None, 1, "\r\n"])).encode()
        if not choices.ConsumeIntInRange(0, 3):
            message = choices.ConsumeBytes(6)
        pick(choices, [recording.sent, recording.received])(message)
    recording.end("left")
    assert not faults
    for exchange in opened:
        assert exchange.endings == 1
        for chunk in exchange.chunks:
            [block] = map(parse_block, Decoder().feed(chunk))
            assert _lane_of(block.data) == exchange.lane, chunk
