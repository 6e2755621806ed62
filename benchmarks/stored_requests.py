"""How much of the log stored requests take, and what they cost the writer."""

import json
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import httpx2
import orjson

import sselog

Message = dict[str, Any]
Calls = Iterable[tuple[str, list[Message]]]

CALLS = 500
WORDS = ["request", "the", "of", "stream", "a", "provider", "and", "cache", "token", "is"]


def prose(size: int, seed: object) -> str:
    return " ".join(random.Random(str(seed)).choices(WORDS, k=size // 4))[:size]


def said(role: str, size: int, seed: object) -> Message:
    return {"role": role, "content": [{"type": "text", "text": prose(size, (role, seed))}]}


FIXED = {
    "model": "m",
    "stream": True,
    "system": prose(20_000, "system"),
    "tools": [{"name": f"tool_{n}", "description": prose(1000, n)} for n in range(30)],
}


def conversation(change: Callable[[int, list[Message]], list[Message]]) -> Calls:
    history: list[Message] = []
    for n in range(CALLS):
        history += [said("assistant", 400, n), said("user", 1500, n)]
        yield "chat", change(n, history)


def moving_mark(_: int, history: list[Message]) -> list[Message]:
    block = history[-1]["content"][0] | {"cache_control": {"type": "ephemeral"}}
    return [*history[:-1], {"role": "user", "content": [block]}]


def edited(n: int, history: list[Message]) -> list[Message]:
    history[n] = said(history[n]["role"], 50, n)
    return history


def compacted(n: int, history: list[Message]) -> list[Message]:
    if n % 50 == 49:
        history[:-10] = [said("user", 2000, -n)]
    return history


def forks() -> Iterator[tuple[str, list[Message]]]:
    for n, (sid, history) in enumerate(conversation(lambda _, history: history)):
        yield (
            (f"fork {n}", [*history[: n // 2 * 2 + 1], history[-1]])
            if n % 10 == 9
            else (sid, history)
        )


def short_sessions() -> Calls:
    return ((f"chat {n}", [said("user", 100, n)]) for n in range(10_000))


def measure(calls: Callable[[], Calls], **settings: Any) -> tuple[int, float, int]:
    """The bytes of the log, the writer's CPU time for each call, and the last request's size."""
    headers = {"content-type": "text/event-stream"}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers))
    with tempfile.TemporaryDirectory() as folder, httpx2.Client(transport=transport) as client:
        log, count = Path(folder, "log.jsonl"), 0
        with sselog.Recorder(log, overflow="block", **settings) as rec:
            rec.tap(client)
            began = time.process_time() - time.thread_time()
            for sid, messages in calls():
                body, count = orjson.dumps(FIXED | {"messages": messages}), count + 1
                with rec.session(sid):
                    client.post("http://127.0.0.1:9/v1/messages", content=body)
            rec.flush(600)
            seconds = time.process_time() - time.thread_time() - began
        with log.open("rb") as file:
            kept = (line for line in file if json.loads(line)["event"] in OF_REQUESTS)
            return sum(map(len, kept)), seconds / count, len(body)


OF_REQUESTS = ("sselog.stream_start", "sselog.request_parts")
CASES: dict[str, Callable[[], Calls]] = {
    "A growing conversation": lambda: conversation(lambda _, history: history),
    "A moving `cache_control`": lambda: conversation(moving_mark),
    "A window of 100 messages": lambda: conversation(lambda _, history: history[-100:]),
    "An edit in the middle, each call": lambda: conversation(edited),
    "A fork, every tenth call": forks,
    "A compaction, every fiftieth": lambda: conversation(compacted),
    "10,000 sessions of one call": short_sessions,
}


def main() -> None:
    print('| Calls | Last request, MB | Stored, MB | With `requests="none"`, MB |')
    for name, calls in CASES.items():
        (size, _, last), (bare, *_) = measure(calls), measure(calls, requests="none")
        print(f"| {name} | {last / 1e6:.2f} | {size / 1e6:.2f} | {bare / 1e6:.2f} |")
    *_, (_, history) = conversation(lambda _, history: history)

    def long_history() -> Calls:
        return (("chat", history[:-n]) for n in range(200, 0, -2))

    print('\n| Privacy | ms a call, at 1 MB | With `requests="none"` |')
    privacy: dict[str, Any]
    for privacy in ({}, {"redact": "secrets"}, {"content": "none"}):
        took, bare_took = (
            measure(long_history, requests=keep, **privacy)[1] for keep in ("new", "none")
        )
        print(f"| {privacy} | {took * 1000:.1f} | {bare_took * 1000:.1f} |")


if __name__ == "__main__":
    main()
