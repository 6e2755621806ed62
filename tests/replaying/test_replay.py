import asyncio
import json
import pickle
import re
import subprocess
import threading
import time

import anthropic
import httpx
import httpx2
import openai
import pytest
from google import genai

import sselog
from support import SSELOG, shared_streams
from support.servers import HELLO, anthropic_answer, chat_answer, chat_chunk, reset

pytestmark = pytest.mark.filterwarnings("ignore:Inheritance class")  # google-genai's own


def chat(url, **more):
    client = openai.OpenAI(base_url=url, api_key="k")
    stream = client.chat.completions.create(**{"model": "m", "messages": HELLO} | more, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


def recording(log_path, **settings):
    rec = sselog.Recorder(log_path, **settings)
    rec.tap()
    return rec


def through_the_sdk(kind, url, body, is_async):
    """Every event that the provider's SDK gives for this request, and its error if any."""
    events, prefix = [], "Async" * is_async
    if kind == "gemini":
        client = genai.Client(api_key="k", http_options={"base_url": url, "extra_body": body})
        call = (client.aio if is_async else client).models.generate_content_stream
        arguments = {"model": "g", "contents": "replaced by extra_body"}
    elif kind == "anthropic":
        call = getattr(anthropic, f"{prefix}Anthropic")(base_url=url, api_key="k").messages.create
        arguments = {
            "model": "m",
            "max_tokens": 1,
            "messages": [],
            "stream": True,
            "extra_body": body,
        }
    elif kind == "other":
        headers = {"accept": "text/event-stream"}
        with (
            httpx2.Client() as client,
            client.sse(url, method="POST", json=body, headers=headers) as source,
        ):
            return [(event.event, event.id, event.data) for event in source]
    else:
        client = getattr(openai, f"{prefix}OpenAI")(base_url=url, api_key="k")
        call = client.chat.completions.create if kind == "openai-chat" else client.responses.create
        arguments = {"model": "m", "stream": True, "extra_body": body}
        arguments |= {"messages": []} if kind == "openai-chat" else {}

    def keep(event):
        events.append(event.model_dump(exclude={"sdk_http_response"}, warnings=False))

    async def read():
        async for event in await call(**arguments):
            keep(event)

    try:
        asyncio.run(read()) if is_async else [keep(event) for event in call(**arguments)]
    except (openai.APIError, anthropic.APIError) as error:
        events.append(repr(error))
    return events


@pytest.mark.parametrize("request_file", shared_streams("*/*.request.json"))
def test_a_recording_replays_to_its_sdk_as_the_original_came(
    log_path, server, nowhere, request_file
):
    kind, body = request_file.parent.name, json.loads(request_file.read_bytes())
    server.reply(
        request_file.with_name(request_file.name.replace(".request.json", ".sse")).read_bytes()
    )
    with recording(log_path):
        original = through_the_sdk(kind, server.url, body, False)
    assert len(original) > 0
    for is_async in (False, True):
        with sselog.replay(log_path) as replay:
            assert through_the_sdk(kind, nowhere, body, is_async) == original
            assert replay.unused == []


def test_names_ids_comments_and_a_cut_off_come_back_byte_for_byte(log_path, server, nowhere):
    sent = b": hi\n\nevent: a\nid: 7\ndata: x\ndata: y\n\nretry: 5\n\ndata: cut o"
    server.reply(sent)
    with recording(log_path):
        httpx.get(f"{server.url}/events")
    with sselog.replay(log_path):
        assert httpx.get(f"{nowhere}/events").content == sent


def test_equal_requests_get_their_recordings_in_order_until_they_run_out(log_path, server, nowhere):
    with recording(log_path) as rec:
        for sid, word in [("a", "one"), ("b", "other"), ("a", "two")]:
            server.reply(*chat_answer(word))
            with rec.session(sid):
                chat(server.url)
    with sselog.replay(log_path, sid="a") as replay:
        assert (chat(nowhere), len(replay.unused), chat(nowhere)) == ("one", 1, "two")
        with pytest.raises(sselog.DivergenceError, match="all 2 of this request are used up"):
            chat(nowhere)


def test_retries_refusals_and_resets_happen_again(log_path, server, nowhere):
    server.refuse(429)
    server.reply(*chat_answer("ok"))
    server.refuse(400, "No such model")
    server.reply(chat_chunk("a"), has_read := threading.Event(), reset)

    def play(url):
        assert chat(url) == "ok"
        with pytest.raises(openai.BadRequestError, match="No such model"):
            chat(url, model="absent")
        create = openai.OpenAI(base_url=url, api_key="k").chat.completions.create
        next(stream := create(model="flaky", messages=HELLO, stream=True))
        has_read.set()
        with pytest.raises(openai.APIConnectionError):
            next(stream)

    with recording(log_path):
        play(server.url)
    with sselog.replay(log_path) as replay:
        play(nowhere)
    assert (replay.unused, replay.divergences) == ([], [])


def test_the_recorded_pace_is_kept_on_request(log_path, server, nowhere):
    server.reply(chat_chunk("a"), lambda _: time.sleep(0.1), *chat_answer("b"))
    with recording(log_path):
        chat(server.url)
    with sselog.replay(log_path, speed=0.5):
        began = time.monotonic()
        assert chat(nowhere) == "ab"
        assert time.monotonic() - began >= 0.19


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": "n"}, 'model: recorded "m", now "n"'),
        ({"temperature": 0}, "temperature, which is new"),
        (
            {"messages": [{"role": "user", "content": "Hullo"}]},
            "messages: recorded .*Hello.*, now .*Hullo",
        ),
        (
            {"messages": [{"role": "assistant", "content": "."}, *HELLO]},
            'messages: recorded .*Hello.*, now .*"assistant"',
        ),
    ],
)
def test_a_divergence_names_the_nearest_recording_and_what_differs(log_path, server, change, named):
    server.reply(*chat_answer("far"))
    server.reply(*chat_answer("near"))
    with recording(log_path) as rec:
        chat(server.url, model="far", top_p=0, messages=[{"role": "user", "content": "Else"}])
        with rec.session("near"):
            chat(server.url)
    with sselog.replay(log_path) as replay:
        with pytest.raises(
            sselog.DivergenceError, match=f"session near, turn 1.*differs in {named}"
        ):
            chat(server.url, **change)
        assert (len(replay.divergences), len(server.requests)) == (1, 2)


