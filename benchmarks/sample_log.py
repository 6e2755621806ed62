"""Writes a seeded log of any size, shaped like that of eight agents working at once.

    python benchmarks/sample_log.py PATH RECORDS [--logged] [--one-session] [--older]

A turn is a prompt and a streamed answer, in one of three providers' dialects. One turn in four
calls a tool first. With --logged the answers are `turn.*` log calls and not tapped streams.
With --one-session there is one agent, and its session never ends. With --older a stream's start and
end have only the first release's keys, so readers have to work out the rest.
"""

import argparse
import random
import string
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path
from typing import Any

import orjson
from blake3 import blake3

from sselog import format as fmt
from sselog.protocol.fingerprint import fingerprint, parts_of
from sselog.protocol.request_parts import Split
from sselog.protocol.summary import StreamSummary

Event = tuple[str, Any]

AGENTS = 8
MODELS = ("claude-sonnet-4-5", "gpt-4o-mini", "gpt-5")
PROSE = """the a of to in is that test build file function returns error value list rename module
import when because should change call stream turn café naïve → "quoted" path/to/it"""
WORDS = PROSE.split()
ARGUMENTS = '{"command":"pytest -q"}'
HEADERS = {"accept": "*/*", "user-agent": "sample/1", "content-type": "application/json"}
LATER_KEYS = {
    "streamed", "continues", "purpose", "agent", "placed_by", "evidence", "request",
    "response_id", "service_tier",
    "first_text_ms",
}  # fmt: skip


def sample_records(
    seed: int = 0,
    *,
    logged: bool = False,
    one_session: bool = False,
    older: bool = False,
    start: datetime = datetime(2026, 3, 1, 9, tzinfo=UTC),
    words: list[str] = WORDS,
    most_turns: int = 12,  # of a session
) -> Iterator[dict[str, Any]]:
    """Records without end."""
    world = _World(seed, start, words)
    agents = [
        _Agent(world, 4000 + number, logged, older).work(None if one_session else most_turns)
        for number in range(1 if one_session else AGENTS)
    ]
    while True:
        world.now += timedelta(milliseconds=world.random.randint(1, 6))
        yield next(world.random.choice(agents))


class _World:
    def __init__(self, seed: int, start: datetime, vocabulary: list[str]) -> None:
        self.random = random.Random(seed)
        self.now, self.vocabulary = start, vocabulary

    @property
    def t(self) -> str:
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def new_id(self, letter: str) -> str:
        return letter + "".join(self.random.choices(string.ascii_lowercase + string.digits, k=11))

    def words(self, least: int, most: int) -> list[str]:
        chosen = self.random.choices(self.vocabulary, k=self.random.randint(least, most))
        return [word + " " for word in chosen]


