"""Calls to Bedrock, through boto3 and through Anthropic's SDK."""

import json
import sys
from contextlib import closing

import boto3
import httpx2
import pytest
from botocore.exceptions import ClientError, EventStreamError

import sselog
from support import python_command, sselog_cli
from support.answers import reply_json, said, said_in, shown, turns_in
from support.bedrock import (
    FRAMES,
    USAGE,
    boto3_client,
    chunk,
    converse_events,
    converse_frames,
    frame,
)
from support.keys import noise
from support.logs import ends, written
from support.servers import anthropic_answer

MODEL = "us.anthropic.claude-sonnet-4-6"
ASKED = [{"role": "user", "content": [{"text": "Name a colour."}]}]
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 31, "outputTokenCount": 4}}
COUNTED = {"x_amzn_bedrock_input_token_count": "31", "x_amzn_bedrock_output_token_count": "4"}
TEAL = ("Teal.", "complete", 31, 4)
CLAUDES_EVENTS = [
    json.loads(each.partition(b"data: ")[2]) for each in anthropic_answer("Te", "al.")
]

WITH_BOTO3 = f"""
    import json, sys, boto3
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=sys.argv[1],
                          aws_access_key_id="made-up", aws_secret_access_key="made-up-too")
    events = list(client.converse_stream(modelId={MODEL!r}, messages={ASKED!r})["stream"])
    text = "".join(e["contentBlockDelta"]["delta"]["text"] for e in events[1:-3])
    usage = events[-1]["metadata"]["usage"]
    print(json.dumps([text, usage["inputTokens"], usage["outputTokens"]]))
"""
WITH_ANTHROPIC = f"""
    import json, sys, anthropic
    client = anthropic.AnthropicBedrock(base_url=sys.argv[1], aws_region="us-east-1",
                                        aws_access_key="made-up", aws_secret_key="made-up-too")
    asked = [{{"role": "user", "content": "Name a colour."}}]
    with client.messages.stream(model={MODEL!r}, max_tokens=50, messages=asked) as stream:
        got = stream.get_final_message()
    print(json.dumps([got.content[0].text, got.usage.input_tokens, got.usage.output_tokens]))
"""


