"""How a stream ended, and what it used."""

import json
from typing import get_args

import httpx2
import pytest
import structlog
from anthropic.types import StopReason
from anthropic.types.beta import BetaStopReason
from google.genai._gaos.types.interactions.interaction import InteractionStatus
from google.genai.types import BlockedReason, FinishReason
from openai.types import CompletionChoice
from openai.types.chat import chat_completion, chat_completion_chunk
from openai.types.responses import ResponseOutputItem, ResponseStatus
from openai.types.responses.response import IncompleteDetails

import sselog
from protocol.events import (
    a2a,
    artifact,
    block,
    chat,
    end_of,
    gemini,
    interaction,
    message,
    printed,
    recorded,
    response,
    shown,
    summary_of,
    task_state,
    tool_loop,
)
from sselog.protocol.dialects.stop_reasons import OUTCOMES
from sselog.protocol.summary import revised
from support import SHARED, shared
from support.logs import ends
from support.servers import HELLO, sse

CASES = SHARED / "cases" / "streams.json"


@pytest.mark.parametrize(
    "name", [case["name"] for case in json.loads(CASES.read_bytes())] if CASES.exists() else [None]
)
def test_a_shared_case_has_its_right_values(log_path, server, name):
    cases = json.loads(shared("cases/streams.json").read_bytes())
    [case] = [case for case in cases if case["name"] == name]
    server.reply(case["body"].encode())
    with sselog.Recorder(log_path) as rec, rec.tap():
        httpx2.post(server.url + case["path"], json=case["request"], verify=False)
    turn = shown(log_path)
    for key, value in case["expected"].items():
        assert turn[key] == (pytest.approx(value) if isinstance(value, float) else value)


def literals(annotation):
    if isinstance(annotation, str):
        return [annotation]
    return [word for inner in get_args(annotation) for word in literals(inner)]


CHOICES = (CompletionChoice, chat_completion.Choice, chat_completion_chunk.Choice)
SDK_REASONS = [
    *(literals(choice.model_fields["finish_reason"].annotation) for choice in CHOICES),
    literals(IncompleteDetails.model_fields["reason"].annotation),
    *map(literals, (ResponseStatus, StopReason, BetaStopReason, InteractionStatus)),
    *(
        [each.value for each in enum if not each.value.endswith("UNSPECIFIED")]
        for enum in (FinishReason, BlockedReason)
    ),
]


@pytest.mark.parametrize("reasons", SDK_REASONS)
def test_every_stop_reason_of_the_sdks_is_known(reasons):
    assert reasons
    assert [reason for reason in reasons if reason not in OUTCOMES] == []


def incomplete(reason):
    return [response("incomplete", incomplete_details={"reason": reason})]


def routed(native):
    return [{"choices": [{"delta": {}, "finish_reason": "stop", "native_finish_reason": native}]}]


def cohere_end(reason):
    return [{"type": "message-end", "delta": {"finish_reason": reason}}]


EXPLAINED = {"stop_reason": "refusal", "stop_details": {"category": "bio", "explanation": "No"}}
VERCEL = {"type": "start-step"}


