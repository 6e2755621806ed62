"""Vectors, binary frames, uploads and media come back, or the error says what to do."""

import base64
import json
import random
import struct

import httpx2
import openai
import pytest
from botocore.exceptions import ClientError
from google import genai

import sselog
from read.logs import findings
from support import records
from support.answers import reply_json
from support.bedrock import FRAMES, boto3_client, chunk, converse_frames, frame
from support.cli import command_line
from support.keys import noise
from support.servers import sse

pytestmark = pytest.mark.filterwarnings("ignore:Inheritance class")  # google-genai's own

SOURCE = random.Random(1)
DOUBLES = [SOURCE.gauss(0, 0.03) for _ in range(256)]
ROUNDED = [round(number, 9) for number in DOUBLES]
BYTES = struct.pack("<256f", *DOUBLES)
FLOATS = list(struct.unpack("<256f", BYTES))
BASE64 = base64.b64encode(BYTES).decode()
EMBED = {"model": "e", "input": ["Hello"], "texts": ["Hello"]}


def live_and_replayed(log_path, call, **settings):
    with sselog.Recorder(log_path, **settings) as rec, rec.tap():
        live = call()
    with sselog.replay(log_path):
        return live, call()


def listed(*vectors):
    data = [{"index": at, "embedding": each} for at, each in enumerate(vectors)]
    return {"object": "list", "model": "e", "data": data, "usage": {"prompt_tokens": 1}}


def embed(server):
    return httpx2.post(f"{server.url}/v1/embed", json=EMBED).json()


def test_the_official_sdks_get_equal_vectors(log_path, server):
    client = openai.OpenAI(base_url=server.url, api_key="k")
    gemini = genai.Client(api_key="k", http_options={"base_url": server.url})
    reply_json(server, listed(BASE64))
    reply_json(server, listed(ROUNDED))
    reply_json(server, {"embeddings": [{"values": ROUNDED}]})

    def call():
        create = client.embeddings.create
        return [
            create(model="e", input="a").data[0].embedding,
            create(model="e", input="a", encoding_format="float").data[0].embedding,
            gemini.models.embed_content(model="e", contents="a").embeddings[0].values,
        ]

    assert live_and_replayed(log_path, call) == ([FLOATS, ROUNDED, ROUNDED],) * 2


SHAPES = {
    "mixed": listed(FLOATS, DOUBLES, [1, 0, -1], [0.5, 1], [1e300, None], []),
    "vertex": {"predictions": [{"embeddings": {"values": ROUNDED, "statistics": {}}}]},
    "cohere": {
        "embeddings": {"float": [ROUNDED], "int8": [[-128, 7]], "base64": [BASE64]},
        "texts": ["Hello"],
    },
    "ollama": {"embeddings": [ROUNDED, FLOATS], "prompt_eval_count": 1},
    "titan": {"embedding": FLOATS, "embeddingsByType": {"binary": [0, 1]}},
    "pinecone": {"data": [{"values": ROUNDED}]},
    "bare": [ROUNDED],
}


@pytest.mark.parametrize("body", SHAPES.values(), ids=SHAPES)
def test_every_shape_comes_back_to_the_digit(log_path, server, body):
    reply_json(server, body)
    _, replayed = live_and_replayed(log_path, lambda: embed(server))
    assert json.dumps(replayed) == json.dumps(body)
    assert "Hello" not in log_path.read_text()


@pytest.mark.parametrize(("vector", "most"), [(BASE64, 5.6), (FLOATS, 5.6), (ROUNDED, 8)])
def test_a_batch_beyond_the_size_cap_is_whole_and_compact(log_path, server, vector, most):
    reply_json(server, body := listed(*[vector] * 200))
    assert live_and_replayed(log_path, lambda: embed(server), max_event_bytes="64K")[1] == body
    lines = log_path.read_bytes().splitlines()
    assert max(map(len, lines)) <= 2**16
    assert sum(len(line) for line in lines if b"sselog.vectors" in line) / (200 * 256) < most
    assert findings(log_path) == []


