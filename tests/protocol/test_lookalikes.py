"""What only resembles a dialect, a model call or a good ending is not taken for one."""

import json

import httpx2
import pytest

import sselog
from protocol.events import a2a, artifact, chat, end_of, printed, shown
from sselog.protocol.endpoints import is_model_call
from sselog.protocol.summary import StreamSummary

STEP, FINISH = {"type": "start-step"}, {"type": "finish", "finishReason": "stop"}
HELLO = {"kind": "message", "messageId": "m", "parts": [{"text": "On it"}]}


@pytest.mark.parametrize("data", [
    {"event_type": "step.start", "index": 0, "name": "build"},
    {"event_type": "interaction.created", "interaction_id": "7", "status": "open"},
    {"event_type": "interaction.created", "interaction": {"id": 7, "channel": "mail"}},
    {"type": "start-step", "name": "build"},
    {"type": "text-delta", "id": "1", "content": "Hi"},
    {"type": "message-start", "delta": {"message": "Hi"}},
    {"task": {"id": "1", "status": {"state": "working"}}},
    {"message": {"messageId": "1", "parts": [{"text": "Hi"}]}},
    a2a(status={"state": "healthy"}),
])  # fmt: skip
def test_an_ordinary_service_has_no_dialect(data):
    end = end_of([data])
    assert (end["dialect"], end["outcome"]) == (None, "complete")


@pytest.mark.parametrize(("events", "outcome"), [
    ([STEP, FINISH, {"type": "start"}, STEP], "truncated"),
    ([STEP, FINISH, {"type": "start"}, STEP, FINISH], "complete"),
    ([STEP, {"type": "abort"}, FINISH], "truncated"),
    ([{"type": "start"}, {"type": "abort", "reason": "Aborted"}, "[DONE]"], "truncated"),
    ([a2a(**HELLO), artifact("Half")], "truncated"),
    ([a2a(**HELLO, role="user")], "truncated"),
    ([a2a(taskId="t", final=True, status={"state": "working"})], "unfinished"),
    ([chat(content="Hi"), {"choices": [{"error": {"message": "Down"}}]}, "[DONE]"], "error"),
])  # fmt: skip
def test_a_stream_is_complete_only_if_its_work_is(events, outcome):
    assert end_of(events)["outcome"] == outcome


@pytest.mark.parametrize(("body", "dialect", "said"), [
    ({"object": "chat.completion", "choices": None}, "openai-chat", "holds no answer"),
    ({"usageMetadata": {"promptTokenCount": 3}}, "gemini", "holds no answer"),
    ({"choices": [{"message": {}, "error": {"message": "Down"}}]}, "openai-chat", "Down"),
    ({"success": False, "msg": "No credit"}, None, "No credit"),
    ({"error": "Slow down", "status": 429, "model": "m"}, None, "Slow down"),
])  # fmt: skip
def test_a_failure_with_the_status_200_is_an_error(body, dialect, said):
    summary = StreamSummary(0.0)
    summary.add_body(body, 1.0)
    end = summary.payload("eof", None, 2.0)
    assert (end["outcome"], end["dialect"]) == ("error", dialect)
    assert said in end["error"]


@pytest.mark.parametrize(("path", "body", "is_one"), [
    ("/api/models/3/responses", {"input": "Good car"}, False),
    ("/deployments/7/embed", {"images": []}, False),
    ("/crm/interactions", {"agent": "bob", "input": "Called about a bill"}, False),
    ("/v1beta/interactions", {"agent": "deep-research", "input": "Hi"}, True),
    ("/openai/deployments/small/embeddings", {"input": "Hi"}, True),
])  # fmt: skip
def test_a_word_in_a_path_does_not_make_a_model_call(path, body, is_one):
    assert is_model_call(path, body) is is_one


@pytest.mark.parametrize("reasoning", [100, 9000])
def test_perplexitys_reasoning_is_beside_an_output_that_adds_up_without_it(reasoning):
    usage = {"prompt_tokens": 10, "completion_tokens": 500, "total_tokens": 510}
    usage["reasoning_tokens"] = reasoning
    searched = chat("stop") | {"usage": usage | {"num_search_queries": 5}}
    assert end_of([searched])["usage"]["output_tokens"] == 500 + reasoning
    assert end_of([chat("stop") | {"usage": usage}])["usage"]["output_tokens"] == 500


@pytest.mark.parametrize(("reason", "outcome"), [("COMPLETE", "complete"), ("ERROR", "error")])
def test_coheres_lines_of_json_give_their_outcome_usage_and_text(log_path, server, reason, outcome):
    meta = {"billed_units": {"input_tokens": 10, "output_tokens": 5}}
    events = [
        {"event_type": "text-generation", "is_finished": False, "text": "Good day"},
        {"event_type": "stream-end", "finish_reason": reason, "response": {"meta": meta}},
    ]
    lines = "".join(f"{json.dumps(each)}\n" for each in events)
    server.reply(lines.encode(), content_type="application/stream+json")
    asked = {"model": "command-a", "message": "Hi", "stream": True}
    with sselog.Recorder(log_path) as rec, rec.tap():
        httpx2.post(f"{server.url}/v1/chat", json=asked, verify=False)
    [turn] = sselog.turns(log_path)
    assert (turn.outcome, turn.input_tokens, turn.output_tokens) == (outcome, 10, 5)
    assert shown(log_path)["text"] == "Good day"
    assert printed("tail", log_path, "--all").count("Good day") == 1
