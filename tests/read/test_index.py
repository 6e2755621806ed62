"""The index is a cache: whatever happens to it or to the files, answers are those of a new one."""

import gzip
import json
import os
import random
import shutil
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest

import sselog
from read.crowd import crowd
from read.logs import conversation, encode, printed_json, run, write
from sselog.read.files.scan import Logs
from sselog.web.answers import rows
from support import python_command, run_python
from support.cli import command_line

LOG = Path("logs/log.jsonl")
LINES = [encode(record).encode() + b"\n" for record in crowd(12_000, 0, False)[:4000]]
RECORDS = conversation().records
SECRET = "quokkas-eat-leaves"

# It dies at one of its SQL statements, wherever in the work that is.
KILLED_READER = """
import os, signal, sqlite3, sys, itertools, sselog
connect, statements = sqlite3.connect, itertools.count()
def die_in_time(statement):
    if next(statements) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
def doomed(*arguments, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(die_in_time)
    return db
sqlite3.connect = doomed
sselog.turns(sys.argv[1], grep="rename")
"""


def index_files(folder=LOG.parent):
    return sorted(folder.glob(".*sselog-index*"))


def answers(log):
    turns = printed_json("turns", "--log", log)
    shown = printed_json("show", turns[-1]["sid"], "--log", log) if turns else []
    return {
        "turns": turns,
        "shown": shown,
        "totals": printed_json("turns", "--by", "session", "--log", log),
        "found": printed_json("turns", "--grep", "build file", "--log", log),
    }


def fresh_answers(log=LOG):
    shutil.rmtree("fresh", ignore_errors=True)
    shutil.copytree(log.parent, "fresh", ignore=shutil.ignore_patterns(".*"))
    return answers(Path("fresh", log.name))


def is_in_the_index(text):
    return any(text.encode() in file.read_bytes() for file in index_files())


class Life:
    """The things that happen to a log."""

    def __init__(self, seed):
        self.chance, self.unwritten, self.hours = random.Random(seed), b"".join(LINES), count()
        self.log = LOG
        LOG.parent.mkdir()
        self.append()

    def append(self):
        size = self.unwritten.find(b"\n", self.chance.randint(1, 150_000)) + 1
        size -= self.chance.choice([0, 0, 40]) if size else 0  # A writer is in mid-line.
        with open(self.log, "ab") as file:
            file.write(self.unwritten[:size])
        self.unwritten = self.unwritten[size:]

    def _rotated_name(self):
        ended = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=next(self.hours))
        return self.log.with_suffix(f".{ended:%Y%m%dT%H%M%S.%f}Z.jsonl")

    def _rotated(self):
        return sorted(self.log.parent.glob("log.2*"))

    def rotate(self):
        self.log.rename(self._rotated_name())
        self.append()

    def copy_and_truncate(self):
        shutil.copy(self.log, self._rotated_name())
        os.truncate(self.log, 0)
        self.append()

    def compress(self):
        for file in self.log.parent.glob("log.2*.jsonl"):
            Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
            file.unlink()

    def delete_the_oldest(self):
        for file in self._rotated()[:1]:
            file.unlink()

    def prune_a_session(self):
        sid = f"chat-{self.chance.randrange(8)}-000"
        done = command_line("prune", "--sid", sid, "--log", self.log)
        assert done.code in (0, 1) or "no session" in done.stderr

    def move_the_folder(self):
        moved = shutil.copytree(self.log.parent, f"{self.log.parent}-moved")
        self.log = Path(moved, self.log.name)

    def ask_about_a_part(self):
        printed_json("turns", "--since", "2026-03-02T00:30:00Z", "--log", self.log)

    def kill_a_reader(self):
        self.append()
        command = python_command(KILLED_READER, self.log, str(self.chance.randrange(10, 150)))
        assert subprocess.run(command, check=False).returncode in (0, -signal.SIGKILL)

    def anything(self):
        events = [self.append] * 3 + [self.rotate, self.copy_and_truncate, self.compress]
        events += [self.delete_the_oldest, self.prune_a_session, self.move_the_folder]
        return self.chance.choice([*events, self.ask_about_a_part, self.kill_a_reader])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SSELOG_TEST_SEEDS", "3"))))
def test_every_answer_equals_that_of_a_fresh_index(seed):
    life, story = Life(seed), []
    for _ in range(8):
        for _ in range(life.chance.randint(1, 3)):
            event = life.anything()
            story.append(event.__name__)
            event()
        assert answers(life.log) == fresh_answers(life.log), story


@pytest.mark.parametrize("statement", [3, 20, 60, 200])
def test_a_killed_reader_does_no_harm(statement):
    LOG.parent.mkdir()
    LOG.write_bytes(b"".join(LINES[:2000]))
    killed = subprocess.run(python_command(KILLED_READER, LOG, str(statement)), check=False)
    assert killed.returncode == -signal.SIGKILL
    assert answers(LOG) == fresh_answers()