@pytest.mark.parametrize(
    ("events", "outcome", "error"),
    [
        ([chat("content_filter")], "refused", "content_filter"),
        ([chat(reasoning="Hm"), chat(refusal="No"), chat("stop")], "refused", "the model declined"),
        (incomplete("content_filter"), "refused", "content_filter"),
        (
            [{"type": "response.refusal.delta", "delta": "No"}, response()],
            "refused",
            "the model declined",
        ),
        ([chat("worker_evicted")], "unknown", None),
        ([chat("repetition")], "error", "repetition"),
        ([chat("stop") | {"x_groq": {"error": "over_capacity"}}], "error", "over_capacity"),
        (routed("network_error"), "error", "network_error"),
        (routed("MAX_TOKENS"), "length", None),
        (routed("a word of the provider's own"), "complete", None),
        (incomplete("max_messages"), "length", None),
        (incomplete("steered"), "complete", None),
        (incomplete("sunspots"), "error", "incomplete: sunspots"),
        (
            [{"type": "message_delta", "delta": EXPLAINED}, {"type": "message_stop"}],
            "refused",
            "refusal: bio: No",
        ),
        (message(reason="server_timeout"), "error", "server_timeout"),
        (message(reason="pause_turn"), "complete", None),
        ([gemini(finishReason="RECITATION")], "refused", "RECITATION"),
        (
            [{"promptFeedback": {"blockReason": "OTHER"}}],
            "refused",
            "the prompt was blocked: OTHER",
        ),
        (cohere_end("TIMEOUT"), "error", "TIMEOUT"),
        (cohere_end("ERROR_TOXIC"), "refused", "ERROR_TOXIC"),
        ([interaction("budget_exceeded")], "length", None),
        ([interaction("cancelled")], "truncated", None),
        (
            [VERCEL, {"type": "finish", "finishReason": "content-filter"}],
            "refused",
            "content-filter",
        ),
        ([VERCEL, {"type": "error", "errorText": "Busy"}, "[DONE]"], "error", "Busy"),
        ([VERCEL, {"type": "abort"}, "[DONE]"], "truncated", None),
        ([task_state("rejected", "Not my job")], "refused", "rejected: Not my job"),
        ([task_state("input-required")], "complete", None),
        ([{"statusUpdate": {"status": {"state": "TASK_STATE_FAILED"}}}], "error", "failed"),
        ([a2a(message={"messageId": "m", "parts": [{"text": "Hi"}]})], "complete", None),
    ],
)
def test_an_ending_has_its_outcome_and_its_reason(events, outcome, error):
    end = end_of(events)
    assert (end["outcome"], end["error"]) == (outcome, error)


STREAMS = tool_loop("Hello") | {
    "a2a": [task_state("working"), artifact("Hi"), task_state("completed")]
}


@pytest.mark.parametrize("dialect", STREAMS)
def test_a_stream_is_complete_only_with_its_last_event(dialect):
    events = STREAMS[dialect]
    end = end_of(events, "left")
    assert (end["dialect"], end["outcome"]) == (dialect, "complete")
    assert end["response_id"] == (None if dialect == "vercel-ai" else "r1")
    outcomes = [end_of(events[:-1], ending)["outcome"] for ending in ("eof", "failed", "left")]
    assert outcomes == ["truncated", "error", "abandoned"]


@pytest.mark.parametrize("dialect", tool_loop(""))
def test_the_summary_has_the_tool_calls_that_follow_text(dialect):
    [call] = summary_of(STREAMS[dialect]).tool_calls
    assert (call.id, call.name, call.arguments) == ("c1", "mail", {"to": "Hello"})


def test_the_summarys_tool_calls_are_bounded():
    calls = [{"index": at, "function": {"name": "f"}} for at in range(300)]
    more = chat(tool_calls=[{"index": 0, "function": {"arguments": "x" * 50_000}}])
    kept = summary_of([chat(tool_calls=calls), more, more, more]).tool_calls
    assert (len(kept), len(kept[0].name + kept[0].arguments_raw)) == (256, 2**16)


def test_a_tier_counts_wherever_it_comes():
    events = [chat(content="a"), chat(content="b") | {"service_tier": "flex"}, chat("stop")]
    assert end_of(events)["service_tier"] == "flex"


def counts(given, made, **more):
    return {"input_tokens": given, "output_tokens": made, **more}


def chat_usage(given, made, **more):
    return {"choices": [], "usage": {"prompt_tokens": given, "completion_tokens": made, **more}}


CACHED = counts(10, 1, cache_read_input_tokens=90)
COMPACTED = counts(
    10, 5, iterations=[counts(900, 50, type="compaction"), counts(10, 5, type="message")]
)
FELL_BACK = [counts(10, 2, type="message"), counts(12, 5, type="fallback_message", model="b")]


