"""A WebSocket is relayed whole, and the Responses API on it is recorded as calls."""

import json
import queue
import socket
import threading
from contextlib import ExitStack, contextmanager

import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

import sselog
from sselog.proxy import socket_recording, websocket
from sselog.taps.exchange import Exchange
from support import data, payload, wait_until
from support.cli import invoke
from support.logs import hash_in, written
from support.proxies import proxy_to, the_end
from support.servers import closed_port


@contextmanager
def provider():
    """Gives its URL, and a function that waits for its next connection."""
    peers, over = queue.Queue(), threading.Event()

    def hold(peer):
        peers.put(peer)
        over.wait(30)

    def mark(peer, request, response):
        response.headers["x-codex-turn-state"] = "kept"

    def choose(peer, offered):
        return offered[-1] if offered else None

    options = {"process_response": mark, "select_subprotocol": choose, "max_size": None}
    with serve(hold, "127.0.0.1", 0, close_timeout=0.1, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield (
                f"http://127.0.0.1:{server.socket.getsockname()[1]}",
                lambda: peers.get(timeout=20),
            )
        finally:
            over.set()


@contextmanager
def both_ends(rec, **options):
    with (
        provider() as (upstream, next_peer),
        proxy_to(upstream, rec) as url,
        connect(f"{url.replace('http', 'ws')}/v1/responses", max_size=None, **options) as client,
    ):
        yield client, next_peer()


def create(prompt, **more):
    said = [{"role": "user", "content": prompt}]
    return json.dumps({"type": "response.create", "model": "m-1", "input": said, **more})


def answer(text, id="r1", **more):
    usage = {"input_tokens": 7, "output_tokens": len(text)}
    done = {"id": id, "status": "completed", "usage": usage, "output": []}
    events = [
        {"type": "response.created", "response": {"id": id, "model": "m-1"}},
        {"type": "response.output_text.delta", "output_index": 0, "delta": text},
        {"type": "response.completed", "response": done},
    ]
    return [json.dumps(event | more) for event in events]


def relay(source, target, *messages):
    for message in messages:
        source.send(message)
        assert target.recv(20) == message


def ends_of(rec):
    ends = map(payload, written(rec, "sselog.stream_end"))
    return [(end["outcome"], end["response_id"], end["events"]) for end in ends]


def test_the_sdks_calls_on_one_connection_are_two_turns(rec, log_path):
    with provider() as (upstream, next_peer), proxy_to(upstream, rec) as url:
        base = f"{url.replace('http', 'ws')}/v1"
        sdk = openai.OpenAI(base_url=f"{url}/v1", websocket_base_url=base, api_key="secret")
        with sdk.responses.connect() as client:
            peer = next_peer()
            assert peer.request.headers["authorization"] == "Bearer secret"
            for prompt, id in (("One", "r1"), ("Two", "r2")):
                client.response.create(model="m-1", input=prompt)
                assert json.loads(peer.recv(20))["input"] == prompt
                for message in answer("Hi", id):
                    peer.send(message)
                    assert client.recv().type == json.loads(message)["type"]
    assert [payload(each)["message"] for each in written(rec, "turn.user_message")] == [
        "One",
        "Two",
    ]
    assert ends_of(rec) == [("complete", "r1", 3), ("complete", "r2", 3)]
    assert payload(written(rec, "sselog.stream_end")[0])["usage"]["input_tokens"] == 7
    assert payload(written(rec, "sselog.stream_start")[0])["url"] == f"{upstream}/v1/responses"
    assert "secret" not in log_path.read_text()


def test_the_handshake_and_every_kind_of_message_pass(rec):
    with both_ends(rec, subprotocols=["a", "b"]) as (client, peer):
        assert client.response.headers["x-codex-turn-state"] == "kept"
        assert client.subprotocol == peer.subprotocol == "b"
        assert "permessage-deflate" in peer.response.headers["sec-websocket-extensions"]
        for source, target in ((client, peer), (peer, client)):
            relay(source, target, "café", "", "[1]", '{"type": []}', b"\xff", "x" * 5 * 2**20)
            assert source.ping().wait(20)
    assert not written(rec, "sselog.stream_start")


def test_lanes_are_kept_apart_and_a_lane_is_answered_in_order(rec):
    with both_ends(rec) as (client, peer):
        relay(client, peer, create("A", stream_id="a"), create("B"), create("C"))
        first, second = answer("a", "ra", stream_id="a"), answer("b", "rb")
        mixed = [message for pair in zip(second, first, strict=True) for message in pair]
        relay(peer, client, *mixed, *answer("c", "rc"))
    assert ends_of(rec) == [("complete", id, 3) for id in ("rb", "ra", "rc")]
    prompts = {hash_in(each): payload(each) for each in written(rec, "turn.user_message")}
    asked = [prompts[hash_in(each)]["message"] for each in written(rec, "sselog.stream_end")]
    assert asked == ["B", "A", "C"]


def test_a_message_of_many_lines_is_one_event_and_an_error_ends_the_call(rec):
    error = {"type": "error", "error": {"message": "Slow down"}}
    with both_ends(rec) as (client, peer):
        relay(client, peer, create("A"))
        relay(peer, client, json.dumps(error, indent=1).replace("\n", "\r\n\n"))
        assert (the_end(rec)["outcome"], the_end(rec)["error"]) == ("error", "Slow down")
    assert [data(each) for each in written(rec, "error")] == [error]


def test_a_cancelled_response_leaves_its_lane_to_the_next(rec):
    cancelled = {"type": "response.cancelled", "response": {"id": "ra", "status": "cancelled"}}
    with both_ends(rec) as (client, peer):
        relay(client, peer, create("A"))
        relay(peer, client, json.dumps(cancelled))
        relay(client, peer, create("B"))
        relay(peer, client, *answer("b", "rb"))
    assert ends_of(rec) == [("error", "ra", 1), ("complete", "rb", 3)]


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize(("who", "outcome"), [(0, "abandoned"), (1, "error")])
def test_an_ending_is_passed_on_as_it_happened(rec, who, outcome, is_cut):
    with both_ends(rec) as ends:
        relay(*ends, create("A"))
        relay(*reversed(ends), answer("a")[0])
        ends[who].send("last words")
        if is_cut:
            ends[who].socket.shutdown(socket.SHUT_RDWR)
        else:
            ends[who].close(4001, "enough")
        assert ends[1 - who].recv(20) == "last words"
        with pytest.raises(ConnectionClosed) as closed:
            ends[1 - who].recv(20)
        told = closed.value.rcvd
        assert (told and (told.code, told.reason)) == (None if is_cut else (4001, "enough"))
        assert the_end(rec)["outcome"] == outcome


@pytest.mark.parametrize(("status", "errors"), [(426, []), (401, ["HTTP 401: Not so"])])
def test_a_declined_handshake_is_passed_on_with_its_body(rec, server, status, errors):
    server.refuse(status, "Not so")
    with proxy_to(server.url, rec) as url, pytest.raises(InvalidStatus) as declined:
        connect(f"{url.replace('http', 'ws')}/v1/responses").close()
    assert declined.value.response.status_code == status
    assert b"Not so" in declined.value.response.body
    assert [payload(each)["error"] for each in written(rec, "sselog.stream_end")] == errors


def test_an_unreachable_upstream_gives_a_502_and_a_record(rec):
    with closed_port() as nowhere, proxy_to(nowhere, rec) as url:
        with pytest.raises(InvalidStatus, match="502"):
            connect(f"{url.replace('http', 'ws')}/v1/responses").close()
        assert "Cannot connect to host" in the_end(rec)["error"]


def test_a_message_past_the_limit_closes_the_connection(rec, monkeypatch):
    monkeypatch.setitem(websocket._AS_IT_COMES, "max_msg_size", 100)
    with both_ends(rec) as (client, _):
        client.send("x" * 101)
        with pytest.raises(ConnectionClosed, match="1009"):
            client.recv(20)


def test_requests_past_the_limit_are_relayed_and_marked(rec, monkeypatch):
    monkeypatch.setattr(socket_recording, "MAX_UNANSWERED", 1)
    with both_ends(rec) as (client, peer):
        relay(client, peer, create("A"), create("B"))
        assert "not recorded" in the_end(rec)["error"]
        relay(peer, client, *answer("a"), *answer("b", "r2"))
    assert ends_of(rec)[1:] == [("complete", "r1", 3), ("complete", "r2", 3)]  # without its input


def test_a_fault_in_recording_stops_no_message(rec, monkeypatch):
    monkeypatch.setattr(Exchange, "data", lambda *arguments: 1 / 0)
    with both_ends(rec) as (client, peer):
        relay(client, peer, create("A"))
        relay(peer, client, *answer("a"))
    assert wait_until(lambda: rec.stats().errors)


def steer(text):
    return json.dumps({"type": "response.steer", "previous_response_id": "r1", "input": text})


def requests_in(rec):
    starts = written(rec, "sselog.stream_start")
    return [sselog.request(each["stream"], rec.settings.path) for each in starts]


@pytest.mark.parametrize("lane", [{}, {"stream_id": "a"}])
def test_the_response_that_follows_a_steering_message_is_a_call(rec, log_path, lane):
    first = answer("Hel", **lane)
    with both_ends(rec) as (client, peer):
        relay(client, peer, create("Greet me", instructions="Be kind.", **lane))
        relay(peer, client, *first[:2])
        relay(client, peer, steer("In French"), create("Next", **lane))
        relay(peer, client, first[2], *answer("Bonjour", "r2", **lane), *answer("Ok", "r3", **lane))
    assert sorted(ends_of(rec)) == [("complete", id, 3) for id in ("r1", "r2", "r3")]
    outputs = {turn.prompt: turn.output_tokens for turn in sselog.turns(log_path)}
    assert outputs == {"Greet me": 3, "In French": 7, "Next": 2}
    successor = requests_in(rec)[-1]
    assert (successor["instructions"], successor["previous_response_id"]) == ("Be kind.", "r1")


@pytest.mark.parametrize("has_failed", [False, True])
def test_steering_that_waits_for_a_tool_is_in_the_next_request_unless_it_failed(rec, has_failed):
    failed = {"type": "response.steer.failed", "error": {"message": "No"}}
    failed["steer"] = {"previous_response_id": "r1", "input": "In French"}
    first = answer("Hel")
    with both_ends(rec) as (client, peer):
        relay(client, peer, create("Greet me"), steer("In French"))
        relay(peer, client, *first[:2], *[json.dumps(failed)] * has_failed, first[2])
        relay(client, peer, create("Go on", previous_response_id="r1"))
        relay(peer, client, *answer("lo", "r2"))
    assert [end[:2] for end in ends_of(rec)] == [("complete", "r1"), ("complete", "r2")]
    said = [item["content"] for item in requests_in(rec)[1]["input"]]
    assert said == (["Go on"] if has_failed else ["In French", "Go on"])


def test_a_call_is_compared_with_the_one_whose_response_it_names(rec, log_path):
    def item(role, text):
        return {"role": role, "content": text}

    whole = [item("user", "One"), item("assistant", "A"), item("user", "Two"), item("user", "New")]
    calls = [
        create("One"),
        create("Aside"),
        create("Two", previous_response_id="r0"),
        create("", input=whole),  # as on a new socket
    ]
    with both_ends(rec) as (client, peer):
        for number, call in enumerate(calls):
            relay(client, peer, call)
            relay(peer, client, *answer("A", f"r{number}"))
    streams = [each["stream"] for each in written(rec, "sselog.stream_start")]
    for later, earlier, shared in ((2, 0, 1), (3, 2, 2)):
        done = invoke(f"request {streams[later]} --diff --json --log {log_path}")
        found = json.loads(done.stdout)
        assert (found["previous"], found["breaks_at"]) == (streams[earlier], None)
        assert found["shared"]["messages"] == shared
        kinds = [each["kind"] for each in found["changes"] if each["section"] == "messages"]
        assert kinds == ["added"]


def test_a_response_that_the_proxys_own_stop_cuts_is_nobodys_fault(rec):
    with provider() as (upstream, next_peer), ExitStack() as outliving_the_proxy:
        with proxy_to(upstream, rec) as url:
            address = f"{url.replace('http', 'ws')}/v1/responses"
            client, peer = outliving_the_proxy.enter_context(connect(address)), next_peer()
            relay(client, peer, create("A"))
            relay(peer, client, *answer("a")[:2])
        assert the_end(rec)["outcome"] == "unknown"
