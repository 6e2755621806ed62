"""After any history of a log and its exports, the export holds the log's rows, each once."""

import gzip
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import sselog
from read.agent import recorded, recording, relay
from read.logs import START, as_codex, conversation, write
from read.tabular import export, exported, sql, tables_of
from support import records, shared
from support.cli import invoke
from support.servers import sse

LOG = Path("logs/log.jsonl")
RECORDS = conversation().records + recorded(relay, START + timedelta(minutes=1))


def whole(found):
    return tables_of(write(Path("whole.jsonl"), found))


def files():
    return {path: path.read_bytes() for path in Path("out").rglob("*.parquet")}


def test_a_rerun_changes_no_file_after_rotation_compression_or_a_move():
    write(LOG, RECORDS)
    assert export(LOG).written == {"events": len(RECORDS), "streams": 7, "turns": 4}
    before = files()
    LOG.with_name("log.20260301T100000.000000Z.jsonl.gz").write_bytes(
        gzip.compress(LOG.read_bytes())
    )
    LOG.write_bytes(b"")
    assert not export(Path("logs").rename("moved"), name="another-host").written
    assert files() == before
    assert exported("out") == whole(RECORDS)


@pytest.mark.parametrize(("form", "retention"), [(dict, False), (dict, True), (as_codex, True)])
def test_turns_that_were_running_are_brought_up_to_date(form, retention):
    found, start = list(map(form, RECORDS)), 0
    # In a stream, between a tool call and its answer, and before a served stream has a prompt.
    for end in (5, 7, len(found) - 8, len(found)):
        export(write(LOG, found[start:end]))
        assert exported("out") == whole(found[:end])
        start = end - 1 if retention else 0


def test_a_turn_that_lost_its_beginning_days_ago_stays_whole(agent):
    session = agent.session("slow")
    session.prompt("Take your time")
    session.answer("Soon")
    known = len(records(agent.log))
    agent.pause(3 * 86_400_000)
    session.answer("Done")
    found = agent.timed(datetime(2026, 3, 1, 23, 59, 59, 700_000, tzinfo=UTC))
    export(write(LOG, found[:known]))
    changes = export(write(LOG, found[known:]))
    assert (changes.written["turns"], changes.removed["turns"]) == (1, 1)
    assert exported("out") == whole(found)
    days = sorted(folder.name for folder in Path("out/events").iterdir())
    assert days == ["day=2026-03-01", "day=2026-03-02", "day=2026-03-05"]


def test_older_files_can_be_exported_later():
    export(write(LOG, RECORDS[9:]))
    export(write(LOG, RECORDS[:9]))
    assert exported("out") == whole(RECORDS)


@pytest.mark.parametrize("renames", [1, 2])
def test_the_next_export_completes_one_that_failed(renames, monkeypatch):
    export(write(LOG, RECORDS[:5]))
    allowed = iter(range(renames))

    def failing(source, target, replace=os.replace):
        if next(allowed, None) is None:
            raise OSError("the disk is gone")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        done = invoke(f"export out --name host --log {write(LOG, RECORDS)}", code=2)
    assert "the disk is gone" in done.stderr
    assert all(max(rows.values()) == 1 for rows in exported("out").values())
    export(LOG)
    assert exported("out") == whole(RECORDS)


@pytest.mark.parametrize("sees_all", [True, False])
def test_hosts_with_the_same_session_pid_and_times_do_not_collide(sees_all):
    def greet(agent):
        session = agent.session("chat")
        session.prompt("hello")
        session.answer("Hi")

    logs = [write(Path(f"{host}.jsonl"), recorded(greet)) for host in "ab"]
    for log in [*logs, logs[0]]:
        export(log, "it's [out]*", log.stem, sees_all=sees_all)
    assert exported("it's [out]*") == tables_of(logs)


def test_equal_records_are_all_kept_across_files_and_row_groups():
    # Two of these fill a row group.
    large = [record | {"ctx": "x" * 9 * 2**20, "run": "other"} for record in RECORDS[:3]]
    bare = {"event": "turn.user_message", "t": "2026-03-01T09:00:00", "line": "data: {}"}
    for times in (2, 3):
        write(LOG.with_name("log.jsonl.1"), large[:times] + RECORDS[: 4 * times])
        export(write(LOG, [bare] * times))
        assert exported("out") == tables_of(LOG)


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
def test_an_export_tells_prompts_in_a_stream_from_their_echoes(envelope):
    def message(text):
        return sse({"type": "turn.user_message", "payload": {"message": text}})

    with recording(LOG, envelope=envelope) as agent:
        session = agent.recorder.session("a")
        session.user_message("Logged")
        list(session.stream([message("Logged"), message("Only streamed")]))
        agent.session("a").answer(message("Received"), "Fine")
    export(LOG)
    assert exported("out") == tables_of(LOG)
    assert [turn.prompt for turn in sselog.turns(LOG)] == ["Logged", "Only streamed"]


def test_a_codex_style_log_keeps_its_running_totals():
    lines = shared("logs/codex-style.jsonl").read_bytes().splitlines(keepends=True)
    for portion in (lines[:12], lines[12:]):
        Path("log.jsonl").write_bytes(b"".join(portion))
        export("log.jsonl")
    assert exported("out") == tables_of(shared("logs/codex-style.jsonl"))


def test_a_running_total_counts_from_a_turn_that_retention_has_deleted(agent):
    session = agent.session("counting")
    for total in (100, 250):
        session.prompt("Go on")
        session.log("turn.token_count", total_token_usage={"input_tokens": total})
        export(write(LOG.with_name("kept.jsonl"), records(agent.log)[-2:]))
    query = "select input_tokens from 'out/turns/*/*.parquet' order by t"
    assert sql(agent.log, query) == [{"input_tokens": 100}, {"input_tokens": 150}]
