"""A scripted model for the four agents, on loopback. It keeps its own account of each prompt.

Bodies are only searched, so as to share no parsing with sselog.
"""

import asyncio
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import scripted
from aiohttp import web

USES_TOOL = "Print the magic word with the shell"
DELEGATES = "Have a helper count the files\nand tell me <b>how many</b>"
PROMPTS = (USES_TOOL, DELEGATES)
COMMAND, TASK = "echo abracadabra", "Count the files in this folder"
ENDLESS = "Once upon a time\n\nand so on,\n\nand so on"  # This answer never comes to its end.


def _responses(reply: scripted.Reply, model: str) -> Iterator[scripted.Event]:
    """A tool's name can have a namespace before it."""
    for name, event in scripted.responses(reply, model):
        namespace, _, tool = event.get("item", {}).get("name", "").rpartition(".")
        if namespace:
            event["item"] = event["item"] | {"namespace": namespace, "name": tool}
        yield name, event


_WRITERS = {
    "/responses": _responses,
    "/messages": scripted.messages,
    ":streamGenerateContent": scripted.gemini,
}

Call = tuple[str, dict[str, Any]]


class Provider:
    """`script` is given each request's text, and returns a tool call or the text of an answer."""

    def __init__(self, script: Callable[[str], Call | str], requests: Path) -> None:
        self.url = ""
        self.turns: list[dict[str, Any]] = []  # with keys of `sselog turns --json`
        self._script, self._requests, self._count = script, requests, 0
        self._said: dict[str, str] = {}  # by response id, for requests that only name it

    def expect(self, prompt: str) -> None:
        """All calls from now on are caused by this prompt."""
        counts = dict.fromkeys(("retries", "input_tokens", "output_tokens"), 0)
        self.turns.append({"prompt": prompt, "outcome": "complete", **counts})

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.headers.get("upgrade") == "websocket":
            return await self._talk(request)
        body = await request.text()
        self._keep(request, body)
        if request.path.endswith(("count_tokens", ":countTokens")):
            return web.json_response({"input_tokens": 1, "totalTokens": 1})
        writer = next((w for end, w in _WRITERS.items() if request.path.endswith(end)), None)
        if not (writer or request.path.endswith(":generateContent")):
            return web.json_response({}, status=404)
        if (reply := self._reply_to(body)) is None:
            error = {"type": "api_error", "code": 500, "message": "Try again"}
            return web.json_response({"type": "error", "error": error}, status=500)
        if writer is None:
            *_, (_, whole) = scripted.gemini(reply, "scripted")
            whole["candidates"][0]["content"]["parts"] = [{"text": reply.text}]
            return web.json_response(whole)
        if reply.text == ENDLESS:
            return await _stream_until_left(request, writer(reply, "scripted"))
        events = b"".join(scripted.encode(writer(reply, "scripted")))
        return web.Response(body=events, content_type="text/event-stream")

    async def _talk(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        unsent: list[scripted.Event] = []
        async for frame in socket:
            self._keep(request, frame.data)
            asked = json.loads(frame.data)
            if asked["type"] == "response.interrupt":
                for event in _interrupted(unsent[-1][1]["response"]):
                    await socket.send_json(event)
                continue
            text = self._said.get(asked.get("previous_response_id"), "") + frame.data
            if asked.get("generate") is False:
                reply = scripted.Reply(input_tokens=0, output_tokens=0, id=f"warm{len(self._said)}")
            elif (reply := self._reply_to(text)) is None:
                error = {"type": "server_error", "message": "Try again"}
                await socket.send_json({"type": "error", "status": 500, "error": error})
                continue
            self._said[f"resp_{reply.id}"] = text + reply.arguments
            events = list(_responses(reply, "scripted"))
            if reply.text == ENDLESS:
                events, unsent = events[:-3], events[-3:]
            for _, event in events:
                if asked.get("generate") is not False or "response" in event:
                    await socket.send_json(event)
        return socket

    def _reply_to(self, body: str) -> scripted.Reply | None:
        """None to fail, as the first call that would start a sub-agent does."""
        turn, answer = self.turns[-1], self._script(body)
        if not isinstance(answer, str) and TASK in str(answer) and not turn["retries"]:
            turn["retries"] += 1
            return None
        self._count += 1
        number = f"{self._count:08}"
        reply = scripted.Reply(
            input_tokens=len(body) // 9, output_tokens=10 + self._count, id=number
        )
        turn["input_tokens"] += reply.input_tokens
        turn["output_tokens"] += reply.output_tokens
        return reply._replace(**{"text" if isinstance(answer, str) else "call": answer})

    def _keep(self, request: web.Request, body: str) -> None:
        seen = {"target": request.raw_path, "headers": dict(request.headers), "body": body}
        with self._requests.open("a") as file:
            print(json.dumps(seen), file=file)


async def _stream_until_left(
    request: web.Request, events: Iterator[scripted.Event]
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(b"".join(scripted.encode(list(events)[:-3])))
    while request.transport:
        await asyncio.sleep(0.1)
    return response


def _interrupted(response: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"type": "response.interrupt.accepted", "response_id": response["id"]}
    ending = {"status": "incomplete", "incomplete_details": {"reason": "interrupted"}, "output": []}
    yield {"type": "response.incomplete", "response": response | ending}


@contextmanager
def serving(provider: Provider) -> Iterator[Provider]:
    application = web.Application(client_max_size=2**26)
    application.router.add_route("*", "/{path:.*}", provider.handle)
    loop, runner = asyncio.new_event_loop(), web.AppRunner(application, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield provider
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
