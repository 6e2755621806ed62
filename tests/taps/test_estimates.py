"""Tokens that the provider never reported are estimated, and marked as such."""

import json
import re
from statistics import median

import anthropic
import httpx2
import openai
import pytest
import structlog

import sselog
from support import shared
from support.cli import command_line
from support.logs import ends
from support.otlp import otlp_receiver
from support.servers import DONE, anthropic_answer, chat_answer, chat_chunk, sse

WORDS = re.findall(r" \w+", " the cat sat on the mat and then went home")
ASKED = [{"role": "user", "content": "".join(WORDS * 100)}]  # a token for each word
PRICES = {"?-1": {"input": 1, "output": 1}}


def chat(server, *steps):
    server.reply(*steps)
    with openai.OpenAI(base_url=server.url, api_key="k") as client:
        list(client.chat.completions.create(model="m", messages=ASKED, stream=True))


def without_usage():
    return [*map(chat_chunk, WORDS * 20), chat_chunk(finish="stop"), DONE]


@pytest.mark.parametrize("content", ["full", "none"])
def test_a_chat_stream_without_usage_has_tokens_and_a_cost(log_path, server, content):
    capture = structlog.testing.LogCapture()
    structlog.configure(processors=[capture])
    with sselog.install(log_path, prices=PRICES, content=content, log_calls=True) as rec, rec.tap():
        chat(server, *without_usage())
    [turn] = sselog.turns(log_path)
    assert (turn.input_tokens, turn.output_tokens) == pytest.approx((1000, 200), rel=0.05)
    assert (turn.cost, turn.cost_source) == (pytest.approx(0.0012, rel=0.05), "estimated")
    assert turn.streams[0].usage is None
    [line] = capture.entries
    assert (line["cost"], line["cost_source"]) == (turn.cost, "estimated")


def test_an_estimate_is_marked_even_where_the_model_has_no_price(rec, log_path, server):
    rec.tap()
    chat(server, *without_usage())
    rec.flush()
    [turn] = sselog.turns(log_path)
    assert (turn.cost, turn.cost_source) == (None, "estimated")
    table = command_line("turns", "--log", log_path)
    assert "~200" in table.stdout.split()
    assert "the tokens of 1 call are estimated" in table.stderr
    assert "estimated" in command_line("show", "--log", log_path).stdout


def test_a_stream_that_broke_off_keeps_the_input_that_it_reported(rec, log_path, server):
    server.reply(*anthropic_answer(*WORDS * 20)[:-3])
    client = anthropic.Anthropic(base_url=server.url, api_key="k")
    rec.tap()
    list(client.messages.create(model="a", max_tokens=500, messages=ASKED, stream=True))
    rec.flush()
    [turn] = sselog.turns(log_path)
    assert (turn.outcome, turn.input_tokens, turn.output_tokens) == ("truncated", 9, 200)
    assert turn.cost_source == "estimated"


def test_gemini_on_vertex_reports_nothing_before_its_last_event(rec, log_path, server):
    answer = {"content": {"role": "model", "parts": [{"text": "".join(WORDS * 20)}]}}
    server.reply(sse({"candidates": [answer], "usageMetadata": {"trafficType": "ON_DEMAND"}}))
    asked = {"contents": [{"role": "user", "parts": [{"text": ASKED[0]["content"]}]}]}
    rec.tap()
    httpx2.post(f"{server.url}/v1/models/gemini-2.5-pro:streamGenerateContent?alt=sse", json=asked)
    rec.flush()
    [turn] = sselog.turns(log_path)
    assert (turn.input_tokens, turn.output_tokens) == pytest.approx((1000, 200), rel=0.05)
    assert (turn.outcome, turn.cost_source) == ("truncated", "estimated")


def test_a_span_marks_an_estimate_that_has_no_price(rec, log_path, server, monkeypatch):
    rec.tap()
    chat(server, *without_usage())
    rec.flush()
    with otlp_receiver() as receiver:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{receiver.url}/v1/traces")
        command_line("otel", "--log", log_path, "--settle", "0")
    [call] = [span.about for span in receiver.spans if "gen_ai.usage.input_tokens" in span.about]
    assert (call.get("sselog.cost_usd"), call["sselog.cost_source"]) == (None, "estimated")


def test_nothing_is_estimated_for_a_full_report_or_a_refusal(rec, server):
    rec.tap()
    server.refuse(429)
    chat(server, *chat_answer("A long answer in a single delta"))
    assert ["estimated_usage" in end for end in ends(rec)] == [False, False]


def test_the_programs_own_count_replaces_the_estimate(rec, log_path, server):
    rec.tap()
    with rec.session("s"):
        chat(server, *without_usage())
        usage = {"input_tokens": 990, "output_tokens": 210}
        structlog.get_logger().info("turn.token_count", info={"total_token_usage": usage})
    rec.flush()
    [turn] = sselog.turns(log_path)
    assert (turn.input_tokens, turn.output_tokens) == (990, 210)
    assert turn.cost_source != "estimated"


def test_the_error_on_real_chat_streams_with_their_usage_taken_out(rec, server):
    rec.tap()
    errors = []
    for asked in sorted(shared("streams/openai-chat").glob("*.request.json")):
        answer = asked.with_name(asked.name.replace("request.json", "sse")).read_bytes()
        for sent in (answer, answer.replace(b'"usage"', b'"other"')):
            server.reply(sent)
            httpx2.post(f"{server.url}/chat/completions", json=json.loads(asked.read_bytes()))
        real, bare = ends(rec)[-2:]
        if real["usage"]:
            for key in ("input_tokens", "output_tokens"):
                errors.append(abs(bare["estimated_usage"][key] / real["usage"][key] - 1))
    assert len(errors) >= 20
    assert median(errors) < 0.5
