import asyncio
import gc
import gzip
import pickle
import threading

import anthropic
import brotli
import httpx
import httpx2
import openai
import pytest
import structlog
import zstandard

from support import payload
from support.logs import agents_own, assert_in_order, ends, hash_in, written
from support.servers import (
    HELLO,
    anthropic_answer,
    chat_answer,
    chat_chunk,
    closed_port,
    reset,
    sse,
)


@pytest.fixture
def client(rec, server):
    with openai.OpenAI(base_url=server.url, api_key="sk-hush") as client:
        rec.tap(client)
        yield client


@pytest.fixture
def async_client(rec, server):
    rec.tap(client := openai.AsyncOpenAI(base_url=server.url, api_key="k"))
    return client


def chat(client):
    return client.chat.completions.create(model="m", messages=HELLO, stream=True)


def outcomes(rec):
    return [end["outcome"] for end in ends(rec)]


def test_a_normal_chat_is_complete_and_nothing_is_held_back(rec, server, client):
    seen_first = threading.Event()
    first, *rest = chat_answer("Hel", "lo")
    server.reply(first, seen_first, *rest)
    with rec.session("s"), structlog.contextvars.bound_contextvars(user=5):
        for _ in chat(client):
            seen_first.set()
    start, (end,) = payload(written(rec, "sselog.stream_start")[0]), ends(rec)
    assert (start["url"], start["model"]) == (f"{server.url}/chat/completions", "m")
    assert (start["direction"], start["context"], start["messages"]) == (
        "received",
        {"user": 5},
        HELLO,
    )
    assert [end[key] for key in ("outcome", "status", "model", "events")] == [
        "complete",
        200,
        "m-1",
        4,
    ]
    assert end["usage"] == {
        "input_tokens": 3, "output_tokens": 2,
        "cache_read_tokens": None, "cache_write_tokens": None, "reasoning_tokens": None,
    }  # fmt: skip


def test_anthropic_sync_and_async_with_cumulative_usage(rec, server):
    options = {"base_url": server.url, "api_key": "k"}
    request = {"model": "a", "max_tokens": 9, "messages": HELLO}
    server.reply(*anthropic_answer("a", "b"))
    server.reply(*anthropic_answer("a", "b"))
    existing = anthropic.Anthropic(**options)
    rec.tap()
    with existing.messages.stream(**request) as stream:
        assert stream.get_final_text() == "ab"

    async def main():
        async with anthropic.AsyncAnthropic(**options).messages.stream(**request) as stream:
            return await stream.get_final_text()

    assert asyncio.run(main()) == "ab"
    assert [(end["outcome"], end["usage"]["output_tokens"]) for end in ends(rec)] == [
        ("complete", 15)
    ] * 2


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_taps_are_per_client_record_once_and_can_be_undone(rec, server, library):
    def fetch(client):
        server.reply(sse(1))
        assert client.get(server.url).content == sse(1)
        return len(ends(rec))

    untouched = dict(vars(library.Client))
    tapped, other = library.Client(), library.Client()
    with rec.tap(tapped), rec.tap(tapped):
        assert (fetch(tapped), fetch(other)) == (1, 1)
        with rec.tap():
            assert (fetch(tapped), fetch(other)) == (2, 3)
    assert fetch(tapped) == 3
    rec.tap()
    rec.close()
    assert vars(library.Client) == untouched


def test_something_that_is_no_client_is_refused(rec):
    with pytest.raises(ValueError, match="cannot tap a str"):
        rec.tap("client")


def test_other_traffic_is_left_alone(rec, server, client):
    from openai._httpx2 import uses_default_send

    server.reply(b'{"choices": []}', content_type="application/json")
    server.refuse(404)
    client.moderations.create(model="m", input="Hello")
    with pytest.raises(openai.NotFoundError):
        client.models.list()
    assert written(rec) == []
    assert uses_default_send(client._client.send)


def test_break_close_and_drop_each_give_one_end(rec, server, client):
    for _ in range(3):
        server.reply(chat_chunk("a"), server.over)
    for _ in chat(client):
        break
    stream = chat(client)
    stream.close()
    stream.close()
    chat(client)
    gc.collect()
    assert outcomes(rec) == ["abandoned"] * 3


def test_a_close_from_another_thread_is_no_error(rec, server, client):
    closed = threading.Event()
    server.reply(chat_chunk("a"), closed, reset)
    stream = chat(client)
    next(stream)
    threading.Timer(0.05, lambda: (stream.close(), closed.set())).start()
    with pytest.raises((httpx2.TransportError, openai.APIError)):
        next(stream)
    assert outcomes(rec) == ["abandoned"]


def test_the_sdks_objects_behave_as_without_the_tap(rec, server, client):
    server.reply(*chat_answer("a"), x_request_id="r1")
    raw = client.chat.completions.with_raw_response.create(model="m", messages=HELLO, stream=True)
    assert (raw.headers["x-request-id"], type(raw.http_response)) == ("r1", httpx2.Response)
    with raw.parse() as stream:
        assert type(stream) is openai.Stream
        assert next(stream).choices[0].delta.content == "a"
        with pytest.raises(httpx2.StreamConsumed):
            list(raw.http_response.iter_bytes())
        list(stream)
    assert pickle.loads(pickle.dumps(raw.http_response)).status_code == 200
    assert outcomes(rec) == ["complete"]


