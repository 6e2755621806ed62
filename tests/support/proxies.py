"""A running proxy, and both ends of its connections as plain sockets."""

import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

from sselog.proxy.listener import listen
from sselog.proxy.server import serving
from sselog.taps.exchange import Exchange
from support import payload, wait_until
from support.logs import written

SSE_HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)
NO_CONTENT = b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n"
EVENTS = ["GET /events HTTP/1.1", "Accept: text/event-stream"]
CHAT = "/v1/chat/completions"
ASK = {"model": "m-1", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}


@contextmanager
def proxy_to(routes, rec):
    """Gives its URL. `routes` may be one upstream's URL."""
    pipeline, routes = rec._pipeline, {"": routes} if isinstance(routes, str) else routes

    def open_exchange(request):
        return Exchange(pipeline, lambda: request)

    with listen() as listener, serving(listener, routes, open_exchange, pipeline.notices.fault):
        yield url_of(listener)


def url_of(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20)


def send(url, head, body=b""):
    """Sends a request as it is written, with lines for its head, and gives the connection."""
    connection = connect(url)
    lines = head if any(line.startswith("Host:") for line in head) else [*head, "Host: localhost"]
    connection.sendall("\r\n".join([*lines, "", ""]).encode("latin-1") + body)
    return connection


def read_until(connection, end=b"\r\n\r\n"):
    received = b""
    while not received.endswith(end):
        byte = connection.recv(1)
        assert byte, received
        received += byte
    return received


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(2**20), b""))


def chunked(*chunks):
    return b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)


class Upstream:
    """A port where the test itself accepts, reads and answers."""

    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(20)
        self.url, self._accepted = url_of(self.listener), []

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for each in (self.listener, *self._accepted):
            each.close()

    def accept(self):
        """The next connection, and the head of its request."""
        connection = self.listener.accept()[0]
        connection.settimeout(20)
        self._accepted.append(connection)
        return connection, read_until(connection)

    def was_called(self):
        self.listener.setblocking(False)
        try:
            self._accepted.append(self.listener.accept()[0])
        except BlockingIOError:
            return False
        return True


def the_end(rec):
    [end] = wait_until(lambda: written(rec, "sselog.stream_end"))
    return payload(end)
