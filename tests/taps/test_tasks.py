"""Reranking, images, speech and the like, and calls that sselog can only count."""

import base64

import httpx2
import openai
import pytest
import requests
from google import genai
from mistralai.client import Mistral

import sselog
from support.answers import reply_json, said, shown, turns_in
from support.cli import command_line
from support.logs import written
from support.servers import HELLO, chat_answer, sse

MEDIA = b"the bytes of a picture or a sound"
ENCODED = base64.b64encode(MEDIA).decode()
PAINTED = {"input_tokens": 50, "output_tokens": 1000, "input_tokens_details": {"image_tokens": 0}}


@pytest.fixture
def client(rec, server, log_path):
    rec.tap()
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="k") as made:
        yield made
    assert rec.flush()
    assert not any(media in log_path.read_bytes() for media in (MEDIA, ENCODED.encode()))


def figures(rec):
    [turn] = turns_in(rec)
    return turn.outcome, turn.input_tokens, turn.output_tokens, turn.cost


def chat(server, client):
    server.reply(*chat_answer("Hi"))
    list(client.chat.completions.create(model="m", messages=HELLO, stream=True))


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("is_an_edit", [False, True])
def test_an_image(rec, server, client, is_streamed, is_an_edit):
    if is_streamed:
        kind = "image_edit" if is_an_edit else "image_generation"
        server.reply(
            sse({"type": f"{kind}.partial_image", "b64_json": ENCODED}),
            sse({"type": f"{kind}.completed", "b64_json": ENCODED, "usage": PAINTED}),
        )
    else:
        reply_json(server, {"created": 1, "data": [{"b64_json": ENCODED}], "usage": PAINTED})
    asked = {"model": "gpt-image-1", "prompt": "A kite", "stream": is_streamed}
    got = (
        client.images.edit(image=MEDIA, **asked) if is_an_edit else client.images.generate(**asked)
    )
    assert (list(got) if is_streamed else got.data)[-1].b64_json == ENCODED
    assert figures(rec) == ("complete", 50, 1000, 0.04025)
    assert turns_in(rec)[0].prompt == "A kite"


def test_an_image_without_usage_takes_the_users_price_for_a_request(server, log_path):
    reply_json(server, {"predictions": [{"bytesBase64Encoded": ENCODED}]})
    prices = {"imagen*": {"input": 0, "output": 0, "request": 0.04}}
    with sselog.install(log_path, prices=prices) as rec, rec.tap():
        httpx2.post(f"{server.url}/v1/models/imagen-4.0:predict", json={"instances": []})
    assert [turn.cost for turn in sselog.turns(log_path)] == [0.04]
    assert ENCODED not in log_path.read_text()


@pytest.mark.parametrize(("model", "cost"), [("tts-1", 0.0015), ("gpt-4o-mini-tts", None)])
def test_speech_is_billed_by_its_characters_or_said_to_be_unpriced(
    rec, server, client, model, cost
):
    server.reply(MEDIA, content_type="audio/mpeg")
    assert client.audio.speech.create(model=model, voice="ash", input="x" * 100).content == MEDIA
    assert figures(rec) == ("complete", None, None, cost)
    assert turns_in(rec)[0].unpriced_calls == (cost is None)


def test_a_voice_agents_three_calls_are_one_turn(rec, server, client):
    for _ in range(2):
        reply_json(server, {"text": "Hello", "usage": {"type": "duration", "seconds": 60}})
        client.audio.transcriptions.create(model="whisper-1", file=MEDIA)
        chat(server, client)
        done = {"type": "speech.audio.done", "usage": {"input_tokens": 2, "output_tokens": 40}}
        server.reply(sse({"type": "speech.audio.delta", "audio": ENCODED}), sse(done))
        client.audio.speech.create(
            model="gpt-4o-mini-tts", voice="ash", input="Hi", stream_format="sse"
        )
    expected = [("side", 0.006), ("main", None), ("side", 0.0004812)]
    calls = [[(each.purpose, each.cost) for each in turn.streams] for turn in turns_in(rec)]
    assert calls == [expected, expected]
    assert said(rec)[0] == "Hi"


@pytest.mark.parametrize("form", ["json", "text", "stream"])
def test_a_transcription(rec, server, client, form):
    usage = {"input_tokens": 100, "output_tokens": 10, "input_token_details": {"audio_tokens": 100}}
    asked = {"model": "gpt-4o-transcribe", "file": ("a.wav", MEDIA)}
    if form == "stream":
        deltas = [{"type": "transcript.text.delta", "delta": part} for part in ("Te", "al.")]
        done = {"type": "transcript.text.done", "text": "Teal.", "usage": usage}
        server.reply(*map(sse, [*deltas, done]))
        list(client.audio.transcriptions.create(**asked, stream=True))
    else:
        if form == "text":
            server.reply(b"Teal.", content_type="text/plain")
        else:
            reply_json(server, {"text": "Teal.", "usage": usage})
        client.audio.transcriptions.create(**asked, response_format=form)
    assert figures(rec)[1:] == ((None, None, None) if form == "text" else (100, 10, 0.0007))
    assert (figures(rec)[0], shown(rec).count("Teal.")) == ("complete", 1)


