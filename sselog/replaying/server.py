"""Serves recordings over HTTP on loopback, for agents in any language."""

import json
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from sselog.errors import DivergenceError
from sselog.protocol.http import Request
from sselog.replaying.library import Library
from sselog.replaying.recording import Recording

_MAX_REQUEST = 256 * 2**20
_OWN_HOSTS = ("127.0.0.1", "localhost")


class ReplayServer(ThreadingHTTPServer):
    """Answers requests on a loopback port from recordings, and reports refusals to `say`."""

    def __init__(self, library: Library, port: int, say: Callable[[str], None]) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.library, self.say = library, say


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ReplayServer

    def answer(self) -> None:
        began = time.monotonic()
        try:
            # A web page can point a name of its own at loopback, and errors quote prompts.
            if urlsplit(f"//{self.headers['host']}").hostname not in _OWN_HOSTS:
                raise ValueError("address this server as 127.0.0.1 or localhost")
            request = Request(self.command, self.path, self.headers.items(), self._read_body())
            recording = self.server.library.take(request)
            assert recording, "the server knows no provider, so its library never goes live"
            self._play(recording, began)
        except (DivergenceError, ValueError) as error:
            self.server.say(str(error))
            self._refuse(str(error))
        except OSError:  # the client has left
            self.close_connection = True

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def _read_body(self) -> bytes:
        if self.headers["transfer-encoding"] != "chunked":
            return self._read(int(self.headers["content-length"] or 0), 0)
        body = bytearray()
        while size := int(self.rfile.readline(1024).partition(b";")[0], 16):
            body += self._read(size, len(body))
            self.rfile.readline(2)
        self.rfile.readline(2)
        return bytes(body)

    def _read(self, size: int, so_far: int) -> bytes:
        if not 0 <= size <= _MAX_REQUEST - so_far:
            raise ValueError("a request may be 256 MiB at most")
        return self.rfile.read(size)

    def _play(self, recording: Recording, began: float) -> None:
        def wait_until(at: float) -> None:
            if speed := self.server.library.speed:
                time.sleep(max(began + at / speed - time.monotonic(), 0))

        if recording.status is not None:
            self._begin(recording.status, recording.headers | {"transfer-encoding": "chunked"})
        for at, content in recording.chunks:
            wait_until(at)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(content), content))
        wait_until(recording.duration)
        if recording.status is None or recording.failure or recording.was_abandoned:
            self.close_connection = True  # with no last chunk, the client sees a broken stream
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _refuse(self, message: str) -> None:
        error = {"type": "sselog_divergence", "message": message}
        body = json.dumps({"type": "error", "error": error}).encode()
        headers = {"content-type": "application/json", "content-length": str(len(body))}
        self._begin(400, headers | {"x-should-retry": "false", "connection": "close"})
        self.wfile.write(body)

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
