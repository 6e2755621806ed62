import asyncio

import httpx2
import pytest
import sse_starlette
import structlog
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse

import sselog
from support import data, payload, wait_until
from support.logs import agents_own, assert_in_order, ends, hash_in, recomputed_hash, written
from support.servers import HELLO, chat_answer, sse, under_uvicorn

log = structlog.get_logger()


def streaming(chunks):
    return StreamingResponse(chunks, media_type="text/event-stream")


def build_app(rec):
    app = FastAPI()

    def answer(q):
        log.info("turn.user_message", message=q, sid="from-endpoint")
        yield from [{"of": q}, {"of": q}]

    async def answer_async(q):
        for event in answer(q):
            await asyncio.sleep(0.01)
            yield event

    app.get("/fastapi-sync", response_class=EventSourceResponse)(answer)
    app.get("/fastapi-async", response_class=EventSourceResponse)(answer_async)
    app.get("/streaming-sync")(lambda q: streaming(map(sse, answer(q))))
    app.get("/plain")(lambda: {"ok": True})
    app.get("/anonymous")(lambda: streaming([sse(1)]))

    @app.get("/streaming-async")
    async def streaming_async(q):
        return streaming(sse(event) async for event in answer_async(q))

    @app.get("/sse-starlette")
    async def with_sse_starlette(q):
        return sse_starlette.EventSourceResponse(sse(event) async for event in answer_async(q))

    @app.get("/enters")
    def enters():
        with rec.session("entered"):
            return streaming([sse(1)])

    @app.get("/crashes", response_class=EventSourceResponse)
    async def crashes():
        yield 1
        raise ValueError("boom")

    @app.get("/endless", response_class=EventSourceResponse)
    async def endless():
        yield 1
        await asyncio.sleep(60)

    @app.get("/runs-ahead")
    def runs_ahead():
        def events():
            for q in "ab":
                log.info("turn.user_message", message=q)
            for q in "abc":
                yield sse({"type": "turn.user_message", "payload": {"message": q}}) + sse({"of": q})

        return streaming(events())

    @app.get("/delegates")
    def delegates():
        def events():
            yield sse(1)
            with rec.session("helper") as helper:
                helper.user_message("a sub-task")
            yield sse(2)

        return streaming(events())

    @app.get("/unnamed")
    def unnamed():
        with rec.session() as session:
            session.user_message("q")
            return streaming([sse({"of": "q"})])

    @app.get("/context")
    async def context():
        return structlog.contextvars.get_contextvars()

    @app.post("/chat/completions")
    async def chat(request: Request):
        await request.json()
        return streaming(chat_answer("a"))

    @app.middleware("http")
    async def in_between(request, call_next):
        return await call_next(request)

    def from_query(scope):
        return scope["query_string"].decode().partition("chat=")[2] or None

    return sselog.ASGIMiddleware(app, recorder=rec, session=from_query, session_header="X-Chat")


@pytest.fixture
def client(rec):
    with under_uvicorn(build_app(rec)) as url, httpx2.Client(base_url=url) as client:
        yield client


def wait_for_ends(rec, count):
    return wait_until(lambda: len(ends(rec)) == count and ends(rec))


def assert_each_event_has_its_prompt(rec, count):
    found = written(rec)
    prompts = {
        hash_in(record): payload(record)["message"]
        for record in found
        if record["event"] == "turn.user_message" and hash_in(record) == recomputed_hash(record)
    }
    events = [record for record in found if record["event"] == "message"]
    assert len(events) == count
    assert [prompts[hash_in(record)] for record in events] == [
        data(record)["of"] for record in events
    ]
    assert_in_order(found)


def test_concurrent_streams_of_every_kind_follow_their_own_prompts(rec, client):
    paths = ["fastapi-sync", "fastapi-async", "streaming-sync", "streaming-async", "sse-starlette"]

    async def fetch_all():
        async with httpx2.AsyncClient(base_url=client.base_url) as many:
            return await asyncio.gather(*(many.get(f"/{path}?q={path}") for path in paths))

    assert [response.text.count("data: ") for response in asyncio.run(fetch_all())] == [2] * 5
    assert {end["outcome"] for end in wait_for_ends(rec, 5)} == {"complete"}
    assert {record["sid"] for record in written(rec)} == {"from-endpoint"}
    assert_each_event_has_its_prompt(rec, 10)


def test_where_the_session_comes_from(rec, client):
    client.get("/plain")
    client.get("/enters", headers={"x-chat": "loses"})
    client.get("/anonymous?chat=callable", headers={"x-chat": "loses"})
    client.get("/anonymous", headers={"x-chat": "header"})
    client.get("/anonymous")
    client.get("/anonymous")
    wait_for_ends(rec, 5)
    *named, first, second = [record["sid"] for record in agents_own(written(rec))]
    assert (named, first != second) == (["entered", "callable", "header"], True)
    wait_until(lambda: rec.stats().sessions == 3)


def test_a_crash_is_an_error_and_a_disconnect_is_abandoned(rec, client):
    try:
        client.get("/crashes", headers={"connection": "close"})
    except httpx2.TransportError:
        pass
    wait_for_ends(rec, 1)
    with client.stream("GET", "/endless") as response:
        next(response.iter_bytes())
    crashed, left = wait_for_ends(rec, 2)
    assert (crashed["outcome"], crashed["error"]) == ("error", "ValueError: boom")
    assert (left["outcome"], left["events"]) == ("abandoned", 1)


def test_a_producer_may_run_ahead_of_a_stream_that_repeats_its_prompts(rec, client):
    client.get("/runs-ahead")
    wait_for_ends(rec, 1)
    assert_each_event_has_its_prompt(rec, 3)
    assert [record["metadata"]["turn_id"] for record in written(rec, "message")] == ["1", "2", "3"]


def test_a_served_chat_takes_its_prompt_from_the_request(rec, client):
    client.post("/chat/completions?key=hush", json={"model": "m", "messages": HELLO})
    assert wait_for_ends(rec, 1)[0]["usage"]["input_tokens"] == 3
    (start,) = written(rec, "sselog.stream_start")
    assert (payload(start)["direction"], "hush" in start["line"]) == ("served", False)
    assert hash_in(start) == recomputed_hash(written(rec, "turn.user_message")[0])


def test_a_large_request_leaks_nothing_into_the_next_on_its_connection(rec, client):
    for sid, text in [("alice", "x" * 300_000), ("bob", "hi"), ("", "anonymous")]:
        body = {"messages": [{"role": "user", "content": text}]}
        client.post("/chat/completions", json=body, headers={"x-chat": sid})
    wait_for_ends(rec, 3)
    alice, bob, nobody = (record["sid"] for record in written(rec, "turn.user_message"))
    assert (alice, bob, nobody in (alice, bob)) == ("alice", "bob", False)


def test_other_sessions_never_pull_a_stream_away(rec, client):
    client.get("/delegates", headers={"x-chat": "main"})
    wait_for_ends(rec, 1)
    assert {record["sid"] for record in written(rec) if record["stream"]} == {"main"}


def test_an_unnamed_session_lasts_until_its_response_has_been_streamed(rec, client):
    client.get("/unnamed")
    wait_until(lambda: written(rec, "sselog.session_end"))
    assert_each_event_has_its_prompt(rec, 1)
    assert len({record["run"] for record in written(rec)}) == 1


def test_a_made_up_session_stays_out_of_the_hosts_own_logs(client):
    assert client.get("/context").json() == {}
