"""A scripted model for orchestrators, and the tree that their log must show.

Two trips are planned at once. Each planner asks three researchers side by side, and one of those
asks a checker.
"""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import Any

import scripted
from programs.conversation import TRIPS

import sselog

_TOPICS = ("hotels", "flights", "food")
_USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
_numbers = count(10**8)


def _tasks(messages: list[dict[str, Any]]) -> list[tuple[str, str]]:
    role, prompt = messages[0]["content"], messages[1]["content"]
    if messages[-1]["role"] == "tool":
        return []
    if role == "planner":
        return [("research", f"Find {topic} in {prompt.split()[-1]}") for topic in _TOPICS]
    return [("check", f"Check: {prompt}")] if role == "researcher" and "hotels" in prompt else []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        calls = [
            {"index": at, "id": f"call_{next(_numbers)}", "type": "function"}
            | {"function": {"name": name, "arguments": json.dumps({"input": task})}}
            for at, (name, task) in enumerate(_tasks(body["messages"]))
        ]
        said = {"role": "assistant"} | ({"tool_calls": calls} if calls else {"content": "Done"})
        choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
        head = {
            "id": f"chatcmpl-{next(_numbers)}",
            "created": 1,
            "model": "gpt-4o",
            "usage": _USAGE,
        }
        self.send_response(200)
        kind = "text/event-stream" if body.get("stream") else "application/json"
        self.send_header("content-type", kind)
        self.end_headers()
        if body.get("stream"):
            chunk = head | {
                "object": "chat.completion.chunk",
                "choices": [choice | {"delta": said}],
            }
            self.wfile.writelines(scripted.encode([("", chunk), ("", "[DONE]")]))
        else:
            whole = head | {"object": "chat.completion", "choices": [choice | {"message": said}]}
            self.wfile.write(json.dumps(whole).encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def serve() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def differences(log: Path) -> list[str]:
    """Each call as its turn's prompt, and the prompts of the agents that lead down to it."""
    turns = {turn.user_msg_hash: turn for turn in sselog.turns(log)}
    paths: dict[str | None, tuple[str, ...]] = {None: ()}
    found: Counter[tuple[str | None, ...]] = Counter()
    for start in sselog.read(log, event="sselog.stream_start"):
        agent = start.payload["agent"] or {"id": None}
        if agent["id"] not in paths:
            prompt = sselog.request(start.stream, log)["messages"][1]["content"]
            paths[agent["id"]] = (*paths[agent["parent"]], f"{agent['name']}: {prompt}")
        found[turns[start.user_msg_hash].prompt, *paths[agent["id"]]] += 1
    expected: Counter[tuple[str | None, ...]] = Counter()
    for trip in TRIPS:
        hotels, *others = (f"Find {topic} in {trip.split()[-1]}" for topic in _TOPICS)
        expected.update([(trip,), (trip, f"research: {hotels}")] * 2)
        expected.update([(trip, f"research: {hotels}", f"check: Check: {hotels}")])
        expected.update((trip, f"research: {task}") for task in others)
    problems = [f"missing {path}" for path in expected - found]
    problems += [f"unexpected {path}" for path in found - expected]
    tokens = [turn.input_tokens for turn in turns.values()]
    return problems + [f"the turns' input tokens are {tokens}"] * (tokens != [7000, 7000])
