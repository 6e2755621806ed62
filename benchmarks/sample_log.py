"""Writes a seeded log of any size, shaped like that of eight agents working at once.

    python benchmarks/sample_log.py PATH RECORDS [--logged] [--one-session]

A turn is a prompt and a streamed answer, in one of three providers' dialects. One turn in four
calls a tool first. With --logged the answers are `turn.*` log calls and not tapped streams.
With --one-session there is one agent, and its session never ends.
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

from sselog import format as fmt

Event = tuple[str, Any]

AGENTS = 8
MODELS = ("claude-sonnet-4-5", "gpt-4o-mini", "gpt-5")
PROSE = """the a of to in is that test build file function returns error value list rename module
import when because should change call stream turn café naïve → "quoted" path/to/it"""
WORDS = PROSE.split()
ARGUMENTS = '{"command":"pytest -q"}'


def write_sample_log(
    path: Path, records: int, *, seed: int = 0, logged: bool = False, one_session: bool = False
) -> list[str]:
    """Writes that many records, and returns the hashes of the prompts among them."""
    hashes = []
    with open(path, "wb") as file:
        for record in islice(sample_records(seed, logged=logged, one_session=one_session), records):
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
            if record["event"] == fmt.USER_MESSAGE:
                hashes.append(record["metadata"]["user_msg_hash"])
    return hashes


def sample_records(
    seed: int = 0, *, logged: bool = False, one_session: bool = False
) -> Iterator[dict[str, Any]]:
    """Records without end."""
    world = _World(seed)
    agents = [
        _Agent(world, 4000 + number, logged).work(one_session)
        for number in range(1 if one_session else AGENTS)
    ]
    while True:
        world.now += timedelta(milliseconds=world.random.randint(1, 6))
        yield next(world.random.choice(agents))


class _World:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.now = datetime(2026, 3, 1, 9, tzinfo=UTC)

    @property
    def t(self) -> str:
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def new_id(self, letter: str) -> str:
        return letter + "".join(self.random.choices(string.ascii_lowercase + string.digits, k=11))

    def words(self, least: int, most: int) -> list[str]:
        chosen = self.random.choices(WORDS, k=self.random.randint(least, most))
        return [word + " " for word in chosen]


class _Agent:
    def __init__(self, world: _World, pid: int, logged: bool) -> None:
        self.world, self.pid, self.logged = world, pid, logged

    def work(self, one_session: bool) -> Iterator[dict[str, Any]]:
        while True:
            self.sid, self.run = "chat-" + self.world.new_id("c"), self.world.new_id("r")
            self.model = self.world.random.choice(MODELS)
            self.turn, self.count, self.hash = 0, 0, None
            yield self._own(fmt.SESSION_START, format=fmt.VERSION, host="sample")
            for _ in count() if one_session else range(self.world.random.randint(1, 12)):
                yield from self._turn()
            yield self._own(fmt.SESSION_END, reason="ended")

    def _turn(self) -> Iterator[dict[str, Any]]:
        prompt = "".join(self.world.words(4, 30)).strip()
        self.turn, self.count = self.turn + 1, 0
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
        stream, times, size = self.world.new_id("s"), [self.world.now], 0
        dialect, path, speak = _DIALECTS[self.model]
        given = self.world.random.randint(200, 9000)
        yield self._own(
            fmt.STREAM_START, stream, direction="received", method="POST",
            url=f"http://127.0.0.1:8000/v1/{path}", model=self.model, attempt=1, context={},
            messages=[message],
        )  # fmt: skip
        for name, data in speak(self.model, words, call, given):
            text = data if isinstance(data, str) else orjson.dumps(data).decode()
            times.append(self.world.now)
            size += len(text)
            wire = None if dialect == "openai-chat" else f"event: {name}"
            yield self._record(name, text, stream, wire)
        ms = [(time - times[0]) / timedelta(milliseconds=1) for time in times]
        usage = {"input_tokens": given, "output_tokens": len(words)}
        yield self._own(
            fmt.STREAM_END, stream, outcome="complete", status=200, model=self.model,
            dialect=dialect, events=len(ms) - 1, bytes=size, truncated=False, first_event_ms=ms[1],
            first_token_ms=ms[2], max_gap_ms=max(map(float.__sub__, ms[2:], ms[1:])),
            duration_ms=ms[-1], stop_reason="tool_use" if call else "stop", usage=usage,
            raw_usage=usage, error=None,
        )  # fmt: skip

    def _own(self, event: str, stream: str | None = None, **payload: Any) -> dict[str, Any]:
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
    asked = parser.parse_args()
    write_sample_log(
        asked.path,
        asked.records,
        seed=asked.seed,
        logged=asked.logged,
        one_session=asked.one_session,
    )