@pytest.fixture(autouse=True)
def _without_the_developers_aws(monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.delenv("AWS_PROFILE", raising=False)


@pytest.fixture
def client(rec, server):
    rec.tap(made := boto3_client(server.url))
    return made


def converse_body(*content, reason="end_turn", usage=USAGE):
    message = {"role": "assistant", "content": list(content)}
    return {"output": {"message": message}, "stopReason": reason, "usage": usage}


@pytest.mark.parametrize(
    ("program", "frames"),
    [(WITH_BOTO3, converse_frames("Te", "al.")), (WITH_ANTHROPIC, [*map(chunk, CLAUDES_EVENTS)])],
    ids=["boto3", "AnthropicBedrock"],
)
def test_an_unchanged_program_logs_what_it_got(server, log_path, program, frames):
    whole = b"".join(frames)
    server.reply(*(whole[at : at + 50] for at in range(0, len(whole), 50)), content_type=FRAMES)
    done = sselog_cli("run", "--log", log_path, "--", *python_command(program, server.url))
    assert done.returncode == 0, done.stderr
    text, *tokens = json.loads(done.stdout)
    assert (text, said_in(log_path)) == ("Teal.", (text, "complete", *tokens))
    assert b"Signature=" not in log_path.read_bytes()


def test_converse_has_its_prompt_cached_tokens_and_its_profiles_price(rec, server, client):
    usage = USAGE | {"cacheReadInputTokens": 1000, "cacheWriteInputTokens": 100}
    usage["cacheDetails"] = [{"ttl": "1h", "inputTokens": 100}]
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm."}}}
    reply_json(server, converse_body(thought, {"text": "Teal."}, usage=usage))
    client.converse(modelId=MODEL, messages=ASKED)
    [turn] = turns_in(rec)
    assert (turn.prompt, turn.model) == ("Name a colour.", MODEL)
    assert said(rec) == ("Teal.", "complete", 1131, 4)
    assert turn.cost == pytest.approx(1.1 * (31 * 3 + 1000 * 0.3 + 100 * 6 + 4 * 15) / 1e6)


def test_a_tool_loop_with_a_retry_is_one_turn(rec, server, client):
    use = {"toolUseId": "tooluse_12345678", "name": "paint"}
    parts = [{"toolUse": {"input": part}} for part in ('{"wall"', ": 2}")]
    events = converse_events(*parts, start={"toolUse": use}, reason="tool_use")
    server.reply(*(frame(*each) for each in events), content_type=FRAMES)
    reply_json(server, {"message": "Busy"}, status=503)
    reply_json(server, converse_body({"text": "Teal."}))
    list(client.converse_stream(modelId=MODEL, messages=ASKED)["stream"])
    result = {"toolUseId": use["toolUseId"], "content": [{"text": "It is dry."}]}
    history = [
        *ASKED,
        {"role": "assistant", "content": [{"toolUse": use | {"input": {"wall": 2}}}]},
        {"role": "user", "content": [{"toolResult": result}]},
    ]
    client.converse(modelId=MODEL, messages=history)
    [turn] = turns_in(rec)
    assert (turn.outcome, turn.retries, turn.input_tokens) == ("complete", 1, 62)
    assert [each.attempt for each in turn.streams] == [1, 1, 2]
    assert all(text in shown(rec) for text in ("paint", "wall", "It is dry."))


@pytest.mark.parametrize(
    "body",
    [
        {"generation": "Teal.", "stop_reason": "stop"},
        {"results": [{"outputText": "Teal.", "completionReason": "FINISH"}]},
        {"outputs": [{"text": "Teal.", "stop_reason": "stop"}]},
        converse_body({"text": "Teal."}),
    ],
    ids=["Llama", "Titan", "Mistral", "Nova"],
)
def test_invoke_model_in_each_makers_format(rec, server, client, body):
    reply_json(server, body, **COUNTED)
    answer = client.invoke_model(modelId="a.model-v1:0", body='{"prompt": "Name a colour."}')
    assert json.load(answer["body"]) == body
    assert said(rec) == TEAL


@pytest.mark.parametrize(
    "events",
    [
        [
            {"generation": "Te", "stop_reason": None},
            {"generation": "al.", "stop_reason": "stop"} | METRICS,
        ],
        [{"outputText": "Te"}, {"outputText": "al.", "completionReason": "FINISH"} | METRICS],
        [{name: fields} for name, fields in converse_events({"text": "Teal."})],
    ],
    ids=["Llama", "Titan", "Nova"],
)
def test_invoke_model_as_a_stream(rec, server, client, events):
    server.reply(*map(chunk, events), content_type=FRAMES)
    answer = client.invoke_model_with_response_stream(modelId="m", body='{"inputText": "Hi"}')
    assert len(list(answer["body"])) == len(events)
    assert said(rec) == TEAL


def test_an_embedding_has_its_tokens_and_neither_text_nor_vector(rec, server, client, log_path):
    reply_json(server, {"embedding": [0.123456] * 8, "inputTextTokenCount": 1000})
    body = '{"inputText": "My diary"}'
    client.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=body)["body"].read()
    assert [(turn.input_tokens, turn.cost) for turn in turns_in(rec)] == [(1000, 0.00002)]
    assert not any(text in log_path.read_text() for text in ("diary", "0.123456"))


def test_an_exception_in_the_stream_is_an_error(rec, server, client):
    failure = frame("throttlingException", {"message": "Too many tokens"}, kind="exception")
    server.reply(*converse_frames("Te")[:2], failure, content_type=FRAMES)
    stream = client.converse_stream(modelId=MODEL, messages=ASKED)["stream"]
    with pytest.raises(EventStreamError), closing(stream):
        list(stream)
    [turn] = turns_in(rec)
    assert (turn.outcome, turn.error) == ("error", "throttlingException: Too many tokens")


