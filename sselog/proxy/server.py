"""The proxy's server: its thread, its limits, and the answers that it gives itself."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from aiohttp import web

from sselog.protocol.http import RawRequest
from sselog.proxy.listener import BACKLOG
from sselog.proxy.recording import Hooks, Recording
from sselog.proxy.relay import Relayed, relay_http
from sselog.proxy.routes import (
    MAX_BODY,
    RefusedError,
    base_url,
    end_to_end,
    refuse_web_pages,
    upstream_url,
)
from sselog.proxy.upstream import MAX_HEADER, Upstreams
from sselog.proxy.websocket import is_handshake, relay_websocket
from sselog.taps.exchange import Exchange

MAX_REQUESTS = 1000  # at once
MAX_CONNECTIONS = 2000
_GRACE_SECONDS = 0.1
_STOP_SECONDS = 2
_SILENCE = logging.NullHandler()


@contextmanager
def serving(
    listener: socket.socket,
    routes: Mapping[str, str],
    open_exchange: Callable[[RawRequest], Exchange],
    on_fault: Callable[[Exception], None] = lambda error: None,
    key_routes: Mapping[str, str] | None = None,
) -> Iterator[None]:
    """Serves on a thread of its own, and prints nothing. Leaving cuts what is still open.

    `routes` maps a path's prefix, such as "" or "/anthropic", to the URL that replaces it.
    `open_exchange` is called on that thread, with the request as the upstream gets it.
    `on_fault` is told of an exception in recording, which the client never sees.
    `key_routes` replace some of the routes for a request with an API key, and not a login.
    """
    _allow_open_files(2 * (MAX_CONNECTIONS + MAX_REQUESTS))
    proxy = _Proxy(routes, {**routes, **(key_routes or {})}, Hooks(open_exchange, on_fault))
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    loop.set_exception_handler(lambda loop, context: None)
    # aiohttp logs a client's mistakes, which `logging` prints if no handler takes them.
    logging.getLogger("aiohttp").addHandler(_SILENCE)

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(proxy.serve(listener, stop))

    thread = threading.Thread(target=run, name="sselog-proxy", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join(_STOP_SECONDS)


class _Proxy:
    def __init__(
        self, routes: Mapping[str, str], key_routes: Mapping[str, str], hooks: Hooks
    ) -> None:
        self._routes, self._key_routes = (
            {prefix.rstrip("/"): base_url(url) for prefix, url in each.items()}
            for each in (routes, key_routes)
        )
        self._upstreams = Upstreams([*self._routes.values(), *self._key_routes.values()])
        self._is_cutting = asyncio.Event()
        self._hooks = hooks._replace(is_stopping=self._is_cutting.is_set)
        self._open_requests = 0

    async def serve(self, listener: socket.socket, stop: asyncio.Event) -> None:
        app = web.Application(client_max_size=MAX_BODY)
        app.router.add_route("*", r"/{path:[\s\S]*}", self._answer)
        app.on_response_prepare.append(_drop_added_headers)
        runner = web.AppRunner(
            app,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            max_line_size=MAX_HEADER,
            max_field_size=MAX_HEADER,
            shutdown_timeout=_GRACE_SECONDS,
        )
        await runner.setup()

        def accept() -> asyncio.Protocol:
            http = runner.server
            return http() if http and len(http.connections) < MAX_CONNECTIONS else _Closing()

        loop = asyncio.get_running_loop()
        server = await loop.create_server(accept, sock=listener, backlog=BACKLOG)
        await stop.wait()
        server.close()
        # By then, the clients that had left of their own accord have been noticed.
        loop.call_later(_GRACE_SECONDS / 2, self._is_cutting.set)
        await runner.cleanup()
        await self._upstreams.close()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        self._open_requests += 1
        try:
            return await self._relay(request)
        except RefusedError as refusal:
            # In the shape of the providers' own errors, so that their clients show the message.
            error = {"type": "proxy_error", "message": f"sselog proxy: {refusal}"}
            return web.json_response({"type": "error", "error": error}, status=refusal.status)
        finally:
            self._open_requests -= 1

    async def _relay(self, request: web.Request) -> web.StreamResponse:
        refuse_web_pages(request.headers)
        has_key = request.headers.get("authorization", "").startswith("Bearer sk-")
        url = upstream_url(self._key_routes if has_key else self._routes, request.raw_path)
        if self._open_requests > MAX_REQUESTS:
            raise RefusedError(503, f"it relays at most {MAX_REQUESTS} requests at once")
        headers = end_to_end(request.headers.items(), "host", "expect")
        sent = RawRequest(request.method, url, headers, await _body_of(request))
        if is_handshake(request):
            return await relay_websocket(request, sent, self._upstreams, self._hooks)
        async with self._upstreams.session(url) as session:
            return await relay_http(request, sent, session, Recording(self._hooks, sent))


class _Closing(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _allow_open_files(wanted: int) -> None:
    """Raise the limit on open files, which would run out before the proxy's own limits."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (hard if 0 <= hard < wanted else wanted, hard)
            )


async def _body_of(request: web.Request) -> bytes:
    try:
        if (request.content_length or 0) <= MAX_BODY:
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        pass
    raise RefusedError(413, f"a request's body can be at most {MAX_BODY >> 20} MiB")


async def _drop_added_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name in response.missing if isinstance(response, Relayed) else ():
        response.headers.popall(name, None)
