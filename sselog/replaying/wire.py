"""A recording as the bytes of an HTTP response, which `http.client` reads as its socket."""

import io
import sys
from collections.abc import Iterator
from typing import Any

from sselog.replaying.playback import Playback


def response_of(playback: Playback, method: str) -> Any:
    """Return an `http.client.HTTPResponse` whose head has been read."""
    if playback.recording.status is None:  # no answer came, so this raises what did
        list(playback)
    response = sys.modules["http.client"].HTTPResponse(_Socket(playback), method=method)
    response.begin()
    return response


def socket_error(name: str, message: str) -> Exception:
    """Return the socket's error for a recorded one. Each library then makes its own of that."""
    return (TimeoutError if "Timeout" in name else ConnectionResetError)(message)


class _Socket(io.RawIOBase):
    def __init__(self, playback: Playback) -> None:
        self._pieces = _on_the_wire(playback)
        self._unread = memoryview(b"")

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size


def _on_the_wire(playback: Playback) -> Iterator[bytes]:
    recording = playback.recording
    headers = recording.headers | {"transfer-encoding": "chunked"}
    lines = [f"HTTP/1.1 {recording.status or 200}", *map(": ".join, headers.items()), "", ""]
    yield "\r\n".join(lines).encode()
    for chunk in playback:
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield b"0\r\n\r\n"
