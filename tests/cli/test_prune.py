import json
import os
import subprocess

import pytest

import sselog
from support import payload, python_command, wait_until
from support.cli import command_line
from support.logs import all_lines, all_records, assert_in_order
from support.requests import asking, message, sending, tools


@pytest.fixture
def rotated(log_path):
    with sselog.Recorder(log_path, rotate_bytes="8K") as rec:
        for n in range(40):
            rec.session("secret-1").user_message(f"private {n}")
            rec.session("second-1").emit("turn.x", about={"sid": "secret-1"})
    return sorted(log_path.parent.glob("*.gz"))


def prune(log_path, *flags):
    return command_line("prune", "--log", log_path, *flags)


def test_age_size_and_dry_run(log_path, rotated):
    os.utime(rotated[0], (0, 0))
    assert json.loads(prune(log_path, "--older-than", "30d", "--dry-run", "--json").stdout)[
        "file"
    ] == str(rotated[0])
    assert rotated[0].exists()
    prune(log_path, "--older-than", "30d")
    assert sorted(log_path.parent.glob("*.gz")) == rotated[1:]
    prune(log_path, "--max-size", "0")
    assert list(log_path.parent.glob("sse*")) == [log_path]


def test_one_session_goes_from_every_file_torn_lines_too_and_the_rest_is_untouched(
    log_path, rotated
):
    before = all_lines(log_path)
    theirs = [line for line in before if line.endswith(b'"secret-1"}')]
    with log_path.open("ab") as file:
        file.write(theirs[1][:-60])
    assert "would erase" in prune(log_path, "--sid", "secret-1", "--dry-run").stdout
    assert len(all_lines(log_path)) == len(before) + 1
    assert prune(log_path, "--sid", "secret-1").code == 0
    assert all_lines(log_path) == [line for line in before if line not in theirs]


def test_parts_without_a_request_go_too_whole_or_torn(log_path):
    with sending(log_path, max_event_bytes="4K") as sender:
        sender.send(asking([message("user", 9, 1)], tools=tools(9)), "crashed")
        sender.rec.session("gone").user_message("private")
    first, second, *_ = (line for line in all_lines(log_path) if b"request_parts" in line)
    others = [line for line in all_lines(log_path) if line.endswith(b'"gone"}')]
    log_path.write_bytes(b"\n".join([*others, first, second[:900], b""]))
    assert prune(log_path, "--sid", "gone").code == 0
    assert all_lines(log_path) == []


def test_erasing_beside_a_rotating_writer_loses_nothing_else(log_path):
    source = """
        import select, sys, sselog
        rec = sselog.Recorder(sys.argv[1], rotate_bytes="200K")
        rec.session("gone").user_message("private")
        rec.end_session("gone")
        n = 0
        while not select.select([sys.stdin], [], [], 0.0003)[0]:
            rec.session("kept").emit("turn.x", n=n)
            n += 1
        print(n)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(python_command(source, log_path), **pipes) as writer:
        wait_until(lambda: log_path.exists() and log_path.stat().st_size)
        for number in range(3):
            with sselog.Recorder(log_path) as rec:
                rec.session(f"gone{number}").user_message("private")
            assert prune(log_path, "--sid", f"gone{number}").code == 0
        assert prune(log_path, "--sid", "gone").code == 0
        count = int(writer.communicate(b"stop")[0])
    found = all_records(log_path)
    assert {record["sid"] for record in found} == {"kept"}
    assert [payload(record)["n"] for record in found[1:-1]] == list(range(count))
    assert_in_order(found)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "no retention is set"),
        (("--older-than", "30"), "expected a unit"),
        (("--max-size", "big"), "bad --max-size"),
        (("--sid", "secret"), "a whole id, such as 'secret-1'"),
        (("--sid", "other"), "no session 'other'"),
        (("--log", "absent.jsonl", "--max-size", "1"), "no log at"),
    ],
)
def test_misuse_names_its_cause_and_changes_nothing(log_path, rotated, flags, cause):
    before = all_lines(log_path)
    done = prune(log_path, *flags)
    assert (done.code, cause in done.stderr, all_lines(log_path)) == (2, True, before)