def test_a_divergence_quotes_the_stored_request_and_no_credential(log_path, server, nowhere):
    def ask(url, minute="14", word="Hi", token="SECRET-1"):
        earlier = [{"role": "user", "content": word}, {"role": "assistant", "content": "."}]
        body = {"model": "m", "stream": True, "messages": [*earlier, *HELLO]}
        body |= {"system": f"{'Be brief. ' * 99}It is 09:{minute}."}
        httpx2.post(f"{url}/messages", json=body | {"tools": [{"authorization": token}]})

    def divergence(**change):
        with pytest.raises(sselog.DivergenceError) as raised:
            ask(nowhere, **change)
        return str(pickle.loads(pickle.dumps(raised.value))).partition("differs in ")[2]

    with recording(log_path) as rec:
        for sid in ("first", "second"):  # the first holds the parts that they share
            server.reply(*anthropic_answer("a"))
            with rec.session(sid):
                ask(server.url)
    with sselog.replay(log_path, sid="second"):
        assert re.fullmatch(r'system: recorded ….*09:14\.", now ….*09:15\."', divergence(minute=15))
        assert re.fullmatch(r'messages: recorded .*"Hi".*, now .*"Ho".*', divergence(word="Ho"))
        assert divergence(token="short") == "tools: a credential"
        log_path.unlink()
        assert divergence(minute=15) == "system"
        assert divergence(word="Ho").startswith("messages, before the newest")


def test_anthropic_neither_hides_nor_retries_it_and_other_hosts_need_allowing(log_path, server):
    server.reply(*anthropic_answer("a"))
    server.reply(b"tool output", content_type="text/plain")
    create = anthropic.Anthropic(base_url=server.url, api_key="k").messages.create
    with recording(log_path):
        list(create(model="a", max_tokens=1, messages=HELLO, stream=True))
    with sselog.replay(log_path) as replay:
        with pytest.raises(sselog.DivergenceError, match="max_tokens"):
            create(model="a", max_tokens=2, messages=HELLO, stream=True)
        with pytest.raises(
            sselog.DivergenceError, match="asked to stream, and this request does not"
        ):
            create(model="a", max_tokens=1, messages=HELLO)
        with pytest.raises(sselog.DivergenceError):
            httpx2.get(server.url)
        assert len(replay.divergences) == 3
    with sselog.replay(log_path, allow=["127.0.0.1"]):
        assert httpx2.get(server.url).text == "tool output"


