"""Sends messages to a backend in two workers, and keeps the provider's own account of each.

Each message begins with its ticket's number, by which the provider knows what is to go wrong.
"""

import json
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import compare
import scripted
from programs import backend_texts as texts

import sselog

# Dollars for a million tokens in, and out.
_PRICES = {
    texts.SMALL: (0.15, 0.6),
    texts.LARGE: (2.5, 10),
    texts.FALLBACK: (2, 8),
    "text-embedding-3-small": (0.02, 0),
}
_STEPS = {
    texts.GUARD: "guard",
    texts.REWRITE: "rewrite",
    texts.ANSWER: "answer",
    texts.TITLE: "title",
}
_WRITERS = {
    "/chat/completions": (scripted.chat, scripted.whole_chat),
    "/responses": (scripted.responses, scripted.whole_responses),
}
STORIES = (
    "plain", "follow-up", "paragraphs", "short answer", "tool", "long rewrite", "bad verdict",
    "unsafe", "rate limit", "fallback", "fallback with tool", "short fallback", "outage",
    "token limit", "rewrite fails", "title fails", "guard fails",
)  # fmt: skip
_HISTORY = [
    {"role": "user", "content": "Do you ship to Peru?"},
    {"role": "assistant", "content": "We do."},
]
_MOST_ROUNDS = 8


@dataclass
class Ticket:
    """One message, and what the provider has done for it."""

    number: int
    story: str
    calls: Counter[str] = field(default_factory=Counter)
    cost: float = 0.0
    answer: str = ""
    model: str = ""

    @property
    def text(self) -> str:
        more = "\n\nIt says:\nError: not sent" if self.story == "paragraphs" else ""
        return f"Ticket {self.number}, where is the parcel that I ordered last week?{more}"

    def status_of(self, step: str, model: str) -> int:
        self.calls[step] += 1
        if self.story == "rate limit" and step == "answer" and self.calls[step] == 1:
            return 429
        is_down = (
            self.story == f"{step} fails"
            or (self.story == "outage" and step == "answer")
            or ("fallback" in self.story and model == texts.LARGE)
        )
        return 503 if is_down else 200

    def reply_to(self, step: str, body: str) -> scripted.Reply:
        if step == "guard":
            is_bad = self.story == "bad verdict" and self.calls[step] == 1
            verdict = {} if is_bad else {"safe": self.story != "unsafe"}
            if "final_result" in body:  # pydantic-ai asks for its output as a tool call.
                return scripted.Reply(call=("final_result", verdict))
            return scripted.Reply(json.dumps(verdict))
        if step == "rewrite":
            more = " or delivery or tracking" * 12 if self.story == "long rewrite" else ""
            return scripted.Reply(f"Ticket {self.number} parcel{more}")
        if step == "title":
            return scripted.Reply("A late parcel")
        if "tool" in self.story and "warehouse" not in body:
            return scripted.Reply(call=("find_order", {"number": self.number}))
        self.answer = "Today." if "short" in self.story else "It is on its way to you. " * 12
        return scripted.Reply(self.answer, hit_limit=self.story == "token limit")

    def expected(self) -> dict[str, Any]:
        """Return the turn that the log should show, with the keys of `sselog show --json`."""
        outcomes = {"outage": "error", "guard fails": "error", "token limit": "length"}
        turn = {
            "prompt": self.text,
            "outcome": outcomes.get(self.story, "complete"),
            "cost": round(self.cost, 8),
            "streams": self.calls.total(),
            "placed_by": "request",
        }
        return turn | ({"text": self.answer, "model": self.model} if self.answer else {})


class _Provider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tickets: list[Ticket] = []


