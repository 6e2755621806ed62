import asyncio
import json
import os
import re

import httpx2
import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from hypothesis import given
from hypothesis import strategies as st

import sselog
from sselog.protocol import markers
from support import records, wait_until
from support.cli import command_line
from support.logs import ends, written
from support.servers import sse, under_uvicorn


def receipts(log_path, *flags):
    done = command_line("receipts", "--log", log_path, "--json", *flags)
    return [json.loads(line) for line in done.stdout.splitlines()]


@given(st.text(), st.integers(0, 80))
def test_a_cap_cuts_the_body_at_a_character_and_never_the_marker(context, cap):
    receipt_id = markers.new_id()
    marker = f"[p:{receipt_id}]"
    text, length, marked = markers.tagged(context, "p", receipt_id, cap)
    assert len(text.encode()) <= cap
    assert marked == (cap >= len(marker)) == (text.split("\n")[-1] == marker)
    body = text.removesuffix(marker).removesuffix("\n") if marked else text
    assert (context.startswith(body), len(body.encode())) == (True, length)
    assert body == context or len(text.encode()) > cap - 5


def test_a_receipt_keeps_the_length_and_is_observed_in_a_tapped_request(log_path, server):
    with sselog.Recorder(log_path, receipt_prefix="memo") as rec, rec.tap():
        sent, _ = rec.session("s").tag("Café context"), rec.session("s").tag("never sent")
        assert re.fullmatch(r"Café context\n\[memo:[a-z0-9]+\]", sent)
        for _ in range(2):
            server.reply(b"{}", content_type="application/json")
            httpx2.post(server.url, json={"system": sent})
    assert [(each["level"], each["via"], each["length"]) for each in receipts(log_path)] == [
        ("observed", "request", 13), ("emitted", None, 10),
    ]  # fmt: skip
    assert (len(records(log_path, "sselog.receipt")), "context" in log_path.read_text()) == (
        3,
        False,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_only_markers_in_a_transcripts_last_4_mib_are_observed_and_only_once(
    rec, tmp_path, encoding
):
    old, new, _ = (rec.session("s").tag("context") for _ in range(3))
    forged = f"[sselog:{markers.new_id()}]"
    lines = [json.dumps({"text": text}) for text in (old, "x" * 4 * 2**20, new, forged)]
    (tmp_path / "t.jsonl").write_text("\n".join(lines), encoding=encoding)
    assert [f"{each}]" in new for each in rec.observe("t.jsonl")] == [True]
    rec.flush()
    with sselog.Recorder(rec.settings.path) as later:
        assert later.observe("t.jsonl") == later.observe(rec.settings.path) == []


def test_an_unreadable_transcript_leaves_it_emitted(rec, log_path, capsys):
    rec.session("s").tag("context")
    os.mkfifo("pipe")
    assert rec.observe("absent") == rec.observe("pipe") == rec.observe(".") == []
    assert "cannot read the transcript absent" in capsys.readouterr().err
    rec.flush()
    assert [each["level"] for each in receipts(log_path, "--transcript", "absent")] == ["emitted"]


def test_the_command_observes_and_lists(rec, log_path, tmp_path):
    (tmp_path / "t.jsonl").write_text(json.dumps(rec.session("s").tag("context")))
    rec.close()
    assert (
        "observed  transcript"
        in command_line("receipts", "--log", log_path, "--transcript", "t.jsonl").stdout
    )


def test_it_can_look_by_itself_at_a_turns_end(log_path, tmp_path):
    with sselog.Recorder(log_path, transcript="t.jsonl") as rec:
        (tmp_path / "t.jsonl").write_text(json.dumps(rec.session("s").tag("context")))
        rec.session("s").emit("turn.response.completed")
        wait_until(lambda: len(written(rec, "sselog.receipt")) == 2)


def test_served_streams_arrive_whole_in_part_or_not_at_all(tmp_path):
    app = FastAPI()

    @app.get("/{kind}")
    def events(kind):
        async def produce():
            yield sse(1, "first") + sse(2, "second")
            await asyncio.sleep(60 if kind == "slow" else 0)
            yield sse(3)
            assert kind != "crashes"

        return StreamingResponse(produce(), media_type="text/event-stream")

    with (
        sselog.Recorder("server.jsonl") as serving,
        under_uvicorn(sselog.ASGIMiddleware(app, serving)) as url,
        sselog.Recorder("client.jsonl") as receiving,
        httpx2.Client(base_url=url) as client,
    ):
        httpx2.get(f"{url}/unseen")
        receiving.tap(client)
        client.get("/quick")
        client.get("/quick")
        with client.stream("GET", "/slow") as response:
            next(response.iter_bytes())
        with pytest.raises(httpx2.TransportError):
            client.get("/crashes")
        wait_until(lambda: len(ends(serving)) == 5)
        assert ends(serving)[1]["digest"] == ends(receiving)[0]["digest"]
    rows = receipts("server.jsonl", "--against", "client.jsonl")
    assert [(row["delivered"], row["events_arrived"], row["last_event"]) for row in rows] == [
        ("none", 0, None), ("whole", 3, "message"), ("whole", 3, "message"), ("part", 2, "second"),
        ("part", 3, "message"),
    ]  # fmt: skip
    assert command_line("receipts", "--log", "server.jsonl", "--against", "client.jsonl").code == 1
    swapped = command_line("receipts", "--log", "client.jsonl", "--against", "server.jsonl")
    assert (swapped.code, "no served streams" in swapped.stderr) == (2, True)