@pytest.mark.parametrize("fault", ["a damaged frame", "no botocore"])
def test_frames_that_cannot_be_read_leave_the_outcome_unknown(rec, server, monkeypatch, fault):
    frames = converse_frames("Te", "al.")
    if fault == "no botocore":
        monkeypatch.setitem(sys.modules, "botocore.eventstream", None)
    else:
        frames[2] = frames[2].replace(b"al.", b"AL.")
    server.reply(b"".join(frames), content_type=FRAMES)
    rec.tap()
    got = httpx2.post(f"{server.url}/model/m/converse-stream", json={"messages": ASKED})
    assert got.content == b"".join(frames)
    [end] = ends(rec)
    assert end["outcome"] == "unknown"
    assert ("botocore" if fault == "no botocore" else "damaged") in end["error"]


@pytest.mark.parametrize("privacy", [{"content": "none"}, {"redact": ["emails"]}])
def test_privacy_keeps_the_figures(server, log_path, privacy):
    server.reply(*converse_frames("ann@exa", "mple.com"), content_type=FRAMES)
    with sselog.install(log_path, **privacy) as rec, rec.tap():
        list(boto3_client(server.url).converse_stream(modelId=MODEL, messages=ASKED)["stream"])
    [turn] = sselog.turns(log_path)
    assert (turn.outcome, turn.input_tokens, turn.cost_source) == ("complete", 31, "list")
    assert "mple.com" not in log_path.read_text()


def test_the_rest_of_aws_is_not_recorded(rec, server):
    reply_json(server, {"MessageId": "1"})
    rec.tap()
    boto3_client(server.url, "sqs").send_message(QueueUrl=server.url, MessageBody="Hi")
    assert (len(server.requests), written(rec)) == (1, [])


def test_replay_answers_boto3_or_stops_it_at_once(server, log_path):
    reply_json(server, converse_body({"text": "Teal."}))
    client = boto3_client(server.url)
    with sselog.install(log_path) as rec, rec.tap():
        answer = client.converse(modelId=MODEL, messages=ASKED)
    with sselog.replay(log_path) as replay:
        assert client.converse(modelId=MODEL, messages=ASKED)["output"] == answer["output"]
        with pytest.raises(sselog.DivergenceError, match="was not sent"):
            boto3_client(server.url, "sqs").send_message(QueueUrl=server.url, MessageBody="Hi")
    assert (len(server.requests), len(replay.divergences)) == (1, 1)


def test_no_credential_of_aws_is_stored(rec, server, log_path):
    key, secret = "ASIA" + noise(16, "BCDEFGH234567"), noise(40)
    token = f"{noise(300)}+/{noise(300)}=="
    session = boto3.Session(key, secret, token, "us-east-1")
    storage = session.client("s3", endpoint_url=server.url)
    link = storage.generate_presigned_url("get_object", {"Bucket": "photos", "Key": "wall.png"})
    signatures = [link.partition("Signature=")[2][:20]]

    def quote_the_request(handler):  # as AWS does when a signature does not match
        signatures.append(handler.headers["authorization"][-20:])
        said = json.dumps({"message": str(handler.headers)}).encode()
        handler.wfile.write(b"%x\r\n%b\r\n" % (len(said), said))

    server.reply(quote_the_request, status=403, content_type="application/json")
    rec.tap()
    client = session.client("bedrock-runtime", endpoint_url=server.url)
    with pytest.raises(ClientError):
        client.converse(modelId=MODEL, messages=[{"role": "user", "content": [{"text": link}]}])
    assert [turn.outcome for turn in turns_in(rec)] == ["error"]
    stored = log_path.read_text()
    assert "wall.png" in stored
    assert [each for each in (key, secret, token[:20], *signatures) if each in stored] == []