class _Handler(BaseHTTPRequestHandler):
    server: _Provider

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        asked, ticket = (
            json.loads(body),
            self.server.tickets[int(re.findall(r"Ticket (\d+)", body)[0])],
        )
        step = next((name for text, name in _STEPS.items() if text in body), "search")
        model, tokens_in, tokens_out = asked["model"], len(body) // 4, 0
        if (status := ticket.status_of(step, model)) != 200:
            self._send(status, "application/json", b'{"error": {"message": "Not now"}}')
            return
        if step == "search":
            usage = {"prompt_tokens": tokens_in, "total_tokens": tokens_in}
            vectors = {"object": "list", "model": model, "data": [{"embedding": [0.5]}]}
            sent = json.dumps(vectors | {"usage": usage}).encode()
        else:
            reply = ticket.reply_to(step, body)
            tokens_out = len(reply.arguments or reply.text) // 4 + 1
            name = f"{ticket.number}-{ticket.calls.total()}"
            reply = reply._replace(input_tokens=tokens_in, output_tokens=tokens_out, id=name)
            write, write_whole = _WRITERS[self.path]
            sent = json.dumps(write_whole(reply, model)).encode()
            if asked.get("stream"):
                sent = b"".join(scripted.encode(write(reply, model)))
        if step == "answer":
            ticket.model = model
        ticket.cost += (tokens_in * _PRICES[model][0] + tokens_out * _PRICES[model][1]) / 1e6
        self._send(200, "text/event-stream" if asked.get("stream") else "application/json", sent)

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("retry-after-ms", "10")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def _two_workers(log: Path, environment: dict[str, str]) -> Iterator[str]:
    output = log.with_suffix(".txt")
    with socket.create_server(("127.0.0.1", 0)) as listener, output.open("w") as file:
        command = [sys.executable, "-m", "uvicorn", "with_backend:app", "--workers", "2"]
        command += ["--fd", str(listener.fileno()), "--timeout-worker-healthcheck", "120"]
        server = subprocess.Popen(
            command,
            cwd=Path(__file__).parent / "programs",
            env=environment | {"SSELOG_PATH": str(log)},
            pass_fds=[listener.fileno()],
            stdout=file,
            stderr=file,
        )
        try:
            while (said := output.read_text()).count("startup complete") < 2:
                if "Traceback" in said or server.poll() is not None:
                    raise subprocess.CalledProcessError(1, command, stderr=said.encode())
                time.sleep(0.1)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/chat"
        finally:
            server.terminate()
            server.wait()


def _post(url: str, ticket: Ticket) -> tuple[str, str]:
    """Return the worker that answered, and what the person got."""
    message = {"text": ticket.text, "history": _HISTORY if ticket.story == "follow-up" else []}
    headers = {"content-type": "application/json"}
    request = urllib.request.Request(url, json.dumps(message).encode(), headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=120) as response:
        return response.headers["x-worker"], response.read().decode()


def differences(log: Path, environment: dict[str, str]) -> list[str]:
    """Tell all the stories at once, again and again until both workers have had their share."""
    log.parent.mkdir(exist_ok=True)
    log.unlink(missing_ok=True)
    replies: list[tuple[str, str]] = []
    with _Provider() as provider, ThreadPoolExecutor(len(STORIES)) as people:
        threading.Thread(target=provider.serve_forever, args=(0.01,), daemon=True).start()
        tickets, address = provider.tickets, f"http://127.0.0.1:{provider.server_port}"
        with _two_workers(log, environment | {"PROVIDER": address}) as url:
            for round_number in range(_MOST_ROUNDS):
                tickets += [Ticket(*each) for each in enumerate(STORIES, len(tickets))]
                replies += people.map(lambda each: _post(url, each), tickets[-len(STORIES) :])
                if round_number >= 2 and len({worker for worker, _ in replies}) == 2:
                    break
        provider.shutdown()
    problems = [
        f"{ticket.story}: the person got {text!r}"
        for ticket, (_, text) in zip(tickets, replies, strict=True)
        if ticket.answer and ticket.story != "token limit" and text != ticket.answer
    ]
    if len({turn.pid for turn in sselog.turns(log)}) != 2:
        problems.append("the turns are not from two workers")
    return list(dict.fromkeys(problems + _differences_in(log, tickets)))


def _differences_in(log: Path, tickets: list[Ticket]) -> list[str]:
    rows = compare.shown(log)
    problems = compare.faults_in(log)
    if len(rows) != len(tickets):
        problems.append(f"{len(tickets)} messages are {len(rows)} turns")
    for ticket in tickets:
        found = [row for row in rows if f"Ticket {ticket.number}," in (row["prompt"] or "")]
        if len(found) != 1:
            problems.append(f"{ticket.story}: it has {len(found)} turns")
            continue
        row = found[0] | {"cost": round(found[0]["cost"] or 0, 8)}
        problems += [
            f"{ticket.story}: {key} is {row[key]!r}, not {wanted!r}"
            for key, wanted in ticket.expected().items()
            if row[key] != wanted
        ]
    return problems
