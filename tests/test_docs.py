"""The manual's examples run, and what it lists is what there is."""

import dataclasses
import inspect
import json
import re
import runpy
from functools import partial
from pathlib import Path

import httpx2
import jsonschema
import pytest
from blake3 import blake3
from fastapi import FastAPI
from fastapi.testclient import TestClient

import sselog
import sselog.processors
import sselog.testing
from manual import (
    DOCS,
    STAND_IN,
    as_after_make_demo,
    blocks,
    run_program,
    run_script,
    shown_commands,
)
from sselog import format
from sselog.proxy.agents import open_exchange
from sselog.proxy.listener import listen
from sselog.proxy.server import serving
from support import ROOT, payload, records
from support.logs import stalled
from support.proxies import url_of
from support.requests import asking, sending, tools
from support.servers import HELLO, chat_answer

README = ROOT / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
WITH_TESTS_OF_THEIR_OWN = ("backend", "watching", "replay")
SCHEMA = json.loads((DOCS / "record.schema.json").read_text())


@pytest.fixture(scope="module")
def provider():
    with runpy.run_path(str(ROOT / "samples/model_server.py"))["serve"]() as url:
        yield url


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page.stem not in WITH_TESTS_OF_THEIR_OWN and blocks(page, "(?:python|sh)")
    ],
    ids=lambda page: page.name,
)
def test_every_example_runs(page, provider, monkeypatch):
    as_after_make_demo(monkeypatch)
    for source in blocks(page, "python"):
        run_program(source.replace(STAND_IN, provider))
    for source in blocks(page, "sh"):
        run_script(source.replace(STAND_IN, provider))


def test_the_readmes_first_screen_writes_the_record_that_it_shows(monkeypatch):
    as_after_make_demo(monkeypatch)
    run_program(blocks(README, "python")[0])
    shown, written = json.loads(blocks(README, "json")[0]), records(Path("sse_lines.jsonl"))
    (record,) = [each for each in written if each["event"] == shown["event"]]
    assert (list(record), list(record["metadata"])) == (list(shown), list(shown["metadata"]))
    for key in shown.keys() - {"t", "run", "metadata"}:
        assert record[key] == shown[key]
    printed, _ = run_script(blocks(README, "sh")[0])
    assert "> Rename foo to bar" in printed
    assert printed.count("Done.") == 2


def test_the_backend_pages_further_examples_run():
    _, middleware, feedback = blocks(DOCS / "backend.md", "python")
    assert run_program(middleware)["app"].user_middleware[0].cls is sselog.ASGIMiddleware
    assert run_program(feedback)["turn"]


def test_the_cache_miss_is_explained_as_the_page_shows(provider, log_path):
    with sselog.Recorder(log_path) as rec, rec.tap():
        for minute in (14, 15):
            system = {"role": "system", "content": f"Be brief. The time is 09:{minute}."}
            body = {"model": "m", "messages": [system, {"role": "user", "content": "Hello"}]}
            httpx2.post(f"{provider}/chat/completions", json=body | {"stream": True})
    ((command, shown),) = shown_commands(DOCS / "why.md")[1:]
    command = command.replace("9c172a", sselog.turns(log_path)[-1].user_msg_hash[:6])
    printed, _ = run_script(f"{command} --log {log_path}")
    ids_and_time = re.compile(r"\w{12} against \w{12}, sent \S+")
    assert ids_and_time.sub("", printed) == ids_and_time.sub("", shown)


def as_the_manual_writes(name, member):
    """`name(arguments)` without annotations, or the bare name of what users never call."""
    if not callable(member) or name in ("Session", "Settings", "DivergenceError", "Capture"):
        return name
    parameters = inspect.signature(member).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


@pytest.mark.parametrize(
    "owner", [sselog, sselog.processors, sselog.testing, sselog.Recorder, sselog.Session]
)
def test_the_api_reference_has_every_public_name_with_its_signature(owner):
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {owner.__name__}\n")[1].split("\n## ")[0]
    listed = re.findall(r"`(.+?)`", "".join(re.findall(r"(?m)^\| (`.+?) \|", section)))
    names = getattr(owner, "__all__", [name for name in vars(owner) if name[0] != "_"])
    assert sorted(listed) == sorted(as_the_manual_writes(n, getattr(owner, n)) for n in names)


def test_no_page_holds_an_unfinished_merge():
    assert [page.name for page in PAGES if "\n<<<<<<< " in page.read_text(encoding="utf-8")] == []


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", README.read_text(encoding="utf-8"))
    assert set(linked) == {page.name for page in PAGES[1:]}


