"""Model calls that do not stream, and bodies that are compressed, odd or huge."""

import gzip
import json
import zlib

import anthropic
import brotli
import httpx2
import openai
import pytest
import zstandard

import sselog
from support import payload, records
from support.cli import command_line
from support.logs import ends, written
from support.servers import HELLO, chat_answer, closed_port, reset

JSON = "application/json"
ASK = {"model": "gpt-4o", "messages": HELLO}
PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda body: brotli.compress(body, quality=1),
    "zstd": zstandard.compress,
}


def completion(text="Hi there", **choice):
    message = {"role": "assistant", "content": text}
    body = {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "model": "gpt-4o",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop", **choice}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
    }
    return json.dumps(body, indent=2).encode()


def shown(log_path):
    return json.loads(command_line("show", "--json", "--log", log_path).stdout)


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="k", max_retries=1) as made:
        yield made


@pytest.fixture
def http(server):
    with httpx2.Client(base_url=server.url) as made:
        yield made


def test_a_call_is_a_start_a_response_and_an_end(rec, server, client, log_path):
    server.refuse(429)
    limits = {"x_request_id": "req_1", "x_ratelimit_remaining_tokens": "9", "set_cookie": "s=1"}
    server.reply(completion(), content_type=JSON, **limits)
    rec.tap()
    assert client.chat.completions.create(**ASK).choices[0].message.content == "Hi there"
    start, response, end = [r for r in written(rec) if r["stream"]][-3:]
    assert (payload(start)["streamed"], payload(start)["attempt"]) == (False, 2)
    assert payload(response) == {"body": json.loads(completion())}
    assert payload(end)["streamed"] is False
    assert payload(end)["headers"] == {
        "content-type": JSON,
        "x-request-id": "req_1",
        "x-ratelimit-remaining-tokens": "9",
    }
    turn = shown(log_path)
    assert (turn["prompt"], turn["text"], turn["outcome"]) == ("Hello", "Hi there", "complete")
    assert (turn["retries"], turn["input_tokens"], turn["cost"]) == (1, 1000, 0.0035)
    assert command_line("verify", "--log", log_path).code == 0


def test_a_failed_connection_is_recorded(rec):
    rec.tap()
    with closed_port() as url, pytest.raises(anthropic.APIConnectionError):
        anthropic.Anthropic(base_url=url, api_key="k", max_retries=0).messages.create(
            max_tokens=9, **ASK
        )
    (end,) = ends(rec)
    assert (end["outcome"], end["streamed"], end["status"]) == ("error", False, None)


def test_the_setting_leaves_them_out(log_path, server, client):
    server.reply(completion(), content_type=JSON)
    server.reply(*chat_answer("a"))
    with sselog.Recorder(log_path, calls="streams") as rec, rec.tap():
        client.chat.completions.create(**ASK)
        list(client.chat.completions.create(stream=True, **ASK))
        assert [end["streamed"] for end in ends(rec)] == [True]


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("path", ["/channels/1/messages", "/forms/1/responses", "/login"])
def test_other_services_with_the_same_words_in_their_paths_are_left_alone(
    rec, server, http, path, status
):
    server.reply(b'{"secret": 1}', content_type=JSON, status=status)
    rec.tap()
    assert http.post(path, json={"content": "Hello", "input": "x"}).json() == {"secret": 1}
    assert written(rec) == []


@pytest.mark.parametrize(
    ("steps", "outcome", "body"),
    [
        ([b"<html>Sign in</html>"], "error", "<html>Sign in</html>"),
        ([b'{"choices": [{"mess'], "truncated", '{"choices": [{"mess'),
        ([b"\xff\xfe"], "error", "\ufffd\ufffd"),
        ([b'{"error": {"message": "No"}}'], "error", {"error": {"message": "No"}}),
        ([b"\xef\xbb\xbf", completion()], "complete", json.loads(completion())),
        ([b'{"code": 500, "msg": "Busy"}'], "unknown", {"code": 500, "msg": "Busy"}),
        ([], "truncated", None),
    ],
)
def test_an_odd_body_reaches_the_host_and_is_kept(rec, server, http, steps, outcome, body):
    server.reply(*steps, content_type=JSON)
    rec.tap()
    assert http.post("/v1/chat/completions", json=ASK).content == b"".join(steps)
    assert [end["outcome"] for end in ends(rec)] == [outcome]
    kept = [payload(record)["body"] for record in written(rec, "sselog.response")]
    assert kept == [body] * bool(steps)


def test_reading_stays_the_hosts_decision(rec, server, http):
    server.reply(b'{"id"', server.over, content_type=JSON)
    server.reply(b'{"id"', reset, content_type=JSON)
    rec.tap()
    with http.stream("POST", "/v1/chat/completions", json=ASK) as response:
        assert not response.is_stream_consumed
    with pytest.raises(httpx2.TransportError):
        http.post("/v1/chat/completions", json=ASK)
    assert [end["outcome"] for end in ends(rec)] == ["abandoned", "error"]


