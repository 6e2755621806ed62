"""Serves the live page. It shows people's prompts, so each request must prove where it is from."""

import asyncio
import hmac
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from sselog.errors import SselogError
from sselog.protocol.dialects.base import Json
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.tail import POLL_SECONDS, Follower
from sselog.web import page
from sselog.web.answers import QUESTIONS
from sselog.web.contents import about_page
from sselog.web.live import SILENT_SECONDS, RunningTurns
from sselog.web.readers import Readers

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_RECORDS_AT_START = 20_000
_SECONDS_BETWEEN_CHECKS = 1  # for what `prune` has erased
_SECONDS_AFTER_A_PROBLEM = 5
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
        self._readers = Readers(paths)
        self._records = 0  # A page asks for new rows when this changes.
        self._news = b"{}"
        self._listeners: set[asyncio.Event] = set()

    def run(self, listening: socket.socket, on_ready: Callable[[], None]) -> None:
        """Serve until Ctrl-C or SIGTERM."""
        web.run_app(
            self.application(),
            sock=listening,
            access_log=None,
            shutdown_timeout=0.1,
            print=lambda _: on_ready(),
        )

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard])
        app.router.add_get("/", self._page)
        app.router.add_get("/news", self._send_news)
        app.router.add_post(f"/{{question:{'|'.join(QUESTIONS)}}}", self._answer)
        app.on_response_prepare.append(_add_headers)
        app.cleanup_ctx.append(self._following)
        return app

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
        question = QUESTIONS[request.match_info["question"]]
        try:
            asked = dict(orjson.loads(await request.read()))
            answer = await self._readers.answer(question, asked)
        except (SselogError, OSError) as error:
            raise web.HTTPConflict(text=str(error)) from None
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise web.HTTPBadRequest(text=f"cannot answer that: {error!r}") from None
        return web.Response(body=answer, content_type="application/json")

    async def _send_news(self, request: web.Request) -> web.StreamResponse:
        """Stream what is running. Each message has all of it, so no listener misses any."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        has_news = asyncio.Event()
        self._listeners.add(has_news)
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
        tasks = [asyncio.create_task(job) for job in (self._follow(), self._tend_readers())]
        yield
        for task in tasks:
            task.cancel()

    async def _tend_readers(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
            self._readers.let_go_of_deleted_indexes()

    async def _follow(self) -> None:
        while True:
            try:
                await self._follow_until_a_file_goes()
                self._records += 1
            except (SselogError, OSError) as error:
                self._publish({"problem": str(error)})
                await asyncio.sleep(_SECONDS_AFTER_A_PROBLEM)

    async def _follow_until_a_file_goes(self) -> None:
        """Publish what is running, and return once `prune` has replaced or deleted a file.

        What was read from that file must then be forgotten.
        """
        recent = Filters(since=datetime.now(UTC) - timedelta(seconds=SILENT_SECONDS))
        logs = Logs(self._paths, must_exist=False)
        files, checked = self._inodes(), time.time()
        follower = await asyncio.to_thread(Follower, logs, recent, _RECORDS_AT_START)
        turns, running, published = RunningTurns(), list[Json](), 0.0
        with closing(follower):
            while True:
                was_idle = not running
                has_grown = await self._take_new_records(follower, turns)
                now = time.time()
                if has_grown or now - published > 1:
                    running, published = turns.as_list(now), now
                    self._publish({"records": self._records, "running": running})
                if running and (was_idle or now - checked > _SECONDS_BETWEEN_CHECKS):
                    files_before, files, checked = files, self._inodes(), now
                    if files_before - files:
                        return
                await asyncio.sleep(POLL_SECONDS)

    async def _take_new_records(self, follower: Follower, turns: RunningTurns) -> bool:
        before = self._records
        for record in follower.poll():
            turns.add(record)
            self._records += 1
            if self._records % 1000 == 0:  # A backlog must not hold up the answers.
                await asyncio.sleep(0)
        return self._records > before

    def _inodes(self) -> set[int]:
        return {each.stat.st_ino for each in Logs(self._paths, must_exist=False).listing()}

    def _publish(self, news: Json) -> None:
        text = orjson.dumps(news)
        if text != self._news:
            self._news = text
            for has_news in self._listeners:
                has_news.set()


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