@pytest.mark.parametrize(
    ("last", "outcome", "cause"),
    [
        ((), "truncated", ""),
        ((reset,), "error", "ReadError"),
        ((sse({"error": {"message": "Overloaded"}}),), "error", "Overloaded"),
        ((chat_chunk(finish="length"),), "length", ""),
    ],
)
def test_each_ending_is_told_apart_and_raises_what_it_would_untapped(
    rec, server, client, last, outcome, cause
):
    def raised_by(client):
        seen = threading.Event()
        server.reply(chat_chunk("a") + chat_chunk("b"), seen, *last)
        try:
            for _ in chat(client):
                seen.set()
        except Exception as error:
            return type(error), str(error)

    assert raised_by(client) == raised_by(openai.OpenAI(base_url=server.url, api_key="k"))
    (end,) = ends(rec)
    assert (end["outcome"], (end["error"] or "")[: len(cause) or None]) == (outcome, cause)


def test_hidden_retries_are_recorded_with_their_attempt_in_one_turn(rec, server, client):
    server.refuse(429)
    server.refuse(500)
    server.reply(*chat_answer("a"))
    list(chat(client))
    starts = written(rec, "sselog.stream_start")
    assert [(payload(r)["attempt"], r["metadata"]["turn_id"]) for r in starts] == [
        (1, "1"),
        (2, "1"),
        (3, "1"),
    ]
    assert [(end["outcome"], end["status"]) for end in ends(rec)] == [
        ("error", 429),
        ("error", 500),
        ("complete", 200),
    ]


def test_a_refusal_and_a_failed_connection_name_their_cause(rec, server, client):
    server.refuse(400, "No such model")
    with pytest.raises(openai.BadRequestError, match="No such model"):
        chat(client)
    with closed_port() as url, pytest.raises(openai.APIConnectionError):
        chat(client.with_options(base_url=url, max_retries=0))
    refused, unconnected = ends(rec)
    assert refused["error"] == "HTTP 400: No such model"
    assert (unconnected["status"], unconnected["error"][:12]) == (None, "ConnectError")


def test_async_streams_of_one_session_never_mix_and_may_be_abandoned_anywhere(
    rec, server, async_client, caplog
):
    server.reply(*chat_answer(*"aaaa"))
    server.reply(*chat_answer(*"bbbb"))
    for _ in range(2):
        server.reply(chat_chunk("c"), server.over)

    async def answer(prompt):
        with rec.session("s") as session:
            session.user_message(prompt)
            async for chunk in await chat(async_client):
                yield chunk

    async def main():
        a, b = answer("a"), answer("b")
        for _ in range(4):
            await anext(a), await anext(b)
        await asyncio.create_task(anext(dropped := answer("c")))
        del dropped
        gc.collect()
        await anext(cancelled := answer("c"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(cancelled), 0.02)
        [_ async for _ in a], [_ async for _ in b]

    asyncio.run(main())
    gc.collect()
    found = written(rec)
    prompts = {
        hash_in(r): payload(r)["message"] for r in found if r["event"] == "turn.user_message"
    }
    texts = [record for record in found if '"delta":{"content"' in record["line"]]
    assert len(texts) == 10
    assert all(f'"content":"{prompts[hash_in(record)]}"' in record["line"] for record in texts)
    assert sorted(outcomes(rec)) == ["abandoned", "abandoned", "complete", "complete"]
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
    assert_in_order(found)


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize("encoding", ["identity", "gzip", "br", "zstd"])
def test_bodies_are_decoded_and_characters_stay_whole(rec, server, library, encoding):
    compress = {"gzip": gzip.compress, "br": brotli.compress, "zstd": zstandard.compress}
    body = compress.get(encoding, bytes)("data: é\n\ndata: 🌍a\u2028b\n\n".encode())
    server.reply(body[:7], body[7:], content_encoding=encoding)
    rec.tap()
    with library.stream("GET", server.url) as response:
        assert "".join(response.iter_text()).startswith("data: é")
    assert [r["line"] for r in agents_own(written(rec))] == ["data: é", "data: 🌍a\u2028b"]


def test_a_body_read_raw_or_by_a_hook_is_recorded_once(rec, server):
    server.reply(sse(1))
    server.reply(sse(2))
    rec.tap()
    with httpx2.stream("GET", server.url) as response:
        list(response.iter_raw())
    httpx2.Client(event_hooks={"response": [httpx2.Response.read]}).get(server.url)
    assert [record["line"] for record in agents_own(written(rec))] == ["data: 1", "data: 2"]
    assert outcomes(rec) == ["complete"] * 2


def test_no_credential_is_stored(rec, server, log_path):
    server.refuse(401)
    rec.tap()
    url = server.url.replace("//", "//me:hush@") + f"/s/{'hush' * 9}/sse?key=hush&alt=sse#hush"
    headers = {"x-api-key": "hush", "x-custom": "hush", "cookie": "hush"}
    with pytest.raises(httpx2.HTTPStatusError):
        httpx2.Client(event_hooks={"response": [httpx2.Response.raise_for_status]}).get(
            url, headers=headers
        )
    assert (
        payload(written(rec, "sselog.stream_start")[0])["url"]
        == f"{server.url}/s/[key]/sse?alt=sse"
    )
    assert ends(rec)[0]["status"] == 401
    assert "hush" not in log_path.read_text()


def test_odd_chunks_break_nothing(rec, server, client):
    server.reply(
        b": keep-alive\n\n", sse({"choices": []}), b"data: not json\n\n", *chat_answer("a")
    )
    client._client.post(f"{server.url}/chat/completions", json={"stream": True})
    assert [(end["outcome"], end["events"]) for end in ends(rec)] == [("complete", 5)]
