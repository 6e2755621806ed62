"""A turn's streams are grouped into calls, and only a call's last attempt is its answer."""

import pytest

from read.agent import finished, recording
from read.logs import transcripts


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
