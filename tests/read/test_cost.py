"""What a call costs, where that figure comes from, and what a total leaves out."""

import json
import random
import re
import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import genai_prices
import pyarrow.parquet as pq
import pytest
from genai_prices.data_snapshot import get_snapshot

import sselog
from read.agent import finished, recording
from read.logs import Script, printed_json, transcripts
from sselog.protocol.prices import prices_to_store
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.turns.totals import totals
from sselog.web.contents import gather
from support import ROOT, run_python, shared
from support.cli import invoke

NOW = datetime(2026, 12, 1, 9, tzinfo=UTC)
SONNET, HAIKU = "claude-sonnet-4-6", "claude-haiku-4-5"
GATEWAY = "http://127.0.0.1:4000/v1/chat/completions"
MILLION = 10**6


def call(session, model="gpt-4o", tokens=(1000, 100), url=GATEWAY, **end):
    """`tokens` are input, output, cache reads and cache writes."""
    session.script.streams += 1
    stream = f"s{session.script.streams}x"
    session.log("sselog.stream_start", stream, direction="received", model=model, url=url)
    keys = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    usage = tokens and dict(zip(keys, tokens, strict=False))
    session.end(stream, **{"model": model, "usage": usage, "status": 200} | end)


def log_of(*turns):
    script = Script(NOW)
    session = script.session("a")
    for calls in turns:
        session.prompt("Hi")
        for each in calls:
            call(session, **each)
    return script.save(Path("log.jsonl"))


def turn_of(*calls):
    (turn,) = sselog.turns(log_of(calls))
    return turn


def priced(**one):
    (stream,) = turn_of(one).streams
    return stream.cost, stream.cost_source or stream.unpriced_reason


def listed(model, context=None, provider=None, **counts):
    usage = genai_prices.Usage(**counts)
    price = genai_prices.calc_price(
        usage, model, provider_id=provider, genai_request_timestamp=NOW, price_context=context
    )
    return float(price.total_price)


def random_usage(rng):
    """The library's counts, and the same as a provider would report them."""
    kinds, size = ("text", "audio", "image", "video"), rng.choice([50, 5000, 60_000, 200_000])

    def some():
        return rng.choice([0, rng.randrange(size)])

    read, fresh, made = ({kind: some() for kind in kinds} for _ in range(3))
    short, long, thoughts, searches = some(), some(), some(), rng.randrange(3)
    given = {kind: read[kind] + fresh[kind] for kind in kinds}
    counts = {
        "input_tokens": sum(given.values()) + short + long,
        "output_tokens": sum(made.values()) + thoughts,
        "cache_read_tokens": sum(read.values()),
        "cache_write_tokens": short + long,
        "output_reasoning_tokens": thoughts,
    }
    usage = {
        key.removeprefix("output_") if "reason" in key else key: n for key, n in counts.items()
    }
    counts |= {"cache_write_1h_tokens": long, "web_searches": searches}
    raw = {
        "cache_creation": {"ephemeral_1h_input_tokens": long},
        "server_tool_use": {"web_search_requests": searches},
    }
    for key, unit, found in [
        ("promptTokensDetails", "input_{}_tokens", given),
        ("cacheTokensDetails", "cache_{}_read_tokens", read),
        ("candidatesTokensDetails", "output_{}_tokens", made),
    ]:
        raw[key] = [{"modality": kind.upper(), "tokenCount": n} for kind, n in found.items()]
        counts |= {unit.format(kind): n for kind, n in found.items()}
    return counts, usage, raw


