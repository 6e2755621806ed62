"""A response that did not stream says what its stream would have said."""

import base64
import json
import struct

import pytest

from sselog.protocol import endpoints, requests
from sselog.protocol.answer import Answer
from sselog.protocol.dialects import Interpreter
from sselog.protocol.summary import StreamSummary
from sselog.protocol.vectors import without_vectors

CITY = {"city": "Oslo"}
FUNCTION = {"name": "weather", "arguments": json.dumps(CITY)}
CALL = {"id": "c1", "type": "function", "function": FUNCTION}
TEXT = {"type": "text", "text": "Cold."}
COUNTS = {"input_tokens": 10, "output_tokens": 5}
NAMED = {"id": "r1", "model": "m", "service_tier": "flex"}
GEMINI = {
    "responseId": "r1",
    "modelVersion": "m",
    "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5, "serviceTier": "flex"},
    "candidates": [{"finishReason": "STOP", "content": {"parts": [
        {"text": "Hm.", "thought": True},
        {"text": "Cold."},
        {"functionCall": {"id": "c1", "name": "weather", "args": CITY}},
    ]}}],
}  # fmt: skip
BODIES = {
    "openai-chat": NAMED | {
        "object": "chat.completion",
        "usage": {"prompt_tokens": 10, "completion_tokens": 5},
        "choices": [{"finish_reason": "tool_calls", "message": {
            "content": "Cold.", "reasoning_content": "Hm.", "refusal": None, "tool_calls": [CALL],
        }}],
    },
    "openai-responses": NAMED | {
        "object": "response", "status": "completed", "error": None, "usage": COUNTS,
        "output": [
            {"type": "reasoning", "summary": [{"text": "Hm."}]},
            {"type": "message", "content": [{"type": "output_text", "text": "Cold."}]},
            {"type": "function_call", "call_id": "c1", **FUNCTION},
        ],
    },
    "anthropic-messages": {
        "type": "message", "id": "r1", "model": "m", "stop_reason": "tool_use",
        "usage": COUNTS | {"service_tier": "flex"},
        "content": [
            {"type": "thinking", "thinking": "Hm."},
            TEXT,
            {"type": "tool_use", "id": "c1", "name": "weather", "input": CITY},
        ],
    },
    "gemini": GEMINI,
    "cohere": {
        "id": "r1",
        "finish_reason": "TOOL_CALL", "usage": {"billed_units": COUNTS},
        "message": {"tool_plan": "Hm.", "content": [TEXT], "tool_calls": [CALL]},
    },
    "gemini-interactions": NAMED | {
        "status": "requires_action",
        "usage": {"total_input_tokens": 10, "total_output_tokens": 5},
        "steps": [
            {"type": "user_input", "content": [{"type": "text", "text": "Weather?"}]},
            {"type": "thought", "summary": [{"type": "text", "text": "Hm."}]},
            {"type": "model_output", "content": [TEXT]},
            {"type": "function_call", "id": "c1", "name": "weather", "arguments": CITY},
        ],
    },
}  # fmt: skip


def summary_of(body):
    summary = StreamSummary(1.0)
    summary.status, summary.expected = 200, "openai-chat"
    summary.add_body(body, 1.25)
    return summary


def end_of(body, ending="eof"):
    return summary_of(body).payload(ending, "ReadError", 2.0)


def answer_of(body):
    answer = Answer()
    answer.add(Interpreter().feed_body(body))
    return answer


@pytest.mark.parametrize(("dialect", "body"), [*BODIES.items(), ("gemini", [GEMINI])])
def test_a_body_has_its_answer_and_its_figures(dialect, body):
    answer, end = answer_of(body), end_of(body)
    assert (answer.reasoning, answer.text) == ("Hm.", "Cold.")
    for calls in (answer.tool_calls, summary_of(body).tool_calls):
        assert [(call.id, call.name, call.arguments) for call in calls] == [("c1", "weather", CITY)]
    assert (end["dialect"], end["outcome"], end["response_id"]) == (dialect, "complete", "r1")
    assert (end["streamed"], end["events"], end["first_token_ms"]) == (False, 0, 250)
    assert end["usage"].items() >= COUNTS.items()
    if dialect != "cohere":  # which names neither
        assert (end["model"], end["service_tier"]) == ("m", "flex")


def test_the_older_apis_have_bodies_too():
    legacy = {"object": "text_completion", "choices": [{"text": "a", "finish_reason": "length"}]}
    cohere = {"text": "a", "generation_id": "g", "finish_reason": "MAX_TOKENS"}
    for body in (legacy, cohere):
        assert (answer_of(body).text, end_of(body)["outcome"]) == ("a", "length")


def test_calls_without_ids_stay_apart():
    calls = [{"function": {"name": "now", "arguments": ""}}] * 2
    assert len(answer_of({"choices": [{"message": {"tool_calls": calls}}]}).tool_calls) == 2