@pytest.mark.usefixtures("client")
def test_a_form_that_comes_whole_loses_its_file_and_replays(rec, server, log_path):
    reply_json(server, {"text": "Teal.", "duration": 59.5})
    url, form = f"{server.url}/v1/audio/translations", {"model": "whisper-1"}
    requests.post(url, form, files={"file": ("a.wav", MEDIA)})
    assert figures(rec) == ("complete", None, None, 0.006)
    with sselog.replay(log_path):
        assert requests.post(url, form, files={"file": ("a.wav", MEDIA)}).json()["text"] == "Teal."


@pytest.mark.usefixtures("client")
def test_mistrals_ocr(rec, server):
    page = {"index": 0, "markdown": "Teal.", "images": [], "dimensions": None}
    usage = {"pages_processed": 500}
    reply_json(server, {"model": "mistral-ocr-2505", "pages": [page], "usage_info": usage})
    document = {"type": "document_url", "document_url": f"data:application/pdf;base64,{ENCODED}"}
    Mistral(api_key="k", server_url=server.url).ocr.process(model="m", document=document)
    assert figures(rec) == ("complete", None, None, 0.5)


@pytest.mark.parametrize(
    ("model", "reported", "expected"),
    [
        ("rerank-v5.0-pro", {"meta": {"billed_units": {"input_tokens": 1000}}}, (1000, 0, 0.00005)),
        ("rerank-2", {"usage": {"total_tokens": 1000}}, (1000, 0, None)),
        ("rerank-v5.0-pro", {"meta": {"billed_units": {"search_units": 1}}}, (None, None, None)),
    ],
)
def test_a_rerank(rec, server, model, reported, expected):
    reply_json(server, {"results": [{"index": 0, "relevance_score": 0.9}]} | reported)
    rec.tap()
    httpx2.post(f"{server.url}/v2/rerank", json={"model": model, "query": "q", "documents": ["a"]})
    assert figures(rec) == ("complete", *expected)


def test_decisions_at_openai_and_google(rec, server, client):
    answers = [{"type": "predicate", "probability": 0.75}]
    reply_json(server, {"answers": answers, "usage": {"input_tokens": 31, "output_tokens": 4}})
    client.decisions.create(model="m", input="Is teal a colour?", questions=[])
    reply_json(
        server, {"answers": {}, "usage": {"total_input_tokens": 9, "total_output_tokens": 1}}
    )
    google = genai.Client(api_key="k", http_options={"base_url": server.url})
    google.decisions.create(model="m", input="Is granite?", questions={})
    assert [(turn.input_tokens, turn.output_tokens) for turn in turns_in(rec)] == [(31, 4), (9, 1)]


def test_an_unknown_call_is_counted_and_nothing_of_it_is_stored(server, log_path):
    prices = {"m-1": {"input": 1, "output": 1}}
    with sselog.install(log_path, prices=prices, requests="full") as rec, rec.tap():
        client = openai.OpenAI(base_url=server.url, api_key="k")
        chat(server, client)
        reply_json(server, {"secret": "in the answer"})
        client.post("/holograms", body={"input": "in the request"}, cast_to=object)
        reply_json(server, {"input_tokens": 5})
        client.responses.input_tokens.count(model="m", input="Hi")
    [turn] = sselog.turns(log_path)
    assert (turn.outcome, turn.model, turn.cost) == ("complete", "m-1", 4e-6)
    assert (turn.unpriced_calls, turn.unpriced_reason) == (1, "unknown endpoint")
    told = command_line("turns", "--log", log_path).stderr
    assert "leaves out 1 call to an endpoint that sselog cannot read" in told
    assert "in the " not in log_path.read_text()


def test_a_post_to_anyone_else_is_not_recorded(rec, server):
    rec.tap()
    for path in ("/holograms", "/conversations", "/api/chat", "/chain/invoke", "/decisions"):
        reply_json(server, {})
        httpx2.post(server.url + path, json={"input": "Hi"})
    reply_json(server, {})
    httpx2.get(f"{server.url}/surveys/responses/7")
    assert written(rec) == []


def test_a_providers_call_is_recorded_even_if_its_body_cannot_be_seen(rec, server):
    usage = {"prompt_tokens": 31, "completion_tokens": 4}
    choice = {"message": {"content": "Teal."}, "finish_reason": "stop"}
    reply_json(server, {"choices": [choice], "usage": usage})
    rec.tap()
    headers = {"user-agent": "OpenAI/Python 3", "content-length": "2"}
    httpx2.post(f"{server.url}/chat/completions", content=iter([b"{}"]), headers=headers)
    assert said(rec) == ("Teal.", "complete", 31, 4)


@pytest.mark.parametrize(
    ("path", "kind"), [("/audio/transcriptions", "text/plain"), ("/audio/speech", "audio/mpeg")]
)
def test_text_or_sound_that_breaks_off_is_not_complete(rec, server, path, kind):
    server.reply(b"Te", content_type=kind, content_length="9")
    rec.tap()
    with pytest.raises(httpx2.RemoteProtocolError):
        httpx2.post(server.url + path, json={"model": "m", "input": "Hi"})
    assert figures(rec)[0] == "error"
