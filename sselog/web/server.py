"""Serves the live page. It shows people's prompts, so each request must prove where it is from."""

import asyncio
import hmac
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from sselog.errors import SselogError, UnreadableLogError
from sselog.protocol.dialects.base import Json
from sselog.read.files.discover import find_logs
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.tail import POLL_SECONDS, Follower
from sselog.web import page
from sselog.web.answers import QUESTIONS
from sselog.web.contents import about_page
from sselog.web.live import SILENT_SECONDS, RunningTurns

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_RECORDS_AT_START = 20_000
_QUESTIONS_AT_ONCE = 4
_SECONDS_BETWEEN_SIGNS_OF_LIFE = 5
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The page itself has the rest.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """The page for some logs."""

    def __init__(self, paths: list[Path], token: str) -> None:
        self._paths, self._token = paths, token
        self._workers = ThreadPoolExecutor(_QUESTIONS_AT_ONCE, "sselog-ui")
        self._of_a_worker = threading.local()
        self._news = b"{}"
        self._listeners: set[asyncio.Event] = set()

    def run(self, listening: socket.socket, on_ready: Callable[[], None]) -> None:
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/", self._page)
        app.router.add_get("/news", self._send_news)
        app.router.add_post(f"/{{question:{'|'.join(QUESTIONS)}}}", self._answer)
        app.on_response_prepare.append(_add_headers)
        app.cleanup_ctx.append(self._following)
        web.run_app(
            app, sock=listening, access_log=None, shutdown_timeout=0.1, print=lambda _: on_ready()
        )

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another name for this address would be another site, which could read the answers.
        if request.host.rsplit(":", 1)[0].strip("[]") not in _LOOPBACK_NAMES:
            raise web.HTTPForbidden(text="this page answers only at 127.0.0.1 or localhost")
        if request.headers.get("Origin") not in (None, f"http://{request.host}"):
            raise web.HTTPForbidden(text="this page does not answer other sites")
        given = request.query.get("token", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._token.encode()):
            raise web.HTTPForbidden(text="open the whole address that `sselog ui` has printed")
        return await handler(request)

    async def _page(self, _: web.Request) -> web.Response:
        about = about_page(Logs(self._paths, must_exist=False), Filters())
        return web.Response(text=page.live_page(about), content_type="text/html")

    async def _answer(self, request: web.Request) -> web.Response:
        question, loop = QUESTIONS[request.match_info["question"]], asyncio.get_running_loop()
        try:
            asked = dict(orjson.loads(await request.read()))
            answer = await loop.run_in_executor(self._workers, self._ask, question, asked)
        except (SselogError, OSError) as error:
            raise web.HTTPConflict(text=str(error)) from None
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise web.HTTPBadRequest(text=f"cannot answer that: {error!r}") from None
        return web.Response(body=answer, content_type="application/json")

    def _ask(self, question: Callable[[Logs, Json], bytes], asked: Json) -> bytes:
        """Each worker keeps its own `Logs`, and with it a connection to the index."""
        if not hasattr(self._of_a_worker, "logs"):
            self._of_a_worker.logs = Logs(self._paths, must_exist=False)
        logs: Logs = self._of_a_worker.logs
        logs.logs = find_logs(self._paths, must_exist=False)  # A folder may have a new one.
        return question(logs, asked)

    async def _send_news(self, request: web.Request) -> web.StreamResponse:
        """Each message tells all that is running, so a slow or new listener misses nothing."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        self._listeners.add(has_news := asyncio.Event())
        try:
            while True:
                has_news.clear()
                await response.write(b"retry: 500\ndata: %s\n\n" % self._news)
                with suppress(TimeoutError):
                    await asyncio.wait_for(has_news.wait(), _SECONDS_BETWEEN_SIGNS_OF_LIFE)
        except ConnectionError:
            return response
        finally:
            self._listeners.discard(has_news)

    async def _following(self, _: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(self._follow())
        yield
        task.cancel()

    async def _follow(self) -> None:
        try:
            await self._follow_records()
        except (UnreadableLogError, OSError) as error:
            self._publish({"problem": str(error)})

    async def _follow_records(self) -> None:
        recent = Filters(since=datetime.now(UTC) - timedelta(seconds=SILENT_SECONDS))
        logs = Logs(self._paths, must_exist=False)
        follower = await asyncio.to_thread(Follower, logs, recent, _RECORDS_AT_START)
        turns, records, published = RunningTurns(), 0, 0.0
        while True:
            before = records
            for record in follower.poll():
                turns.add(record)
                records += 1
                if records % 1000 == 0:  # A backlog must not hold up the answers.
                    await asyncio.sleep(0)
            if records > before or time.time() - published > 1:
                published = time.time()
                self._publish({"records": records, "running": turns.as_list(published)})
            await asyncio.sleep(POLL_SECONDS)

    def _publish(self, news: Json) -> None:
        if (text := orjson.dumps(news)) != self._news:
            self._news = text
            for has_news in self._listeners:
                has_news.set()


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
