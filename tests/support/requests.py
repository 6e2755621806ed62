"""Sends requests through a tapped client to a transport that answers in the process."""

import itertools
import random
import warnings
from contextlib import contextmanager

import httpx2
import structlog

import sselog
from support import payload
from support.logs import all_records
from support.servers import anthropic_answer

ANSWER = b"".join(anthropic_answer("Yes"))
_WORDS = ["the", "log", "grows", "with", "what", "is", "new", 'a "quote"', "é\n", "part"]


def text(size, seed):
    return f"<{seed}> " + " ".join(random.Random(seed).choices(_WORDS, k=size // 5))


def message(role, size, seed):
    return {"role": role, "content": [{"type": "text", "text": text(size, seed)}]}


def tools(count, size=1000):
    schema = {"type": "object", "properties": {"headers": {"type": "string"}}}
    return [
        {"name": f"tool_{n}", "description": text(size, f"tool {n}"), "input_schema": schema}
        for n in range(count)
    ]


def asking(messages, **more):
    return {"model": "a-1", "stream": True, "max_tokens": 99, "messages": messages} | more


def marked(messages):
    """With the cache mark on the last one."""
    [block], mark = messages[-1]["content"], {"cache_control": {"type": "ephemeral"}}
    return [*messages[:-1], messages[-1] | {"content": [block | mark]}]


class Sender:
    def __init__(self, rec, client):
        self.rec, self.sent = rec, {}  # by number
        self._client, self._numbers = client, itertools.count()

    def send(self, body, sid="chat", path="/v1/messages", **options):
        number = next(self._numbers)
        with self.rec.session(sid), structlog.contextvars.bound_contextvars(n=number):
            self._client.post(f"http://127.0.0.1:9{path}", json=body, **options)
        self.sent[number] = body
        return number


@contextmanager
def sending(log, headers=(), **settings):
    answer = {"headers": {"content-type": "text/event-stream", **dict(headers)}}
    transport = httpx2.MockTransport(
        lambda _: httpx2.Response(200, content=iter([ANSWER]), **answer)
    )
    with sselog.Recorder(log, **settings) as rec, httpx2.Client(transport=transport) as client:
        rec.tap(client)
        yield Sender(rec, client)


def streams(log):
    """Each stream's id, by the number of its request."""
    starts = [each for each in all_records(log) if each["event"] == "sselog.stream_start"]
    return {payload(start)["context"]["n"]: start["stream"] for start in starts}


def whole_request(stream, log):
    with warnings.catch_warnings(action="error"):
        return sselog.request(stream, log)
