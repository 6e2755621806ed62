import socket

import pytest

import sselog
from read.agent import amend, recording, with_pid
from read.logs import as_codex, conversation, findings, write
from sselog import format as fmt
from support import payload, records, run_python, shared
from support.logs import stalled
from support.servers import sse


def changed(change):
    records = conversation().records
    change(records)
    return records


def swap(records, at):
    records[at : at + 2] = records[at + 1], records[at]


def reword(records):
    records[2]["line"] = records[2]["line"].replace("fail", "pass")


@pytest.mark.parametrize("convert", [dict, as_codex])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda records: None, []),
        (reword, [("bad_hash", 3)]),
        (lambda records: records.pop(4), [("gap", 5)]),
        (lambda records: records.insert(5, records[4]), [("repeat", 6)]),
        (lambda records: swap(records, 4), [("inversion", 6)]),
        (lambda records: swap(records, 2), [("inversion", 4), ("early_hash", 3)]),
        (lambda records: records.pop(12), [("gap", 13), ("missing_message", 13)]),
        (lambda records: records.pop(), [("unfinished", 20)]),
    ],
)
def test_each_fault_is_found_at_its_line(change, expected, convert, log_path):
    assert findings(write(log_path, map(convert, changed(change)))) == expected


def test_a_beginning_that_was_rotated_away_is_no_finding(log_path):
    records = conversation().records
    for start in range(len(records)):
        assert findings(write(log_path, records[start:])) == []


def test_a_later_turn_of_such_a_log_must_be_whole(log_path):
    records = changed(lambda records: records.pop(12))[2:]
    assert findings(write(log_path, records)) == [("gap", 11), ("missing_message", 11)]


def test_filters_choose_among_findings_and_cause_none(log_path):
    write(log_path, changed(reword))
    assert findings(log_path, event="chat.*") == findings(log_path, sid="chat-57") == []
    assert findings(log_path, sid="chat-42") == [("bad_hash", 3)]


def test_a_drop_explains_its_gap_and_its_lost_message(log_path):
    with recording(log_path, max_queue_bytes=20_000) as agent:
        session = agent.session("a")
        session.log("turn.before")
        with stalled(agent.log):
            digests = set()
            while not agent.recorder.stats().dropped:
                digests.add(session.prompt(f"{len(digests)} " * 10_000, turn_id="1"))
    drops = records(log_path, fmt.DROPPED)
    assert digests & {each for drop in drops for each in payload(drop)["user_msg_hashes"]}
    assert [kind for kind, _ in findings(log_path)] == ["dropped"] * len(drops)


def test_a_message_in_a_stream_is_a_finding_only_with_a_new_wrong_hash(agent, tmp_path):
    def message(text):
        return sse({"type": fmt.USER_MESSAGE, "payload": {"message": text}})

    list(agent.recorder.session("a").stream([message("received, with no hash yet")]))
    agent.serve("a", map(message, ["Real"]))
    list(agent.recorder.session("a").stream([message("an echo"), message("forged")]))
    assert findings(agent.log) == []
    found = records(agent.log)
    for record in found[-2:]:
        record["metadata"]["user_msg_hash"] = "0" * 64
    assert findings(write(tmp_path / "forged", found)) == [("bad_hash", len(found) - 1)]


def test_a_stream_is_running_while_its_process_lives(log_path, tmp_path):
    with sselog.Recorder(log_path) as recorder:
        stream = recorder.stream([b"data: 1\n\n", b"data: 2\n\n"])
        next(stream)
        recorder.flush()
        assert len(sselog.turns(log_path)[0].streams) == 1
        assert findings(log_path) == []
    crash = """
        import os, sys, sselog
        recorder = sselog.Recorder(sys.argv[1])
        stream = recorder.stream([b"data: 1\\n\\n"] * 2)
        next(stream)
        recorder.flush()
        os._exit(0)
    """
    run_python(crash, tmp_path / "crashed")
    assert findings(tmp_path / "crashed") == [("unfinished", 2)]


def test_a_recent_stream_of_another_host_may_be_running(agent, tmp_path):
    running = agent.recorder.session("a").stream([b"data: 1\n\n"] * 2)
    next(running)
    found = with_pid(records(agent.log), 2**30)
    assert findings(write(tmp_path / "here", found)) == [("unfinished", 2)]
    amend(found[0], host=socket.gethostname() + "-2")
    assert findings(write(tmp_path / "elsewhere", found)) == []


def test_the_codex_style_log_has_one_inversion():
    assert findings(shared("logs/codex-style.jsonl")) == [("inversion", 3)]
