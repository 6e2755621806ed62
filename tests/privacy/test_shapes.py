import json
import subprocess
from pathlib import Path

import httpx2
import pytest

import sselog
from sselog.features.shapes.shape import shape_record
from sselog.protocol.endpoints import dialect_of
from support import python_command, shared, sselog_cli
from support.cli import command_line

TOOL_ROUND = {
    "model": "secret-model",
    "metadata": {"type": "text"},
    "annas_key": {"role": "user"},
    "messages": [
        {
            "role": "user",
            "name": "Anna",
            "content": [{"type": "annaberglundova", "text": "a\n" * 10}],
        },
        {"tool_calls": [{"function": {"name": "send", "arguments": '{\n "to": [1, true]}'}}]},
    ],
}


def shape_of(body):
    return shape_record("https://api.openai.com/v1/chat/completions", "openai-chat", body)


def replay(tmp_path, *bodies, flags=(), **environment):
    file = tmp_path / "shapes.jsonl"
    file.write_text("".join(json.dumps(shape_of(body)) + "\n" for body in bodies))
    return command_line("shapes", "replay", file, *flags, **environment)


def test_a_shape_is_exactly_this():
    record = shape_of(TOOL_ROUND)
    arguments = {"$json": {"*0": {"$array": ["$number", "$bool"]}}, "$pretty": True}
    function = {"arguments": arguments, "name": {"$tool": "b8b15499"}}
    part = {"text": {"$string": 32, "$lines": 11}, "type": {"$string": 15}}
    assert (record["provider"], record["shape"]) == ("openai", {
        "messages": {"$array": [
            {"content": {"$array": [part]}, "name": {"$string": 4}, "role": "user"},
            {"tool_calls": {"$array": [{"function": function}]}},
        ]},
        "metadata": {"*0": {"$string": 4}},
        "model": "$model",
        "*0": {"*0": {"$string": 4}},
    })  # fmt: skip


def test_an_array_keeps_twelve_samples_and_a_count():
    assert shape_of({"stop": [1] * 40})["shape"]["stop"] == {
        "$array": ["$number"] * 12,
        "$more": 28,
    }


def test_each_shape_is_written_once_across_processes_up_to_the_limit(tmp_path, server):
    source = """
        import sys, httpx2, sselog
        sselog.Recorder("log.jsonl", shape_log="shapes.jsonl", shape_log_max=3).tap()
        with httpx2.Client() as client:
            for size in sys.argv[2:]:
                client.post(sys.argv[1] + "/v1/messages", json={"system": "x" * int(size)})
    """
    for _ in range(9):
        server.reply(b"{}", content_type="application/json")
    together = [subprocess.Popen(python_command(source, server.url, 1, 2, 1)) for _ in range(2)]
    assert [process.wait(60) for process in together] == [0, 0]
    with open(tmp_path / "shapes.jsonl", "a") as torn:
        torn.write('{"digest')
    subprocess.run(python_command(source, server.url, 2, 3, 4), check=True)
    lines = (tmp_path / "shapes.jsonl").read_text().splitlines()
    assert [
        json.loads(line)["shape"]["system"]["$string"] for line in lines if line != '{"digest'
    ] == [1, 2, 3]


def test_trouble_with_the_shape_log_never_reaches_the_request(tmp_path, server, capsys):
    server.reply(b"{}", content_type="application/json")
    with sselog.Recorder("log.jsonl", shape_log="shapes") as rec, rec.tap():
        (tmp_path / "shapes").unlink()
        (tmp_path / "shapes").mkdir()
        assert httpx2.post(f"{server.url}/responses", json={}).status_code == 200
    assert (rec.stats().errors, "cannot write a shape" in capsys.readouterr().err) == (1, True)


def test_the_shared_requests_replay_clean_and_fail_without_a_rule(tmp_path, server):
    paths = {"anthropic": "/v1/messages", "gemini": "/models/g:streamGenerateContent"}
    paths |= {"openai-responses": "/v1/responses"}
    with (
        sselog.Recorder("log.jsonl", shape_log="shapes.jsonl") as rec,
        rec.tap(),
        httpx2.Client() as client,
    ):
        for request in sorted(shared("streams").glob("*/*.request.json")):
            server.reply(b"data: 1\n\n")
            path = paths.get(request.parent.name, "/v1/chat/completions")
            client.post(server.url + path, content=request.read_bytes())
    assert {shape["dialect"] for shape in records_of(tmp_path)} == set(
        map(dialect_of, [*paths.values(), "/chat/completions"])
    )
    clean = command_line("shapes", "replay", SSELOG_SHAPE_LOG="shapes.jsonl")
    assert (clean.code, clean.stdout) == (0, "")
    failed = command_line("shapes", "replay", "shapes.jsonl", SSELOG_REDACT="secrets,phones,cards")
    assert (failed.code, "identifier-left" in failed.stdout) == (1, True)
    assert "example" not in failed.stdout + failed.stderr


def records_of(folder):
    return [json.loads(line) for line in (folder / "shapes.jsonl").read_text().splitlines()]


def test_damage_to_ordinary_text_fails_too(tmp_path):
    assert replay(tmp_path, TOOL_ROUND).code == 0
    done = replay(
        tmp_path, TOOL_ROUND, flags=["--json"], SSELOG_REDACT="all", SSELOG_REDACT_PATTERNS="rename"
    )
    failures = [json.loads(line) for line in done.stdout.splitlines()]
    assert {
        "digest": shape_of(TOOL_ROUND)["digest"], "person": "accents", "check": "text-damaged",
        "path": "$.messages[0].content[0].text",
    } in failures  # fmt: skip


@pytest.mark.parametrize("length", [33, 100])
def test_an_array_is_filled_to_its_full_length(tmp_path, length):
    (tmp_path / "rules.py").write_text(
        "import itertools\nseen = itertools.count(1)\n"
        "def tires(text):\n"
        f"    return text[:40] + text[60:] if ' ' in text and next(seen) == {length} else text\n"
    )
    Path("shapes").write_text(json.dumps(shape_of({"input": ["some text" * 20] * length})))
    done = sselog_cli("shapes", "replay", "shapes", "--rule", "rules:tires", text=True)
    assert done.stdout.split()[-1] == f"$.input[{length - 1}]"


def test_a_shape_past_the_limit_is_refused_by_name(tmp_path):
    body = {"input": ["x" * 2**19] * 17}
    done = replay(tmp_path, body)
    assert done.code == 1
    assert f"refused the shape {shape_of(body)['digest']}: it has 19 values" in done.stderr


@pytest.mark.parametrize(
    ("content", "cause"), [("", "holds no shapes"), ('{"a": 1}', "not a shape log")]
)
def test_a_file_that_tests_nothing_is_no_pass(tmp_path, content, cause):
    (tmp_path / "file").write_text(content)
    done = command_line("shapes", "replay", "file")
    assert (done.code, cause in done.stderr) == (2, True)