def test_every_setting_is_described_and_the_example_file_loads():
    page = DOCS / "reference.md"
    section = page.read_text(encoding="utf-8").split("\n## ")[1]
    described = re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)
    assert described == [field.name for field in dataclasses.fields(sselog.Settings)]
    Path("sselog.toml").write_text(blocks(page, "toml")[0])
    assert sselog.Settings.load().retention_age == 30 * 86400


def test_every_page_that_the_source_names_exists():
    folders = ("sselog", "processors", "samples", "checks", "benchmarks")
    sources = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    text = "".join(file.read_text(encoding="utf-8") for file in sources)
    named = set(re.findall(r"\bdocs/([\w-]+\.md)", text))
    assert named
    assert named <= {page.name for page in PAGES}


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", ROOT / "checks" / "README.md"],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).replace(" ", "-").lower() for title in titles
            ]


def test_the_published_hashes_are_the_ones_that_sselog_computes():
    example = json.loads(blocks(DOCS / "format.md", "json")[0])
    jsonschema.validate(example, SCHEMA)
    published = [line.split() for line in blocks(DOCS / "format.md", "text")[0].splitlines()]
    vectors = [({"message": json.loads(message)}, digest) for message, digest in published]
    vectors += [({}, published[0][1]), (payload(example), example["metadata"]["user_msg_hash"])]
    assert len(vectors) == 5
    for given, digest in vectors:
        message = format.message_of(given)
        assert format.user_msg_hash(message, example["t"], 83534, "chat-42") == digest
        text = f"{message}::{example['t']}::83534::chat-42".replace("\ud83d", "\ufffd")
        assert blake3(text.encode()).hexdigest() == digest


def crash_after_a_prompt(rec):
    app = FastAPI()

    @app.get("/")
    async def crash():
        rec.session("s").emit("turn.user_message", message="Hello")
        raise RuntimeError

    TestClient(sselog.ASGIMiddleware(app, recorder=rec), raise_server_exceptions=False).get("/")


def stop_a_coding_agent(rec, server):
    recording = partial(open_exchange, rec, "s")
    with listen() as listener, serving(listener, {"": server.url}, recording):
        url = f"{url_of(listener)}/chat/completions"
        for text in ("Hello", "<turn_aborted>"):
            server.reply(*chat_answer("a"))
            body = {"stream": True, "messages": [{"role": "user", "content": text}, *HELLO]}
            httpx2.post(url, json=body, headers={"x-codex-turn-metadata": "{}"})


def test_real_output_of_every_kind_holds_to_the_schema(log_path, server):
    for settings in ({"requests": "full"}, {"redact": True}, {"content": "none"}):
        with sselog.Recorder(log_path, **settings) as rec, rec.tap(), rec.session() as session:
            server.refuse(429)
            server.reply(b": ping\n\n", *chat_answer("a", "b", "c", "d"), b"data: cu")
            body = {"stream": True, "messages": HELLO, "user": session.tag("context")}
            for _ in range(2):
                httpx2.post(f"{server.url}/chat/completions", json=body)
            server.reply(b'{"choices": []}', content_type="application/json", x_request_id="r1")
            httpx2.post(f"{server.url}/chat/completions", json={"model": "m", "messages": HELLO})
            server.reply(b'{"embeddings": [[0.1, 0.2]]}', content_type="application/json")
            httpx2.post(f"{server.url}/api/embed", json={"model": "m", "input": "Hello"})
            session.emit("progress", sse="text", step=1)
    with sselog.Recorder(log_path) as rec:
        crash_after_a_prompt(rec)
        stop_a_coding_agent(rec, server)
    with sending(log_path, max_event_bytes="8K") as sender:
        sender.send(asking(HELLO, tools=tools(9)))
    with sselog.Recorder(log_path, max_queue_bytes=1) as rec, stalled(log_path):
        rec.session("s").emit("turn.dropped")
    found = records(log_path)
    own = {r["event"] for r in found if r["event"].startswith("sselog.")}
    assert own == set(SCHEMA["$defs"]) - {"sselog.erased"}  # which only `prune` writes
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for record in found:
        assert tuple(record) == format.KEYS == tuple(SCHEMA["required"])
        validator.validate(record)
        if definition := SCHEMA["$defs"].get(record["event"]):
            jsonschema.Draft202012Validator(definition).validate(payload(record))
