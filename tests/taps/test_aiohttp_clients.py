import asyncio
import gc
import gzip
import io
import json

import aiohttp
import openai
import pytest
from aiohttp import test_utils, web
from google import genai

import sselog
from support import payload
from support.logs import ends, written
from support.servers import HELLO, chat_answer, chat_chunk, closed_port, reset, sse

pytestmark = pytest.mark.filterwarnings("ignore:Inheritance class")  # google-genai's own

ASK = {"model": "m", "messages": HELLO, "stream": True}
ANSWER = chat_answer("Hel", "lö")


def chat(url, read, **options):
    async def main():
        options.setdefault("json", None if "data" in options else ASK)
        async with (
            aiohttp.ClientSession() as session,
            session.post(f"{url}/chat/completions", **options) as response,
        ):
            return await read(response)

    return asyncio.run(main())


def outcomes(rec):
    return [(end["outcome"], end["ending"]) for end in ends(rec)]


async def joined(chunks):
    return b"".join([chunk async for chunk in chunks])


async def until_empty(read):
    return chunk + await until_empty(read) if (chunk := await read()) else b""


async def encoded(text):
    return (await text).encode()


READERS = {
    "read": lambda response: response.read(),
    "text": lambda response: encoded(response.text()),
    "content.read": lambda response: until_empty(lambda: response.content.read(50)),
    "readline": lambda response: until_empty(response.content.readline),
    "async for": lambda response: joined(response.content),
    "iter_any": lambda response: joined(response.content.iter_any()),
    "iter_chunked": lambda response: joined(response.content.iter_chunked(7)),
    "iter_chunks": lambda response: joined(c async for c, _ in response.content.iter_chunks()),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_way_of_reading_gets_and_records_the_same_bytes(rec, server, read):
    rec.tap()
    sent = b"".join(ANSWER)
    server.reply(*ANSWER)
    server.reply(gzip.compress(sent), content_encoding="gzip")
    assert [chat(server.url, read) for _ in range(2)] == [sent] * 2
    assert outcomes(rec) == [("complete", "eof")] * 2
    assert {(end["events"], end["bytes"]) for end in ends(rec)} == {(4, len(sent))}


def test_a_whole_answer_is_recorded_even_if_its_reader_keeps_it_compressed(rec, server):
    rec.tap()
    packed = gzip.compress(b'{"choices": []}')
    for _ in range(2):
        server.reply(
            packed[:9], packed[9:], content_type="application/json", content_encoding="gzip"
        )
    ask = {"json": ASK | {"stream": False}}
    assert chat(server.url, lambda response: response.json(), **ask) == {"choices": []}
    assert chat(server.url, READERS["read"], auto_decompress=False, **ask) == packed
    assert [payload(each) for each in written(rec, "sselog.response")] == [
        {"body": {"choices": []}}
    ] * 2


def test_nothing_is_held_back_and_a_cancelled_read_can_be_resumed(rec, server):
    async def read(response):
        first = await response.content.readany()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(response.content.readany(), 0.01)
        assert len(written(rec, "chat.completion.chunk")) == 1
        server.over.set()
        return first + await response.content.read()

    rec.tap()
    server.reply(ANSWER[0], server.over, *ANSWER[1:])
    assert chat(server.url, read) == b"".join(ANSWER)
    assert outcomes(rec) == [("complete", "eof")]


def test_leaving_in_any_way_abandons_the_stream_once(rec, server):
    async def main(session):
        def post():
            return session.post(f"{server.url}/chat/completions", json=ASK)

        async with post():
            pass
        (await post()).close()
        reading = asyncio.create_task((await post()).read())
        await asyncio.sleep(0)
        reading.cancel()
        await asyncio.wait([reading])
        assert len(ends(rec)) == 3
        await post()  # dropped

    async def in_a_session():
        async with aiohttp.ClientSession() as session:
            await main(session)

    rec.tap()
    for _ in range(4):
        server.reply(chat_chunk("a"), server.over)
    asyncio.run(in_a_session())
    gc.collect()
    assert outcomes(rec) == [("abandoned", "left")] * 4


def test_failures_name_their_cause_and_reach_the_caller(rec, server, log_path):
    rec.tap()
    read = READERS["read"]
    with closed_port() as nowhere, pytest.raises(aiohttp.ClientConnectorError):
        chat(nowhere, read)

    async def read_too_long(response):
        asyncio.get_running_loop().call_soon(response._timer.timeout)  # as `total` would, later
        await response.read()

    server.reply(chat_chunk("a"), server.over)
    with pytest.raises(TimeoutError):
        chat(server.url, read_too_long)
    server.reply(chat_chunk("a"), server.over, reset)

    async def read_until_reset(response):
        server.over.set()
        await response.read()

    with pytest.raises(aiohttp.ClientError):
        chat(server.url, read_until_reset)
    server.refuse(429)
    with pytest.raises(aiohttp.ClientResponseError):
        chat(server.url, read, raise_for_status=True, params={"key": "hush"})
    assert [(end["outcome"], end["status"]) for end in ends(rec)] == [
        ("error", status) for status in (None, 200, 200, 429)
    ]
    assert [end["error"].partition(":")[0] for end in ends(rec)[:2]] == [
        "ClientConnectorError",
        "TimeoutError",
    ]
    assert "hush" not in log_path.read_text()


def test_a_redirected_call_is_one_call_and_a_streamed_upload_stays_its_senders(rec, server):
    async def upload():
        yield b"{}"

    rec.tap()
    server.reply(status=307, location="/v2/chat/completions")
    server.reply(*ANSWER)
    server.reply(*ANSWER)
    chat(server.url, READERS["read"])
    chat(server.url, READERS["read"], data=upload(), headers={"content-length": "2"})
    starts = map(payload, written(rec, "sselog.stream_start"))
    assert [start["model"] for start in starts] == ["m", None]
    assert (outcomes(rec), server.requests[-1]) == ([("complete", "eof")] * 2, b"{}")


def test_a_tap_is_per_session_leaves_other_traffic_alone_and_can_be_undone(rec, server):
    async def fetch(session, **reply):
        server.reply(sse(1), **reply)
        async with session.get(server.url) as response:
            assert await response.read() == sse(1)
            return len(ends(rec)), type(response.content) is aiohttp.StreamReader

    async def main():
        async with aiohttp.ClientSession() as tapped, aiohttp.ClientSession() as other:
            with rec.tap(tapped), rec.tap(tapped):
                assert await fetch(tapped) == (1, False)
                assert await fetch(other) == (1, True)
                assert await fetch(tapped, content_type="text/plain") == (1, True)
            assert await fetch(tapped) == (1, True)

    untouched = [dict(vars(kind)) for kind in (aiohttp.ClientSession, aiohttp.BaseConnector)]
    asyncio.run(main())
    assert [vars(kind) for kind in (aiohttp.ClientSession, aiohttp.BaseConnector)] == untouched


def test_async_google_genai_is_tapped_by_its_client(rec, server):
    async def ask(client):
        answer = {"candidates": [{"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}]}
        server.reply(sse(answer))
        stream = await client.aio.models.generate_content_stream(model="g", contents="Hello")
        assert [chunk.text async for chunk in stream] == ["Hi"]
        await client.aio.aclose()

    tapped, other = (genai.Client(api_key="k", http_options={"base_url": server.url}) for _ in "ab")
    rec.tap(tapped.aio)
    asyncio.run(ask(tapped))
    asyncio.run(ask(other))
    assert outcomes(rec) == [("complete", "eof")]


def test_httpx_on_an_aiohttp_transport_is_recorded_once(rec, server):
    async def main():
        options = {"base_url": server.url, "api_key": "k"}
        async with openai.AsyncOpenAI(
            http_client=openai.DefaultAioHttpClient(), **options
        ) as client:
            return [chunk async for chunk in await client.chat.completions.create(**ASK)]

    rec.tap()
    server.reply(status=307, location="/v2/chat/completions", content_type="text/plain")
    server.reply(*ANSWER)
    assert len(asyncio.run(main())) == 3
    assert [end["outcome"] for end in ends(rec)] == ["complete"]


def test_a_body_that_aiohttp_compresses_or_reads_from_memory_is_stored(rec, log_path):
    ask = ASK | {"stream": False}

    async def echo(request):
        return web.json_response(await request.json())

    async def main():
        app = web.Application()
        app.router.add_post(path := "/chat/completions", echo)
        async with test_utils.TestClient(test_utils.TestServer(app, host="127.0.0.1")) as client:
            for options in (
                {"json": ask, "compress": True},
                {"data": io.BytesIO(json.dumps(ask).encode())},
            ):
                assert await (await client.post(path, **options)).json() == ask

    rec.tap()
    asyncio.run(main())
    starts = written(rec, "sselog.stream_start")
    assert [sselog.request(start["stream"], log_path) for start in starts] == [ask] * 2


def test_an_error_keeps_the_status_and_headers_that_came_and_no_others(rec, server):
    rec.tap()
    server.reply(status=429, content_type="application/json", x_request_id="r1")
    server.reply(status=307, content_type="text/plain", location="/chat/completions")
    server.reply(content_length="no number")
    for options in ({"raise_for_status": True}, {"max_redirects": 1}, {}):
        with pytest.raises(aiohttp.ClientResponseError):
            chat(server.url, READERS["read"], **options)
    assert [end["status"] for end in ends(rec)] == [429, None, None]
    assert ends(rec)[0]["headers"]["x-request-id"] == "r1"
