"""Relays one HTTP request and its response. When the client leaves, its task is cancelled."""

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from sselog.protocol.http import RawRequest
from sselog.proxy.recording import Recording
from sselog.proxy.routes import RefusedError, end_to_end
from sselog.recording.stream import ending_of

_UNREACHABLE = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientResponseError,  # it does not speak HTTP, or a proxy on the way has refused
    aiohttp.InvalidURL,
)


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
    if isinstance(error, aiohttp.ClientError) and not isinstance(error, _UNREACHABLE):
        recording.fail(error)  # the upstream has hung up, so the proxy does too
        hang_up(request)
        return web.Response()
    if not isinstance(error, Exception):
        recording.fail(error)
        raise error
    recording.fail(error, 502)
    raise RefusedError(502, f"cannot reach the upstream: {ending_of(error)[1]}")


async def pass_on_answer(
    request: web.Request, answer: aiohttp.ClientResponse, recording: Recording
) -> web.StreamResponse:
    recording.response(answer.status, answer.headers)
    try:
        response = Relayed(answer)
        await response.prepare(request)
        while chunk := await _read(answer.content):
            recording.data(chunk)
            await response.write(chunk)  # waits for a slow client, and so the upstream does
        recording.end("eof")
    except aiohttp.ClientConnectionResetError:  # in writing to the client
        pass
    except (aiohttp.ClientError, HttpProcessingError) as error:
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


async def _read(body: aiohttp.StreamReader) -> bytes:
    """After a cut, aiohttp's own ways to read withhold the bytes that came before it."""
    try:
        return await body.readany()
    except Exception:
        if rest := body._read_nowait(-1):
            return rest
        raise
