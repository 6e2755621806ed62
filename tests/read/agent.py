"""An agent for the readers' tests: the real Recorder and taps, with a provider in the process.

Run as a script, it records `conversation.jsonl` anew: PYTHONPATH=tests python tests/read/agent.py
"""

import asyncio
import json
import tempfile
from collections import deque
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import httpx2
from structlog.contextvars import bound_contextvars

import sselog
from read.logs import CONVERSATION, START, chunk, encode, write
from sselog import format as fmt
from support import data, records
from support.servers import sse

URL = "http://127.0.0.1:8808/v1/chat/completions"
SSE = {"content-type": "text/event-stream"}


def block(said):
    return said if isinstance(said, bytes) else sse(chunk(said) if isinstance(said, str) else said)


def finished(said, tokens=(1000, 100)):
    """The last chunk of a complete answer."""
    last = chunk(said) if isinstance(said, str) else json.loads(json.dumps(said))
    choice = last["choices"][0]
    choice["finish_reason"] = "tool_calls" if "tool_calls" in choice["delta"] else "stop"
    return last | {"usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}}


class Agent:
    def __init__(self, recorder):
        self.recorder = recorder

    @property
    def log(self):
        assert self.recorder.flush(30)
        return self.recorder.settings.path

    def session(self, sid, **options):
        return Chat(self.recorder, self.recorder.session(sid, **options))

    def serve(self, sid, endpoint):
        """One request to an ASGI app. `endpoint` is a generator of what the app sends."""

        async def app(scope, receive, send):
            headers = [(b"content-type", b"text/event-stream")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            for said in endpoint:
                await send({"type": "http.response.body", "body": block(said), "more_body": True})
            await send({"type": "http.response.body", "body": b""})

        async def request():
            served = sselog.ASGIMiddleware(app, recorder=self.recorder, session_header="x-sid")
            async with httpx2.AsyncClient(transport=httpx2.ASGITransport(served)) as client:
                await client.get("http://127.0.0.1/ask", headers={"x-sid": sid} if sid else {})

        asyncio.run(request())


class Chat:
    def __init__(self, recorder, session):
        self._recorder, self._session = recorder, session
        self.prompt, self.log = session.user_message, session.emit

    def start(self, ask="Hi", *, messages=None, model="gpt-4o", retries=None, status=200):
        """Sends a request. `retries` is the header in which the SDKs count theirs."""
        stream = OpenStream()
        refusal = {"error": {"message": "overloaded"}}
        reply = {"headers": SSE, "content": stream} if status == 200 else {"json": refusal}
        client = httpx2.Client(
            transport=httpx2.MockTransport(lambda _: httpx2.Response(status, **reply))
        )
        self._recorder.tap(client)
        messages = messages or [{"role": "user", "content": ask}]
        headers = {} if retries is None else {"x-stainless-retry-count": str(retries)}
        body = {"model": model, "stream": True, "messages": messages}
        with bound_contextvars(sid=self._session.sid):
            sent = client.build_request("POST", URL, json=body, headers=headers)
            response = client.send(sent, stream=True)
            stream.received, stream.leave = response.iter_bytes(), response.close
        return stream

    def answer(self, *chunks, tokens=(1000, 100), **request):
        """A whole stream. Without `tokens`, it stops before its ending."""
        stream = self.start(**request)
        stream.say(
            *chunks[:-1], *(finished(last, tokens) if tokens else last for last in chunks[-1:])
        )
        stream.end()


class OpenStream:
    """A response whose chunks arrive when the test says them."""

    def __init__(self):
        self._coming, self.received = deque(), None

    def __iter__(self):
        while self._coming:
            yield self._coming.popleft()

    def say(self, *chunks):
        for each in chunks:
            self._coming.append(block(each))
            next(self.received)

    def end(self):
        list(self.received)


@contextmanager
def recording(path, **settings):
    with sselog.Recorder(path, ver="t.1", handle_sigterm=False, **settings) as recorder:
        yield Agent(recorder)


def converse(agent):
    """Three turns in two sessions: one with a tool, one retried and one cut off."""
    first = agent.session("chat-42", cwd="/home/dev/app")
    second = agent.session("chat-57", cwd="/srv/web")
    first.prompt(ask := "Why does the build fail?")
    call = chunk(call=("call_1", "shell", '{"command":"make"}'))
    first.answer(chunk(reasoning="I should run it."), call, ask=ask)
    result = {"role": "tool", "tool_call_id": "call_1", "content": "foo.h: not found"}
    first.answer("A hea", "der is ", "missing: café.h", messages=[result], tokens=(1200, 40))
    first.prompt(ask := "Fix it")
    first.answer(ask=ask, retries=0, status=529)
    first.answer("Done.", ask=ask, retries=1, tokens=(1300, 3))
    second.prompt(ask := "Write a haiku")
    second.answer("Autumn moon", ask=ask, tokens=None)


def with_fixed_clock(recorded):
    """A tenth of a second between records, and ids that are the same each time."""
    opening_first = sorted(recorded, key=lambda record: record["event"] != fmt.SESSION_START)
    streams, hashes, waits = {}, {}, iter([100.0, 100.0, None, 850.0, 100.0])
    for number, record in enumerate(opening_first):
        time = START + timedelta(milliseconds=100 * number)
        sid, about = record["sid"], record["metadata"]
        record["t"] = time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record["run"], about["pid"] = f"r{sid}", 4242 if sid == "chat-42" else 77
        if record["stream"]:
            record["stream"] = streams.setdefault(record["stream"], f"s{len(streams) + 1}x")
        content = data(record)
        if record["event"] == fmt.USER_MESSAGE:
            digest = fmt.user_msg_hash(fmt.message_of(content), record["t"], about["pid"], sid)
            hashes[about["user_msg_hash"]] = digest
        elif record["event"] == fmt.SESSION_START:
            content["payload"]["host"] = "elsewhere"
        elif record["event"] == fmt.STREAM_END:
            wait = next(waits)
            content["payload"] |= {"first_event_ms": wait, "first_token_ms": wait}
            content["payload"] |= {"max_gap_ms": 100.0, "duration_ms": 400.0}
        record["line"] = fmt.line_of(encode(content))
        if "user_msg_hash" in about:
            about["user_msg_hash"] = hashes[about["user_msg_hash"]]
    return opening_first


def record_conversation(path):
    with tempfile.TemporaryDirectory() as folder, recording(Path(folder, "log.jsonl")) as agent:
        converse(agent)
        return write(path, with_fixed_clock(records(agent.log)))


if __name__ == "__main__":
    record_conversation(CONVERSATION)
