"""Every dialect's content reaches the transcript, and the same with redaction on."""

import json
import tracemalloc

import httpx2
import pytest

import sselog
from protocol.events import (
    a2a,
    artifact,
    block,
    chat,
    gemini,
    interaction,
    message,
    parts,
    printed,
    recorded,
    response,
    shown,
    step,
    summary_of,
    task_state,
    tool_loop,
)
from protocol.test_bodies import BODIES
from sselog.protocol.dialects import Interpreter

ADDRESS = "zqx@vqz.example.org"
TEXT = f"Write to {ADDRESS} now"
QUERY, FOUND = {"query": TEXT}, f"Found {ADDRESS}"
SEARCH = {"type": "server_tool_use", "id": "s1", "name": "search"}
PAGE = {"title": FOUND, "encrypted_content": "AAAA"}
IDS = {"toolCallId": "s1"}


def ran(name, arguments, result):
    call = {"name": name, "arguments": arguments, "result": result}
    return {"provider_tool_calls": [call], "tool_calls": []}


CASES = {
    dialect: (events, {"text": TEXT, "tool_calls": [{"name": "mail", "arguments": {"to": TEXT}}]})
    for dialect, events in tool_loop(TEXT).items()
} | {
    "a2a in parts": (
        [
            a2a(task={"id": "r1", "status": {"state": "TASK_STATE_SUBMITTED"}}),
            task_state("working", "Looking"),
            *(artifact(each, append=True) for each in parts(TEXT)),
            artifact(TEXT),
            task_state("completed"),
        ],
        {"text": TEXT, "reasoning": "Looking"},
    ),
    "a2a replaced": (
        [artifact(FOUND), artifact(TEXT), task_state("completed")], {"text": TEXT},
    ),
    "a2a message": ([a2a(message={"messageId": "m", "parts": [{"text": TEXT}]})], {"text": TEXT}),
    "a2a over REST": (
        [{"message": {"messageId": "m", "role": "ROLE_AGENT", "content": [{"text": TEXT}]}}],
        {"text": TEXT},
    ),
    "a2a interleaved": (
        [*(a2a(artifact={"artifactId": name, "parts": [{"text": text}]}, append=True)
           for each in parts(TEXT) for name, text in (("a", each), ("b", "!"))),
         task_state("completed", " Done")],
        {"text": TEXT + "!" * len(parts(TEXT)) + " Done"},
    ),
    "vercel interleaved": (
        [*({"type": "text-delta", "id": name, "delta": text}
           for each in parts(TEXT) for name, text in (("a", each), ("b", "!"))),
         {"type": "text-end", "id": "a"}, {"type": "text-delta", "id": "a", "delta": " Done"},
         {"type": "finish"}],
        {"text": TEXT + "!" * len(parts(TEXT)) + " Done"},
    ),
    "chat audio": (
        [*(chat(audio={"transcript": each}) for each in parts(TEXT)), chat("stop")], {"text": TEXT},
    ),
    "responses audio": (
        [*({"type": "response.audio.transcript.delta", "delta": each} for each in parts(TEXT)),
         response()],
        {"text": TEXT},
    ),
    "chat choices": (
        [*(chat(index=at, content=each) for each in parts(TEXT) for at in (0, 1)),
         chat("stop"), chat("stop", 1)],
        {"text": TEXT, "choices": [{"index": 1, "text": TEXT}]},
    ),
    "gemini choices": (
        [*(gemini({"text": each}, index=1) for each in parts(TEXT)),
         gemini({"text": "Hi"}, finishReason="STOP")],
        {"text": "Hi", "choices": [{"index": 1, "text": TEXT}]},
    ),
    "withdrawn": (
        message(
            *block(0, {"type": "text", "text": "Hi"}),
            *block(1, {"type": "text"}, *({"text": each} for each in parts(TEXT)), incomplete=True),
            *block(1, {"type": "tool_use", "id": "c", "name": "rm"}, {"partial_json": '{"a'},
                   incomplete=True),
            *block(1, {"type": "text", "text": " there"}),
        ),
        {"text": "Hi there", "tool_calls": []},
    ),
    "anthropic's tool": (
        message(
            *block(0, SEARCH, *({"partial_json": each} for each in parts(json.dumps(QUERY)))),
            *block(1, {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [PAGE]}),
        ),
        ran("search", QUERY, json.dumps([{"title": FOUND}])),
    ),
    "responses' tool": (
        [response(output=[
            {"type": "mcp_call", "name": "search", "arguments": json.dumps(QUERY), "output": FOUND},
        ])],
        ran("search", QUERY, FOUND),
    ),
    "gemini's tool": (
        [gemini({"executableCode": {"code": TEXT}}),
         gemini({"codeExecutionResult": {"output": FOUND}}, finishReason="STOP")],
        ran("code_execution", {"code": TEXT}, json.dumps({"output": FOUND})),
    ),
    "interactions' tool": (
        [*step(0, {"type": "google_search_call", "id": "s1"}, {"arguments": QUERY}),
         *step(1, {"type": "google_search_result", "call_id": "s1"}, {"result": FOUND}),
         interaction()],
        ran("google_search", QUERY, FOUND),
    ),
    "vercel's tool": (
        [{"type": "tool-input-available", "toolName": "search", "input": QUERY,
          "providerExecuted": True, **IDS},
         {"type": "tool-output-available", "output": [FOUND], **IDS},
         {"type": "finish"}],
        ran("search", QUERY, json.dumps([FOUND])),
    ),
}  # fmt: skip


def assert_has(found, wanted, address):
    """Redaction writes JSON anew, so spaces do not count."""
    if isinstance(wanted, dict):
        for key in wanted:
            assert_has(found[key], wanted[key], address)
    elif isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_has(*pair, address)
    else:
        wanted = str(wanted).replace(ADDRESS, address)
        assert str(found).replace(": ", ":") == wanted.replace(": ", ":")