def test_list_prices_equal_those_of_calc_price_for_any_model_usage_time_and_tier():
    rng, script, expected = random.Random(4), Script(), []
    hosts = {"google": "https://googleapis.com", "anthropic": "https://api.anthropic.com"}
    for provider in get_snapshot().providers:
        url = hosts.get(provider.id) or re.sub(r"\\(.)", r"\1", provider.api_pattern)
        is_main = provider.id in ("openai", "anthropic", "google", "deepseek")
        for model in provider.models if is_main else rng.choices(provider.models, k=2):
            for _ in range(2 if is_main else 1):
                counts, usage, raw = random_usage(rng)
                time = NOW - timedelta(hours=rng.choice([24, 12_000]) * rng.random())
                script.now = time = time.replace(microsecond=0)
                tier = rng.choice(["default", "flex", "priority", "batch", None])
                speed = rng.choice(["fast", "standard"])
                context = {"service_tier": tier, "processing": tier, "speed": speed}
                try:
                    theirs = genai_prices.calc_price(
                        genai_prices.Usage(**counts), model.id, provider_api_url=url,
                        genai_request_timestamp=time, price_context=context,
                    )  # fmt: skip
                except LookupError:  # a pattern need not match itself
                    continue
                session = script.session(f"c{len(expected)}")
                raw["speed"] = speed
                call(session, model.id, url=url, usage=usage, raw_usage=raw, service_tier=tier)
                expected.append(float(theirs.total_price))
    ours = {turn.sid: turn.cost for turn in sselog.turns(script.save(Path("log.jsonl")))}
    assert len(expected) > 300
    assert ours == pytest.approx({f"c{n}": cost for n, cost in enumerate(expected)}, abs=1e-9)


@pytest.mark.parametrize("given", [199_999, 200_000, 200_001])
def test_the_edge_of_a_long_input(given):
    cost = listed("gemini-2.5-pro", input_tokens=given, output_tokens=7)
    assert priced(model="gemini-2.5-pro", tokens=(given, 7)) == (cost, "list")


@pytest.mark.parametrize(
    ("model", "raw", "units"),
    [
        (
            "gpt-audio",
            {"prompt_tokens_details": {"audio_tokens": 600}},
            {"input_audio_tokens": 600},
        ),
        (
            "gpt-audio",
            {"completion_tokens_details": {"audio_tokens": 60}},
            {"output_audio_tokens": 60},
        ),
        (
            "gemini-2.5-flash-image",
            {"completion_tokens_details": {"image_tokens": 60}},
            {"output_image_tokens": 60},
        ),
        (
            "gemini-3-flash-preview",
            {"input_tokens_by_modality": [{"modality": "audio", "tokens": 600}]},
            {"input_audio_tokens": 600},
        ),
        ("gpt-5", {"service_tier": "flex"}, {"context": {"service_tier": "flex"}}),
        (SONNET, {"service_tier": "batch"}, {"context": {"processing": "batch"}}),
    ],
)
def test_what_the_raw_usage_adds(model, raw, units):
    plain = {"input_tokens": 1000, "output_tokens": 100}
    cost = listed(model, **plain, **units)
    assert cost != listed(model, **plain)
    assert priced(model=model, raw_usage=raw) == (cost, "list")


def test_a_recording_with_a_compaction(rec, log_path):
    body = shared("streams/anthropic/compaction.sse").read_bytes()
    list(rec.stream([body]))
    rec.flush()
    assert sselog.turns(log_path)[0].cost == pytest.approx(
        (281 * 3 + 55_096 * 0.3 + 91 * 15) / MILLION
    )


def test_no_output_is_free_only_where_the_answer_ended():
    assert priced(tokens=(1000,), outcome="refused") == (0.0025, "list")
    assert priced(tokens=(1000,), outcome="truncated") == (None, "no usage")
    end = {"dialect": "embeddings", "raw_usage": {"prompt_tokens": MILLION}}
    assert priced(model="text-embedding-3-small", tokens=(MILLION,), **end) == (0.02, "list")


def iteration(kind, given, made=0, **more):
    return {"type": kind, "input_tokens": given, "output_tokens": made, **more}


@pytest.mark.parametrize(
    ("iterations", "cost"),
    [
        ([iteration("compaction", 100_000), iteration("message", 1000)], 0.303),
        ([iteration("compaction", 100_000)], 0.303),
        ([iteration("message", 1000), iteration("advisor_message", 9000, model=HAIKU)], 0.012),
        ([iteration("message", 900, model=HAIKU), iteration("fallback_message", 1000)], 0.003),
        ([iteration("message", 900, 20, model=HAIKU), iteration("fallback_message", 1000)], 0.004),
    ],
)
def test_each_iteration_has_its_own_model_and_searches_count_once(iterations, cost):
    raw = {"input_tokens": 1000, "output_tokens": 0, "iterations": iterations}
    raw["server_tool_use"] = {"web_search_requests": 2}
    assert priced(model=SONNET, tokens=(1000, 0), raw_usage=raw)[0] == pytest.approx(cost + 0.02)


