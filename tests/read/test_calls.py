"""A turn's streams are grouped into calls, and only a call's last attempt is its answer."""

import pyarrow.parquet as pq
import pytest

import sselog
from read.agent import finished, recording
from read.logs import chunk, transcripts
from support.cli import invoke


def steps(found):
    return [(step.text, step.retried) for step in found.steps if step.kind == "text"]


@pytest.mark.parametrize("envelope", ["sselog", "codex"])
@pytest.mark.parametrize(
    "counts", [(None, None), (0, 1), (0, 0)], ids=["no header", "by the SDK", "by the program"]
)
def test_a_retry_replaces_its_own_attempt_whatever_came_between(counts, envelope, log_path):
    with recording(log_path, envelope=envelope) as agent:
        chat = agent.session("a")
        chat.prompt("Do both")
        chat.answer("A, bro", ask="A", retries=counts[0], tokens=None)
        chat.answer("B, whole", ask="B")
        chat.answer("A, whole", ask="A", retries=counts[1])
    [found] = transcripts(log_path)
    assert steps(found) == [("A, bro", True), ("B, whole", False), ("A, whole", False)]
    assert found.joined("text") == "B, whole\n\nA, whole"
    assert (found.turn.retries, found.turn.outcome) == (1, "complete")


def test_a_retry_does_not_replace_another_call_that_broke_off_just_before(agent):
    chat = agent.session("a")
    chat.prompt("Do both")
    chat.answer("A, bro", ask="A", tokens=None)
    chat.answer("B, bro", ask="B", tokens=None)
    chat.answer("A, still bro", ask="A", tokens=None)
    chat.answer("A, whole", ask="A")
    [found] = transcripts(agent.log)
    assert (found.joined("text"), found.turn.retries) == ("B, bro\n\nA, whole", 2)


def test_equal_requests_side_by_side_or_after_an_answer_are_no_retries(agent):
    chat = agent.session("a")
    chat.prompt("Best of three")
    one, two = chat.start(retries=0), chat.start(retries=0)
    one.say("One, bro")
    one.end()
    two.say(finished("Two"))
    two.end()
    chat.prompt("Twice")
    chat.answer("Again", ask="Twice")
    chat.answer("Again", ask="Twice")
    found = transcripts(agent.log)
    assert [each.joined("text") for each in found] == ["One, bro\n\nTwo", "Again\n\nAgain"]
    assert [each.turn.retries for each in found] == [0, 0]


def test_without_fingerprints_a_retry_finds_the_attempt_that_failed(log_path):
    with recording(log_path, content="none") as agent:
        chat = agent.session("a")
        chat.prompt("Do both")
        chat.answer(ask="A", retries=0, status=529)
        chat.answer("B", ask="B", retries=0)
        chat.answer("A", ask="A", retries=1)
    [found] = transcripts(log_path)
    assert [step.retried for step in found.steps if step.kind == "failure"] == [True]


@pytest.mark.parametrize("last_is_whole", [False, True])
def test_answers_that_were_left_on_purpose_are_no_retries(last_is_whole, agent):
    chat = agent.session("a")
    chat.prompt("Three samples")
    for word in ("one", "two", finished("three") if last_is_whole else "three"):
        sample = chat.start(retries=0)
        sample.say(word)
        sample.leave()
    [found] = transcripts(agent.log)
    assert (found.joined("text"), found.turn.retries) == ("one\n\ntwo\n\nthree", 0)


def test_a_stream_that_was_given_up_before_its_first_token_is_retried(agent):
    chat = agent.session("a")
    chat.prompt("Hi")
    stalled = chat.start()
    stalled.say(chunk(role="assistant"))
    stalled.leave()
    chat.answer("Hello")
    assert [turn.retries for turn in sselog.turns(agent.log)] == [1]


@pytest.mark.parametrize("other", ["hits its limit", "still runs", "is left"])
def test_an_sdks_retry_replaces_the_one_of_two_equal_requests_that_failed(other, agent):
    chat = agent.session("a")
    chat.prompt("Twice")
    failing, answering = chat.start(retries=0, status=529), chat.start(retries=0)
    failing.end()
    answering.say(chunk("B", finish="length" if other == "hits its limit" else None))
    if other != "still runs":
        answering.leave()
    chat.answer("A", retries=1)
    [found] = transcripts(agent.log)
    assert (found.joined("text"), found.turn.retries) == ("B\n\nA", 1)


@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.parametrize("error_comes_first", [True, False])
def test_a_retry_may_start_before_the_broken_response_is_closed(error_comes_first, closes, agent):
    for _ in range(3):  # the start of a file is always parsed
        agent.session("filler").log("turn.filler", text="x " * 2**15)
    chat, error = agent.session("a"), {"error": {"message": "boom"}}
    chat.prompt("Hi")
    broken = chat.start()
    broken.say("Broken", *[error] * error_comes_first)
    chat.answer("Good")
    broken.say(*[error] * (not error_comes_first))
    if closes:
        broken.leave()
    [found] = transcripts(agent.log, sid="a")
    expected = ("Good", 1) if error_comes_first else ("Broken\n\nGood", 0)
    assert (found.joined("text"), found.turn.retries) == expected
    invoke(f"export out --log {agent.log}")
    assert max(pq.read_table("out/turns")["retries"].to_pylist()) == expected[1]


def test_without_fingerprints_a_request_that_the_program_repeats_is_a_new_call(log_path):
    with recording(log_path, content="none") as agent:
        chat = agent.session("a")
        chat.prompt("Hi")
        chat.answer("Bro", retries=0, tokens=None)
        chat.answer("Whole", retries=0)
    assert [turn.retries for turn in sselog.turns(log_path)] == [0]
