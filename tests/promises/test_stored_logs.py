"""What a release wrote opens in every later one. write_logs.py made these files."""

import gzip
import json
import shutil
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import httpx2
import pyarrow.parquet
import pytest

import sselog
from support.cli import command_line
from support.servers import chat_answer, closed_port


class Release(NamedTuple):
    """A release's logs, and what differs from one writing of them to the next."""

    commit: str
    minute: str
    pid: int
    first_hash: str
    first_stream: str
    timings: tuple
    receipt: str

    def __truediv__(self, name):
        return Path(__file__).parent / "logs" / self.commit / name

    @property
    def all_logs(self):
        return [word for name in LOGS for word in ("--log", self / name)]

    def minutes_later(self, minutes):
        return (datetime.fromisoformat(self.minute) + timedelta(minutes=minutes)).isoformat()


RELEASES = [
    Release(
        "240e359",
        "2026-12-25T09:17Z",
        14706,
        "b1aace0fb6c3b89c270f6a91195bc50cb37cf9b9285899893c2a5dd2fceed8fc",
        "s4px7qd9cbtm",
        (4.5, 7.9, 3.3, 17.6),
        "m06b2e34acpfu6jztyfpfs",
    ),
    Release(
        "6b54379",
        "2026-12-30T05:40Z",
        25223,
        "611f397ffa28a4e7f2d913710ff99c2a89b377cb44caa17e60f7a677b1b94002",
        "spd2u9im83sc",
        (3.3, 6.4, 3.1, 15.7),
        "m06b349960gg6kdyjj6kxy",
    ),
]


@pytest.fixture(params=RELEASES, ids=lambda release: release.commit)
def stored(request):
    return request.param


RECORD_COUNTS = {"plain": 73, "codex": 73, "redacted": 82, "text-free": 73, "rotated": 73}
LOGS = list(RECORD_COUNTS)  # each is also the `ver` of its records

TURN_KEYS = ("sid", "turn_id", "model", "outcome", "retries", "input_tokens", "output_tokens")
TURNS = [
    ("chat-42", "1", "m-1", "complete", 0, 23, 7),
    ("chat-42", "2", "m-1", "complete", 1, 3, 3),
    ("poetry", "1", "a-1", "complete", 0, 9, 15),
    ("poetry", "2", "g-1", "length", 0, 7, 6),
    ("poetry", "3", "r-1", "complete", 0, 30, 6),
    ("poetry", "4", "m-1", "truncated", 0, None, None),
    ("by-hand", "1", None, "complete", 0, None, None),
    ("by-hand", "2", "m-1", "aborted", 0, 11, 2),
]
STREAM_KEYS = ("dialect", "attempt", "status", "outcome", "stop_reason", "events")
STREAMS = [
    ("openai-chat", 1, 200, "complete", "tool_calls", 5),
    ("openai-chat", 1, 200, "complete", "stop", 4),
    (None, 1, 429, "error", None, 0),
    ("openai-chat", 2, 200, "complete", "stop", 5),
    ("anthropic-messages", 1, 200, "complete", "end_turn", 7),
    ("gemini", 1, 200, "length", "MAX_TOKENS", 2),
    ("openai-responses", 1, 200, "complete", "completed", 3),
    ("openai-chat", 1, 200, "truncated", None, 1),
    ("ag-ui", 1, None, "complete", None, 3),
]
SAID = [
    ("Why does the build fail?", "A header is missing: café.h"),
    ("Tell Zoë Example", "Mailed zoe@example.org."),
    ("Write a haiku", "Tokens drift like snow"),
    ("Explain it", "It compares"),
    ("Name it", "Snow"),
    ("Once more", "Every"),
    ("Say hello", "Hello!"),
    ("Run the tests", "All pass."),
]
PROMPTS_AND_ANSWERS = dict.fromkeys(LOGS, SAID) | {
    "redacted": [SAID[0], ("Tell [redacted:identifier]", "Mailed [redacted:email]."), *SAID[2:]],
    "text-free": [(f"[sselog hid {size} bytes]", "") for size in (24, 17, 13, 10, 7, 9, 9, 13)],
}

# The readers report damage as a warning.
pytestmark = pytest.mark.filterwarnings("error:sselog:UserWarning")


def output_of(*arguments):
    done = command_line(*arguments, "--json")
    assert done.code == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def stored_lines(stored, name):
    folder = stored / name
    rotated = [gzip.decompress(path.read_bytes()) for path in sorted(folder.glob("*.gz"))]
    return b"".join([*rotated, (folder / "sse_lines.jsonl").read_bytes()]).splitlines()