def test_a_users_rate_for_a_request_applies_once_whatever_its_iterations():
    raw = {"iterations": [iteration("compaction", 100_000), iteration("message", 1000)]}
    prices = {SONNET: {"input": 1, "output": 0, "request": 2}}
    assert priced(model=SONNET, raw_usage=raw, prices=prices) == (2.101, "custom")


def test_an_iteration_of_an_unknown_model_is_not_free():
    raw = {"iterations": [iteration("message", 5), iteration("advisor_message", 5, model="new")]}
    assert priced(model=SONNET, raw_usage=raw) == (None, "unknown model")


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({"cost": 0.02, "cost_details": {"upstream_inference_cost": 0.02}}, (0.02, "billed")),
        ({"cost": 0}, (0, "billed")),
        (
            {"cost": 0.001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.02}},
            (0.021, "billed"),
        ),
        ({"cost": 0, "is_byok": True}, (0.0035, "list")),
        ({"cost": {"request_cost": 0.005, "total_cost": 0.006}}, (0.006, "billed")),
        ({"cost_in_usd_ticks": 78_280_000}, (0.007828, "billed")),
        *(({"cost": odd}, (0.0035, "list")) for odd in (-1, True, "1", [], {}, 1e308)),
        ({"iterations": [1], "promptTokensDetails": [{"modality": 5}]}, (0.0035, "list")),
        ({"speed": [], "service_tier": {"a": 1}, "server_tool_use": 3}, (0.0035, "list")),
    ],
)
def test_billed_amounts_and_odd_values(raw, expected):
    assert priced(raw_usage=raw) == expected


@pytest.mark.parametrize(
    ("name", "known_as"),
    [
        ("openai/gpt-4o", "gpt-4o"),
        ("my-gateway/openai/gpt-4o-2024-08-06", "gpt-4o"),
        ("anthropic/claude-sonnet-4.6", SONNET),
        ("claude-haiku-4-5-20251001", HAIKU),
        ("models/gemini-2.5-flash", "gemini-2.5-flash"),
        ("deepseek/deepseek-chat", "deepseek-chat"),
        ("mistral-large-latest", "mistral-large"),
    ],
)
def test_a_gateways_names_have_prices(name, known_as):
    assert priced(model=name)[0] == listed(known_as, input_tokens=1000, output_tokens=100)


def test_a_model_that_may_be_local_has_a_price_only_at_a_provider():
    names = """
        deepseek-r1:8b deepseek-r1 deepseek-r1-distill-qwen-7b deepseek-ai/DeepSeek-R1 gpt-oss:20b
        openai/gpt-oss-20b mistral:latest mixtral-8x7b mistralai/Mistral-7B-Instruct-v0.3
        google/gemma-3-12b command-r:35b kimi-k2.5-Q4_K_M.gguf qwen3-14b-claude-sonnet-4-5-distill
        ollama/gpt-4o magistral-small-2506-mlx moonshotai/Kimi-K2.5-NVFP4 aya-expanse-8b
    """.split()  # noqa: SIM905
    turn = turn_of(*({"model": name} for name in names))
    assert [each.model for each in turn.streams if each.cost is not None] == []
    assert priced(url="http://127.0.0.1:11434/v1/chat/completions") == (None, "unknown model")
    hosted = priced(model="openai/gpt-oss-20b", url="https://api.groq.com/openai/v1")
    assert hosted == priced(model="groq/openai/gpt-oss-20b") != (None, "unknown model")


MINE = {"gpt-4o": {"input": 1, "output": 10}, "llama*": {"input": 0, "output": 0}}


def test_billed_wins_over_the_readers_prices_over_the_writers_over_the_list(monkeypatch):
    stored = prices_to_store({"model": "gpt-4o"}, MINE)
    assert stored == {"prices": {"gpt-4o": MINE["gpt-4o"]}}
    assert priced(**stored) == (0.002, "custom")
    assert priced(prices={"gpt-4o": {"input": "much"}}) == (0.0035, "list")
    Path("sselog.toml").write_text("overflow = 7\n[prices.gpt-4o]\ninput = 2\noutput = 10")
    assert priced(**stored) == (0.003, "custom")
    monkeypatch.setenv("SSELOG_PRICES", '{"gpt-4o": {"input": 3, "output": 10}}')
    assert priced(**stored) == (0.004, "custom")
    assert priced(raw_usage={"cost": 1}, **stored) == (1, "billed")