def test_several_readers_build_one_index_at_once():
    LOG.parent.mkdir()
    for number in range(4):
        LOG.with_name(f"log.jsonl.{4 - number}").write_bytes(b"".join(LINES[number * 900 :][:900]))
    LOG.write_bytes(b"".join(LINES[3600:]))
    command = [sys.executable, "-m", "sselog", "turns", "--json", "--log", LOG]
    readers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    printed = [list(map(json.loads, each.communicate()[0].splitlines())) for each in readers]
    assert printed == [fresh_answers()["turns"]] * 4


@pytest.mark.parametrize(
    "ask",
    [
        lambda: printed_json("turns", "--grep", "quokkas", "--log", LOG),
        lambda: printed_json("turns", "--by", "day", "--log", LOG),
        lambda: json.loads(rows(Logs([LOG]), {}))["rows"],
    ],
    ids=["grep", "by day", "the live page"],
)
def test_a_turn_stays_in_the_answer_while_another_reader_builds_it_again(ask, monkeypatch):
    connect = sqlite3.connect

    def connect_and_meddle(*arguments, **options):
        db = connect(*arguments, **options)

        def before(statement):
            if not db.in_transaction and next(statements) == moment:
                session.emit("turn.still_at_work")
                recorder.flush()
                sselog.turns(LOG)

        db.set_trace_callback(before)
        return db

    with sselog.Recorder(LOG) as recorder:
        session = recorder.session("ana")
        session.user_message(SECRET)
        recorder.flush()
        sselog.turns(LOG)
        monkeypatch.setattr(sqlite3, "connect", connect_and_meddle)
        for moment in range(30):
            statements = count()
            assert len(ask()) == 1, moment


@pytest.mark.parametrize("first", [["--by", "host"], ["--by", "day"]])
def test_a_sessions_host_is_known_though_it_began_in_an_older_file(first):
    with sselog.Recorder(LOG) as recorder:
        recorder.session("ana").user_message("Hello")
    start, *rest = LOG.read_text().splitlines(True)
    LOG.with_suffix(".20200101T000000.000000Z.jsonl").write_text(start)
    LOG.write_text("".join(rest))
    printed_json("turns", *first, "--since", "1d", "--log", LOG)
    [total] = printed_json("turns", "--by", "host", "--since", "1d", "--log", LOG)
    assert total["host"] == socket.gethostname()


def test_a_last_line_without_an_ending_is_forgotten_once_it_is_deleted():
    write(LOG, RECORDS)
    whole, expected = LOG.read_text(), fresh_answers()
    last = next(line for line in whole.splitlines() if "turn.user_message" in line)
    LOG.write_text(whole + last.replace("chat-42", "ana"))
    assert len(sselog.turns(LOG, sid="ana")) == 1
    LOG.write_text(whole)
    assert answers(LOG) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "x" * 245], ids=["Latin-1", "long"])
def test_any_name_will_do_for_a_log(name):
    odd = write(LOG.with_stem(name), RECORDS)
    assert sselog.turns(odd) == sselog.turns(write(LOG, RECORDS))


