import json
import random
import re
from contextlib import suppress
from datetime import timedelta
from itertools import islice, product

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

import sselog
from read.agent import finished, record_conversation, recording, with_pid
from read.crowd import SAMPLE
from read.logs import START, as_codex, chunk, conversation, findings, transcripts, write
from sselog import format as fmt
from sselog.read.api import Stream
from sselog.read.turns.totals import totals
from support import data, expected_of, records, shared
from support.servers import sse


def pick(turns, *names):
    return [tuple(getattr(turn, name) for name in names) for turn in turns]


def test_the_stored_conversation_reads_like_one_that_is_recorded_now(log_path, tmp_path):
    fresh = transcripts(record_conversation(tmp_path / "fresh.jsonl"))
    for stream in (stream for each in fresh for stream in each.turn.streams):
        assert stream.placed_by == "logged"
        stream.placed_by = None  # which the stored one is too old to have
    stored = transcripts(conversation().save(log_path))
    assert (fresh[:2], fresh[2].steps) == (stored[:2], stored[2].steps)
    # The last answer broke off, and its writer made no estimates yet.
    assert (fresh[2].turn.cost_source, stored[2].turn.cost_source) == ("estimated", None)


def test_a_row_sums_up_its_streams_and_counts_retries(log_path):
    turns = sselog.turns(conversation().save(log_path))
    assert pick(turns, "prompt", "outcome", "retries", "input_tokens", "first_token_ms") == [
        ("Why does the build fail?", "complete", 0, 2200, 100),
        ("Fix it", "complete", 1, 1300, 850),
        ("Write a haiku", "truncated", 0, None, 100),
    ]
    assert pick(turns, "cost", "duration_ms") == [(0.0069, 900), (0.00328, 500), (None, 300)]


def test_the_codex_envelope_gives_the_same_transcripts(agent, tmp_path):
    agent.session("chat-42").prompt("The same session, turn and pid")
    found = conversation().records + with_pid(agent.timed(START + timedelta(minutes=1)), 4242)
    own = transcripts(write(tmp_path / "own", found))
    codex = transcripts(write(tmp_path / "codex", map(as_codex, found)))
    assert len(own) == 4
    lacking = {"run": None, "turn_ref": None}
    assert [each.as_dict() for each in codex] == [each.as_dict() | lacking for each in own]


def test_a_codex_style_log_gives_its_known_answers():
    found = transcripts(shared("logs/codex-style.jsonl"))
    assert pick([t.turn for t in found], "outcome", "input_tokens", "output_tokens", "pid") == [
        ("complete", 1200, 80, 4101),
        ("aborted", 1500, 20, 4101),
        ("unfinished", None, None, 4202),
        ("complete", None, None, 4303),
    ]
    texts = ["One test fails: test_café.", "Looking", "The build", "Hello."]
    assert [each.joined("text") for each in found] == texts
    assert pick(found[0].tool_calls, "name", "arguments", "result") == [
        ("shell", {"command": ["pytest", "-q"]}, "1 failed\n")
    ]


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
def test_recorded_provider_streams_give_their_expected_answers(envelope, log_path):
    files = sorted(shared("streams").glob("*/*.sse"))
    files = [file for file in files if file.parent.name != "other"]
    with sselog.Recorder(log_path, envelope=envelope, rotate_bytes="300K") as recorder:
        session = recorder.session("all")
        for file in files:
            session.user_message(file.name)
            list(session.stream([file.read_bytes()]))
    found = transcripts(log_path)
    assert [each.turn for each in found] == sselog.turns(log_path)
    assert findings(log_path) == []
    for file, transcript in zip(files, found, strict=True):
        expected = expected_of(file)
        calls = [(call["name"], call["arguments"]) for call in expected["tool_calls"]]
        text = "".join(step.text for step in transcript.steps if step.kind == "text")
        assert (transcript.turn.prompt, text) == (file.name, expected["text"])
        assert pick(transcript.tool_calls, "name", "arguments") == calls