def test_a_vector_that_looks_like_a_key_is_neither_masked_nor_found(log_path, server):
    lookalike = f"+AKIA{noise(16, 'BCDEFGH234567')}+/+"
    reply_json(server, body := listed(lookalike))
    assert live_and_replayed(log_path, lambda: embed(server))[1] == body
    before = log_path.read_bytes()
    assert command_line("prune", "--secrets", "--log", log_path).code == 0
    assert (log_path.read_bytes(), sselog.turns(log_path, grep="AKIA")) == (before, [])


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"content": "none"}, 'content="full"'),
        ({"redact": "emails"}, "no `redact` rule"),
        ({"requests": "none"}, "with the default settings"),
    ],
)
def test_what_hides_texts_keeps_no_vector(log_path, server, settings, remedy):
    reply_json(server, SHAPES["pinecone"])
    with pytest.raises(sselog.DivergenceError, match=remedy):
        live_and_replayed(log_path, lambda: embed(server), **settings)
    assert records(log_path, "sselog.vectors") == []
    assert str(ROUNDED[0]) not in log_path.read_text()


def test_a_damaged_vector_is_refused(log_path, server):
    reply_json(server, listed(ROUNDED))
    live_and_replayed(log_path, lambda: embed(server))
    log_path.write_text(log_path.read_text().replace("zlib:", "zlib:AAAA"))
    with sselog.replay(log_path), pytest.raises(sselog.DivergenceError, match="damaged"):
        embed(server)


def test_bedrocks_frames_and_errors(log_path, server):
    client, asked = boto3_client(server.url), {"modelId": "m", "messages": []}
    failure = frame("throttlingException", {"message": "Slow down"}, "exception")
    server.reply(*converse_frames("Te", "al."), content_type=FRAMES)
    server.reply(chunk({"type": "message_start"}), failure, content_type=FRAMES)
    reply = {"status": 400, "content_type": "application/json"}
    server.reply(b'{"message": "No"}', x_amzn_errortype="ValidationException", **reply)

    def call():
        seen = list(client.converse_stream(**asked)["stream"])
        events = iter(client.invoke_model_with_response_stream(modelId="m", body=b"{}")["body"])
        seen.append(next(events))
        with pytest.raises(ClientError, match=r"throttlingException.*Slow down"):
            next(events)
        with pytest.raises(client.exceptions.ValidationException):
            client.converse(**asked)
        return seen

    live, replayed = live_and_replayed(log_path, call)
    assert (replayed, len(live)) == (live, 7)


def test_an_upload_is_matched_by_its_other_fields(log_path, server):
    create = openai.OpenAI(base_url=server.url, api_key="k").audio.transcriptions.create
    reply_json(server, {"text": "Teal."})
    server.reply(b"Plain teal.\n", content_type="text/plain")

    def call():
        asked = {"model": "whisper-1", "file": ("a.wav", BYTES)}
        return create(**asked).text, create(**asked, response_format="text")

    assert live_and_replayed(log_path, call) == (("Teal.", "Plain teal.\n"),) * 2


@pytest.mark.parametrize("kind", ["image", "image stream", "speech"])
def test_media_replay_once_the_errors_advice_is_taken(log_path, server, kind):
    client = openai.OpenAI(base_url=server.url, api_key="k")

    def call():
        if kind == "speech":
            server.reply(BYTES, content_type="audio/mpeg")
            return client.audio.speech.create(model="m", voice="ash", input="Hi").content
        if kind == "image":
            reply_json(server, {"data": [{"b64_json": BASE64}]})
            return base64.b64decode(client.images.generate(model="m", prompt="Hi").data[0].b64_json)
        server.reply(sse({"type": "image_generation.completed", "b64_json": BASE64}))
        [event] = client.images.generate(model="m", prompt="Hi", stream=True)
        return base64.b64decode(event.b64_json)

    with pytest.raises(sselog.DivergenceError, match='requests="full"'):
        live_and_replayed(log_path, call)
    full = log_path.with_name("full.jsonl")
    assert live_and_replayed(full, call, requests="full") == (BYTES, BYTES)
    assert [turn.outcome for turn in sselog.turns(full)] == ["complete"]


def test_an_unknown_endpoint_and_an_unseen_body_say_what_to_do(log_path, server):
    def post(path, content):
        reply_json(server, {"id": "1"})
        httpx2.post(server.url + path, content=content, headers={"user-agent": "OpenAI/Python 3"})

    with pytest.raises(sselog.DivergenceError, match='on_miss="live"'):
        live_and_replayed(log_path, lambda: post("/v1/videos", b"{}"))
    with pytest.raises(sselog.DivergenceError, match="Send it as bytes"):
        live_and_replayed(log_path, lambda: post("/v1/chat/completions", iter([b"{}"])))