@pytest.mark.parametrize(
    ("body", "ending", "outcome", "error"),
    [
        ({"error": {"message": "Busy"}}, "eof", "error", "Busy"),
        ({"error": {"message": "Busy"}, "user_id": "u"}, "eof", "error", "Busy"),
        ([{"error": {"message": "Busy"}}], "eof", "error", "Busy"),
        ("<html>Sign in</html>", "eof", "error", "the response is not JSON"),
        ('{"choices": [{"mess', "eof", "truncated", None),
        ('{"choices": [{"mess', "failed", "error", "ReadError"),
        ("", "eof", "truncated", None),
        ("", "left", "abandoned", None),
        ({"object": "response", "status": "queued", "output": []}, "eof", "unfinished", None),
        ({"object": "interaction", "status": "in_progress"}, "eof", "unfinished", None),
        ({"choices": [{"message": {"refusal": "No."}}]}, "eof", "refused", "the model declined"),
    ],
)
def test_a_body_that_is_no_answer_is_not_complete(body, ending, outcome, error):
    end = end_of(body, ending)
    assert (end["outcome"], end["error"]) == (outcome, error)


def test_embedded_texts_that_come_back_are_hidden_too():
    stored, _ = without_vectors({"embeddings": [[0.5]], "texts": ["Hi"]})
    assert stored["texts"] == ["[sselog hid 2 bytes]"]


VECTOR = [0.25, -0.5, 0.125]
PACKED = base64.b64encode(struct.pack("3f", *VECTOR)).decode()


@pytest.mark.parametrize(
    "body",
    [
        {"data": [{"embedding": VECTOR}] * 2, "usage": {"prompt_tokens": 8}},
        {"data": [{"embedding": PACKED}] * 2, "usage": {"total_tokens": 8}},
        {"embeddings": [{"values": VECTOR}] * 2, "usageMetadata": {"promptTokenCount": 8}},
        {"predictions": [{"embeddings": {"values": VECTOR, "statistics": {"token_count": 4}}}] * 2},
        {"embeddings": {"float": [VECTOR] * 2}, "meta": {"billed_units": {"input_tokens": 8}}},
        {"embeddings": {"base64": [PACKED] * 2}, "meta": {"billed_units": {"input_tokens": 8}}},
        {"embeddings": [VECTOR] * 2, "prompt_eval_count": 8},
    ],
)
def test_embeddings_keep_their_usage_without_their_vectors(body):
    stored, vectors = without_vectors(body)
    assert [each.dimensions for each in vectors] == [3, 3]
    assert json.dumps(stored).count("[sselog hid") == 2
    for form in (body, stored):
        end = end_of(form)
        assert (end["dialect"], end["outcome"]) == ("embeddings", "complete")
        assert (end["usage"]["input_tokens"], end["usage"]["output_tokens"]) == (8, 0)
        assert Interpreter().feed_body(form) == []


HI = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    ("path", "body", "prompt"),
    [
        ("/v1/chat/completions", {"messages": HI}, "Hi"),
        ("/v1/completions", {"model": "m", "prompt": ["Hi"]}, "Hi"),
        ("/v1/responses", {"prompt": {"id": "pmpt_1"}}, None),
        ("/v1/responses", {"previous_response_id": "resp_1"}, None),
        ("/v1/models/claude:rawPredict", {"messages": HI}, "Hi"),
        ("/v1/models/g:generateContent", None, None),
        ("/v2/chat", {"model": "m", "messages": HI}, "Hi"),
        ("/v1/chat", {"message": "Hi", "chat_history": [{"role": "CHATBOT"}]}, "Hi"),
        ("/v1beta/interactions", {"agent": "a", "input": [{"type": "text", "text": "Hi"}]}, "Hi"),
        (
            "/v1beta/interactions",
            {"model": "m", "input": [{"type": "user_input", "content": [{"text": "Hi"}]}]},
            "Hi",
        ),
        ("/v2/embed", {"model": "m", "texts": ["Hi"]}, None),
        ("/v1/models/text-embedding-005:predict", {"instances": []}, None),
    ],
)
def test_a_model_call_is_known_with_its_prompt(path, body, prompt):
    assert endpoints.is_model_call(path, body)
    latest = requests.latest_prompt(requests.messages_of(body))
    assert (latest and latest.text) == prompt


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/v10/channels/1/messages", {"content": "Hi"}),
        ("/messages/", {"jsonrpc": "2.0", "method": "tools/list"}),
        ("/v1/threads/t/messages", {"role": "user", "content": "Hi"}),
        ("/sms/messages", {"model": "Pixel", "messages": [{"text": "Hi"}]}),
        ("/forms/1/responses", {"prompt": {"id": "q1"}, "input": "Blue"}),
        ("/forms/1/responses", {"model": "Golf"}),
        ("/v1/chat", {"message": "Hi"}),
        ("/courses/1/completions", {"prompt": "Rate it"}),
        ("/api/v10/interactions", {"type": 2, "data": {}}),
        ("/v1/models/churn:predict", {"instances": []}),
        ("/v1/models/count-tokens:rawPredict", {"model": "m", "messages": HI}),
        ("/videos/embed", {"url": "x"}),
    ],
)
def test_another_service_is_no_model_call(path, body):
    assert not endpoints.is_model_call(path, body)


@pytest.mark.parametrize(
    "body",
    [
        {"input": [{"type": "function_result", "name": "weather", "result": "Cold."}]},
        {
            "model": "m",
            "message": "",
            "tool_results": [{"call": {"name": "weather"}, "outputs": [{"text": "Cold."}]}],
        },
    ],
)
def test_tool_results_are_found_in_the_newer_forms(body):
    [result] = requests.tool_results(requests.messages_of(body))
    assert (result.name, result.text, result.is_error) == ("weather", "Cold.", False)