def test_own_prices_by_name_and_pattern_and_what_a_mixed_turn_says(monkeypatch):
    monkeypatch.setenv("SSELOG_PRICES", json.dumps(MINE))
    assert priced(model="azure/GPT-4o-2024-08-06") == (0.002, "custom")
    assert priced(model="llama3.2:3b") == (0, "custom")
    assert priced(model="gpt-4o-mini")[1] == "list"
    billed = {"raw_usage": {"cost": 1}}
    assert turn_of(billed, {}).cost_source == "custom"
    assert turn_of(billed, {}, {"model": HAIKU}).cost_source == "list"


def test_every_own_rate_counts(monkeypatch):
    rates = {"input": 1, "output": 2, "cache_read": 3, "cache_write": 4, "cache_write_1h": 5}
    rates |= {"input_audio": 6, "output_audio": 7, "input_image": 8, "output_image": 9}
    rates |= {"web_search": 100, "request": 1000}
    monkeypatch.setenv("SSELOG_PRICES", json.dumps({"m": rates}))
    media = {"audio_tokens": MILLION, "image_tokens": MILLION}
    raw = {"prompt_tokens_details": media, "completion_tokens_details": media}
    raw |= {"cache_creation": {"ephemeral_1h_input_tokens": MILLION}, "num_search_queries": 1}
    tokens = [millions * MILLION for millions in (6, 3, 1, 2)]
    assert priced(model="m", tokens=tokens, raw_usage=raw) == (sum(rates.values()), "custom")


def test_an_agents_own_counts_take_the_readers_prices(monkeypatch):
    monkeypatch.setenv("SSELOG_PRICES", json.dumps(MINE))
    session = Script().session("a")
    session.prompt("Hi")
    call(session, tokens=None)
    session.log("turn.token_count", model="gpt-4o", input_tokens=1000, output_tokens=100)
    (turn,) = sselog.turns(session.script.save(Path("log.jsonl")))
    assert (turn.cost, turn.unpriced_calls) == (0.002, 0)


@pytest.mark.parametrize(
    ("prices", "complaint"),
    [
        ("{", "not JSON"),
        ([1], "expected rates by model"),
        ({"m": 3}, "m needs a table"),
        ({"m": {"input": 1}}, "m needs output"),
        ({"m": {"inptu": 1}}, "m has the rate 'inptu'; expected input"),
        ({"gpt-4": {"1": {"input": 1}}}, 'as in [prices."gpt-4.1"]'),
        *(({"m": {"input": x}}, "input of m is not") for x in (-1, "1", True, float("nan"), None)),
    ],
)
def test_bad_prices_are_refused(prices, complaint):
    with pytest.raises(ValueError, match=f"bad setting prices: .*{re.escape(complaint)}"):
        sselog.Settings.load(prices=prices)


def test_the_manuals_prices_load_and_so_do_decimals():
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs/cost.md").read_text(), re.DOTALL)
    Path("sselog.toml").write_text(example[1])
    assert list(sselog.Settings.load().prices) == ["gpt-4.1", "llama*"]
    given = {"m": {"input": Decimal("0.5"), "output": 1}}
    assert sselog.Settings.load(prices=given).prices == {"m": {"input": 0.5, "output": 1}}


STOPPED = {"tokens": None, "outcome": "abandoned"}
FAILED = {"tokens": None, "outcome": "error", "dialect": None}
MIXED = [
    [
        FAILED | {"status": 429},
        FAILED | {"status": None, "error": "ConnectError: refused"},
        {"tokens": (1000, 100, 800), "streamed": False},
    ],
    [{}, STOPPED],
    [{}, {"model": "home-made"}, FAILED | {"status": None, "error": "ReadTimeout"}],
]
KEYS = ("cost", "cost_source", "unpriced_calls", "unpriced_reason", "cache_share")
ROWS = [
    (0.0025, "list", 0, None, 0.8),
    (0.0035, "list", 1, "no usage", None),
    (None, None, 2, "no usage, unknown model", None),
]
NOTE = "leaves out 2 calls with no usage reported, and 1 call to a model with no known price"


