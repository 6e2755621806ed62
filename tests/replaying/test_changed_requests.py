"""`ignore` and `on_miss`, for requests that are no longer what they were."""

import asyncio
import json
import re
import tempfile
import urllib.request
from contextlib import nullcontext
from pathlib import Path

import aiohttp
import httpx
import httpx2
import pytest
import requests
import urllib3

import sselog
from read.logs import findings
from sselog.errors import SselogError
from support.answers import reply_json
from support.bedrock import boto3_client

DATE = r"\d{4}-\d\d-\d\d"
PATH = "/model/m/invoke"
NEW = Path("new.jsonl")


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


async def by_async_httpx(url, body):
    async with httpx2.AsyncClient() as client:
        return (await client.post(url + PATH, content=body)).content


async def by_aiohttp(url, body):
    async with aiohttp.ClientSession() as session, session.post(url + PATH, data=body) as response:
        return await response.read()


CLIENTS = {
    "httpx2": lambda url, body: httpx2.post(url + PATH, content=body).content,
    "httpx": lambda url, body: httpx.post(url + PATH, content=body).content,
    "async": lambda url, body: asyncio.run(by_async_httpx(url, body)),
    "aiohttp": lambda url, body: asyncio.run(by_aiohttp(url, body)),
    "requests": lambda url, body: requests.post(url + PATH, body).content,
    "urllib3": lambda url, body: urllib3.request("POST", url + PATH, body=body).data,
    "urllib": lambda url, body: urllib.request.urlopen(url + PATH, body).read(),
    "boto3": lambda url, body: (
        boto3_client(url).invoke_model(modelId="m", body=body)["body"].read()
    ),
}


def ask(server, prompt, client="httpx2", **more):
    body = {"messages": [{"role": "user", "content": prompt}], **more}
    return json.loads(CLIENTS[client](server.url, json.dumps(body).encode()))["said"]


def record(log_path, server, *prompts, **more):
    with sselog.Recorder(log_path) as rec, rec.tap():
        for prompt in prompts:
            reply_json(server, {"said": f"To {prompt}"})
            ask(server, prompt, **more)


@pytest.mark.parametrize("is_tapped", [False, True], ids=["alone", "under the program's tap"])
@pytest.mark.parametrize("client", CLIENTS)
def test_only_a_changed_request_goes_live_and_the_run_replays(log_path, server, client, is_tapped):
    def run():
        return [ask(server, prompt, client) for prompt in ("one", "fixed", "three")]

    record(log_path, server, "one", "two", "three")
    source = log_path.read_bytes()
    reply_json(server, {"said": "Live"})
    with (
        sselog.Recorder("own.jsonl") as own,
        own.tap() if is_tapped else nullcontext(),
        sselog.replay(log_path, on_miss="live", record_to=NEW) as replay,
    ):
        assert run() == ["To one", "Live", "To three"]
    [why] = replay.live_calls
    assert ("differs in messages" in why, replay.divergences, len(server.requests)) == (True, [], 4)
    assert (log_path.read_bytes(), findings(NEW)) == (source, [])
    with sselog.replay(replay.recorded_to) as again:
        assert (run(), again.unused) == (["To one", "Live", "To three"], [])


@pytest.mark.parametrize("content", ["full", "none"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_replayed_call_is_not_billed_again(log_path, server, client, content):
    usage = {"input_tokens": 1_000_000, "output_tokens": 0}
    answer = {"said": "Yes", "type": "message", "content": [], "usage": usage}
    with sselog.Recorder(log_path) as rec, rec.tap():
        reply_json(server, answer)
        ask(server, "one")

    prices = {"m": {"input": 1, "output": 1}}
    with sselog.Recorder("own.jsonl", content=content, prices=prices) as own, own.tap():
        with own.session("replayed"), sselog.replay(log_path):
            ask(server, "one", client)
        with own.session("real"):
            reply_json(server, answer)
            ask(server, "one", client)
    assert {turn.sid: turn.cost for turn in sselog.turns("own.jsonl")} == {"replayed": 0, "real": 1}


def test_a_tools_request_does_not_go_live(log_path, server, temporary_folder):
    record(log_path, server, "one")
    replay = sselog.replay(log_path, on_miss="live")
    with replay, pytest.raises(sselog.DivergenceError, match="was not sent"):
        requests.post(f"{server.url}/refunds", json={"amount": 5})
    assert (len(server.requests), replay.recorded_to) == (1, None)
    assert list(temporary_folder.iterdir()) == []


def test_a_failed_run_keeps_what_it_paid_for_under_another_name(log_path, server, capsys):
    record(log_path, server, "one")
    reply_json(server, {"said": "Live"})
    replay = sselog.replay(log_path, on_miss="live", record_to=NEW)
    with pytest.raises(AssertionError), replay:
        assert ask(server, "two") == "Something else"
    assert (NEW.exists(), str(replay.recorded_to) in capsys.readouterr().err) == (False, True)
    with sselog.replay(replay.recorded_to):
        assert ask(server, "two") == "Live"


def test_bad_arguments_are_refused_before_any_call(log_path, server, monkeypatch):
    record(log_path, server, "one")
    for arguments, why in [
        ({"on_miss": "record"}, "bad on_miss"),
        ({"record_to": NEW}, "needs on_miss"),
        ({"on_miss": "live", "record_to": log_path}, "it exists"),
        ({"ignore": ["("]}, "no regular expression"),
        ({"ignore": 5}, "expected regular expressions"),
    ]:
        with pytest.raises(SselogError, match=why):
            sselog.replay(log_path, **arguments)
    monkeypatch.setenv("SSELOG_CONTENT", "none")
    with pytest.raises(SselogError, match="the settings hide text"):
        sselog.replay(log_path, on_miss="live")


@pytest.mark.parametrize("ignore", [DATE, [re.compile(DATE), "seed"]])
def test_an_ignored_text_may_differ_and_nothing_else(log_path, server, ignore):
    record(log_path, server, "one", "two", system="It is 2026-01-02. Be brief.")
    today = "It is 2027-03-04. Be brief."
    with sselog.replay(log_path, ignore=ignore):
        assert ask(server, "two", system=today) == "To two"
        with pytest.raises(sselog.DivergenceError, match="which is used up"):
            ask(server, "two", system=today)
        with pytest.raises(sselog.DivergenceError, match=r"differs in system: .*Be kind.*ignored"):
            ask(server, "one", system=today.replace("brief", "kind"))
        with pytest.raises(sselog.DivergenceError, match=r"differs in top_p, which is new$"):
            ask(server, "one", system=today, top_p=1)
        assert ask(server, "one", system=today) == "To one"


def test_an_ignored_field_may_differ_at_any_depth_or_be_absent(log_path, server):
    record(log_path, server, "one", seed=1, options={"trace": "a", "size": 1})
    with sselog.replay(log_path, ignore=["seed", "trace"]):
        with pytest.raises(sselog.DivergenceError, match="differs in options"):
            ask(server, "one", options={"trace": "a", "size": 2})
        assert ask(server, "one", options={"trace": "b", "size": 1}) == "To one"
