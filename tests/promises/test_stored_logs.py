"""What a release wrote opens in every later one. write_logs.py made these files."""

import gzip
import json
import shutil
from collections import Counter
from pathlib import Path

import httpx2
import pyarrow.parquet
import pytest

import sselog
from support.cli import command_line
from support.servers import chat_answer, closed_port

STORED = Path(__file__).parent / "logs" / "240e359"
RECORD_COUNTS = {"plain": 73, "codex": 73, "redacted": 82, "text-free": 73, "rotated": 73}
LOGS = list(RECORD_COUNTS)  # each is also the `ver` of its records
ALL_LOGS = [word for name in LOGS for word in ("--log", STORED / name)]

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
RECEIPT = "m06b2e34acpfu6jztyfpfs"

# The readers report damage as a warning.
pytestmark = pytest.mark.filterwarnings("error:sselog:UserWarning")


def output_of(*arguments):
    done = command_line(*arguments, "--json")
    assert done.code == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def stored_lines(name):
    folder = STORED / name
    rotated = [gzip.decompress(path.read_bytes()) for path in sorted(folder.glob("*.gz"))]
    return b"".join([*rotated, (folder / "sse_lines.jsonl").read_bytes()]).splitlines()


@pytest.mark.parametrize("name", LOGS)
def test_read_gives_every_record(name):
    found = list(sselog.read(STORED / name / "sse_lines.jsonl"))
    assert len(found) == RECORD_COUNTS[name]
    assert [record.raw for record in found] == stored_lines(name)
    for record in found:
        stored = json.loads(record.raw)
        metadata = stored.pop("metadata")
        stored |= json.loads(metadata) if name == "codex" else metadata
        assert {key: getattr(record, key) for key in stored} == stored
    assert {(record.ver, record.cwd) for record in found} == {(name, "/home/dev/app")}


def test_a_record_as_a_dict():
    (record,) = sselog.read(STORED / "plain", event="progress")
    expected = {
        "event": "progress",
        "sid": "by-hand",
        "turn_id": "2",
        "flow_id": "by-hand__turn_2",
        "data_count": 2,
        "stream": None,
        "pid": 14706,
        "cwd": "/home/dev/app",
        "ver": "plain",
        "wire": None,
        "ctx": {"step": "collect"},
        "data": {"done": 3},
    } | {key: getattr(record, key) for key in ("t", "run", "user_msg_hash")}
    assert expected.items() <= record.as_dict().items()


@pytest.mark.parametrize("name", LOGS)
def test_turns_and_their_streams(name):
    turns = sselog.turns(STORED / name)
    assert pick([turn.as_dict() for turn in turns], *TURN_KEYS) == TURNS
    assert [turn.prompt for turn in turns] == [prompt for prompt, _ in PROMPTS_AND_ANSWERS[name]]
    streams = [stream for turn in turns for stream in turn.streams]
    assert [tuple(getattr(each, key) for key in STREAM_KEYS) for each in streams] == STREAMS
    assert (turns[3].reasoning_tokens, turns[4].cache_read_tokens) == (2, 10)


def test_times_and_hashes():
    turn = sselog.turns(STORED / "plain")[0]
    assert turn.time.isoformat().startswith("2026-12-25T09:17:32.2")
    assert turn.user_msg_hash == "b1aace0fb6c3b89c270f6a91195bc50cb37cf9b9285899893c2a5dd2fceed8fc"
    stream = turn.streams[0]
    timings = (stream.first_event_ms, stream.first_token_ms, stream.max_gap_ms, stream.duration_ms)
    assert timings == (4.5, 7.9, 3.3, 17.6)
    assert (stream.id, stream.url) == ("s4px7qd9cbtm", "http://127.0.0.1:8808/v1/chat/completions")


