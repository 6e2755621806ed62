"""The well-formed streams and requests that the fuzzers start from, as JSON text."""

import json
import os
from pathlib import Path

import scripted

from sselog.format import parse_json
from sselog.protocol.sse import Decoder, parse_block

_KEPT_AT_EACH_END = 10  # the middle of a long stream only repeats itself


def _recorded(pattern: str) -> list[bytes]:
    folder = os.environ.get("FUZZ_STREAMS")
    return [path.read_bytes() for path in sorted(Path(folder).rglob(pattern))] if folder else []


def _events_in(raw: bytes) -> list[scripted.Event]:
    blocks = [block for block in map(parse_block, Decoder().feed(raw)) if block.data is not None]
    del blocks[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
    return [(block.name, parse_json(block.data, block.data)) for block in blocks]


_REPLIES = (
    scripted.Reply('Café "au" lait\\ \N{GRINNING FACE}\nand some more text', hit_limit=True),
    scripted.Reply(call=("run_tests", {"path": "tests/", "quiet": True})),
)
_WRITERS = (scripted.chat, scripted.responses, scripted.messages, scripted.gemini)
_STREAMED_ARGUMENTS = [
    ("", {"candidates": [{"content": {"parts": [{"functionCall": call}]}}]})
    for call in (
        {"name": "plan", "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.a[0].b", "stringValue": "x"}], "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.a[1]", "numberValue": 2}]},
    )
]
_AGENT_EVENTS = [
    ("", {"type": "turn.user_message", "payload": {"message": "Hello"}}),
    ("", {"type": "RUN_STARTED"}),
    ("", {"type": "TEXT_MESSAGE_CONTENT", "delta": "Hi"}),
    ("", {"type": "RUN_FINISHED", "usage": [{"model": "m", "inputTokens": 3, "outputTokens": 1}]}),
]
_CALL = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
_PARTS = {"artifactId": "a", "parts": [{"text": "Hi"}, {"data": {"a": 1}}]}
_NEWER_DIALECTS = [
    [
        {"type": "content-delta", "delta": {"message": {"content": {"text": "Hi"}}}},
        {"type": "tool-call-start", "index": 0, "delta": {"message": {"tool_calls": _CALL}}},
        {"type": "message-end", "delta": {"finish_reason": "ERROR", "usage": {"tokens": {}}}},
    ],
    [
        {"event_type": "step.start", "index": 0, "step": {"type": "function_call", "id": "c"}},
        {"event_type": "step.delta", "index": 0, "delta": {"arguments": "{}"}},
        {"event_type": "step.delta", "index": 1, "delta": {"type": "text", "text": "Hi"}},
        {"event_type": "interaction.completed", "interaction": {"status": "failed", "usage": {}}},
    ],
    [
        {"type": "text-delta", "id": "t", "delta": "Hi"},
        {"type": "tool-input-available", "toolCallId": "c", "toolName": "f", "input": {}},
        {"type": "tool-output-available", "toolCallId": "c", "output": [1]},
        {"type": "finish", "finishReason": "content-filter"},
    ],
    [
        {"jsonrpc": "2.0", "result": {"task": {"id": "t", "status": {"state": "working"}}}},
        {"jsonrpc": "2.0", "result": {"kind": "artifact-update", "artifact": _PARTS}},
        {"statusUpdate": {"status": {"state": "TASK_STATE_FAILED", "message": _PARTS}}},
    ],
    # Whole responses
    [
        {"choices": [{"message": {"content": "Hi", "tool_calls": [_CALL]}}, {"text": "Ho"}]},
        {"type": "message", "content": [{"type": "mcp_tool_use"}], "usage": {"iterations": [{}]}},
        {"output": [{"type": "web_search_call", "action": {"type": "search"}}], "status": "queued"},
        {"finish_reason": "COMPLETE", "message": {"content": [{"text": "Hi"}]}},
        {"status": "completed", "steps": [{"type": "thought", "summary": [{"text": "Hm"}]}]},
        {"data": [{"embedding": [0.5]}, {"embedding": "AAAA"}], "usage": {"prompt_tokens": 1}},
        {"embeddings": {"float": [[0.5]]}, "texts": ["a"], "meta": {"billed_units": {}}},
    ],
]  # fmt: skip
_CONVERSATION = [
    {"role": "user", "content": [{"type": "text", "text": "Which tests fail?"}]},
    {"role": "assistant", "tool_calls": [{"id": "call_1"}]},
    {"role": "tool", "tool_call_id": "call_1", "content": "none"},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "x"}]},
    {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"a": 1}}}]},
    {"type": "function_call_output", "call_id": "call_1", "output": "x"},
    {"type": "function_result", "call_id": "call_1", "result": [{"type": "text", "text": "x"}]},
]

STREAMS = [
    json.dumps(events)
    for events in (
        *(list(write(reply, "gemini-like")) for write in _WRITERS for reply in _REPLIES),
        _STREAMED_ARGUMENTS,
        _AGENT_EVENTS,
        *([("", data) for data in events] for events in _NEWER_DIALECTS),
        *map(_events_in, _recorded("*.sse")),
    )
]
REQUESTS = [json.dumps({key: _CONVERSATION}) for key in ("messages", "input", "contents")]
REQUESTS += ['{"message": "Hi", "chat_history": [{"role": "TOOL", "tool_results": [{}]}]}']
REQUESTS += ['{"model": "m", "prompt": ["Hi"]}']
REQUESTS += [raw.decode() for raw in _recorded("*.request.json") if len(raw) < 20_000]
