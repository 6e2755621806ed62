"""`since` leaves old rotated files unread, and gives what reading them would have given."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest

import sselog
from read.agent import recording
from read.logs import START, as_codex, transcripts, write, write_sample_log
from support import records, shared
from support.cli import command_line

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def rotated(log, at):
    return log.with_name(f"{log.stem}.{at:%Y%m%dT%H%M%S.%f}Z.jsonl")


def bury(log):
    """Adds old files that cannot be read without a warning."""
    rotated(log, START - timedelta(days=9)).write_text("no log\n")
    theirs = log.with_name(f"{log.name}.1")
    theirs.write_text("no log\n")
    os.utime(theirs, (START.timestamp() - 10**6,) * 2)


def in_files(found, log, size):
    """Spreads the records ten minutes apart, in files of this many. Returns their times."""
    times = [START + timedelta(minutes=10 * number) for number in range(len(found))]
    found = [record | {"t": at.isoformat()} for record, at in zip(found, times, strict=True)]
    for start in range(0, len(found), size):
        is_last = start + size >= len(found)
        write(log if is_last else rotated(log, times[start + size - 1]), found[start:][:size])
    return times


def test_every_reader_leaves_old_files_alone(agent):
    chat = agent.session("chat")
    digest = chat.prompt("Hi")
    chat.answer("Hello")
    bury(log := agent.log)
    for filters in ({}, {"sid": "chat"}, {"hash": digest[:8]}, {"grep": "hi"}):
        assert len(sselog.turns(log, since="1h", **filters)) == 1
        assert list(sselog.read(log, since="1h", **filters))
    assert sselog.to_arrow(log, since="1h").num_rows == len(records(log))
    assert next(sselog.follow(log, last=None, since="1h")).sid == "chat"
    for command in (["show", digest], ["tail"], ["report"], ["receipts"], ["sql", "from turns"]):
        done = command_line(*command, "--since", "1h", "--log", log)
        assert (done.code, "skipped" in done.stderr) == (0, False)
    done = command_line("verify", "--since", "1h", "--log", log)
    assert done.stderr.count("not an SSE log") == 2


def test_observing_a_receipt_leaves_old_files_alone(agent, tmp_path):
    with recording(agent.log) as other:
        (tmp_path / "transcript").write_text(other.recorder.session("hook").tag("context"))
    # Opening a pipe that nobody writes to would wait for ever.
    os.mkfifo(rotated(agent.log, datetime.fromtimestamp(time.time() - 3600, UTC)))
    assert len(agent.recorder.observe(tmp_path / "transcript")) == 1


@pytest.fixture
def long_lived(agent):
    """Turns that pause, a running total, a served stream, and a session that never prompts."""
    counting, relaying, silent = map(agent.session, ("counting", "relaying", "silent"))
    counting.log("turn.session_configured", model="gpt-4o")
    silent.log("turn.session_configured")

    def endpoint():
        relaying.prompt("Relay")
        yield from ("Re", "layed")

    for total in (100, 250, 300):
        counting.prompt(f"Up to {total}")
        agent.serve("relaying", endpoint())
        usage = {"input_tokens": total, "output_tokens": 1}
        counting.log("turn.token_count", info={"total_token_usage": usage})
        relaying.answer("Late", "r")
    silent.log("turn.agent_message", message="At last")
    return records(agent.log)


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("form", ["sselog", "codex", "foreign"])
def test_turns_from_any_moment_on_are_those_of_the_whole_log(form, size, long_lived, tmp_path):
    found = list(map(as_codex, long_lived)) if form == "codex" else long_lived
    found = records(shared("logs/codex-style.jsonl")) if form == "foreign" else found
    times = in_files(found, log := tmp_path / "spread" / "log.jsonl", size)
    whole = transcripts(log)
    for since in times:
        assert transcripts(log, since=since) == [t for t in whole if t.turn.time >= since]


def test_a_turn_that_began_earlier_is_followed_back_no_further_than_needed(tmp_path):
    write_sample_log(tmp_path / "sample", 9000)
    times = in_files(records(tmp_path / "sample"), log := tmp_path / "spread" / "log.jsonl", 500)
    expected = [turn for turn in sselog.turns(log) if turn.time >= times[8000]]
    bury(log)
    assert sselog.turns(log, since=times[8000]) == expected != []


def test_a_whole_id_in_an_old_file_is_not_taken_for_a_shortened_one(agent, tmp_path):
    for sid in ("chat-4", "chat-42"):
        agent.session(sid).prompt("Hi")
    times = in_files(records(agent.log), log := tmp_path / "spread" / "log.jsonl", 2)
    assert sselog.turns(log, sid="chat-4", since=times[2]) == []
    assert len(sselog.turns(log, sid="42", since=times[2])) == 1


@pytest.mark.parametrize("form", ["sselog", "codex", "codex without counts"])
def test_a_long_session_is_not_read_back_for_reports_that_its_rows_do_not_use(
    form, agent, tmp_path
):
    chat = agent.session("daemon")
    for number in range(4):
        chat.prompt(f"Question {number}")
        chat.answer("Answer", ask=str(number))
        chat.log("turn.token_count", input_tokens=1, output_tokens=2)
    found = records(agent.log)
    found = found if form == "sselog" else list(map(as_codex, found))
    for record in found if form == "codex without counts" else ():
        del record["data_count"]
    last = max(at for at, each in enumerate(found) if each["event"] == "turn.user_message")
    times = in_files(found, log := tmp_path / "spread" / "log.jsonl", last)
    bury(log)
    rotated(log, times[last - 1]).write_text("no log\n")
    [turn] = sselog.turns(log, since=times[last])
    assert (turn.prompt, turn.model, turn.input_tokens) == ("Question 3", "gpt-4o", 1000)