@pytest.mark.parametrize("case", CASES)
def test_a_transcript_is_the_same_with_redaction_and_nothing_leaks(tmp_path, case):
    events, wanted = CASES[case]
    plain = recorded(tmp_path / "plain.jsonl", events)
    redacted = recorded(tmp_path / "redacted.jsonl", events, redact=True)
    bare = recorded(tmp_path / "bare.jsonl", events, content="none")
    wanted = wanted | {"outcome": "complete", "notes": []}
    for path, address in ((plain, ADDRESS), (redacted, "[redacted:email]")):
        assert_has(shown(path), wanted, address)
        for output in (printed("show", path), printed("tail", path, "--all")):
            assert address in output or case.endswith(("withdrawn", "interleaved"))
            assert "sselog hid" not in output
    assert_has(shown(bare), {"outcome": "complete", "text": ""}, "")
    for path, words in ((redacted, ["zqx", "@vq"]), (bare, ["zqx", "@vq", "Wri", "Found"])):
        lines = "".join(
            each.line for each in sselog.read(path) if "sselog.stream" not in each.event
        )
        assert [word for word in words if word in lines] == []


def test_withdrawn_text_stays_in_a_redacted_log(log_path):
    recorded(log_path, CASES["withdrawn"][0], redact=True)
    assert "Write to [redacted:email] now" in log_path.read_text()


@pytest.mark.parametrize("case", [name for name in CASES if name.endswith(("tool", "withdrawn"))])
def test_the_client_runs_neither_the_providers_tools_nor_withdrawn_ones(case):
    assert summary_of(CASES[case][0]).tool_calls == []


@pytest.mark.parametrize("redact", [False, True])
@pytest.mark.parametrize("dialect", BODIES)
def test_a_whole_response_is_shown_and_found(log_path, server, dialect, redact):
    server.reply(json.dumps(BODIES[dialect]).encode(), content_type="application/json")
    with sselog.Recorder(log_path, redact=redact) as rec, rec.tap():
        httpx2.post(f"{server.url}/v1/responses", json={"model": "m", "input": "Hi"}, verify=False)
    wanted = {"text": "Cold.", "reasoning": "Hm.", "tool_calls": [{"name": "weather"}]}
    assert_has(shown(log_path), wanted, "")
    live = printed("tail", log_path)
    assert (live.count("Cold."), live.count("weather"), live.count("Oslo")) == (1, 1, 1)
    assert list(sselog.read(log_path, grep="cold"))


SOURCE = {"url": "https://example.org/source", "title": FOUND}
CITING = {
    "chat": {"choices": [{"message": {"content": "Hi", "annotations": [SOURCE]}}]},
    "perplexity": {"choices": [{"message": {"content": "Hi"}}], "search_results": [SOURCE]},
    "responses": {"output": [
        {"type": "message", "content": [{"text": "Hi", "annotations": [SOURCE]}]},
    ]},
    "anthropic": {"type": "message", "content": [{"text": "Hi", "citations": [SOURCE]}]},
    "gemini": gemini({"text": "Hi"}, citationMetadata={"citationSources": [SOURCE]}),
    "cohere": {"finish_reason": "COMPLETE", "message": {
        "content": [{"text": "Hi"}], "citations": [{"text": "zqx@v", "sources": [SOURCE]}],
    }},
}  # fmt: skip


def posted(log_path, server, body, **settings):
    server.reply(json.dumps(body).encode(), content_type="application/json")
    with sselog.Recorder(log_path, **settings) as rec, rec.tap():
        httpx2.post(f"{server.url}/v1/responses", json={"model": "m", "input": "Hi"}, verify=False)
    return log_path.read_text()


@pytest.mark.parametrize("settings", [{"redact": True}, {"content": "none"}])
@pytest.mark.parametrize("dialect", CITING)
def test_citations_are_text_like_any_other(log_path, server, dialect, settings):
    log = posted(log_path, server, CITING[dialect], **settings)
    kept = int("redact" in settings)
    assert (log.count(SOURCE["url"]), log.count("Found [redacted:email]")) == (kept, kept)
    assert "zqx" not in log
    assert shown(log_path)["text"] == "Hi" * kept


def test_citations_that_every_chunk_repeats_are_stored_once(log_path):
    events = [chat(content=each) | {"citations": [SOURCE["url"]]} for each in parts(TEXT)]
    assert recorded(log_path, events, redact=True).read_text().count(SOURCE["url"]) == 1


PRIVATE = {"salary": 95123.25, "status": "pregnant"}


@pytest.mark.parametrize("body", [
    {"generation_id": "g", "text": "", "tool_calls": [{"name": "pay", "parameters": PRIVATE}]},
    {"generation_id": "g", "chat_history": [{"tool_results": [{"outputs": [PRIVATE]}]}]},
    {"generation_id": "g", "text": "", "documents": [PRIVATE]},
    {"message": {"citations": [{"sources": [{"tool_output": PRIVATE}]}]}},
    {"type": "data-people", "data": [PRIVATE]},
    {"type": "finish", "messageMetadata": PRIVATE},
])  # fmt: skip
def test_a_log_without_text_has_none_of_the_callers_own_data(log_path, server, body):
    log = posted(log_path, server, body, content="none")
    assert [word for word in ("salary", "95123.25", "pregnant") if word in log] == []


def test_an_artifact_without_end_is_followed_in_bounded_memory():
    interpreter = Interpreter()
    tracemalloc.start()
    for number in range(100):
        interpreter.feed_parsed("", artifact(f"{number:20000}", append=True))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 500_000