class _Agent:
    def __init__(self, world: _World, pid: int, logged: bool, older: bool) -> None:
        self.world, self.pid, self.logged = world, pid, logged
        self.left_out = LATER_KEYS if older else set()

    def work(self, most_turns: int | None) -> Iterator[dict[str, Any]]:
        while True:
            self.sid, self.run = "chat-" + self.world.new_id("c"), self.world.new_id("r")
            self.model = self.world.random.choice(MODELS)
            self.turn, self.count, self.hash = 0, 0, None
            yield self._own(fmt.SESSION_START, format=fmt.VERSION, host="sample")
            for _ in range(self.world.random.randint(1, most_turns)) if most_turns else count():
                yield from self._turn()
            yield self._own(fmt.SESSION_END, reason="ended")

    def _turn(self) -> Iterator[dict[str, Any]]:
        prompt = "".join(self.world.words(4, 30)).strip()
        self.turn, self.count = self.turn + 1, 0
        self.first_stream: str | None = None
        self.hash = fmt.user_msg_hash(prompt, self.world.t, self.pid, self.sid)
        yield self._own(fmt.USER_MESSAGE, message=prompt)
        if self.logged:
            for word in self.world.words(50, 400):
                yield self._own("turn.agent_message.delta", delta=word)
            yield self._own(fmt.TURN_COMPLETED)
            return
        message = {"role": "user", "content": prompt}
        if self.world.random.random() < 0.25:
            call = self.world.new_id("call_")
            yield from self._stream(message, self.world.words(5, 40), call)
            yield self._own("turn.exec.end", call_id=call, stdout="3 passed\n", exit_code=0)
            message = {"role": "tool", "tool_call_id": call, "content": "3 passed\n"}
        yield from self._stream(message, self.world.words(50, 400), None)

    def _stream(self, message: Any, words: list[str], call: str | None) -> Iterator[dict[str, Any]]:
        stream, summary = self.world.new_id("s"), StreamSummary(self.world.now.timestamp())
        dialect, path, speak = _DIALECTS[self.model]
        given, digest = self.world.random.randint(200, 9000), blake3()
        summary.status, summary.model = 200, self.model
        yield self._own(fmt.STREAM_START, stream, **self._start(f"/v1/{path}", [message]))
        self.first_stream = self.first_stream or stream
        for name, data in speak(self.model, words, call, given):
            text = data if isinstance(data, str) else orjson.dumps(data).decode()
            summary.add(name, data, self.world.now.timestamp())
            summary.bytes += len(text)
            digest.update(fmt.digested(name, fmt.line_of(text)).encode())
            wire = None if dialect == "openai-chat" else f"event: {name}"
            yield self._record(name, text, stream, wire)
        end = summary.payload("eof", None, self.world.now.timestamp(), digest.hexdigest())
        yield self._own(
            fmt.STREAM_END, stream, **end, headers={"content-type": "text/event-stream"}
        )

    def _start(self, path: str, messages: list[Any]) -> dict[str, Any]:
        body = {"model": self.model, "stream": True, "messages": messages}
        split = Split(body, (), messages)
        return {
            "direction": "received", "streamed": True, "attempt": 1,
            "continues": self.first_stream, "purpose": "main", "agent": None,
            "placed_by": "logged", "evidence": {"task": 1, "prompt": 2, "instructions": 3},
            "context": {},
            "method": "POST", "url": f"http://127.0.0.1:8000{path}", "model": self.model,
            "headers": HEADERS, "messages": messages,
            "fingerprint": fingerprint("POST", path, body), "parts": parts_of(path, body),
            "request": {"body": split.root, "parts": split.parts},
        }  # fmt: skip

    def _own(self, event: str, stream: str | None = None, **payload: Any) -> dict[str, Any]:
        payload = {key: value for key, value in payload.items() if key not in self.left_out}
        data = orjson.dumps({"type": event, "payload": payload}).decode()
        return self._record(event, data, stream, None)

    def _record(self, event: str, data: str, stream: Any, wire: Any) -> dict[str, Any]:
        turn = str(self.turn)
        metadata = {"turn_id": turn, "ver": "sample.1", "pid": self.pid, "cwd": "/home/dev/app"}
        if self.hash:
            metadata["user_msg_hash"] = self.hash
        values = (event, self.world.t, fmt.line_of(data), self.run, stream, wire, None, metadata,
                  fmt.flow_id(self.sid, turn), self.count, self.sid)  # fmt: skip
        self.count += 1
        return dict(zip(fmt.KEYS, values, strict=True))


def _typed(kind: str, **keys: Any) -> Event:
    return kind, {"type": kind, **keys}


def _anthropic(model: str, words: list[str], call: str | None, given: int) -> Iterator[Event]:
    yield _typed("message_start", message={"model": model, "usage": {"input_tokens": given}})
    for word in words:
        yield _typed("content_block_delta", index=0, delta={"type": "text_delta", "text": word})
    if call:
        block = {"type": "tool_use", "id": call, "name": "shell"}
        yield _typed("content_block_start", index=1, content_block=block)
        yield _typed("content_block_delta", index=1, delta={"partial_json": ARGUMENTS})
    yield _typed("message_delta", delta={}, usage={"output_tokens": len(words)})
    yield _typed("message_stop")


def _chat(model: str, words: list[str], call: str | None, given: int) -> Iterator[Event]:
    def chunk(delta: Any, finish: str | None = None, **more: Any) -> Event:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        name = "chat.completion.chunk"
        return name, {"object": name, "model": model, "choices": [choice], **more}

    yield chunk({"role": "assistant"})
    for word in words:
        yield chunk({"content": word})
    if call:
        function = {"name": "shell", "arguments": ARGUMENTS}
        yield chunk({"tool_calls": [{"index": 0, "id": call, "function": function}]})
    yield chunk({}, "stop", usage={"prompt_tokens": given, "completion_tokens": len(words)})
    yield "message", "[DONE]"


def _responses(model: str, words: list[str], call: str | None, given: int) -> Iterator[Event]:
    yield _typed("response.created", response={"model": model})
    for word in words:
        yield _typed("response.output_text.delta", output_index=0, delta=word)
    if call:
        item = {"type": "function_call", "call_id": call, "name": "shell", "arguments": ARGUMENTS}
        yield _typed("response.output_item.done", output_index=1, item=item)
    usage = {"input_tokens": given, "output_tokens": len(words)}
    yield _typed("response.completed", response={"status": "completed", "usage": usage})


_DIALECTS = {
    "claude-sonnet-4-5": ("anthropic-messages", "messages", _anthropic),
    "gpt-4o-mini": ("openai-chat", "chat/completions", _chat),
    "gpt-5": ("openai-responses", "responses", _responses),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a seeded sample log.")
    parser.add_argument("path", type=Path)
    parser.add_argument("records", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--logged", action="store_true")
    parser.add_argument("--one-session", action="store_true")
    parser.add_argument("--older", action="store_true")
    asked = parser.parse_args()
    endless = sample_records(
        asked.seed, logged=asked.logged, one_session=asked.one_session, older=asked.older
    )
    with open(asked.path, "wb") as file:
        for record in islice(endless, asked.records):
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
