"""Logs for the readers' tests, with fixed times and ids.

`conversation` is a recording by the real Recorder, and `read.agent` makes others. `Script` writes
records by hand, so it is only for what no Recorder writes.
"""

import json
import os
from datetime import UTC, datetime, timedelta

from sselog import format as fmt
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.index.select import select_turns
from sselog.read.index.select import transcripts as transcripts_of
from sselog.read.verify import Verifier
from support import ROOT, records, sselog_cli
from support.cli import command_line

CONVERSATION = ROOT / "tests" / "read" / "conversation.jsonl"
START = datetime(2026, 3, 1, 9, tzinfo=UTC)


def encode(record, **options):
    return json.dumps(record, **{"separators": (",", ":"), "ensure_ascii": False, **options})


def write(path, found, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(encode(each, **options) + "\n" for each in found), encoding="utf-8")
    return path


def write_sample_log(path, size, *, seed=0, logged=False):
    """Writes so many records of a `crowd`, and returns the hashes of the prompts among them."""
    from read.crowd import crowd  # which imports this module

    is_usual = seed == 0 and not logged  # most tests share one recording
    write(path, found := crowd(max(size, 12_000 * is_usual), seed, logged)[:size])
    return [r["metadata"]["user_msg_hash"] for r in found if r["event"] == fmt.USER_MESSAGE]


def as_codex(record):
    stored = record | {"metadata": encode(record["metadata"])}
    return {key: stored[key] for key in fmt.CODEX_KEYS}


def chunk(content=None, *, call=None, finish=None, **delta):
    delta |= {"content": content} if content else {}
    if call:
        function = {"name": call[1], "arguments": call[2]}
        delta["tool_calls"] = [{"index": 0, "id": call[0], "function": function}]
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"object": "chat.completion.chunk", "model": "gpt-4o", "choices": [choice]}


def transcripts(path, **filters):
    with Logs(path) as logs:
        return transcripts_of(logs, select_turns(logs, Filters.of(filters)))


def findings(path, **filters):
    return [(f.kind, f.line) for f in Verifier(Logs(path), Filters.of(filters)).findings()]


def run(*arguments, env=(), **options):
    environment = {**os.environ, "TZ": "UTC", "COLUMNS": "", "FORCE_COLOR": "", "NO_COLOR": ""}
    return sselog_cli(*arguments, env=environment | dict(env), encoding="utf-8", **options)


def run_json(*arguments, **options):
    return [
        json.loads(line) for line in run(*arguments, "--json", **options).stdout.split("\n")[:-1]
    ]


def printed_json(*arguments):
    """`run_json`, in this process."""
    done = command_line(*arguments, "--json")
    assert done.code == 0, done
    return [json.loads(line) for line in done.stdout.split("\n")[:-1]]


class Script:
    """Writes down records, a tenth of a second apart."""

    def __init__(self, start=START):
        self.records, self.now, self.streams = [], start, 0

    def session(self, sid, *, run=None, pid=4242, cwd="/home/dev/app", host="elsewhere"):
        session = Speaker(self, sid, run or f"r{sid}", pid, cwd)
        session.log(fmt.SESSION_START, format=1, host=host)
        return session

    def save(self, path):
        return write(path, self.records)


class Speaker:
    def __init__(self, script, sid, run, pid, cwd):
        self.script, self.sid, self.run, self.pid, self.cwd = script, sid, run, pid, cwd
        self.turn, self.count, self.hash = 0, 0, None

    @property
    def t(self):
        return self.script.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def prompt(self, text, stream=None, *, same_turn=False):
        if not same_turn:
            self.turn, self.count = self.turn + 1, 0
        self.hash = fmt.user_msg_hash(text, self.t, self.pid, self.sid)
        self.log(fmt.USER_MESSAGE, stream, message=text)
        return self.hash

    def log(self, event, stream=None, /, **payload):
        self.event(event, {"type": event, "payload": payload}, stream)

    def event(self, event, data, stream=None):
        metadata = {"turn_id": str(self.turn), "ver": "t.1", "pid": self.pid, "cwd": self.cwd}
        metadata |= {"user_msg_hash": self.hash} if self.hash else {}
        line = fmt.line_of(data if isinstance(data, str) else encode(data))
        values = (event, self.t, line, self.run, stream, None, None, metadata,
                  fmt.flow_id(self.sid, str(self.turn)), self.count, self.sid)  # fmt: skip
        self.script.records.append(dict(zip(fmt.KEYS, values, strict=True)))
        self.count += 1
        self.script.now += timedelta(milliseconds=100)

    def start(self, direction="received", model="gpt-4o", attempt=1, messages=None):
        self.script.streams += 1
        stream = f"s{self.script.streams}x"
        keys = {"direction": direction, "model": model, "attempt": attempt, "messages": messages}
        self.log(fmt.STREAM_START, stream, **keys)
        return stream

    def say(self, stream, *chunks):
        for each in chunks:
            self.event("chat.completion.chunk", chunk(each) if type(each) is str else each, stream)

    def end(self, stream, outcome="complete", tokens=(1000, 100), **keys):
        usage = tokens and {"input_tokens": tokens[0], "output_tokens": tokens[1]}
        figures = {"first_token_ms": 100.0, "max_gap_ms": 100.0, "duration_ms": 400.0}
        keys = {"model": "gpt-4o", "dialect": "openai-chat", "usage": usage, **figures, **keys}
        self.log(fmt.STREAM_END, stream, outcome=outcome, **keys)

    def answer(self, *chunks, messages=None, attempt=1, **ending):
        stream = self.start(messages=messages, attempt=attempt)
        self.say(stream, *chunks)
        self.end(stream, **ending)


def conversation():
    """Three turns in two sessions: one with a tool, one retried and one cut off."""
    script = Script()
    script.records, script.streams = records(CONVERSATION), 5
    script.now += len(script.records) * timedelta(milliseconds=100)
    return script
