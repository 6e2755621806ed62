"""A provider whose events carry the time that they were sent, and the clients that read them."""

import asyncio
import json
import random
import re
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

import streams

KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM does not start without one

_SECONDS_FOR_A_LOAD = 40
_STAMP = re.compile(rb"<(\d+)>")
_ABOUT = {
    "id": f"chatcmpl-{'x' * 29}",
    "object": "chat.completion.chunk",
    "created": 1766000000,
    "model": "gpt-4o-2024-08-06",
    "service_tier": "default",
    "system_fingerprint": "fp_0123456789",
}


class Load(NamedTuple):
    streams: int
    events: int
    per_second: int
    request_bytes: int


def _chunk(body):
    return b"%x\r\n%b\r\n" % (len(body), body)


def _event(delta, finish=None):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    data = json.dumps(_ABOUT | {"choices": [choice]}, separators=(",", ":"))
    return _chunk(f"data: {data}\n\n".encode())


class Provider:
    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        self.port = self._server.sockets[0].getsockname()[1]
        self.url, self._chance = f"http://127.0.0.1:{self.port}", random.Random(1)
        return self

    async def __aexit__(self, *exception):
        self._server.close()

    async def drive(self, port, load):
        """Each event's time on its way, in ms. No event is sent until every stream is open."""
        self._load, self._all_open = load, asyncio.Barrier(load.streams)
        requests = [self._request(load, port) for _ in range(load.streams)]
        async with asyncio.timeout(_SECONDS_FOR_A_LOAD):
            each = await asyncio.gather(*(_ask(port, request) for request in requests))
        delays = [delay for stream in each for delay in stream]
        assert len(delays) == load.streams * load.events, "events were lost"
        return delays

    def _request(self, load, port):
        text = "".join(streams.words(load.request_bytes // 6, self._chance))
        messages = [{"role": "system", "content": text}, {"role": "user", "content": text[:80]}]
        body = json.dumps({"model": "gpt-4o", "stream": True, "messages": messages})
        return (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
            f"Authorization: Bearer {KEY}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        ).encode()

    async def _serve(self, reader, writer):
        """A proxy that fails leaves requests half done. Its clients report that."""
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await self._answer(reader, writer)

    async def _answer(self, reader, writer):
        load, head = self._load, await reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"GET"):
            writer.write(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n")
            writer.close()
            return
        await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n"
            b"Transfer-Encoding: chunked\r\n\r\n" + _event({"role": "assistant", "content": ""})
        )
        await self._all_open.wait()
        await asyncio.sleep(0.1)
        for _ in range(load.events):
            await asyncio.sleep(self._chance.uniform(0.5, 1.5) / load.per_second)
            writer.write(_event({"content": f"<{time.monotonic_ns()}>"}))
        await asyncio.sleep(0.1)
        writer.write(_event({}, "stop") + _chunk(b"data: [DONE]\n\n") + _chunk(b""))
        writer.close()


async def _ask(port, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    head, delays = await reader.readuntil(b"\r\n\r\n"), []
    assert head.startswith(b"HTTP/1.1 200"), head
    while b"[DONE]" not in (event := await reader.readuntil(b"\n\n")):
        if stamp := _STAMP.search(event):
            delays.append((time.monotonic_ns() - int(stamp[1])) / 1e6)
    writer.close()
    return delays