def test_a_stream_without_an_end_is_described_from_its_events(agent, tmp_path):
    session = agent.session("a")
    session.prompt("Hi")
    stream = session.start()
    stream.say(chunk(role="assistant"), "Hel")
    agent.pause(2000)
    stream.say("lo")
    turns = sselog.turns(write(tmp_path / "timed", agent.timed()))
    names = ("outcome", "first_token_ms", "max_gap_ms", "duration_ms")
    assert pick(turns, *names) == [("unfinished", 200, 2100, 2400)]


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk(call=("c1", "shell", "")), chunk(call=("c1", "", "{}"))],
        [chunk(role="assistant"), chunk("Hi")],
        [chunk(role="assistant"), chunk(reasoning="Hm")],
    ],
    ids=["a tool's name is no token", "text", "reasoning"],
)
def test_the_same_events_give_the_same_figures_with_and_without_their_end(chunks, agent, tmp_path):
    stream = agent.session("a").start()
    stream.say(chunks[0], finished(chunks[1]))
    stream.end()
    found = records(agent.log)
    for record, ms in zip(found[-4:-1], (0, 100, 400), strict=True):
        record["t"] = (START + timedelta(milliseconds=ms)).isoformat()
    [ended] = sselog.turns(agent.log)[0].streams
    [running] = sselog.turns(write(tmp_path / "running", found[:-1]))[0].streams
    names = ("model", "dialect", "stop_reason", "events", "usage", "error")
    assert pick([running], *names) == pick([ended], *names)
    assert pick([running], "first_event_ms", "first_token_ms", "max_gap_ms") == [(100, 400, 300)]


@pytest.mark.parametrize("named", ["a", None], ids=["in its session", "from another session"])
def test_a_relayed_answer_counts_once_and_in_the_turn_that_it_answers(named, agent):
    session, digests = agent.session("a"), []

    def endpoint():
        yield b": waiting\n\n"
        digests.append(session.prompt("Hi"))
        yield sse({"type": fmt.USER_MESSAGE, "payload": {"message": "Hi"}})
        received = session.start()
        for word in (chunk("Hel"), finished("lo")):
            received.say(word)
            session.log("turn.agent_message.delta", delta=word["choices"][0]["delta"]["content"])
            yield word
        received.end()
        session.log("turn.token_count", input_tokens=1000, output_tokens=100)

    agent.serve(named, endpoint())
    tool = agent.recorder.session("a").stream([b"data: 1\n\n"] * 2)
    next(tool)
    tool.close()
    log_path, [digest] = agent.log, digests
    for filters in ({}, {"hash": digest}, {"grep": "hello"}, {"sid": "a"}):
        [found] = transcripts(log_path, **filters)
        assert (found.turn.prompt, found.joined("text")) == ("Hi", "Hello")
        assert pick([found.turn], "outcome", "input_tokens") == [("complete", 1000)]
        assert [stream.direction for stream in found.turn.streams].count("served") == 1
    assert findings(log_path) == []


def test_a_served_stream_leaves_its_text_in_each_turn_that_it_passes(agent):
    session = agent.session("a")

    def endpoint():
        for number in "123":
            session.prompt(f"Question {number}")
            yield from ("Answer ", number)

    agent.serve("a", endpoint())
    found = transcripts(agent.log)
    assert [each.joined("text") for each in found] == ["Answer 1", "Answer 2", "Answer 3"]


def test_either_prompt_of_a_turn_selects_all_of_it(agent):
    session = agent.session("a")
    first = session.prompt("One", turn_id="1")
    session.answer("1")
    second = session.prompt("Two", turn_id="1")
    session.answer("2")
    [whole] = transcripts(log_path := agent.log)
    assert [step.text for step in whole.steps] == ["One", "1", "Two", "2"]
    assert (whole.turn.prompt, whole.turn.user_msg_hash) == ("Two", second)
    assert transcripts(log_path, hash=first) == transcripts(log_path, hash=second) == [whole]


