"""Prices that the table of genai-prices does not give by itself."""

import httpx2
import pytest

import sselog
from read.test_cost import SONNET, listed, priced
from support.servers import HELLO, chat_answer

TOKENS = {"input_tokens": 1000, "output_tokens": 100}
OPENAI = "https://{}api.openai.com/v1/responses"
VERTEX = "https://{}aiplatform.googleapis.com/v1/projects/p/locations/{}/publishers/x/models/m:a"
GLOBAL, REGIONAL = VERTEX.format("", "global"), VERTEX.format("us-east5-", "us-east5")
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}.anthropic.{}/invoke"


@pytest.mark.parametrize(
    ("model", "usual", "regional", "factor"),
    [
        ("gpt-5.4", OPENAI.format(""), OPENAI.format("eu."), 1.1),
        ("gpt-6-sol", OPENAI.format(""), OPENAI.format("us."), 1.1),
        ("gpt-5.2", OPENAI.format(""), OPENAI.format("eu."), 1),
        ("gpt-4o", OPENAI.format(""), OPENAI.format("eu."), 1),
        ("grok-4.6", "https://api.x.ai/v1/responses", "https://us.api.x.ai/v1/responses", 1.1),
        ("claude-haiku-4-5@20251001", GLOBAL, REGIONAL, 1.1),
        ("claude-sonnet-4@20250514", GLOBAL, REGIONAL, 1),
        ("gemini-3.5-flash", GLOBAL, REGIONAL, 1.1),
        ("gemini-3-flash-preview", GLOBAL, REGIONAL, 1),
        ("gemini-2.5-flash", GLOBAL, REGIONAL, 1),
        (SONNET, BEDROCK.format("global", SONNET), BEDROCK.format("eu", SONNET), 1.1),
    ],
)
def test_a_region_costs_more_only_for_the_models_that_its_provider_names(
    model, usual, regional, factor
):
    cost, _ = priced(model=model, url=usual)
    assert priced(model=model, url=regional) == (pytest.approx(cost * factor), "list")


@pytest.mark.parametrize(("geo", "factor"), [("us", 1.1), ("global", 1), ("not_available", 1)])
def test_anthropics_premium_is_on_tokens_and_not_on_searches(geo, factor):
    raw = {"inference_geo": geo, "server_tool_use": {"web_search_requests": 1}}
    cost, _ = priced(model=SONNET, raw_usage=raw)
    assert cost == pytest.approx(listed(SONNET, **TOKENS) * factor + 0.01)


def test_a_write_to_the_12_hour_cache_costs_twice_the_input():
    details = {"cache_write_tokens_details": {"ttl_12h_tokens": 400, "ttl_30m_tokens": 600}}
    raw = {"input_tokens_details": details}
    cost, _ = priced(model="gpt-6.2-sol", tokens=(1000, 0, 0, 1000), raw_usage=raw)
    assert cost == pytest.approx((400 * 2 + 600 * 1.25) * 2 / 1e6)


@pytest.mark.parametrize(
    "sign",
    [
        {"url": GLOBAL},
        {"raw_usage": {"trafficType": "ON_DEMAND"}},
        {"model": "vertex_ai/gemini-2.5-pro"},
    ],
)
def test_vertex_keeps_the_price_of_a_model_that_the_gemini_api_reroutes(sign):
    call = {"model": "gemini-2.5-pro"}
    assert priced(**call | sign)[0] == pytest.approx(0.00225)
    assert priced(**call)[0] == pytest.approx(listed("gemini-2.5-pro", **TOKENS)) != 0.00225


@pytest.mark.parametrize("key", ["promptTokenDetails", "promptTokensDetails"])
def test_audio_in_an_embedding_has_its_own_rate(key):
    raw = {key: [{"modality": "AUDIO", "tokenCount": 1000}]}
    cost, _ = priced(model="gemini-embedding-2", tokens=(1000, 0), raw_usage=raw)
    assert cost == pytest.approx(0.0065)


@pytest.mark.parametrize(
    ("name", "known_as"),
    [
        ("ft:gpt-4o-mini-2024-07-18:org::Ab12", "ft:gpt-4o-mini-2024-07-18"),
        ("openai/ft:gpt-4o-2024-08-06:org::Ab12", "ft:gpt-4o-2024-08-06"),
        ("gpt-4o-2024-08-06.ft-0e208cf33a6a", "ft:gpt-4o-2024-08-06"),
        ("gpt-35-turbo-0125", "gpt-3.5-turbo"),
        ("gpt-4.1-mini-2026-02-02", "gpt-4.1-mini"),
        ("anthropic/claude-4.5-sonnet-20250929", "claude-sonnet-4-5"),
        (f"global.anthropic.{SONNET}", SONNET),
    ],
)
def test_a_name_has_its_price_however_a_gateway_spells_it(name, known_as):
    usage = listed(known_as, provider="openai" if "ft:" in known_as else None, **TOKENS)
    assert priced(model=name) == (pytest.approx(usage), "list")


def test_a_bill_of_no_ticks_is_no_bill():
    assert priced(raw_usage={"cost_in_usd_ticks": 0}) == priced()


@pytest.mark.parametrize(
    ("headers", "is_free"),
    [
        ({"cf_aig_cache_status": "HIT"}, True),
        ({"cf_aig_cache_status": "MISS"}, False),
        ({"helicone_cache": "HIT"}, True),
        ({"x_portkey_cache_status": "SEMANTIC HIT"}, True),
        ({"x_portkey_cache_status": "DISABLED"}, False),
        ({"x_litellm_cache_key": "6b86d8cb"}, True),
    ],
)
@pytest.mark.parametrize("content", ["full", "none"])
def test_an_answer_from_a_gateways_cache_is_free(log_path, server, headers, is_free, content):
    server.reply(*chat_answer("Hi"), **headers)
    prices = {"m-1": {"input": 1, "output": 1}}
    with sselog.install(log_path, prices=prices, content=content) as rec, rec.tap():
        httpx2.post(f"{server.url}/v1/chat/completions", json={"messages": HELLO, "stream": True})
    [turn] = sselog.turns(log_path)
    assert (turn.cost, turn.cost_source) == ((0, "billed") if is_free else (4e-6, "custom"))