def pick(rows, keys=KEYS):
    return [tuple(row[key] for key in keys) for row in rows]


def test_every_reader_says_what_it_leaves_out():
    log = log_of(*MIXED)
    assert pick(each.as_dict() for each in transcripts(log)) == ROWS
    assert pick(sselog.to_arrow(log, "turns").to_pylist()) == ROWS
    streams = sselog.to_arrow(log, "streams").to_pydict()
    assert streams["streamed"] == [True, True, False, *[True] * 5]
    reasons = ["no usage", None, "unknown model", "no usage"]
    assert streams["unpriced_reason"] == [None] * 4 + reasons
    assert pick(each.figures() for each in totals(sselog.turns(log), ["day"])) == [
        (0.0095, "list", 3, "no usage, unknown model", 0.2)
    ]
    table = invoke(f"turns --log {log}")
    assert NOTE in table.stderr
    assert re.search(r"in +cached +out.*\n.* 1,000 +80% +100 ", table.stdout)
    assert NOTE in invoke(f"turns --by model --log {log}").stderr
    with Logs(log) as logs:
        assert NOTE in gather(logs, Filters()).left_out[0]
    assert "1 call reported no usage" in invoke(f"show --log {log}").stdout


def test_billed_amounts_and_plain_rates_need_no_genai_prices(monkeypatch):
    monkeypatch.setenv("SSELOG_PRICES", json.dumps(MINE))
    log_of([{}], [{"model": HAIKU, "raw_usage": {"cost": 1}}], [{"model": HAIKU}])
    done = run_python("""
        import sys, sselog
        sys.modules["genai_prices"] = None
        print([turn.cost or turn.unpriced_reason for turn in sselog.turns("log.jsonl")])
    """)
    assert done.stdout == "[0.002, 1.0, 'no genai-prices']\n"


@pytest.mark.parametrize("name", ["devbox", "another"])
def test_a_released_export_gains_the_new_columns(name):
    stored = ROOT / "tests/promises/logs/240e359"
    shutil.copytree(stored / "export", "export")
    before = {path: pq.ParquetFile(path).read() for path in Path("export").rglob("*.parquet")}
    # The last session goes on, so its exported rows are compared and replaced.
    lines = (stored / "plain/sse_lines.jsonl").read_text().splitlines()
    last = json.loads(next(line for line in lines[::-1] if '"sid":"by-hand"' in line))
    more = last | {"event": "turn.note", "data_count": last["data_count"] + 1}
    Path("log.jsonl").write_text("\n".join([*lines, json.dumps(more), ""]))
    naming = ["--name", name] if name == "devbox" else []
    assert printed_json("export", "export", "--log", "log.jsonl", *naming)[0]["written"] == 1

    def rows(table, columns):
        files = f"read_parquet('export/{table}/*/*.parquet', union_by_name = {not naming})"
        return duckdb.sql(f"select {columns} from {files}").fetchall()

    assert rows("turns", "count(*), count(unpriced_calls)") == [(8, 2)]
    (path,) = (path for path in before if "streams" in path.parts)
    now = pq.ParquetFile(path).read()
    assert now.num_rows == 9
    if naming:
        assert rows("streams", "bool_and(streamed), count(streamed)") == [(True, 9)]
        assert now.select(before[path].column_names).equals(before[path])


@pytest.mark.parametrize("content", ["full", "none"])
def test_the_recorders_prices_and_billed_amounts_reach_any_reader(log_path, content):
    with recording(log_path, prices=MINE, content=content) as agent:
        session = agent.session("a")
        session.prompt("Hi")
        session.answer("Hello")
        billed = finished("Hello")
        billed["usage"] |= {"cost_in_usd_ticks": 10**9, "speed": "fast"}
        session.answer(billed, tokens=None)
    (turn,) = sselog.turns(log_path)
    costs = [(each.cost, each.cost_source) for each in turn.streams]
    assert costs == [(0.002, "custom"), (0.1, "billed")]
    assert (
        list(sselog.read(log_path, event="sselog.stream_end"))[1].payload["raw_usage"]
        == (billed["usage"])
    )