@pytest.mark.parametrize("name", LOGS)
def test_read_gives_every_record(stored, name):
    found = list(sselog.read(stored / name / "sse_lines.jsonl"))
    assert len(found) == RECORD_COUNTS[name]
    assert [record.raw for record in found] == stored_lines(stored, name)
    for record in found:
        keys = json.loads(record.raw)
        metadata = keys.pop("metadata")
        keys |= json.loads(metadata) if name == "codex" else metadata
        assert {key: getattr(record, key) for key in keys} == keys
    assert {(record.ver, record.cwd) for record in found} == {(name, "/home/dev/app")}


def test_a_record_as_a_dict(stored):
    (record,) = sselog.read(stored / "plain", event="progress")
    expected = {
        "event": "progress",
        "sid": "by-hand",
        "turn_id": "2",
        "flow_id": "by-hand__turn_2",
        "data_count": 2,
        "stream": None,
        "pid": stored.pid,
        "cwd": "/home/dev/app",
        "ver": "plain",
        "wire": None,
        "ctx": {"step": "collect"},
        "data": {"done": 3},
    } | {key: getattr(record, key) for key in ("t", "run", "user_msg_hash")}
    assert expected.items() <= record.as_dict().items()


@pytest.mark.parametrize("name", LOGS)
def test_turns_and_their_streams(stored, name):
    turns = sselog.turns(stored / name)
    assert pick([turn.as_dict() for turn in turns], *TURN_KEYS) == TURNS
    assert [turn.prompt for turn in turns] == [prompt for prompt, _ in PROMPTS_AND_ANSWERS[name]]
    streams = [stream for turn in turns for stream in turn.streams]
    assert [tuple(getattr(each, key) for key in STREAM_KEYS) for each in streams] == STREAMS
    assert (turns[3].reasoning_tokens, turns[4].cache_read_tokens) == (2, 10)


def test_times_and_hashes(stored):
    turn = sselog.turns(stored / "plain")[0]
    assert turn.time.isoformat().startswith(stored.minute[:-1])
    assert turn.user_msg_hash == stored.first_hash
    stream = turn.streams[0]
    timings = (stream.first_event_ms, stream.first_token_ms, stream.max_gap_ms, stream.duration_ms)
    assert timings == stored.timings
    assert (stream.id, stream.url) == (
        stored.first_stream,
        "http://127.0.0.1:8808/v1/chat/completions",
    )


def test_filters(stored):
    before, after = stored.minutes_later(-1), stored.minutes_later(2)
    for filters, chosen in [
        ({"sid": "poetry"}, TURNS[2:6]),
        ({"hash": stored.first_hash[:6]}, TURNS[:1]),
        ({"event": "turn.exec.*"}, TURNS[7:]),
        ({"grep": "HEADER IS"}, TURNS[:1]),
        ({"since": stored.minute, "until": after}, TURNS),
        ({"since": after}, []),
        ({"until": before}, []),
        ({"pid": stored.pid, "cwd": "/home/dev"}, TURNS),
        ({"pid": 1}, []),
        ({"cwd": "/srv"}, []),
    ]:
        turns = sselog.turns(stored / "plain", **filters)
        assert pick([turn.as_dict() for turn in turns], *TURN_KEYS) == chosen, filters


def test_show(stored):
    shown = output_of("show", *stored.all_logs, "--cwd", "/home/dev/app")
    for name in LOGS:
        turns = [turn for turn in shown if turn["ver"] == name]
        assert pick(turns, *TURN_KEYS) == TURNS
        assert pick(turns, "prompt", "text") == PROMPTS_AND_ANSWERS[name]
        calls = [call for turn in turns for call in turn["tool_calls"]]
        assert pick(calls, "id") == [("call_1",), ("e1",)]
        if name != "text-free":
            assert turns[3]["reasoning"] == "Be thorough."
            assert pick(calls, "name", "arguments") == [
                ("shell", {"command": "make"}),
                ("pytest", {"quiet": True}),
            ]
            results = [call["result"].partition("\n")[0] for call in calls]
            assert results == ["café.h: not found", "3 passed"]


def test_verify(stored):
    found = output_of("verify", *stored.all_logs)
    assert pick(found, "kind", "findings", "records", "hashes") == [("summary", 0, 374, 40)]


def test_receipts(stored):
    found = output_of("receipts", "--log", stored / "plain")
    assert pick(found, "id", "level", "via", "length") == [
        (stored.receipt, "observed", "request", 18)
    ]


