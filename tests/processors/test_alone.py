"""The processors with no Recorder, as in a container that logs to stdout."""

import io
import json
import os

import pytest
import structlog

from sselog.format import KEYS, user_msg_hash
from sselog.processors import CapSize, Envelope, JSONLRenderer, SelectEvents, UserMessageHash
from support import payload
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
