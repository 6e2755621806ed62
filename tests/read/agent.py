"""An agent for the readers' tests: the real Recorder and taps, with a provider in the process.

Run as a script, it records `conversation.jsonl` anew: PYTHONPATH=tests python tests/read/agent.py
"""

import asyncio
import json
import tempfile
from collections import Counter, deque
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import pairwise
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
        self.recorder, self._pauses = recorder, Counter()

    @property
    def log(self):
        assert self.recorder.flush(30)
        return self.recorder.settings.path

    def pause(self, milliseconds):
        """Puts off the next record by this much more, on the clock of `timed`."""
        self._pauses[len(records(self.log))] += milliseconds

    def timed(self, start=START):
        """What is recorded so far, as if each record had taken a tenth of a second."""
        return with_measured_ends(retimed(records(self.log), start, self._pauses))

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


def relay(agent):
    """A served stream that begins in the process's session, and goes on in the user's."""

    def endpoint():
        yield b": waiting\n\n"
        user = agent.session("web-7")
        user.prompt("Relay this")
        user.answer("Re", "layed")
        yield from ("Re", finished("layed"))

    agent.serve(None, endpoint())


def recorded(play, start=START):
    """The `timed` records of what `play` does with an agent."""
    with tempfile.TemporaryDirectory() as folder, recording(Path(folder, "log.jsonl")) as agent:
        play(agent)
        return agent.timed(start)


def retimed(found, start, pauses):
    """A tenth of a second between records, and the hashes that their new times give."""
    hashes, paused = {}, 0
    for number, record in enumerate(found):
        paused += pauses[number]
        time = start + timedelta(milliseconds=100 * number + paused)
        record["t"] = time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        about = record["metadata"]
        if record["event"] == fmt.USER_MESSAGE:
            parts = (fmt.message_of(data(record)), record["t"], about["pid"], record["sid"])
            hashes.setdefault(about["user_msg_hash"], fmt.user_msg_hash(*parts))
        if "user_msg_hash" in about:
            about["user_msg_hash"] = hashes[about["user_msg_hash"]]
    return found


def with_measured_ends(found):
    """Each stream's figures, from the times of its records."""
    for end in (record for record in found if record["event"] == fmt.STREAM_END):
        start, *rest = (record for record in found if record["stream"] == end["stream"])
        began = datetime.fromisoformat(start["t"])
        at = [(datetime.fromisoformat(r["t"]) - began) / timedelta(milliseconds=1) for r in rest]
        chunks = [(ms, data(r)) for ms, r in zip(at, rest, strict=True) if "choices" in r["line"]]
        deltas = {ms: each["choices"][0]["delta"] for ms, each in chunks}
        spoken = (ms for ms, delta in deltas.items() if delta.keys() - {"role"})
        amend(
            end,
            first_event_ms=min(deltas, default=None),
            first_token_ms=min(spoken, default=None),
            first_text_ms=min((ms for ms in deltas if deltas[ms].get("content")), default=None),
            max_gap_ms=max((after - before for before, after in pairwise(deltas)), default=None),
            duration_ms=at[-1],
        )
    return found


def amend(record, **keys):
    content = data(record)
    content["payload"] |= keys
    record["line"] = fmt.line_of(encode(content))


def with_pid(found, pid):
    return [record | {"metadata": record["metadata"] | {"pid": pid}} for record in found]


def with_fixed_clock(found):
    """With times and ids that are the same each time."""
    opening_first = sorted(found, key=lambda record: record["event"] != fmt.SESSION_START)
    streams, waits = {}, iter([100.0, 100.0, None, 850.0, 100.0])
    for record in opening_first:
        sid = record["sid"]
        record["run"], record["metadata"]["pid"] = f"r{sid}", 4242 if sid == "chat-42" else 77
        if record["stream"]:
            record["stream"] = streams.setdefault(record["stream"], f"s{len(streams) + 1}x")
        if record["event"] == fmt.SESSION_START:
            amend(record, host="elsewhere")
        elif record["event"] == fmt.STREAM_END:
            wait = next(waits)
            amend(record, first_event_ms=wait, first_token_ms=wait, first_text_ms=wait)
            amend(record, max_gap_ms=100.0, duration_ms=400.0)
    return retimed(opening_first, START, Counter())


def record_conversation(path):
    with tempfile.TemporaryDirectory() as folder, recording(Path(folder, "log.jsonl")) as agent:
        converse(agent)
        return write(path, with_fixed_clock(records(agent.log)))


if __name__ == "__main__":
    record_conversation(CONVERSATION)