def test_sql(stored):
    query = """
        select ver, * exclude ver
        from (select ver, count(*) as events from events group by ver)
        join (select ver, count(*) as turns, sum(output_tokens)::int as tokens
              from turns group by ver) using (ver)
        cross join (select count(*) as refusals from streams where status = 429)
    """
    rows = pick(
        output_of("sql", *stored.all_logs, query), "ver", "events", "turns", "tokens", "refusals"
    )
    assert sorted(rows) == sorted((name, count, 8, 39, 5) for name, count in RECORD_COUNTS.items())


@pytest.mark.parametrize("name", LOGS)
def test_report(stored, name, tmp_path):
    done = command_line("report", "--log", stored / name, "-o", tmp_path / "page.html")
    assert done.code == 0, done.stderr
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    texts = [text for pair in PROMPTS_AND_ANSWERS[name] for text in pair]
    assert [text for text in texts if text not in page] == []


@pytest.mark.parametrize("name", ["plain", "rotated"])
def test_replay_matches_the_stored_fingerprints(stored, name):
    def said(text):
        return [{"role": "user", "content": text}]

    def post(path, **body):
        return client.post(path, json=body | {"stream": True})

    chat, question = "/v1/chat/completions", said("Why does the build fail?")
    result = f"café.h: not found\n[sselog:{stored.receipt}]"
    after_the_tool = [
        *question,
        {"role": "assistant", "content": None},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]
    contents = [{"role": "user", "parts": [{"text": "Explain it"}]}]
    with (
        closed_port() as url,
        sselog.replay(stored / name) as replay,
        httpx2.Client(base_url=url) as client,
    ):
        replies = [
            post(chat, model="m-1", messages=question),
            post(chat, model="m-1", messages=after_the_tool),
            post(chat, model="m-1", messages=said("Tell Zoë Example")),
            post(chat, model="m-1", messages=said("Tell Zoë Example")),
            post("/v1/messages", model="a-1", max_tokens=99, messages=said("Write a haiku")),
            post("/v1beta/models/g-1:streamGenerateContent?alt=sse", contents=contents),
            post("/v1/responses", model="r-1", input="Name it"),
            post(chat, model="m-1", messages=said("Once more")),
        ]
    assert replay.unused == []
    served = [(reply.status_code, reply.content.count(b"data: ")) for reply in replies]
    assert served == [(status, events) for _, _, status, _, _, events in STREAMS[:8]]
    assert replies[2].json() == {"error": {"message": "Slow down"}}
    assert replies[3].content == b"".join(chat_answer("Mailed zo", "e@exam", "ple.org."))
    assert replies[4].content.startswith(b"event: message_start\ndata: {")


def test_shapes_replay(stored, monkeypatch):
    done = command_line("shapes", "replay", stored / "shapes.jsonl")
    assert (done.code, done.stdout) == (0, "")
    assert "7 shapes" in done.stderr

    monkeypatch.setenv("SSELOG_REDACT", "secrets")  # so that addresses are left in every shape
    done = command_line("shapes", "replay", stored / "shapes.jsonl")
    assert done.code == 1
    digests = [
        json.loads(line)["digest"] for line in (stored / "shapes.jsonl").read_bytes().splitlines()
    ]
    assert [digest for digest in digests if digest[:8] not in done.stdout] == []


def exported(folder, table):
    files = sorted((folder / table).glob("*/*.parquet"))
    return [row for path in files for row in pyarrow.parquet.ParquetFile(path).read().to_pylist()]


@pytest.mark.parametrize(("table", "count"), [("events", 73), ("streams", 9), ("turns", 8)])
def test_the_tables_keep_the_exported_columns_and_values(stored, table, count):
    (path,) = (stored / "export" / table).glob("*/*.parquet")
    then = pyarrow.parquet.ParquetFile(path).read()
    today = sselog.to_arrow(stored / "plain", table).select(then.column_names)
    assert then.num_rows == count
    assert today.schema.types == then.schema.types
    assert today.to_pylist() == then.to_pylist()


def test_a_stored_log_and_its_export_can_be_continued(stored, tmp_path):
    log = shutil.copytree(stored / "plain", tmp_path / "log") / "sse_lines.jsonl"
    export = shutil.copytree(stored / "export", tmp_path / "export")
    with sselog.Recorder(log, ver="today") as rec:
        rec.session("chat-42").user_message("Still there?")
    added = len(log.read_bytes().splitlines()) - 73

    done = output_of("export", export, "--log", log, "--name", "devbox")
    assert pick(done, "table", "written") == [("events", added), ("streams", 0), ("turns", 1)]
    assert Counter(pick(exported(export, "events"), "ver")) == {("plain",): 73, ("today",): added}
    assert sorted(pick(exported(export, "turns"), "prompt")) == sorted(
        [("Still there?",), *((prompt,) for prompt, _ in SAID)]
    )
    assert len(exported(export, "streams")) == 9
