"""Relays one WebSocket, message by message, with its pings and its closing."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import aiohttp
from aiohttp import WSMsgType, web
from yarl import URL

from sselog.protocol.http import RawRequest
from sselog.proxy.recording import Hooks, Recording
from sselog.proxy.relay import hang_up, pass_on_answer, pass_on_failure
from sselog.proxy.routes import MAX_BODY, end_to_end
from sselog.proxy.socket_recording import SocketRecording
from sselog.proxy.upstream import Upstreams

_NEGOTIATED = [f"sec-websocket-{name}" for name in ("accept", "extensions", "key", "protocol")]
_RELAYED = (WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.PING, WSMsgType.PONG)
_AS_IT_COMES: dict[str, Any] = {
    "autoclose": False, "autoping": False, "decode_text": False, "max_msg_size": MAX_BODY,
}  # fmt: skip

_Socket = web.WebSocketResponse[Any] | aiohttp.ClientWebSocketResponse[Any]


class _DeclinedError(Exception):
    """The handshake's answer is an ordinary response."""


class _Handshake:
    """Keeps its answer. Left alone, aiohttp would follow a redirect and drop an error's body."""

    answer: aiohttp.ClientResponse

    async def __call__(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        self.answer = await send(request)
        if self.answer.status != 101:
            raise _DeclinedError
        return self.answer


def is_handshake(request: web.Request) -> bool:
    return request.method == "GET" and web.WebSocketResponse().can_prepare(request).ok


async def relay_websocket(
    request: web.Request, sent: RawRequest, upstreams: Upstreams, hooks: Hooks
) -> web.StreamResponse:
    handshake, offered = _Handshake(), request.headers.get("sec-websocket-protocol", "")
    async with upstreams.session(sent.url, middlewares=[handshake]) as session:
        try:
            upstream = await session.ws_connect(
                URL(sent.url, encoded=True),
                headers=end_to_end(sent.headers, *_NEGOTIATED),
                protocols=offered.replace(",", " ").split(),
                compress=15 * ("deflate" in request.headers.get("sec-websocket-extensions", "")),
                **_AS_IT_COMES,
            )
        except _DeclinedError:
            declined = Recording(hooks, sent)
            if handshake.answer.status != HTTPStatus.UPGRADE_REQUIRED:  # which only says: use HTTP
                declined.insist()
            return await pass_on_answer(request, handshake.answer, declined)
        except BaseException as error:
            return pass_on_failure(request, error, Recording(hooks, sent))
        recording = SocketRecording(hooks, sent)
        try:
            chosen = [upstream.protocol] if upstream.protocol else []
            client = web.WebSocketResponse(protocols=chosen, compress=False, **_AS_IT_COMES)
            client.headers.extend(end_to_end(handshake.answer.headers.items(), *_NEGOTIATED))
            await client.prepare(request)
            if not await _relay(client, upstream, recording):
                hang_up(request)
        finally:
            recording.end("left")
            handshake.answer.close()
    return client


async def _relay(client: _Socket, upstream: _Socket, recording: SocketRecording) -> bool:
    """Relay messages until either side ends, and return whether it sent a closing message."""
    up = asyncio.create_task(_pump(client, upstream, recording.sent))
    down = asyncio.create_task(_pump(upstream, client, recording.received))
    try:
        await asyncio.wait([up, down], return_when=asyncio.FIRST_COMPLETED)
        last = (down if down.done() else up).result()
        is_closing = last.type is WSMsgType.CLOSE
        if down.done():
            how = f"closed with code {last.data}" if is_closing else "was cut"
            recording.end("failed", f"the WebSocket {how}: {last.extra or ''}".removesuffix(": "))
    finally:
        up.cancel()
        down.cancel()
    if is_closing:
        await asyncio.wait([up, down])
        code, reason = last.data or aiohttp.WSCloseCode.OK, (last.extra or "").encode()
        await asyncio.gather(*(end.close(code=code, message=reason) for end in (upstream, client)))
    return is_closing


async def _pump(source: _Socket, target: _Socket, record: Callable[[bytes], None]) -> Any:
    """Returns the message that tells how `source` ended."""
    while (message := await source.receive()).type in _RELAYED:
        if message.type is WSMsgType.TEXT:
            record(bytes(message.data))
        with suppress(ConnectionError):  # the other pump tells how the target ended
            await target.send_frame(message.data, message.type)
    return message
