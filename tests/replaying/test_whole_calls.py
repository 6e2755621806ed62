"""Calls that do not stream, and the clients that are not built on httpx."""

import asyncio
import io
import json
import threading

import aiohttp
import httpx
import httpx2
import openai
import pytest
import requests

import sselog
from support import records
from support.servers import HELLO, chat_answer, chat_chunk, reset, scripted_server

ASK = {"model": "m", "messages": HELLO}
STREAM = ASK | {"stream": True}


def recording(log_path, **settings):
    rec = sselog.Recorder(log_path, **settings)
    rec.tap()
    return rec


def reply_whole(server, body, **headers):
    server.reply(json.dumps(body).encode(), content_type="application/json", **headers)


def completion(text):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    return {"object": "chat.completion", "model": "gpt-4o", "choices": [choice], "usage": usage}


def script_the_backend(server):
    vectors = [{"object": "embedding", "index": 0, "embedding": [0.25, -1e-07]}]
    usage = {"prompt_tokens": 1000, "total_tokens": 1000}
    reply_whole(
        server,
        {"object": "list", "model": "text-embedding-3-small", "data": vectors, "usage": usage},
    )
    reply_whole(server, completion("Weather"), x_request_id="req-1")
    call = {"index": 0, "id": "c", "function": {"name": "weather", "arguments": "{}"}}
    last = {"model": "gpt-4o", "usage": completion("")["usage"]}
    for delta, finish in (({"tool_calls": [call]}, "tool_calls"), ({"content": "Sunny"}, "stop")):
        server.reply(chat_chunk(delta=delta, finish=finish, **last), b"data: [DONE]\n\n")


def backend(url, question="Will it rain?"):
    """It embeds, makes a title and streams a tool loop."""
    client = openai.OpenAI(base_url=url, api_key="k")
    create, messages = client.chat.completions.create, [{"role": "user", "content": question}]
    vector = client.embeddings.create(model="text-embedding-3-small", input=question).data[0]
    title = create(model="gpt-4o", messages=[{"role": "system", "content": "A title"}, *messages])
    while True:
        [chunk] = create(model="gpt-4o", messages=messages, stream=True)
        delta = chunk.choices[0].delta
        if not delta.tool_calls:
            return (
                vector.embedding,
                title.choices[0].message.content,
                title._request_id,
                delta.content,
            )
        messages.append({"role": "assistant", **delta.to_dict()})
        messages.append({"role": "tool", "tool_call_id": "c", "content": "No clouds"})


def test_a_backend_that_embeds_makes_a_title_and_streams_a_tool_loop(log_path, server, nowhere):
    script_the_backend(server)
    with recording(log_path):
        original = backend(server.url)
    assert original == ([0.25, -1e-07], "Weather", "req-1", "Sunny")
    streams = [stream for turn in sselog.turns(log_path) for stream in turn.streams]
    assert [stream.outcome for stream in streams] == ["complete"] * 4
    # Per million tokens, list prices are $0.02 for the embedding, and $2.50 in and $10 out.
    assert sum(turn.cost for turn in sselog.turns(log_path)) == pytest.approx(0.00002 + 3 * 0.0035)
    with sselog.replay(log_path) as replay:
        assert backend(nowhere) == original
    assert (replay.unused, replay.divergences) == ([], [])


def test_a_changed_body_is_refused(log_path, server, nowhere):
    reply_whole(server, completion("Yes"))
    with recording(log_path):
        httpx2.post(f"{server.url}/chat/completions", json=ASK)
    log_path.write_text(log_path.read_text().replace("Yes", "No"))
    with sselog.replay(log_path), pytest.raises(sselog.DivergenceError, match="were changed"):
        httpx2.post(f"{nowhere}/chat/completions", json=ASK)


def test_a_stream_that_came_unasked_is_given_again(log_path, server, nowhere):
    server.reply(b"data: hi\n\n")
    with recording(log_path, calls="streams"):
        httpx2.post(f"{server.url}/v2/chat", json=ASK)
    with sselog.replay(log_path):
        assert httpx2.post(f"{nowhere}/v2/chat", json=ASK).text == "data: hi\n\n"


def test_hash_picks_one_turn(log_path, server, nowhere):
    def ask(url, word):
        body = ASK | {"messages": [{"role": "user", "content": word}]}
        return httpx2.post(f"{url}/chat/completions", json=body).json()

    with recording(log_path):
        for word in ("one", "two"):
            reply_whole(server, completion(word))
            ask(server.url, word)
    digest = records(log_path, "turn.user_message")[1]["metadata"]["user_msg_hash"]
    with sselog.replay(log_path, hash=digest[:10]) as replay:
        assert (ask(nowhere, "two"), replay.unused) == (completion("two"), [])
        with pytest.raises(sselog.DivergenceError):
            ask(nowhere, "one")


def test_a_divergence_is_an_error_of_the_sdks_own_which_no_version_retries(
    log_path, server, nowhere
):
    script_the_backend(server)
    with recording(log_path):
        backend(server.url)
    with sselog.replay(log_path) as replay, pytest.raises(openai.OpenAIError) as raised:
        backend(nowhere, "Will it snow?")
    assert (isinstance(raised.value, sselog.DivergenceError), len(replay.divergences)) == (True, 1)


def with_old_httpx(url, body, seen):
    return with_httpx(url, body, seen, httpx)


def with_httpx(url, body, seen, library=httpx2):
    with library.stream("POST", url, json=body) as response:
        seen += [response.status_code, response.headers.get("location"), b""]
        for chunk in response.iter_bytes():
            seen[-1] += chunk
            yield


def with_requests(url, body, seen):
    with requests.post(url, json=body, stream=True, allow_redirects=False) as response:
        seen += [response.status_code, response.headers.get("location"), b""]
        for chunk in response.iter_content(None):
            seen[-1] += chunk
            yield