@pytest.mark.parametrize(
    ("asks", "reply", "content_type", "streamed"),
    [
        (True, [b"\n", completion()], JSON, False),
        (True, chat_answer("Hi ", "there"), JSON, True),
        (False, chat_answer("Hi ", "there"), "text/event-stream", True),
    ],
)
def test_the_answer_decides_whether_it_streamed(
    rec, server, http, asks, reply, content_type, streamed
):
    server.reply(*reply, content_type=content_type)
    rec.tap()
    http.post("/v1/chat/completions", json=ASK | {"stream": asks})
    assert [(end["outcome"], end["streamed"]) for end in ends(rec)] == [("complete", streamed)]


@pytest.mark.parametrize("encoding", PACKERS)
@pytest.mark.parametrize("stream", [False, True])
def test_compressed_requests_and_raw_responses_are_unpacked(rec, server, http, encoding, stream):
    pack = PACKERS[encoding]
    reply = pack(b"".join(chat_answer("a")) if stream else completion())
    content_type = "text/event-stream" if stream else JSON
    server.reply(reply[:9], reply[9:], content_type=content_type, content_encoding=encoding)
    sent = pack(json.dumps(ASK | {"stream": stream}).encode())
    rec.tap()
    headers = {"content-encoding": encoding}
    with http.stream("POST", "/v1/chat/completions", content=sent, headers=headers) as response:
        assert b"".join(response.iter_raw()) == reply
    assert server.requests == [sent]
    assert [(end["outcome"], end["streamed"]) for end in ends(rec)] == [("complete", stream)]
    assert payload(written(rec, "turn.user_message")[0])["message"] == "Hello"


@pytest.mark.parametrize(
    ("encoding", "size", "why"),
    [(name, 65 * 2**20, "more than 64 MiB") for name in ("gzip", "br", "zstd")]
    + [("gzip", 0, "not valid gzip"), ("lz4", 0, "no library that reads 'lz4'")],
)
def test_a_body_that_cannot_be_unpacked_is_said_to_be_cut(
    rec, server, http, capsys, encoding, size, why
):
    reply = PACKERS[encoding](bytes(size)) if size else b"nonsense"
    server.reply(reply, content_type=JSON, content_encoding=encoding)
    rec.tap()
    with http.stream("POST", "/v1/chat/completions", json=ASK) as response:
        assert b"".join(response.iter_raw()) == reply
    assert [end["truncated"] for end in ends(rec)] == [True]
    assert why in capsys.readouterr().err


@pytest.mark.parametrize("megabytes", [1, 65])
def test_a_huge_body_is_stored_cut_and_keeps_its_usage(log_path, server, http, megabytes):
    reply = completion("x" * megabytes * 2**20)
    server.reply(reply, content_type=JSON)
    with sselog.Recorder(log_path, max_event_bytes="64K") as rec, rec.tap():
        assert http.post("/v1/chat/completions", json=ASK).content == reply
        (end,) = ends(rec)
    assert (end["outcome"], end["truncated"], end["bytes"]) == ("complete", True, len(reply))
    assert end["usage"]["input_tokens"] == 1000
    assert log_path.stat().st_size < 80_000


@pytest.mark.parametrize(("setting", "is_kept"), [("new", False), ("full", True)])
def test_embeddings_keep_their_texts_only_in_full(log_path, server, client, setting, is_kept):
    data = [{"object": "embedding", "index": at, "embedding": [0.123456] * 3} for at in (0, 1)]
    body = {"object": "list", "data": data, "usage": {"prompt_tokens": 8, "total_tokens": 8}}
    server.reply(json.dumps(body).encode(), content_type=JSON)
    with sselog.Recorder(log_path, requests=setting) as rec, rec.tap():
        client.embeddings.create(model="text-embedding-3-small", input=["first text", "second"])
    text = log_path.read_text()
    assert ("first text" in text) == is_kept
    sizes = payload(records(log_path, "sselog.response")[0])
    assert (sizes["vectors"], sizes["dimensions"]) == (2, 3)
    (turn,) = sselog.turns(log_path)
    assert (turn.prompt, turn.input_tokens, turn.outcome) == (None, 8, "complete")


@pytest.mark.parametrize(
    ("settings", "text"), [({"redact": True}, "Ask [redacted:email]"), ({"content": "none"}, "")]
)
def test_privacy_is_that_of_a_stream(log_path, server, http, settings, text):
    tokens = [{"token": token, "logprob": -0.1} for token in ("ada", ".lovelace", "@example.com")]
    reply = completion("Ask ada.lovelace@example.com", logprobs={"content": tokens})
    server.reply(reply, content_type=JSON, location="/ada.lovelace@example.com")
    with sselog.Recorder(log_path, **settings) as rec, rec.tap():
        http.post("/v1/chat/completions", json=ASK)
    assert "lovelace" not in log_path.read_text()
    turn = shown(log_path)
    assert (turn["text"], turn["output_tokens"]) == (text, 100)