def test_a_running_total_is_split_between_turns_even_if_one_is_selected(agent):
    session = agent.session("a")
    session.log("turn.session_configured", model="gpt-4o")
    for totals_so_far in ([100], [100, 250, 250, 300]):
        digest = session.prompt(f"Go on to {totals_so_far}")
        for total in totals_so_far:
            usage = {"input_tokens": total, "output_tokens": total // 10}
            session.log("turn.token_count", info={"total_token_usage": usage})
    turns = sselog.turns(log_path := agent.log)
    assert pick(turns, "input_tokens", "cost") == [(100, 0.00035), (200, 0.0007)]
    assert sselog.turns(log_path, hash=digest) == turns[1:]


def test_text_of_a_failed_attempt_is_shown_but_is_not_the_answer(agent):
    session = agent.session("a")
    session.prompt("Hi")
    session.answer("Hel", {"error": {"message": "reset"}}, tokens=None)
    session.answer("Hello")
    [found] = transcripts(agent.log)
    assert [step.text for step in found.steps] == ["Hi", "Hel", "error: reset", "Hello"]
    assert found.joined("text") == "Hello"


def test_logged_messages_and_tools_keep_their_order(agent):
    session = agent.session("a")
    session.prompt("Hi")
    session.log("turn.agent_reasoning.delta", delta="Hm.")
    session.log("turn.agent_message.delta", delta="Let me ")
    session.log("turn.agent_message", message="Let me look.")
    session.log("turn.exec.begin", command="ls")
    session.log("turn.exec.end", stdout="a.txt")
    session.log("turn.agent_message", message="One file.")
    [found] = transcripts(agent.log)
    assert [step.kind for step in found.steps] == [
        "prompt",
        "reasoning",
        "text",
        "tool_call",
        "text",
    ]
    assert found.joined("text") == "Let me look.\n\nOne file."
    assert pick(found.tool_calls, "arguments", "result") == [({"command": "ls"}, "a.txt")]


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
def test_hidden_deltas_give_way_to_the_redacted_text(envelope, log_path):
    with recording(log_path, envelope=envelope, redact=True) as agent:
        session = agent.session("a")
        session.prompt("Tapped")
        call = chunk(call=("c1", "mail", '{"to":"ada@example.com"}'))
        session.answer("Sent to ada@", "example.com", call)
        session.prompt("Logged")
        session.log("turn.agent_message.delta", delta="All of it")
        session.log(fmt.TURN_COMPLETED)
    tapped, logged = transcripts(log_path)
    assert (tapped.joined("text"), logged.joined("text")) == (
        "Sent to [redacted:email]",
        "All of it",
    )
    assert pick(tapped.tool_calls, "name", "arguments") == [("mail", {"to": "[redacted:email]"})]
    assert pick(sselog.turns(log_path, grep="all of"), "prompt") == [("Logged",)]
    assert sselog.turns(log_path, grep="sselog hid") == []


@pytest.mark.parametrize("seed", range(25))
def test_payloads_of_any_shape_raise_nothing(seed, log_path):
    choose = random.Random(seed).choice
    odd = [None, True, -1, 1e308, 2**63, "", "x", [], [None], {}, {"a": {}}]
    found = conversation().records
    for record in found:
        data = json.loads(record["line"][6:])
        payload = data.get("payload", data)
        payload[choose(list(payload))] = choose(odd)
        record["line"] = fmt.line_of(json.dumps(choose([data, data, data, choose(odd)])))
    write(log_path, found)
    assert len([json.dumps(each.as_dict()) for each in transcripts(log_path)]) == 3
    assert all(kind for kind, _ in findings(log_path))


def test_totals_give_each_model_its_share(agent):
    session = agent.session("a")
    session.prompt("Hi")
    session.answer("1")
    session.answer(chunk("2") | {"model": "home-made"}, tokens=(7, 1))
    turns = sselog.turns(agent.log)
    assert turns[0].cost is None
    assert pick(totals(turns, ["model"]), "key", "input_tokens", "cost", "unpriced") == [
        (("gpt-4o",), 1000, 0.0035, 0),
        (("home-made",), 7, None, 1),
    ]


def test_costs_agree_with_genai_prices_for_every_model():
    compared = 0
    for provider in get_snapshot().providers:
        url = re.sub(r"\\(.)", r"\1", provider.api_pattern)
        for model, given in product(provider.models, (3000, 300_000)):
            usage = {"input_tokens": given, "output_tokens": 500}
            usage |= {"cache_read_tokens": 1000, "cache_write_tokens": 200}
            about = {"provider_api_url": url, "genai_request_timestamp": START}
            with suppress(LookupError):  # a pattern need not match itself
                theirs = genai_prices.calc_price(genai_prices.Usage(**usage), model.id, **about)
                ours = Stream(time=START, model=model.id, url=url, usage=usage).cost
                assert ours == pytest.approx(float(theirs.total_price), abs=1e-9), model.id
                compared += 1
    assert compared > 1000


def test_the_benchmarks_log_has_the_keys_that_the_recorder_writes(agent):
    def keys_of_streams(found):
        bounds = (each for each in found if each["event"] in (fmt.STREAM_START, fmt.STREAM_END))
        return {(*each, *data(each)["payload"]) for each in bounds}

    agent.session("a").answer("Hello")
    sample = islice(SAMPLE["sample_records"](), 1000)
    assert keys_of_streams(sample) == keys_of_streams(records(agent.log))


@pytest.mark.parametrize("served_as", ["qwen3:latest", "ollama/Qwen3", "qwen3-2025-04-28"])
def test_a_filter_and_a_logged_count_agree_on_which_names_are_one_model(served_as, agent):
    chat = agent.session("a")
    chat.prompt("Hi")
    chat.answer(chunk("Hello") | {"model": served_as}, model=served_as)
    chat.log("turn.token_count", model="qwen3", input_tokens=7, output_tokens=1)
    assert pick(sselog.turns(agent.log, model="qwen3"), "input_tokens") == [(1000,)]


def test_a_prompt_logged_as_bare_text_is_the_prompt(rec, log_path):
    rec.session("a").emit(fmt.USER_MESSAGE, sse="Plain words")
    rec.flush()
    assert pick(sselog.turns(log_path), "prompt") == [("Plain words",)]
    assert findings(log_path) == []
