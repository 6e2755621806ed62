"""The tables hold what the readers give, whichever way their lines are parsed."""

import gzip
import json
import sys
import warnings
from datetime import timedelta

import pytest

import sselog
from read.agent import relay, with_pid
from read.logs import START, as_codex, conversation, encode, write, write_sample_log
from read.tabular import export, exported, sql, tables_of, views_of
from sselog.errors import SselogError
from sselog.format import data_of
from sselog.read.record import utc_text
from sselog.read.tables.engine import open_engine
from support import shared

RECORDS = conversation().records
TEXT = "".join(encode(record) + "\n" for record in RECORDS)
LINE = encode(RECORDS[2]).encode()

FORMS = {
    "clean": TEXT.encode(),
    "empty": b"",
    "bom and crlf": b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "indented array": json.dumps(RECORDS, indent=2).encode(),
    "gzip, cut off": gzip.compress(TEXT.encode())[:-40],
    "codex": "\n".join(encode(as_codex(record)) for record in RECORDS).encode(),
    "torn": TEXT.encode() + LINE[:99] + b"\n" + LINE[:70] + TEXT.encode() + LINE[:50],
}
# Each is a line that Arrow and the readers might take differently.
ODD = [
    *(
        LINE.replace(old, new, 1)
        for old, news in {
            b'"ver":"t.1"': [b'"ver":""', b'"ver":1', b'"ver":null,"ver":"2"', b'"extra":1'],
            b'"ver":': [b'"ver":"0","ver":', b'"v\\u0065r":'],
            b'"pid":4242': [b'"pid":' + n for n in b'"7" 7.0 7.5 -0 1e3 07 NaN true [1]'.split()],
            b"4242": [b"9223372036854775808", b"-9223372036854775808", b"1" * 30],
            b'"turn_id":"1"': [b'"turn_id":null', b'"turn_id":""', b'"turn_id":1'],
            b'"sid":"chat-42"': [b'"sid":null', b'"sid":""', b'"sid":"a","cwd":"/b"'],
            b'"ctx":null': [b'"ctx":{}', b'"ctx":"", "metadata":null', b'"ctx":\nnull'],
            b"data: ": [b"data:", b"", b"data: a\\ndata: b\\nc\\ndata:d"],
            b"Why": [b"\\ud83d", b"\\ude00", b"\\ud83d\\ude00", b"\xff", b"\xed\xa0\x80"],
            b"build": [b"\\u0000", b"\x00", b"\t", b"\r", b"\\x", "\u2028".encode()],
            b"2026-03-01T09:00:00": [
                b"2026-02-30T09:00:00", b"2026-03-01T09:00:60", b"2026-03-01T24:00:00",
                b"0000-03-01T09:00:00", b"9999-12-31T23:59:59", b"2026-03-01 09:00:00",
            ],
            b".200Z": [b".200", b".200123Z", b".200+02:00", b".200Z\\n"],
        }.items()
        for new in news
    ),
    LINE + LINE, LINE + b"\r" + LINE, LINE + b"\r", LINE[:80], LINE[:-1] + b"\n}",
    LINE.replace(b'},"flow', b'}\n,"flow'), b"", b"{}", b"null", b"[" + LINE + b"]",
]  # fmt: skip


def row_of(record):
    row = record.as_dict() | {"t": record.time, "ctx": record.ctx, "data": data_of(record.line)}
    return row | {"pid": record.pid if (record.pid or 0) < 2**63 else None}


def assert_same_as_the_readers(path, **filters):
    with warnings.catch_warnings(record=True) as theirs:
        warnings.simplefilter("always")
        expected = list(map(row_of, sselog.read(path, **filters)))
    with warnings.catch_warnings(record=True) as ours:
        warnings.simplefilter("always")
        assert sselog.to_arrow(path, **filters).to_pylist() == expected
    assert [str(each.message) for each in ours] == [str(each.message) for each in theirs]
    return expected


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_file_gives_the_readers_events(form, tmp_path):
    (tmp_path / "log").write_bytes(FORMS[form])
    assert bool(assert_same_as_the_readers("log")) == (form != "empty")


def test_an_odd_line_is_read_as_the_readers_do(tmp_path):
    for odd in ODD:
        assert odd != LINE
        (tmp_path / "log").write_bytes(b"\n".join([LINE, odd, encode(RECORDS[-1]).encode(), b""]))
        assert len(assert_same_as_the_readers("log")) >= 2


