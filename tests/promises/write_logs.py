"""Stores what a release writes, for test_stored_logs.py. Stored logs are never written again.

    PYTHONPATH=RELEASE:tests python tests/promises/write_logs.py tests/promises/logs/COMMIT

Every answer is invented here, and comes from a mock transport.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import httpx2
import structlog

import sselog
from support.servers import DONE, anthropic_answer, chat_answer, chat_chunk, sse

CHAT = "/v1/chat/completions"
EXPORT_NAME = "devbox"
LOGS = {
    "plain": {},
    "codex": {"envelope": "codex"},
    "redacted": {"redact": True, "redact_identifiers": ["Zoë Example"]},
    "text-free": {"content": "none"},
    "rotated": {"rotate_bytes": "16K"},
}


def named(kind, **fields):
    return sse({"type": kind, **fields}, kind)


def chat_tool_call():
    call = {"id": "call_1", "type": "function", "function": {"name": "shell"}}
    parts = [call, *({"function": {"arguments": part}} for part in ('{"command":', '"make"}'))]
    return [
        *(chat_chunk(delta={"tool_calls": [{"index": 0, **part}]}) for part in parts),
        chat_chunk(finish="tool_calls", usage={"prompt_tokens": 20, "completion_tokens": 5}),
        DONE,
    ]


def gemini_at_its_limit():
    def chunk(made, part, **more):
        usage = {"promptTokenCount": 7, "candidatesTokenCount": made, "thoughtsTokenCount": 2}
        candidate = {"content": {"role": "model", "parts": [part]}, **more}
        return sse({"candidates": [candidate], "usageMetadata": usage, "modelVersion": "g-1"})

    return [
        chunk(0, {"text": "Be thorough.", "thought": True}),
        chunk(4, {"text": "It compares"}, finishReason="MAX_TOKENS"),
    ]


def responses_answer():
    response = {"id": "resp_1", "model": "r-1", "output": []}
    usage = {"input_tokens": 30, "input_tokens_details": {"cached_tokens": 10}, "output_tokens": 6}
    return [
        named("response.created", response=response),
        named("response.output_text.delta", item_id="msg_1", output_index=0, delta="Snow"),
        named("response.completed", response=response | {"status": "completed", "usage": usage}),
    ]


def ag_ui_answer():
    return [
        b": keep-alive\n\n",
        sse({"type": "RUN_STARTED", "threadId": "t1", "runId": "r1"}),
        b"id: 7\n" + sse({"type": "TEXT_MESSAGE_CONTENT", "messageId": "m1", "delta": "Hello!"}),
        sse({"type": "RUN_FINISHED", "threadId": "t1", "runId": "r1"}),
    ]


def paced(chunks):
    for chunk in chunks:
        time.sleep(0.003)
        yield chunk


def ask(rec, path, body, chunks, status=200, retry_count=0):
    kind = "text/event-stream" if status == 200 else "application/json"
    reply = httpx2.Response(status, headers={"content-type": kind}, content=paced(chunks))
    transport = httpx2.MockTransport(lambda request: reply)
    with httpx2.Client(base_url="http://127.0.0.1:8808", transport=transport) as client:
        rec.tap(client)
        headers = {"x-stainless-retry-count": str(retry_count)}
        client.post(path, json=body | {"stream": True}, headers=headers)
    rec.flush()  # a file is rotated only between two writes


def user(text):
    return {"role": "user", "content": text}


def logged_prompts_and_tapped_calls(rec, log):
    with rec.session("chat-42") as session:
        log.info("turn.user_message", message="Why does the build fail?")
        messages = [user("Why does the build fail?")]
        ask(rec, CHAT, {"model": "m-1", "messages": messages}, chat_tool_call())
        result = session.tag("café.h: not found")
        messages += [
            {"role": "assistant", "content": None},
            {"role": "tool", "tool_call_id": "call_1", "content": result},
        ]
        answer = chat_answer("A header", " is missing: café.h")
        ask(rec, CHAT, {"model": "m-1", "messages": messages}, answer)
        log.info("turn.response.completed")

        log.info("turn.user_message", message="Tell Zoë Example")
        body = {"model": "m-1", "messages": [user("Tell Zoë Example")]}
        ask(rec, CHAT, body, [b'{"error":{"message":"Slow down"}}'], status=429)
        ask(rec, CHAT, body, chat_answer("Mailed zo", "e@exam", "ple.org."), retry_count=1)


def prompts_from_requests(rec):
    with rec.session("poetry"):
        body = {"model": "a-1", "max_tokens": 99, "messages": [user("Write a haiku")]}
        ask(rec, "/v1/messages", body, anthropic_answer("Tokens drift", " like snow"))
        body = {"contents": [{"role": "user", "parts": [{"text": "Explain it"}]}]}
        ask(rec, "/v1beta/models/g-1:streamGenerateContent?alt=sse", body, gemini_at_its_limit())
        ask(rec, "/v1/responses", {"model": "r-1", "input": "Name it"}, responses_answer())
        ask(rec, CHAT, {"model": "m-1", "messages": [user("Once more")]}, [chat_chunk("Every")])


def no_taps(rec, log):
    with rec.session("by-hand"):
        log.info("turn.user_message", message="Say hello")
        list(rec.stream(paced(ag_ui_answer())))

        log.info("turn.user_message", message="Run the tests")
        log.info("turn.exec.begin", call_id="e1", name="pytest", arguments={"quiet": True})
        log.info("progress", sse={"done": 3}, step="collect")
        log.info("turn.exec.end", call_id="e1", output="3 passed")
        for delta in ("All", " pass."):
            log.info("turn.agent_message.delta", delta=delta)
        log.info("turn.token_count", model="m-1", input_tokens=11, output_tokens=2)
        log.info("turn.response.aborted")


def write_log(path, **settings):
    with sselog.install(path, **settings) as rec:
        log = structlog.get_logger()
        logged_prompts_and_tapped_calls(rec, log)
        prompts_from_requests(rec)
        no_taps(rec, log)


def main(folder):
    folder.mkdir(parents=True)
    os.environ["TZ"] = "UTC"  # the Codex envelope has local times
    time.tzset()
    with patch("socket.gethostname", lambda: "devbox"), patch("os.getcwd", lambda: "/home/dev/app"):
        for name, settings in LOGS.items():
            shapes = folder / "shapes.jsonl" if name == "plain" else None
            write_log(folder / name / "sse_lines.jsonl", ver=name, shape_log=shapes, **settings)
    export = ["export", folder / "export", "--log", folder / "plain", "--name", EXPORT_NAME]
    subprocess.run([sys.executable, "-P", "-m", "sselog", *export], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
