"""Whatever a client sends through the proxy, however it is packed, is recorded without a fault."""

import gzip
import json
import tempfile
import zlib
from pathlib import Path
from typing import Any

import brotli
import zstandard
from mutation import Choices, bend_value, bent_bytes, bent_events, bent_request, in_chunks, pick
from scripted import encode

import sselog
from sselog import format
from sselog.protocol.http import RawRequest
from sselog.proxy.agents import open_exchange
from sselog.proxy.recording import Hooks, Recording
from sselog.proxy.socket_recording import SocketRecording

_folder = tempfile.TemporaryDirectory()
_KEY = "sk-the-clients-own-key"
_TURN = {
    "thread_id": "t", "parent_thread_id": "p", "agent_name": "/root/a", "turn_id": "u",
    "request_kind": "turn", "compaction": {"phase": "pre_turn"}, "thread_source": "user",
}  # fmt: skip
_HEADERS = (  # of each agent, with the one that it is known by first
    [f"x-claude-code-{name}" for name in
     ("session-id", "agent-id", "agent-type", "parent-agent-id", "prompt-id", "request-class")],
    ["x-codex-turn-metadata", "session-id", "x-openai-subagent"],
    ["user-agent", "x-stainless-retry-count", "traceparent"],
    ["x-opencode-session-id", "x-opencode-parent-session-id"],
)  # fmt: skip
# A byte that is not UTF-8 reaches the proxy as a lone surrogate.
_VALUES = ("a", "b", "", "main", "auxiliary", "GeminiCLI", "GeminiCLI\udcff", "²", "x" * 5000)
_PATHS = (
    "/v1/messages", "/v1/responses", "/v1/responses/compact", "/v1/chat/completions",
    "/v1internal:streamGenerateContent?alt=sse", "/g:generateContent", "/%ff/messages?alt=%ff",
)  # fmt: skip
_TEXTS = (
    "Hi", '"Hi there"', "<system-reminder>", "<command-name>/x</command-name>", "Please continue.",
    " - Primary working directory: /a", "<environment_context><cwd>/a</cwd>", "Task Routing",
    "<env>\n  Working directory: /a", "**Workspace Directories:**\n  - /a",
)  # fmt: skip
_PACKERS = (
    ("identity", bytes),
    ("gzip", gzip.compress),
    ("gzip", lambda raw: gzip.compress(raw[:99]) + gzip.compress(raw[99:])),
    ("deflate", zlib.compress),
    ("deflate", lambda raw: zlib.compress(raw, wbits=-15)),
    ("br", lambda raw: brotli.compress(raw, quality=1)),
    ("zstd", lambda raw: zstandard.compress(raw[:99]) + zstandard.compress(raw[99:])),
)


def check(choices: Choices) -> None:
    path, faults = Path(_folder.name, "log.jsonl"), []
    path.unlink(missing_ok=True)
    names, send = pick(choices, _HEADERS), pick(choices, [_over_http, _over_http, _over_a_socket])
    with sselog.Recorder(path, handle_sigterm=False) as rec:
        hooks = Hooks(lambda sent: open_exchange(rec, "run", sent), faults.append)
        sizes = [send(choices, hooks, _head(choices, names)) for _ in range(2)]
    assert (faults, rec.stats().errors, rec.stats().dropped) == ([], 0, 0)
    assert _KEY.encode() not in path.read_bytes()
    ends = [each.payload for each in sselog.read(path) if each.event == format.STREAM_END]
    assert len(ends) == sum(len(turn.streams) for turn in sselog.turns(path))
    for end, size in zip(ends, sizes, strict=True):
        assert size in (None, end["bytes"]), (size, end)


def _head(choices: Choices, names: list[str]) -> RawRequest:
    headers = [("authorization", f"Bearer {_KEY}")]
    for name in names:
        if name == names[0] or choices.ConsumeBool():
            is_json = name.endswith("metadata") and choices.ConsumeIntInRange(0, 3) < 3
            headers.append((name, _turn(choices) if is_json else pick(choices, _VALUES)))
    return RawRequest("GET", "http://127.0.0.1" + pick(choices, _PATHS), headers, b"")


def _turn(choices: Choices) -> str:
    facts = json.loads(json.dumps(_TURN))
    for _ in range(choices.ConsumeIntInRange(0, 2)):
        bend_value(choices, facts)
    return json.dumps(facts)


def _body(choices: Choices) -> Any:
    if choices.ConsumeIntInRange(0, 3) == 3:
        return bent_request(choices)
    parts = [{"type": "text", "text": pick(choices, _TEXTS)} for _ in range(2)]
    marks = {"content_item_metadata": [{"provenance": {"type": "user"}}]}
    said = {"role": "user", "type": pick(choices, ["message", "agent_message"]), "content": parts}
    tool = {"functionDeclarations": [{"name": pick(choices, ["shell", "complete_task"])}]}
    body = {
        "model": "m",
        "stream": True,
        "system": parts,
        "systemInstruction": {"parts": parts},
        "tools": [tool],
        "metadata": {"user_id": "someone"},
        "client_metadata": {"x-codex-turn-metadata": _turn(choices)},
        "messages": [said | {"internal_chat_message_metadata_passthrough": marks}],
        "session_id": "s",
    }
    body = json.loads(json.dumps(pick(choices, [body, {"request": body}])))
    for _ in range(choices.ConsumeIntInRange(0, 4)):
        bend_value(choices, body)
    return body


def _over_http(choices: Choices, hooks: Hooks, head: RawRequest) -> int | None:
    """Gives the size of the answer, unless that was damaged after it was packed."""
    encoding, pack = pick(choices, _PACKERS)
    asked = bent_bytes(choices, pack(json.dumps(_body(choices)).encode()))
    headers = [*head.headers, ("content-encoding", encoding)]
    recording = Recording(hooks, RawRequest("POST", head.url, headers, asked))
    answer = b"".join(encode(bent_events(choices)))
    packed = whole = pack(answer)
    if choices.ConsumeBool():
        packed = bent_bytes(choices, whole)
    told = {"content-type": "text/event-stream", "x-request-id": pick(choices, _VALUES)}
    recording.response(pick(choices, [200, 200, 429]), told | {"content-encoding": encoding})
    for chunk in (packed[:1], *in_chunks(choices, packed[1:])):
        recording.data(chunk)
    recording.end("eof")
    return len(answer) if packed == whole else None


def _over_a_socket(choices: Choices, hooks: Hooks, head: RawRequest) -> None:
    recording = SocketRecording(hooks, head)
    recording.sent(json.dumps(_body(choices) | {"type": "response.create"}).encode())
    for _, data in bent_events(choices):
        recording.received(bent_bytes(choices, json.dumps(data).encode()))
    recording.end("left")
