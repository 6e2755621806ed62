"""The processors with no Recorder, as in a container that logs to stdout."""

import io
import json
import os

import pytest
import structlog
from structlog.processors import TimeStamper, add_log_level

import sselog
from sselog.format import KEYS, user_msg_hash
from sselog.processors import (
    CapSize,
    Envelope,
    JSONLRenderer,
    Redact,
    SelectEvents,
    UserMessageHash,
)
from support import payload, records
from support.logs import assert_in_order, hash_in, recomputed_hash


def run_through(*processors):
    out = io.StringIO()
    log = structlog.wrap_logger(structlog.PrintLogger(out), [*processors, JSONLRenderer()], sid="s")
    log.info("turn.early")
    log.info("turn.user_message", message="x" * 9000)
    log.info("unrelated", value={1})
    log.info("progress", sse={"done": 3}, step="a")
    log.info("turn.user_message", message="again", t="mine")
    return [json.loads(line) for line in out.getvalue().splitlines()]


def test_together_they_write_the_recorders_format():
    found = run_through(SelectEvents(), CapSize(4096), UserMessageHash(), Envelope(ver="v"))
    early, first, progress, second = found
    assert {tuple(record) for record in found} == {KEYS}
    assert_in_order(found)
    assert hash_in(early) is None
    assert hash_in(first) == recomputed_hash(first) == hash_in(progress)
    assert hash_in(second) == recomputed_hash(second) != hash_in(first)
    assert (progress["line"], progress["ctx"]) == ('data: {"done":3}', '{"step":"a"}')
    assert len(json.dumps(first)) < 4096
    assert payload(second) == {"message": "again", "t": "mine"}


def test_select_events_alone_drops_other_calls():
    assert "unrelated" not in [event["event"] for event in run_through(SelectEvents())]


def test_the_hash_alone_adds_what_is_needed_to_recompute_it():
    _, first, unrelated, progress, _ = run_through(UserMessageHash())
    assert first["user_msg_hash"] == user_msg_hash("x" * 9000, first["t"], os.getpid(), "s")
    assert (progress["user_msg_hash"], progress["turn_id"]) == (first["user_msg_hash"], "1")
    assert unrelated == {"event": "unrelated", "sid": "s", "value": [1]}


@pytest.mark.parametrize("at", [1, 3])
def test_the_envelope_alone_numbers_turns_and_has_no_hash(at):
    record = run_through(Envelope())[at]
    assert (record["flow_id"], hash_in(record)) == ("s__turn_1", None)


def a_conversation():
    log = structlog.get_logger(sid="s")
    log.info("turn.early", t="mine", t_="also mine", user_msg_hash="and this")
    log.info("turn.user_message", message="Mail a@example.org " + "x" * 9000, t=1)
    log.info("unrelated")
    log.info("progress", sse={"done": 3, "long": "y" * 9000}, step="a@example.org")
    log.info("sselog.forged", sse="two\nlines")
    log.info("turn.agent_message.delta", delta="a@exam", timestamp="mine")
    log.warning("turn.odd", values={1: {2}, "big": 2**70}, exc_info=ValueError("a@example.org"))
    log.info("turn.user_message", message={"parts": [1]}, turn_id="side")
    log.info("turn.late", turn_id=1)
    log.info("turn.other", sid="another")
    log.info("turn.shutdown_complete")
    log.info("turn.again")


def comparable(found):
    """Without sselog's own records, the counts that they take, and the random `run`."""
    runs, counts, kept = {}, {}, []
    for record in found:
        if not record["event"].startswith("sselog."):
            turn = (record["run"], record["flow_id"])
            counts[turn] = counts.get(turn, -1) + 1
            run = runs.setdefault(record["run"], len(runs))
            kept.append(record | {"run": run, "data_count": counts[turn]})
    return kept


@pytest.mark.parametrize("redacts", [False, True])
@pytest.mark.parametrize("stamps_first", [False, True])
def test_a_chain_and_a_recorder_write_the_same_records(
    log_path, monkeypatch, redacts, stamps_first
):
    monkeypatch.setattr("time.time", lambda: 1.8e9)
    first, later = [add_log_level], [TimeStamper(), JSONLRenderer()]
    if stamps_first:
        first.append(later.pop(0))
    with sselog.Recorder(log_path, ver="v", max_event_bytes=4096, redact=redacts) as rec:
        structlog.configure([*first, rec, *later])
        a_conversation()
    out, privacy = io.StringIO(), [Redact()] * redacts
    parts = [SelectEvents(), *privacy, CapSize(4096), UserMessageHash(), Envelope(ver="v")]
    structlog.configure([*first, *parts, *later], logger_factory=structlog.PrintLoggerFactory(out))
    a_conversation()
    chained = [json.loads(line) for line in out.getvalue().splitlines()]
    for record in chained:
        record.pop("timestamp", None)  # which a later TimeStamper adds to the finished record
    assert comparable(chained) == comparable(records(log_path))
    assert (len(chained), payload(chained[0])["t"]) == (11, "mine")
    assert ("timestamp" in payload(chained[4])) == (not stamps_first)


def test_a_cut_after_the_hash_keeps_the_hash():
    assert hash_in(run_through(UserMessageHash(), CapSize(4096), Envelope())[1])
