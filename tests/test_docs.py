"""The manual's examples run, and what it lists is what there is."""

import dataclasses
import inspect
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2
import jsonschema
import pytest

import sselog
import sselog.processors
import sselog.testing
from sselog import format
from support import ROOT, payload, program, records
from support.logs import stalled
from support.requests import asking, sending, tools
from support.servers import HELLO, chat_answer

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
WITH_TESTS_OF_THEIR_OWN = ("analysis", "backend", "cookbook", "reading", "report")
SCHEMA = json.loads((DOCS / "record.schema.json").read_text())
# CI itself and test_packaging.py run these, and the tests put their own environment on the path.
SET_UP_COMMANDS = re.compile(r"^(make|pip install|source) .*$", re.MULTILINE)
# An example that starts one of these belongs in a `console` block, which is never run.
CODING_AGENTS = re.compile(r"\b(claude|codex|gemini|opencode)(?![\w-])")


def blocks(page, languages):
    pattern = rf"^```({languages})\n(.*?)^```$"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def shell_environment(log):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "SSELOG_PATH": str(log)}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    """The stand-in provider's URL, and a demo log."""
    log = tmp_path_factory.mktemp("demo") / "sse_lines.jsonl"
    subprocess.run([sys.executable, ROOT / "samples/agent.py", log], check=True)
    with runpy.run_path(str(ROOT / "samples/model_server.py"))["serve"]() as url:
        yield url, log


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page.stem not in WITH_TESTS_OF_THEIR_OWN and blocks(page, "python|sh")
    ],
    ids=lambda page: page.name,
)
def test_every_example_runs(page, provider, log_path):
    url, demo_log = provider
    log_path.parent.mkdir()
    shutil.copy(demo_log, log_path)
    Path("samples").symlink_to(ROOT / "samples")
    environment = shell_environment(log_path)
    for language, source in blocks(page, "python|sh"):
        assert not CODING_AGENTS.search(source)
        if "jq " in source:
            program("jq")
        source = SET_UP_COMMANDS.sub("", source).replace("http://127.0.0.1:8808/v1", url)
        runner = [sys.executable] if language == "python" else ["bash", "-euo", "pipefail"]
        done = subprocess.run(
            [*runner, "-c", source], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, source + done.stderr


def test_the_readmes_query_gives_the_answer_that_it_shows(provider):
    query = next(source for _, source in blocks(PAGES[0], "sh") if "jq " in source)
    (_, shown), *_ = blocks(PAGES[0], "json")
    program("jq")
    printed = subprocess.check_output(query, shell=True, env=shell_environment(provider[1]))
    assert sorted(printed.decode().split()) == sorted(shown.split())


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
    page = (DOCS / "api.md").read_text(encoding="utf-8")
    section = page.split(f"\n## {owner.__name__}\n")[1].split("\n## ")[0]
    listed = re.findall(r"`(.+?)`", "".join(re.findall(r"(?m)^\| (`.+?) \|", section)))
    names = getattr(owner, "__all__", [name for name in vars(owner) if name[0] != "_"])
    assert sorted(listed) == sorted(as_the_manual_writes(n, getattr(owner, n)) for n in names)


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text(encoding="utf-8"))
    assert set(linked) == {page.name for page in PAGES[1:]}


def test_every_setting_is_described_and_the_example_file_loads():
    page = DOCS / "settings.md"
    described = re.findall(r"^\| `(\w+)` \|", page.read_text(), re.MULTILINE)
    assert described == [field.name for field in dataclasses.fields(sselog.Settings)]
    Path("sselog.toml").write_text(blocks(page, "toml")[0][1])
    assert sselog.Settings.load().retention_age == 30 * 86400


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
    example = json.loads(blocks(DOCS / "format.md", "json")[0][1])
    jsonschema.validate(example, SCHEMA)
    exec(blocks(DOCS / "format.md", "python")[0][1], published := {})
    given = [
        {"message": "Rename foo to bar"},
        {},
        {"message": {"a": [1, "é"]}},
        {"message": "\ud83d"},
    ]
    hashes = [
        format.user_msg_hash(format.message_of(data), example["t"], 83534, "chat-42")
        for data in given
    ]
    assert hashes == list(published["VECTORS"].values())
    assert example["metadata"]["user_msg_hash"] == hashes[0]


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
            session.emit("progress", sse="text", step=1)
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