@pytest.mark.parametrize(
    ("settings", "lost", "why"),
    [
        ({"max_event_bytes": 2000}, None, "cut by max_event_bytes"),
        ({"redact": "emails"}, None, "redacted"),
        ({"content": "none"}, None, "without its text"),
        ({}, b"xxxx", "gaps"),
        ({}, b"sselog.control", "gaps"),
        ({}, b"sselog.stream_end", "its end is not in the log"),
    ],
)
def test_a_stream_that_is_not_whole_is_refused(log_path, server, nowhere, settings, lost, why):
    server.reply(b": ping\n\n", *chat_answer("x" * 3000))
    with recording(log_path, **settings):
        chat(server.url)
    lines = log_path.read_bytes().splitlines(keepends=True)
    log_path.write_bytes(b"".join(line for line in lines if not lost or lost not in line))
    with sselog.replay(log_path), pytest.raises(sselog.DivergenceError, match=why):
        chat(nowhere)


def test_reading_past_where_the_original_reader_left_diverges(log_path, server, nowhere):
    server.reply(chat_chunk("a"), server.over)
    with recording(log_path):
        client = openai.OpenAI(base_url=server.url, api_key="k")
        with client.chat.completions.create(model="m", messages=HELLO, stream=True) as stream:
            next(stream)
    with sselog.replay(log_path), pytest.raises(sselog.DivergenceError, match="read past"):
        chat(nowhere)


def test_the_command_serves_the_same_on_loopback(log_path, server):
    server.refuse(429)
    for word in ("hi", "unused"):
        server.reply(*chat_answer(word))
    server.reply(b'{"id": "whole"}', content_type="application/json", x_request_id="req-1")
    whole = {"json": {"model": "m", "messages": HELLO}}
    with recording(log_path):
        chat(server.url)
        chat(server.url, model="other")
        httpx2.post(f"{server.url}/chat/completions", **whole)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*SSELOG, "replay", "--log", log_path, "--ignore", "seed"], **pipes
    ) as process:
        try:
            url = process.stdout.readline().strip()
            answer = httpx2.post(f"{url}/chat/completions", **whole)
            assert (answer.json(), answer.headers["x-request-id"]) == ({"id": "whole"}, "req-1")
            assert chat(f"{url}/v1", seed=1) == "hi"
            with pytest.raises(openai.BadRequestError, match="differs in top_p"):
                chat(url, top_p=1)
            assert "Hello" not in httpx2.post(url, headers={"host": "site.example"}).text
        finally:
            process.terminate()
        said = process.stderr.read()
    assert (process.returncode, said.count("no recording"), said.count("unused:")) == (1, 1, 1)


def test_at_an_unknown_endpoint_everything_but_a_credential_counts(log_path, server, nowhere):
    with recording(log_path):
        for topic in ("cats", "dogs"):
            server.reply(f"data: {topic}\n\n".encode())
            httpx2.post(f"{server.url}/ask?q={topic}&key=old", json={"user": "a"})
    with sselog.replay(log_path):
        assert (
            httpx2.post(f"{nowhere}/ask?key=new&q=dogs", json={"user": "a"}).text
            == "data: dogs\n\n"
        )
        for query, user in (("q=birds", "a"), ("q=cats", "b")):
            with pytest.raises(sselog.DivergenceError):
                httpx2.post(f"{nowhere}/ask?{query}", json={"user": user})


def test_a_receipts_id_is_no_difference(log_path, server, nowhere):
    server.reply(*chat_answer("hi"))
    with recording(log_path) as rec:
        tagged = [[{"role": "user", "content": rec.session("s").tag("note")}] for _ in range(2)]
        chat(server.url, messages=tagged[0])
    with sselog.replay(log_path):
        assert chat(nowhere, messages=tagged[1]) == "hi"