def test_rotated_damaged_and_foreign_files_of_several_hosts_keep_their_order(tmp_path):
    write_sample_log(tmp_path / "a.jsonl", 9000)  # several pieces
    lines = (tmp_path / "a.jsonl").read_bytes().splitlines(keepends=True)
    lines[900], lines[20], lines[40] = lines[900][:60] + b"\n", lines[40], lines[20]
    (tmp_path / "a.20260301T090000.000000Z.jsonl.gz").write_bytes(
        gzip.compress(b"".join(lines[:300]))
    )
    (tmp_path / "a.jsonl").write_bytes(b"".join(lines[300:]))
    write(tmp_path / "b.jsonl", RECORDS)
    write(tmp_path / "other.jsonl", [{"level": "info"}])
    assert len(assert_same_as_the_readers(tmp_path)) == 8999 + len(RECORDS)
    with pytest.raises(SselogError, match="not an SSE log"):
        sselog.to_arrow("other.jsonl")


@pytest.mark.parametrize(
    "filters",
    [
        {"sid": "57"},
        {"event": "turn.*"},
        {"grep": "header"},
        {"since": START + timedelta(seconds=1), "until": START + timedelta(seconds=2)},
    ],
)
def test_filters_select_the_readers_rows(filters, tmp_path):
    log = write(tmp_path / "log.jsonl", RECORDS)
    assert 0 < len(assert_same_as_the_readers(log, **filters)) < len(RECORDS)
    assert views_of(log, **filters) == tables_of(log, **filters)


def test_turns_and_streams_are_the_readers(tmp_path):
    logs = [write(tmp_path / "log.jsonl", RECORDS), shared("logs/codex-style.jsonl")]
    turns = sselog.turns(logs)
    rows = sselog.to_arrow(logs, "turns").to_pylist(maps_as_pydicts="strict")
    assert [row | {"t": utc_text(row["t"])} for row in rows] == [each.as_dict() for each in turns]
    streams = sselog.to_arrow(logs, "streams").select(["turn_id", "outcome", "input_tokens"])
    assert [tuple(row.values()) for row in streams.to_pylist()] == [
        ("1", "complete", 1000),
        ("1", "complete", 1200),
        ("2", "error", None),
        ("2", "complete", 1300),
        ("1", "truncated", None),
    ]


def test_ids_that_look_like_numbers_stay_text(agent, tmp_path):
    agent.session("12345e678901").prompt("hi")
    found = [record | {"run": "30"} for record in with_pid(agent.timed(), None)]
    frame = sselog.to_pandas(write(tmp_path / "log.jsonl", found))
    assert list(frame.iloc[1][["sid", "run", "turn_id", "t"]]) == [
        "12345e678901", "30", "1", START + timedelta(milliseconds=100),
    ]  # fmt: skip
    assert frame.pid.isna().all()
    assert frame.pid.dtype == "Int64"


@pytest.mark.parametrize(("form", "filters"), [(dict, {}), (as_codex, {}), (dict, {"pid": 77})])
def test_sql_and_an_export_give_the_readers_turns(form, filters, agent, tmp_path):
    relay(agent)
    relay(agent)
    twice = agent.session("twice")
    twice.prompt("first", turn_id="1")
    twice.prompt("second", turn_id="1")
    running = twice.start()
    running.say("still ", "running")
    found = RECORDS + agent.timed(START + timedelta(seconds=2))
    log = write(tmp_path / "log.jsonl", map(form, found))
    export(log)
    assert exported("out") == tables_of(log)
    assert views_of(log, **filters) == tables_of(log, **filters)


def test_duckdb_spills_to_a_private_folder_that_goes_away(tmp_path):
    with open_engine(2**25) as engine:
        engine.db.execute("create table big as select md5(range::text) from range(1_200_000)")
        spilled = engine.db.sql("select path from duckdb_temporary_files()").fetchall()[0][0]
        folder = engine.new_path().parent
        assert spilled.startswith(str(folder))
        assert folder.stat().st_mode & 0o077 == 0
    assert not folder.exists()
    assert not list(tmp_path.iterdir())


def test_extensions_are_never_fetched(tmp_path):
    log = write(tmp_path / "log.jsonl", RECORDS)
    automatic = "select value from duckdb_settings() where name like 'auto%known_extensions'"
    assert sql(log, automatic) == [{"value": "false"}] * 2
    for statement, cause in {
        "install './absent.duckdb_extension'": "extensions cannot be installed",
        "set autoinstall_known_extensions = true": "locked",
    }.items():
        with pytest.raises(SselogError, match=cause):
            sql(log, statement)


def test_mistakes_are_named(tmp_path, monkeypatch):
    log = write(tmp_path / "log.jsonl", RECORDS)
    with pytest.raises(SselogError, match="turns, answers, tool_calls, got 'turn'"):
        sselog.to_pandas(log, "turn")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r'needs pandas; .* pip install "\.\[query\]"'):
        sselog.to_pandas(log)
