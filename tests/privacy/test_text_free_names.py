"""With `content="none"` and no rules, keys, ids and names stay only if they are no secrets."""

import base64
import random
import string
import uuid

import pytest

import sselog
from support import data, payload, records, shared_streams
from support.servers import chat_chunk, sse

KNOWN = [prefix + "zqxv" * 6 for prefix in ("sk-", "ghp_", "xoxb-", "sk_live_", "glpat-")]
KNOWN += ["sk-proj-" + "some-words-" * 3, "redis://app:zqxvzqxv@db", "zqxv@example.org"]


def generated(chance):
    yield chance.randbytes(16).hex()
    yield "key_" + chance.randbytes(20).hex()
    yield "a" + str(uuid.UUID(int=chance.getrandbits(128)))
    yield "k" + base64.urlsafe_b64encode(chance.randbytes(24)).decode()
    yield "k" + "".join(chance.choices(string.ascii_letters, k=40))
    yield "".join(chance.choices(string.ascii_lowercase, k=32))
    yield f"card_{chance.randrange(10**15, 10**16)}"


def test_no_generated_key_stays_as_a_field_a_tools_name_or_a_providers_word(log_path):
    chance = random.Random(1)
    keys = [*KNOWN, *(key for _ in range(100) for key in generated(chance))]
    with sselog.Recorder(log_path, content="none") as rec:
        for key in keys:
            rec.session("s").emit("turn.use.end", by={key: 1}, function={"name": key}, **{key: 2})
        list(rec.stream([chat_chunk("a", status=key, usage={key: 1}) for key in keys]))
    text = log_path.read_text()
    assert [key for key in keys if key in text] == []


@pytest.mark.parametrize("key", KNOWN)
def test_a_key_that_rules_know_does_not_stay_as_an_id_or_an_events_name(log_path, key):
    with sselog.Recorder(log_path, content="none") as rec:
        rec.session("s").emit("turn.use.end", call_id=key, model=key, passwords={"zqxv": True})
        rec.session("s").emit(key, sse={"type": key})
        list(rec.stream([chat_chunk("a", finish=key, id=key, model=key), sse({"type": key}, key)]))
    assert key not in log_path.read_text()
    assert "zqxv" not in log_path.read_text()


def test_ordinary_names_and_ids_stay(log_path):
    fields = [
        "sha256",
        "b64_json",
        "p99_ms",
        "ephemeral_5m_input_tokens",
        "toolUseID",
        "x",
        "is_ok",
    ]
    kept = dict.fromkeys(fields, 1) | {"call_id": "call_Zq7xW2mK9pL4vB8nR3tY6cHd"}
    kept |= {"model": "claude-3-5-sonnet@20240620", "function": {"name": "mcp__s3__getObjectV2"}}
    with sselog.Recorder(log_path, content="none") as rec:
        rec.session("s").emit("turn.use.end", **kept)
    assert payload(records(log_path, "turn.use.end")[0]) == kept


@pytest.mark.parametrize("path", shared_streams("[ag]*/*.sse") + shared_streams("openai*/*.sse"))
def test_every_field_name_of_a_provider_stays(log_path, path):
    with sselog.Recorder(log_path, content="none") as rec:
        list(rec.stream([path.read_bytes()]))
    events = [record for record in records(log_path) if record["line"].startswith("data: {")]
    assert events
    assert not any("'*" in str(data(record)) for record in events)
