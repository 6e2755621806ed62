"""Relays one HTTP request and its response. When the client leaves, its task is cancelled."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
from aiohttp import web
from yarl import URL

from sselog.protocol.http import RawRequest
from sselog.proxy.recording import Recording
from sselog.proxy.routes import RefusedError, end_to_end
from sselog.recording.stream import ending_of

_LENGTHS = ("content-length", "transfer-encoding")
_HUNG_UP = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError)


class Relayed(web.StreamResponse):
    """A response with the upstream's status and headers."""

    def __init__(self, answer: aiohttp.ClientResponse) -> None:
        headers = end_to_end(answer.headers.items())
        super().__init__(status=answer.status, reason=answer.reason, headers=headers)
        self.missing = [name for name in ("Content-Type", "Server") if name not in self.headers]


async def relay_http(
    request: web.Request, sent: RawRequest, session: aiohttp.ClientSession, recording: Recording
) -> web.StreamResponse:
    try:
        answer = await session.request(
            sent.method,
            URL(sent.url, encoded=True),
            headers=sent.headers,
            data=sent.content or None,
            allow_redirects=False,
        )
    except BaseException as error:
        return pass_on_failure(request, error, recording)
    return await pass_on_answer(request, answer, recording)


def pass_on_failure(
    request: web.Request, error: BaseException, recording: Recording
) -> web.StreamResponse:
    """For an error that came in the place of a response."""
    if not isinstance(error, Exception):
        recording.fail(error)
        raise error
    recording.insist()
    recording.fail(error)
    if isinstance(error, _HUNG_UP) and not isinstance(error, aiohttp.ClientConnectorError):
        hang_up(request)
        return web.Response()
    raise RefusedError(502, f"no answer from the upstream: {ending_of(error)[1]}")


async def pass_on_answer(
    request: web.Request, answer: aiohttp.ClientResponse, recording: Recording
) -> web.StreamResponse:
    recording.response(answer.status, answer.headers)
    response = Relayed(answer)
    try:
        with _noticing_cuts(answer):
            await response.prepare(request)
            while chunk := await _read(answer.content):
                recording.data(chunk)
                await response.write(chunk)  # waits for a slow client, and so the upstream does
        recording.end("eof")
    except Exception as error:
        if request.transport and not request.transport.is_closing():  # else the client has left
            recording.fail(error)
        hang_up(request)
    finally:
        recording.end("left")
        answer.release()  # which closes the connection, unless the body was read to its end
    return response


def hang_up(request: web.Request) -> None:
    """Sends what has been written, and nothing to say that the response is whole."""
    if request.transport:
        request.transport.close()


@contextmanager
def _noticing_cuts(answer: aiohttp.ClientResponse) -> Iterator[None]:
    """Raises for the two that aiohttp misses.

    At a malformed chunk, it closes the connection and leaves the reader waiting. And it takes a
    reset for the end of a body that has no length.
    """

    def fail(closed: object) -> None:
        if not (answer.content.is_eof() or answer.content.exception()):
            answer.content.set_exception(aiohttp.ClientPayloadError("the body is malformed"))

    protocol = answer.connection and answer.connection.protocol
    closed = (protocol.closed if protocol is not None else None) or asyncio.Future()
    closed.add_done_callback(fail)
    try:
        yield
    finally:
        closed.remove_done_callback(fail)
    if closed.done() and not any(name in answer.headers for name in _LENGTHS):
        closed.result()


async def _read(body: aiohttp.StreamReader) -> bytes:
    """After a cut, aiohttp's own ways to read withhold the bytes that came before it."""
    try:
        return await body.readany()
    except Exception:
        if rest := body._read_nowait(-1):
            return rest
        raise