@pytest.mark.parametrize(
    ("filters", "chosen"),
    [
        ({"sid": "poetry"}, TURNS[2:6]),
        ({"hash": "b1aace"}, TURNS[:1]),
        ({"event": "turn.exec.*"}, TURNS[7:]),
        ({"grep": "HEADER IS"}, TURNS[:1]),
        ({"since": "2026-12-25T09:17Z", "until": "2026-12-25T09:18Z"}, TURNS),
        ({"since": "2026-12-25T09:18Z"}, []),
        ({"until": "2026-12-25T09:16Z"}, []),
        ({"pid": 14706, "cwd": "/home/dev"}, TURNS),
        ({"pid": 1}, []),
        ({"cwd": "/srv"}, []),
    ],
)
def test_filters(filters, chosen):
    turns = sselog.turns(STORED / "plain", **filters)
    assert pick([turn.as_dict() for turn in turns], *TURN_KEYS) == chosen


def test_show():
    shown = output_of("show", *ALL_LOGS, "--cwd", "/home/dev/app")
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


def test_verify():
    found = output_of("verify", *ALL_LOGS)
    assert pick(found, "kind", "findings", "records", "hashes") == [("summary", 0, 374, 40)]


def test_receipts():
    found = output_of("receipts", "--log", STORED / "plain")
    assert pick(found, "id", "level", "via", "length") == [(RECEIPT, "observed", "request", 18)]


def test_sql():
    query = """
        select ver, * exclude ver
        from (select ver, count(*) as events from events group by ver)
        join (select ver, count(*) as turns, sum(output_tokens)::int as tokens
              from turns group by ver) using (ver)
        cross join (select count(*) as refusals from streams where status = 429)
    """
    rows = pick(output_of("sql", *ALL_LOGS, query), "ver", "events", "turns", "tokens", "refusals")
    assert sorted(rows) == sorted((name, count, 8, 39, 5) for name, count in RECORD_COUNTS.items())


@pytest.mark.parametrize("name", LOGS)
def test_report(name, tmp_path):
    done = command_line("report", "--log", STORED / name, "-o", tmp_path / "page.html")
    assert done.code == 0, done.stderr
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    texts = [text for pair in PROMPTS_AND_ANSWERS[name] for text in pair]
    assert [text for text in texts if text not in page] == []


@pytest.mark.parametrize("name", ["plain", "rotated"])
def test_replay_matches_the_stored_fingerprints(name):
    def said(text):
        return [{"role": "user", "content": text}]

    def post(path, **body):
        return client.post(path, json=body | {"stream": True})

    chat, question = "/v1/chat/completions", said("Why does the build fail?")
    result = f"café.h: not found\n[sselog:{RECEIPT}]"
    after_the_tool = [
        *question,
        {"role": "assistant", "content": None},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
    ]
    contents = [{"role": "user", "parts": [{"text": "Explain it"}]}]
    with (
        closed_port() as url,
        sselog.replay(STORED / name) as replay,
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


def test_shapes_replay(monkeypatch):
    done = command_line("shapes", "replay", STORED / "shapes.jsonl")
    assert (done.code, done.stdout) == (0, "")
    assert "7 shapes" in done.stderr

    monkeypatch.setenv("SSELOG_REDACT", "secrets")  # so that addresses are left in every shape
    done = command_line("shapes", "replay", STORED / "shapes.jsonl")
    assert done.code == 1
    digests = [
        json.loads(line)["digest"] for line in (STORED / "shapes.jsonl").read_bytes().splitlines()
    ]
    assert [digest for digest in digests if digest[:8] not in done.stdout] == []


def exported(folder, table):
    files = sorted((folder / table).glob("*/*.parquet"))
    return [row for path in files for row in pyarrow.parquet.ParquetFile(path).read().to_pylist()]


@pytest.mark.parametrize(("table", "count"), [("events", 73), ("streams", 9), ("turns", 8)])
def test_the_tables_keep_the_exported_columns_and_values(table, count):
    (path,) = (STORED / "export" / table).glob("*/*.parquet")
    stored = pyarrow.parquet.ParquetFile(path).read()
    today = sselog.to_arrow(STORED / "plain", table).select(stored.column_names)
    assert stored.num_rows == count
    assert today.schema.types == stored.schema.types
    assert today.to_pylist() == stored.to_pylist()


def test_a_stored_log_and_its_export_can_be_continued(tmp_path):
    log = shutil.copytree(STORED / "plain", tmp_path / "log") / "sse_lines.jsonl"
    export = shutil.copytree(STORED / "export", tmp_path / "export")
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
