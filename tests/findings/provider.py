"""A provider that bills a prefix cache by Anthropic's and OpenAI's documented rules.

It has its own tokenizer, prices and clock, and shares no code with sselog.
"""

import json
import re
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain
from typing import NamedTuple
from unittest import mock

import httpx2

from support.servers import DONE, sse

# Dollars for a million tokens: plain, read, written and output.
CLAUDE_PRICES, GPT_PRICES = (3, 0.3, 3.75, 15), (1.25, 0.125, 1.25, 10)
LEAST_CACHED, STEP, LOOKBACK = 1024, 128, 20
SECONDS_FOR_AN_EVENT = 0.02
CLOCKS = (
    "time.time",
    "sselog.recording.stream.monotonic",
    "sselog.recording.stream_recorder.monotonic",
)


class Clock:
    """It moves only when it is told to, so that an hour takes no time."""

    def __init__(self):
        self.now = 1_790_000_000.0

    def read(self):
        return self.now

    def pass_(self, seconds):
        self.now += seconds

    @contextmanager
    def in_use(self):
        real_sleep, agent = time.sleep, threading.current_thread()

        def sleep(seconds):
            (self.pass_ if threading.current_thread() is agent else real_sleep)(seconds)

        with ExitStack() as patches:
            for name in CLOCKS:
                patches.enter_context(mock.patch(name, self.read))
            patches.enter_context(mock.patch("time.sleep", sleep))
            yield self


class Answer(NamedTuple):
    """What the model is to say next."""

    text: str = ""
    call: tuple[str, str, dict] | None = None  # an id, a tool and its arguments
    stalls_for: float = 0
    breaks_off: bool = False


def tokens_of(value):
    if isinstance(value, dict):
        spoken = [each for key, each in value.items() if key != "cache_control"]
        return [*tokens_of(spoken), "}"]
    if isinstance(value, list):
        return list(chain.from_iterable(map(tokens_of, value)))
    return tokens_in(str(value))


@cache  # Each request repeats the history.
def tokens_in(text):
    return re.findall(r"\w{1,6}|\S", text)


class Provider:
    def __init__(self, clock):
        self.clock, self.dollars = clock, 0.0
        self.answer, self.refusals, self.headers = Answer(), [], {}
        self.cache = {}  # when each prefix was last used
        self.transport = httpx2.MockTransport(self._handle)

    def _handle(self, request):
        self.clock.pass_(0.4)
        if self.refusals:
            status, seconds = self.refusals.pop()
            error = {"error": {"type": "error", "message": "Not now"}}
            return httpx2.Response(status, json=error, headers={"retry-after": str(seconds)})
        write = self._messages if request.url.path.endswith("/messages") else self._chat
        events = write(json.loads(request.content), self.answer)
        headers = {"content-type": "text/event-stream", **self.headers}
        return httpx2.Response(200, headers=headers, content=self._paced(events, self.answer))

    def _paced(self, events, answer):
        """Events that are due wait in the connection, as they would in a socket's buffer."""
        due = self.clock.now
        for number, event in enumerate(events):
            if answer.breaks_off and number == 8:
                return
            due += SECONDS_FOR_AN_EVENT + answer.stalls_for * (number == 12)
            self.clock.now = max(self.clock.now, due)
            yield event

    def _is_cached(self, key, seconds):
        return self.clock.now - self.cache.get(key, 0) <= seconds

    def _bill(self, prices, *counts):
        self.dollars += sum(price * n for price, n in zip(prices, counts, strict=True)) / 1e6

    def _messages(self, body, answer):
        blocks = [*body["tools"], *body["system"]]
        blocks += [block for message in body["messages"] for block in message["content"]]
        key, total, prefixes = body["model"], 0, []
        for block in blocks:
            tokens = tokens_of(block)
            key, total = hash((key, *tokens)), total + len(tokens)
            prefixes.append((key, total))
        marks = [at for at, block in enumerate(blocks) if "cache_control" in block]
        near = [each for at in marks for each in prefixes[max(0, at - LOOKBACK) : at + 1]]
        read = max((size for key, size in near if self._is_cached(key, 300)), default=0)
        marked = [prefixes[at] for at in marks if prefixes[at][1] >= LEAST_CACHED]
        self.cache |= {key: self.clock.now for key, _ in marked}
        written = max((size for _, size in marked), default=read) - read
        output = len(tokens_of([answer.text, answer.call]))
        self._bill(CLAUDE_PRICES, total - read - written, read, written, output)
        usage = {
            "input_tokens": total - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens": 1,
        }
        message = {"id": "m", "type": "message", "role": "assistant", "model": body["model"]}
        block = {"type": "text", "text": ""}
        deltas = [{"type": "text_delta", "text": word} for word in words_in(answer.text)]
        if answer.call:
            block = {"type": "tool_use", "id": answer.call[0], "name": answer.call[1], "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(answer.call[2])}]
        stop = {"stop_reason": "tool_use" if answer.call else "end_turn"}
        events = [
            ("message_start", {"message": message | {"content": [], "usage": usage}}),
            ("content_block_start", {"index": 0, "content_block": block}),
            *(("content_block_delta", {"index": 0, "delta": delta}) for delta in deltas),
            ("content_block_stop", {"index": 0}),
            ("message_delta", {"delta": stop, "usage": {"output_tokens": output}}),
            ("message_stop", {}),
        ]
        return [sse({"type": name, **keys}, name) for name, keys in events]

    def _chat(self, body, answer):
        tokens, key, read = tokens_of([body["tools"], body["messages"]]), body["model"], 0
        for end in range(STEP, len(tokens) + 1, STEP):
            key = hash((key, *tokens[end - STEP : end]))
            if end >= LEAST_CACHED and self._is_cached(key, 600):
                read = end
            self.cache[key] = self.clock.now
        output = len(tokens_of([answer.text, answer.call]))
        self._bill(GPT_PRICES, len(tokens) - read, read, 0, output)
        deltas = [{"content": word} for word in words_in(answer.text)]
        if answer.call:
            function = {"name": answer.call[1], "arguments": json.dumps(answer.call[2])}
            deltas = [{"tool_calls": [{"index": 0, "id": answer.call[0], "function": function}]}]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        reason = "tool_calls" if answer.call else "stop"
        choices.append({"index": 0, "delta": {}, "finish_reason": reason})
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
        usage = {"prompt_tokens": len(tokens), "completion_tokens": output}
        usage["prompt_tokens_details"] = {"cached_tokens": read}
        events = [sse(chunk | {"choices": [choice]}) for choice in choices]
        return [*events, sse(chunk | {"choices": [], "usage": usage}), DONE]


def words_in(text):
    return re.findall(r"\S+ ?", text)
