"""A scripted model in four dialects, on loopback. It keeps its own account of each turn."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import scripted
from programs.conversation import HITS_LIMIT, PROMPTS, RATE_LIMITED_ONCE, USES_TOOL, run_tests

_WRITERS = {
    "/chat/completions": scripted.chat,
    "/responses": scripted.responses,
    "/messages": scripted.messages,
    ":streamGenerateContent": scripted.gemini,
}
_CALL = ("run_tests", {"path": "tests/"})
_TOOL_OUTPUT = run_tests(**_CALL[1])


class Provider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns: dict[str, dict[str, Any]] = {}  # with keys of `sselog show --json`

    def reply_to(self, body: str) -> scripted.Reply | None:
        """None to refuse. The body is only searched, so as to share no parsing with sselog."""
        prompt = max(PROMPTS, key=body.rfind)  # with none in it, the first: a tool's result
        counts = dict.fromkeys(("streams", "retries", "input_tokens", "output_tokens"), 0)
        turn = self.turns.setdefault(prompt, {"prompt": prompt, "model": "scripted", **counts})
        turn["streams"] += 1
        if prompt == RATE_LIMITED_ONCE and turn["streams"] == 1:
            turn["retries"] += 1
            return None
        number = sum(each["streams"] for each in self.turns.values())
        reply = scripted.Reply(input_tokens=len(body), output_tokens=10 + number, id=str(number))
        if prompt == USES_TOOL and _TOOL_OUTPUT not in body:
            reply = reply._replace(call=_CALL)
        else:
            text = f"Answer {number}: café \N{GRINNING FACE}\nand a second line"
            reply = reply._replace(text=text, hit_limit=prompt == HITS_LIMIT)
        turn["input_tokens"] += reply.input_tokens
        turn["output_tokens"] += reply.output_tokens
        turn |= {"text": reply.text, "outcome": "length" if reply.hit_limit else "complete"}
        turn["tool_calls"] = [[*_CALL, _TOOL_OUTPUT]] if prompt == USES_TOOL else []
        return reply


class _Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        path = self.path.partition("?")[0]
        [write] = [writer for end, writer in _WRITERS.items() if path.endswith(end)]
        reply = self.server.reply_to(self.rfile.read(int(self.headers["content-length"])).decode())
        self.send_response(200 if reply else 429)
        self.send_header("content-type", "text/event-stream" if reply else "application/json")
        self.send_header("retry-after-ms", "10")
        self.end_headers()
        if reply is None:
            self.wfile.write(b'{"error": {"code": 429, "message": "Slow down"}}')
        else:
            self.wfile.writelines(scripted.encode(write(reply, "scripted")))

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def serve() -> Iterator[Provider]:
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