@pytest.mark.parametrize(
    ("events", "tokens"),
    [
        (message(first=CACHED, last=counts(0, 5, cache_read_input_tokens=0)), (100, 5)),
        (message(first=counts(100, 1), last=counts(0, 5, cache_read_input_tokens=100)), (100, 5)),
        (message(first=CACHED, last=COMPACTED | {"cache_read_input_tokens": 0}), (910, 55)),
        (message(last=counts(10, 5, iterations=[counts(7, 3, type="advisor_message")])), (17, 8)),
        (message(last=counts(12, 5, iterations=FELL_BACK)), (22, 7)),
        ([chat("stop"), chat_usage(10, 5), chat_usage(0, 0)], (10, 5)),
        ([chat("stop"), chat_usage(10, 5, total_tokens=15, reasoning_tokens=6)], (10, 5)),
        ([chat("stop"), chat_usage(10, 5, total_tokens=21, reasoning_tokens=6)], (10, 11)),
        (
            [
                {"usageMetadata": {"promptTokenCount": 10}},
                {"usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 5}},
            ],
            (10, 5),
        ),
    ],
)
def test_every_token_counts_once(events, tokens):
    usage = end_of(events)["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == tokens


def test_a_fallback_changes_the_model():
    assert end_of(message(*block(0, {"type": "fallback", "to": {"model": "b"}})))["model"] == "b"
    assert end_of(message(last={"iterations": FELL_BACK}))["model"] == "b"


SEARCHES = [{"type": "web_search_call", "action": {"type": t}} for t in ("search", "open_page")]
GROUNDED = gemini(groundingMetadata={"webSearchQueries": ["a", "b"]}) | {
    "usageMetadata": {"promptTokenCount": 1}
}


@pytest.mark.parametrize(
    ("event", "searches"),
    [
        (response(usage=counts(1, 1), output=SEARCHES), 1),
        (response(usage=counts(1, 1), tool_usage={"web_search": {"num_requests": 3}}), 3),
        (GROUNDED | {"modelVersion": "gemini-3-pro"}, 2),
        (GROUNDED | {"modelVersion": "gemini-2.5-pro"}, 1),
    ],
)
def test_searches_are_counted_in_the_raw_usage(event, searches):
    assert end_of([event])["raw_usage"]["server_tool_use"] == {"web_search_requests": searches}


@pytest.mark.parametrize(
    "usage",
    [
        {"cost_in_usd_ticks": 123456789, "speed": "fast", "cost": {"currency": "USD"}},
        {"tokens": counts(9, 1), "by_modality": [{"modality": "audio", "tokens": 9}]},
    ],
)
def test_a_log_without_text_keeps_what_prices_need(log_path, usage):
    recorded(log_path, [chat("stop") | {"usage": usage}], content="none")
    [end] = sselog.read(log_path, event="sselog.stream_end")
    assert end.payload["raw_usage"] == usage


@pytest.mark.parametrize(
    ("stored", "outcome"),
    [
        ({"outcome": "complete", "stop_reason": "refusal"}, "refused"),
        ({"outcome": "complete", "stop_reason": "CONTINUATION"}, "length"),
        ({"outcome": "complete", "stop_reason": "schema_enforcement_failed"}, "error"),
        ({"outcome": "complete", "stop_reason": "sunspots"}, "unknown"),
        ({"outcome": "truncated", "stop_reason": "end_turn"}, "truncated"),
        ({"outcome": "error", "stop_reason": "end_turn", "error": "length"}, "error"),
        ({"outcome": "error", "error": "incomplete: content_filter"}, "refused"),
        ({"outcome": "error", "error": "the prompt was blocked: OTHER"}, "refused"),
    ],
)
def test_an_end_of_the_first_release_is_read_by_todays_rules(stored, outcome):
    stored |= {"dialect": "anthropic-messages", "usage": counts(10, 5), "raw_usage": COMPACTED}
    assert (revised(stored)["outcome"], revised(stored)["usage"]) == (outcome, counts(910, 55))
    assert revised(stored | {"streamed": True})["usage"] == stored["usage"]


@pytest.mark.parametrize(
    ("reason", "outcome"), [("sunspots", "unknown"), ("repetition", "error"), ("stop", "complete")]
)
def test_a_stop_reason_that_its_writer_did_not_know_is_judged_today(reason, outcome):
    stored = {"outcome": "complete", "stop_reason": reason, "streamed": True}
    assert revised(stored)["outcome"] == outcome


@pytest.mark.parametrize("ending", ["eof", "left"])
def test_an_end_that_the_size_limit_cut_is_blamed_on_nobody(log_path, ending):
    crowded = response(output=[{"type": "reasoning", "id": f"r{at}"} for at in range(2000)])
    events = [{"type": "response.output_text.delta", "delta": "Hi"}, crowded]
    with sselog.Recorder(log_path, max_event_bytes=4096) as rec:
        stream = rec.stream(map(sse, events))
        list(stream) if ending == "eof" else (next(stream), next(stream), stream.close())
    [turn] = sselog.turns(log_path)
    assert turn.outcome == "unknown"
    assert "max_event_bytes" in turn.error


def test_a_stream_that_cannot_be_unpacked_is_not_complete(rec, server):
    server.reply(b"this is no gzip" * 5, content_encoding="gzip")
    body = {"model": "m", "stream": True, "messages": HELLO}
    with rec.tap(), httpx2.stream("POST", f"{server.url}/v1/chat/completions", json=body) as answer:
        list(answer.iter_raw())
    [end] = ends(rec)
    assert (end["outcome"], end["error"]) == (
        "unknown",
        "sselog could not read how it ended: it is not valid gzip",
    )


def test_a_failed_steering_message_is_no_failure_of_the_response():
    failed = {"type": "response.steer.failed", "error": {"message": "Too late"}, "steer": {}}
    events = [{"type": "response.output_text.delta", "delta": "Hi"}, failed, response()]
    assert end_of(events)["outcome"] == "complete"


def item_types():
    kinds = get_args(get_args(ResponseOutputItem)[0])
    names = [name for kind in kinds for name in literals(kind.model_fields["type"].annotation)]
    return [name for name in names if name not in ("message", "reasoning")]


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize("kind", [*item_types(), "not_yet_invented"])
def test_every_output_item_is_in_the_transcript(log_path, kind, streamed):
    item = {"type": kind, "id": "i1", "call_id": "c1"}
    events = [{"type": "response.output_item.done", "item": item}] if streamed else []
    recorded(log_path, [*events, response(output=[item])])
    assert printed("show", log_path).count(kind.removesuffix("_call")) == 1


def test_an_item_for_the_client_is_a_tool_call_and_an_output_joins_its_call(log_path):
    items = [
        {"type": "program", "id": "p", "call_id": "c1", "code": "1 + 1"},
        {"type": "program_output", "id": "o", "call_id": "c1", "result": "two"},
        {"type": "mcp_approval_request", "id": "a", "server_label": "desk", "name": "close",
         "arguments": '{"id": 7}'},
        {"type": "video_read_call", "id": "v", "call_id": "c2", "execution": "client",
         "file_id": "f"},
    ]  # fmt: skip
    turn = shown(recorded(log_path, [response(output=items)]))
    asked = [(call["id"], call["name"], call["arguments"]) for call in turn["tool_calls"]]
    assert asked == [("a", "close", {"id": 7}), ("c2", "video_read", {"file_id": "f"})]
    [done] = turn["provider_tool_calls"]
    assert (done["name"], done["result"]) == ("program", "two")


@pytest.mark.parametrize("command", ["show", "tail"])
@pytest.mark.parametrize(
    ("events", "settings", "told"),
    [
        ([chat("content_filter")], {}, "✗ refused: content_filter"),
        ([chat("content_filter")], {"content": "none"}, "✗ refused: content_filter"),
        ([chat("sunspots", content="Hi")], {}, "? Unknown stop reason: sunspots"),
        ([chat("stop"), chat("length", 1)], {}, "was finished (choice 1: length)"),
        (
            [gemini({"text": "Hi"}, finishReason="STOP"), gemini(index=1, finishReason="SAFETY")],
            {"content": "none"},
            "was finished (choice 1: SAFETY)",
        ),
        ([{"say": "Hi"}], {}, "was not read: unknown dialect"),
        ([{"say": "Hi"}], {"redact": True}, "was not read: unknown dialect"),
    ],
)
def test_readers_tell_what_happened(log_path, command, events, settings, told):
    assert told in printed(command, recorded(log_path, events, **settings))


@pytest.mark.parametrize("command", ["show", "tail"])
def test_a_stream_that_was_read_has_no_note(tmp_path, command):
    own = [{"type": "turn.agent_message", "payload": {"message": "Hi"}}, "[DONE]"]
    for at, events in enumerate([own, STREAMS["vercel-ai"]]):
        assert "? " not in printed(command, recorded(tmp_path / f"{at}.jsonl", events))


@pytest.mark.parametrize(
    ("names", "outcome"),
    [
        (["task_complete"], "complete"),
        (["turn_aborted"], "aborted"),
        (["turn_aborted", "task_complete"], "aborted"),
    ],
)
def test_codexs_own_endings_end_a_turn(rec, log_path, names, outcome):
    log = structlog.get_logger()
    log.info("turn.user_message", message="Hi")
    for name in names:
        log.info(f"turn.{name}")
    assert rec.flush(30)
    assert shown(log_path)["outcome"] == outcome
    assert outcome in printed("tail", log_path)
