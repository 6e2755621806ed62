import json
import time
from datetime import UTC, datetime, timedelta

import pytest

import sselog
from sselog import format as fmt
from support import records, run_python, wait_until
from support.cli import command_line
from support.logs import all_lines
from support.requests import asking, message, sending, streams, tools, whole_request


def date_back(log, days_by_sid):
    """Moves each session into the past, with the hashes of its prompts."""
    found, hashes = records(log), {}
    for record in found:
        then = datetime.now(UTC) - timedelta(days=days_by_sid[record["sid"]])
        record["t"] = then.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        about = record["metadata"]
        if record["event"] == fmt.USER_MESSAGE:
            text = fmt.message_of(json.loads(record["line"][6:]))
            new = fmt.user_msg_hash(text, record["t"], about["pid"], record["sid"])
            hashes[about["user_msg_hash"]] = new
        if "user_msg_hash" in about:
            about["user_msg_hash"] = hashes[about["user_msg_hash"]]
    log.write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in found))


@pytest.fixture
def last_request(log_path):
    """Writes one file with sessions of 90, 31 and 29 days ago, which share their tools."""
    for sid in ("ancient", "expired", "recent"):
        with sending(log_path) as sender:
            sender.send(asking([message("user", 900, sid)], tools=tools(3)), sid)
    date_back(log_path, {"ancient": 90, "expired": 31, "recent": 29})
    return sender.sent[0]


def by_a_short_program(log):
    run_python("import sys, sselog; sselog.Recorder(sys.argv[1], retention_age='30d')", log)


def by_prune(log):
    before = all_lines(log)
    tried = command_line("prune", "--log", log, "--older-than", "30d", "--dry-run")
    assert all_lines(log) == before
    done = command_line("prune", "--log", log.parent, "--older-than", "30d")
    assert done.stdout == tried.stdout.replace("would erase", "erased") != ""


@pytest.mark.parametrize("expire", [by_a_short_program, by_prune])
def test_old_records_leave_the_active_file_and_the_rest_stays_whole(log_path, last_request, expire):
    expire(log_path)
    assert {record.sid for record in sselog.read(log_path)} == {"recent"}
    (stream,) = streams(log_path).values()
    assert whole_request(stream, log_path) == last_request
    assert command_line("verify", "--log", log_path).code == 0


def test_a_request_keeps_the_parts_that_an_expired_one_brought(log_path):
    with sending(log_path) as sender:
        for sid in ("expired", "recent"):
            sender.send(asking([message("user", 900, sid)], tools=tools(3)), sid)
    date_back(log_path, {"expired": 31, "recent": 1})
    by_a_short_program(log_path)
    assert b"expired" not in b"".join(all_lines(log_path))
    assert whole_request(streams(log_path)[1], log_path) == sender.sent[1]


def test_without_a_setting_nothing_goes(log_path, last_request):
    before = log_path.read_bytes()
    sselog.Recorder(log_path).close()
    assert log_path.read_bytes() == before


def test_a_log_that_has_gone_quiet_is_emptied(log_path):
    with sselog.Recorder(log_path, retention_age="1s") as rec:
        began = time.time()
        rec.session("s").user_message("private")
        assert rec.flush()
        wait_until(lambda: not list(sselog.read(log_path)))
        assert time.time() - began > 0.98


def test_lines_without_a_time_go_by_their_files(log_path):
    def kept():
        return [path.name for path in log_path.parent.glob("sse*")] != [log_path.name]

    with sselog.AsyncFileSink(log_path, retention_age="500ms") as sink:
        sink.write("plain text")
        assert sink.flush()
        wait_until(lambda: not kept() and log_path.exists() and not log_path.stat().st_size)


def test_a_size_below_that_of_rotation_holds_too(log_path):
    with sselog.Recorder(log_path, retention_bytes="40K", compress=False) as rec:
        for n in range(1000):
            rec.session("s").emit("turn.x", n=n)
    assert 20 * 1024 < sum(path.stat().st_size for path in log_path.parent.glob("sse*")) < 50 * 1024
