"""A stand-in for a model provider, so that the samples need no key.

It speaks OpenAI's Chat Completions and embeddings over real HTTP on loopback. Its answers are
scripted, and its vectors and token counts are word counts. Run it alone with
`python samples/model_server.py [PORT]`.
"""

import json
import re
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ANSWERS = {
    "Which tests fail?": "One test fails: test_checkout_total. It expects 19.99 and gets 19.98.",
    "Why is it a cent short?": "Each line is rounded before the sum. Round once, at the end.",
    "Write a haiku about logs": "Tokens drift like snow / one line a flake / jq finds the way",
    "Now explain it at length": "The poem compares a stream of tokens to snowfall, " * 6,
    "And once more, briefly": "Every token is kept, and can be found again.",
    "How long do refunds take?": "Refunds usually reach you within five working days.",
}
USES_TOOL = "Which tests fail?"
RATE_LIMITED_ONCE = "Why is it a cent short?"
CUT_OFF = "And once more, briefly"
CUT_OFF_ONCE = "How long do refunds take?"
DIMENSIONS = 64


def vector_of(text: str) -> list[float]:
    counts = [0.0] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        counts[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return counts


def deltas(request: dict[str, Any], prompt: str) -> tuple[list[dict[str, Any]], str]:
    if prompt == USES_TOOL and request.get("tools") and request["messages"][-1]["role"] != "tool":
        call = {"id": "call_1", "type": "function", "function": {"name": "run_tests"}}
        parts = [{"function": {"arguments": part}} for part in ('{"path"', ': "tests', '/"}')]
        return [{"tool_calls": [{"index": 0, **part}]} for part in (call, *parts)], "tool_calls"
    first, *rest = ANSWERS.get(prompt, f"You said: {prompt}").split()
    words = [first, *(f" {word}" for word in rest)]
    limit = request.get("max_tokens") or len(words)
    return [{"content": word} for word in words[:limit]], "length" if limit < len(words) else "stop"


class Provider(BaseHTTPRequestHandler):
    server: "Server"

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.endswith("/embeddings"):
            self.embed(request)
        else:
            self.chat(request)

    def embed(self, request: dict[str, Any]) -> None:
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        data = [{"index": at, "embedding": vector_of(text)} for at, text in enumerate(texts)]
        usage = {"prompt_tokens": len(" ".join(texts).split())}
        answer = {"object": "list", "model": request["model"], "data": data, "usage": usage}
        self.begin(200, "application/json")
        self.wfile.write(json.dumps(answer).encode())

    def chat(self, request: dict[str, Any]) -> None:
        prompt = [m["content"] for m in request["messages"] if m["role"] == "user"][-1]
        if prompt == RATE_LIMITED_ONCE and self.headers["x-stainless-retry-count"] == "0":
            self.begin(429, "application/json")
            self.wfile.write(b'{"error": {"type": "rate_limit", "message": "Slow down"}}')
            return
        self.begin(200, "text/event-stream")
        time.sleep(0.15)
        parts, reason = deltas(request, prompt)
        is_cut_off = prompt == CUT_OFF or (
            prompt == CUT_OFF_ONCE and prompt not in self.server.seen
        )
        self.server.seen.add(prompt)
        for number, delta in enumerate(parts):
            if is_cut_off and number == 4:
                return
            self.chunk(request, [{"index": 0, "delta": delta, "finish_reason": None}])
            time.sleep(0.02)
        self.chunk(request, [{"index": 0, "delta": {}, "finish_reason": reason}])
        asked = len(json.dumps(request["messages"]).split())
        self.chunk(request, [], usage={"prompt_tokens": asked, "completion_tokens": len(parts)})
        self.wfile.write(b"data: [DONE]\n\n")

    def begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("retry-after-ms", "200")
        self.end_headers()

    def chunk(self, request: dict[str, Any], choices: list[Any], **more: Any) -> None:
        chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": int(time.time())}
        chunk |= {"model": request["model"], "choices": choices, **more}
        self.wfile.write(f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), Provider)
        self.seen: set[str] = set()  # prompts


@contextmanager
def serve(port: int = 0) -> Iterator[str]:
    """Serves in the background, and gives the `base_url`."""
    with Server(port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


if __name__ == "__main__":
    with serve(int(sys.argv[1]) if sys.argv[1:] else 8808) as url:
        print(f"serving {url}", flush=True)
        threading.Event().wait()
