"""A scripted model in four dialects, on loopback. It keeps its own account of each turn."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import scripted
from programs.conversation import HITS_LIMIT, PROMPTS, RATE_LIMITED_ONCE, USES_TOOL, run_tests

_WRITERS = {  # of a stream, and of a whole answer
    "/chat/completions": (scripted.chat, scripted.whole_chat),
    "/responses": (scripted.responses, scripted.whole_responses),
    "/messages": (scripted.messages, scripted.whole_messages),
    "enerateContent": (scripted.gemini, scripted.whole_gemini),
}
_CALL = ("run_tests", {"path": "tests/"})
_TOOL_OUTPUT = run_tests(**_CALL[1])


class Provider(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns: dict[str, dict[str, Any]] = {}  # with keys of `sselog show --json`
        self.forms: set[bool] = set()  # whether the requests asked to stream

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
        [(write, write_whole)] = [pair for end, pair in _WRITERS.items() if path.endswith(end)]
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        streams = ":stream" in path or bool(json.loads(body).get("stream"))
        self.server.forms.add(streams)
        reply = self.server.reply_to(body)
        self.send_response(200 if reply else 429)
        kind = "text/event-stream" if reply and streams else "application/json"
        self.send_header("content-type", kind)
        self.send_header("retry-after-ms", "10")
        self.end_headers()
        if reply is None:
            self.wfile.write(b'{"error": {"code": 429, "message": "Slow down"}}')
        elif streams:
            self.wfile.writelines(scripted.encode(write(reply, "scripted")))
        else:
            self.wfile.write(json.dumps(write_whole(reply, "scripted")).encode())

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