def overwrite_a_part(index):
    with open(index, "r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * (index.stat().st_size - 4096))


def mark_as_another_versions(index):
    with closing(sqlite3.connect(index)) as db:
        db.executescript("pragma user_version = 1; delete from turns")


@pytest.mark.parametrize(
    "spoil",
    [
        overwrite_a_part,
        mark_as_another_versions,
        lambda index: index.write_text("no database"),
        lambda index: os.truncate(index, 9000),
        lambda index: index.unlink() or index.mkdir(),
    ],
)
def test_a_spoilt_index_is_built_again(spoil):
    expected = answers(write(LOG, RECORDS))
    [index] = index_files()
    spoil(index)
    assert answers(LOG) == expected
    assert expected["turns"]


def test_the_index_is_private_and_no_reader_takes_it_for_a_log():
    expected = sselog.turns(write(LOG, RECORDS))
    assert [stat.S_IMODE(file.stat().st_mode) for file in index_files()] == [0o600]
    assert list(LOG.parent.glob("*.jsonl*")) == [LOG]
    assert sselog.turns(LOG.parent) == expected
    assert run("verify", "--log", LOG.parent).stderr == ""


def test_a_read_only_folder_and_standard_input_leave_no_index():
    expected = printed_json("turns", "--log", write(Path("other/log.jsonl"), RECORDS))
    write(LOG, RECORDS).parent.chmod(0o555)
    assert printed_json("turns", "--log", LOG) == expected
    piped = run("turns", "--json", "--log", "-", input=LOG.read_text())
    assert list(map(json.loads, piped.stdout.splitlines())) == expected
    assert index_files() == index_files(Path()) == []
    LOG.parent.chmod(0o755)


def record_a_secret(**settings):
    with sselog.Recorder(LOG, redact="off", **settings) as recorder:
        session = recorder.session("ana", tags={"user_id": "7"})
        session.user_message(f"{SECRET} with PASSWORD=Xk29fjQ81mzPw7")
    for source in (LOG, LOG.parent):
        assert len(sselog.turns(source, grep=SECRET)) == 1
    assert is_in_the_index("Xk29fjQ81mzPw7")


@pytest.mark.parametrize(
    "erasure", [["--sid", "ana"], ["--tag", "user_id=7"], ["--secrets"], ["--older-than", "0s"]]
)
def test_what_prune_erases_is_gone_from_the_index_at_once(erasure):
    record_a_secret()
    assert command_line("prune", *erasure, "--log", LOG).code == 0
    assert not is_in_the_index("Xk29fjQ81mzPw7")


def test_a_folder_of_links_keeps_no_text_that_prune_erases():
    record_a_secret()
    Path("links").mkdir()
    Path("links/log.jsonl").symlink_to(LOG.absolute())
    assert len(sselog.turns("links", grep=SECRET)) == 1
    assert command_line("prune", "--sid", "ana", "--log", LOG).code == 0
    assert index_files(Path("links")) == []


def test_what_retention_deletes_is_gone_from_the_index_at_once():
    record_a_secret()
    program = """
import sselog, sys
with sselog.Recorder(sys.argv[1], rotate_bytes=2000, retention_bytes=4000) as recorder:
    for number in range(20):
        recorder.session("bob").user_message("words " * 200)
        recorder.flush()
"""
    assert run_python(program, LOG).returncode == 0
    assert sselog.turns(shutil.copytree(LOG.parent, "copy"), sid="ana") == []
    assert not is_in_the_index(SECRET)


def test_a_change_of_prices_shows_at_once(monkeypatch):
    def costs():
        turns = printed_json("turns", "--log", LOG)
        [total] = printed_json("turns", "--by", "month", "--log", LOG)
        return sum(turn["cost"] or 0 for turn in turns), total["cost"]

    write(LOG, RECORDS)
    before = costs()
    monkeypatch.setenv("SSELOG_PRICES", json.dumps({"gpt-4o": {"input": 1000, "output": 1000}}))
    of_turns, total = costs()
    assert total == pytest.approx(of_turns)
    assert total > 50 * before[1]


def test_since_does_not_open_older_archives():
    write(LOG, RECORDS)
    LOG.with_suffix(".20200101T000000.000000Z.jsonl.gz").write_bytes(b"would be reported")
    assert command_line("turns", "--since", "2026-01-01", "--log", LOG).stderr.count("2020") == 0
    assert command_line("turns", "--log", LOG).stderr.count("20200101") == 1


def test_grep_shows_the_words_around_a_match_deep_in_an_answer(agent):
    chat = agent.session("a")
    chat.prompt("Tell me of animals")
    chat.answer("words " * 5000, "and the quo", "kka eats leaves ", "words " * 5000)
    printed = run("turns", "--grep", "QUOKKA", "--log", agent.log).stdout
    [line] = [each for each in printed.splitlines() if "quokka" in each]
    assert "and the quokka eats leaves" in line
    assert len(line) < 120


def as_docker(line):
    parts = [line[at : at + 200] for at in range(0, len(line), 200)]
    return [json.dumps({"log": part, "stream": "stdout", "time": "x"}) + "\n" for part in parts]


def as_cri(line):
    *parts, last = [line[at : at + 200] for at in range(0, len(line), 200)]
    lead = "2026-03-01T09:00:00.000000000Z stdout"
    return [*(f"{lead} P {part}\n" for part in parts), f"{lead} F {last}"]


def delivered_twice(line):
    return [line, line]


@pytest.mark.parametrize("delivery", [as_docker, as_cri, delivered_twice])
def test_a_containers_log_reads_as_a_clean_one_while_it_grows(delivery):
    clean = write(Path("clean/log.jsonl"), RECORDS)
    lines = [part for line in clean.read_text().splitlines(True) for part in delivery(line)]
    LOG.parent.mkdir()
    for end in (len(lines) // 3, len(lines) // 2 + 1, len(lines)):
        LOG.write_text("".join(lines[:end]))
        command_line("turns", "--log", LOG)
    assert answers(LOG) == answers(clean)
    assert [each.raw for each in sselog.read(LOG)] == [each.raw for each in sselog.read(clean)]
    assert command_line("verify", "--log", LOG).code == (delivery is delivered_twice)


@pytest.mark.parametrize("delivery", [as_docker, as_cri])
def test_prune_says_that_it_cannot_edit_a_containers_log(delivery):
    LOG.parent.mkdir()
    LOG.write_text("".join(part for each in RECORDS for part in delivery(encode(each) + "\n")))
    done = command_line("prune", "--sid", "chat-42", "--log", LOG)
    assert (done.code, "not plain JSON Lines" in done.stderr) == (2, True)