def with_aiohttp(url, body, seen):
    async def chunks():
        async with (
            aiohttp.ClientSession() as session,
            session.post(url, json=body, allow_redirects=False) as response,
        ):
            seen.extend([response.status, response.headers.get("location"), b""])
            async for chunk in response.content.iter_any():
                yield chunk

    async def following():
        return await anext(reading, None)

    with asyncio.Runner() as runner:
        reading = chunks()
        while chunk := runner.run(following()):
            seen[-1] += chunk
            yield


CLIENTS = [with_httpx, with_requests, with_aiohttp]


def post(client, url, body, after_each_chunk=lambda: None):
    """The status, location and bytes that came, and the name of any error."""
    seen = []
    try:
        for _ in client(url, body, seen):
            after_each_chunk()
    except (httpx2.HTTPError, requests.RequestException, aiohttp.ClientError) as error:
        seen.append(type(error).__name__)
    return seen


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_gets_what_it_got(log_path, server, nowhere, client):
    whole = json.dumps(completion("é"), separators=(",", ":"), ensure_ascii=False).encode()
    server.reply(*chat_answer("a", "b"))
    server.reply(whole, content_type="application/json")
    server.reply(b"Not JSON", content_type="text/html")
    server.reply(status=307, content_type="text/plain", location="/v2/chat/completions")
    server.refuse(429)
    server.reply(chat_chunk("a"), has_read := threading.Event(), reset)
    bodies = [STREAM, ASK, *(ASK | {"seed": seed} for seed in range(3))]

    def play(url, order):
        url, seen = f"{url}/chat/completions", {}
        for number in order:
            seen[number] = post(client, url, bodies[number])
        seen["reset"] = post(client, url, STREAM | {"seed": 0}, has_read.set)
        seen["refused"] = post(client, f"{nowhere}/chat/completions", ASK | {"model": "away"})
        return seen

    with recording(log_path):
        original = play(server.url, range(5))
    assert (original[1], original[3]) == ([200, None, whole], [307, "/v2/chat/completions", b""])
    assert (len(original["reset"]), len(original["refused"])) == (4, 1)
    # Backwards, so that the two forms of one request could be mistaken for each other.
    with sselog.replay(log_path) as replay, recording(again := log_path.with_name("again.jsonl")):
        assert play(nowhere, reversed(range(5))) == original
    assert (replay.unused, len(records(again, "sselog.stream_end"))) == ([], 7)


@pytest.mark.parametrize("client", [*CLIENTS, with_old_httpx])
def test_nothing_reaches_the_network_unless_its_host_is_allowed(log_path, server, client):
    server.reply(chat_chunk("a"), server.over)
    with recording(log_path), httpx2.stream("POST", f"{server.url}/events") as response:
        next(response.iter_bytes())
    host = server.url.removeprefix("http://")
    with sselog.replay(log_path, allow=["127.0.0.1:1", "127.0.0.2"]) as replay:
        for path, body, why in [
            ("events", None, "read past"),
            ("events", {}, "The nearest is"),
            ("chat/completions", ASK, "The nearest is"),
            ("chat/completions", {"messages": HELLO}, "The nearest is"),  # it names no model
            ("responses", {"prompt": {"id": "pmpt_1"}}, "The nearest is"),
            ("refunds", {"amount": 5}, f'POST /refunds, so it was not sent .*"{host}"'),
        ]:
            with pytest.raises(sselog.DivergenceError, match=why):
                post(client, f"{server.url}/{path}", body)
    assert (len(server.requests), "allow=" in str(replay.divergences[-1])) == (1, True)
    for allowed in ("127.0.0.1", host):
        with sselog.replay(log_path, allow=[allowed]):
            server.reply(b"live", content_type="text/plain")
            assert post(client, f"{server.url}/refunds", {}) == [200, None, b"live"]


def test_uploads_websockets_and_redirects_are_stopped_too(log_path, server):
    async def with_session(use):
        async with aiohttp.ClientSession() as session:
            await use(session)

    server.reply(*chat_answer("a"))
    with recording(log_path):
        post(with_httpx, f"{server.url}/chat/completions", STREAM)
    form = aiohttp.FormData({"file": io.BytesIO(b"a")})
    with scripted_server() as allowed, sselog.replay(log_path, allow=allowed.url[7:]):
        allowed.reply(status=307, location=server.url)
        allowed.reply(status=307, location=server.url)
        for send in [
            lambda: requests.post(server.url, data=iter([b"a"])),
            lambda: requests.get(allowed.url),
            lambda: asyncio.run(with_session(lambda it: it.post(server.url, data=form))),
            lambda: asyncio.run(with_session(lambda it: it.ws_connect(server.url))),
            lambda: asyncio.run(with_session(lambda it: it.get(allowed.url))),
        ]:
            with pytest.raises(sselog.DivergenceError, match="was not sent"):
                send()
    assert (len(server.requests), len(allowed.requests)) == (1, 2)


@pytest.mark.parametrize(
    ("allowed", "url"),
    [
        ("Shop.example", "https://shop.example/a"),
        ("shop.example:443", "https://user:word@SHOP.example/a"),
        ("[::1]:81", "http://[::1]:81/a"),
    ],
)
def test_a_host_is_allowed_however_it_is_written(log_path, server, allowed, url):
    server.reply(*chat_answer("a"))
    with recording(log_path):
        post(with_httpx, f"{server.url}/chat/completions", STREAM)
    no_network = httpx2.MockTransport(lambda request: httpx2.Response(204))
    client = httpx2.Client(transport=no_network, trust_env=False)
    with client, sselog.replay(log_path, allow=[allowed]):
        assert client.get(url).status_code == 204
