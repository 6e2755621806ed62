"""The requests on the page: right, small and within their limits."""

import json
from unittest import mock

import pytest

from read.agent import recording
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.web.contents import Limits, gather
from support.cli import invoke
from support.requests import asking, marked, message, sending


def page_of(log, **limits):
    with Logs(log) as logs:
        return gather(logs, Filters(), Limits(**limits))


def calls_on(page):
    return [call for calls in page.details.calls for call in json.loads(calls)["calls"]]


def messages_of(call, page):
    [ranges] = [ranges for key, _, ranges in call["members"] if key == "messages"]
    return [
        dict(json.loads(piece)) for start, end in ranges for piece in page.details.pieces[start:end]
    ]


def chat(agent, sids, turns, system=lambda number: "Be brief."):
    """Returns what each call sent."""
    histories, sent = {sid: [] for sid in sids}, []
    for number in range(turns):
        for sid, history in histories.items():
            session = agent.session(sid)
            session.prompt(ask := f"Question {number} of {sid}. " + "Why? " * 100)
            history.append({"role": "user", "content": ask})
            sent.append([{"role": "system", "content": system(number)}, *history])
            session.answer("Because.", messages=sent[-1])
            history.append({"role": "assistant", "content": f"Because, {sid}."})
    return sent


@pytest.mark.parametrize("system", [lambda _: "Be brief.", "It is minute {}.".format])
def test_requests_are_whole_and_the_page_grows_only_with_what_is_new(agent, system):
    def size(page):
        return sum(map(len, page.details.calls + page.details.pieces))

    chat(agent, "ab", 10, system)
    short = size(page_of(agent.log))
    sent = chat(agent, "cd", 40, system)
    page = page_of(agent.log)
    assert [messages_of(call, page) for call in calls_on(page)[20:]] == sent
    assert size(page) - short < 4.4 * short


def test_a_difference_is_the_one_that_the_command_gives(agent):
    chat(agent, "ab", 2, "It is minute {}.".format)
    session = agent.session("a")
    session.answer("A title", ask="Name this chat")
    session.answer(ask="Again", retries=0, status=529)
    session.answer("Done", ask="Again", retries=1)
    chat(agent, "a", 1)
    calls = calls_on(page_of(agent.log))
    assert ["difference" in call for call in calls] == [False] * 2 + [True] * 6
    for call in calls[2:-1]:
        told = invoke(f"request {call['id']} --log {agent.log} --diff --json").stdout
        shown, changes = call["difference"], json.loads(told)["changes"]
        assert shown["against"] in told
        assert shown["changes"] == [{k: v for k, v in c.items() if v is not None} for c in changes]


def test_a_cache_mark_that_moved_does_not_hide_the_call_before(log_path):
    history = [message(role, 50, n) for n, role in enumerate(["user", "assistant", "user"])]
    with sending(log_path) as sender:
        for messages in (history[:1], [message("user", 50, "other")], history):
            sender.send(asking(marked(messages)))
    first, _, last = calls_on(page_of(log_path))
    assert (last["difference"]["against"], last["difference"]["warns"]) == (first["id"], False)


def test_a_history_that_the_provider_keeps_is_no_warning_of_a_cache_miss(log_path):
    with sending(log_path) as sender:
        for text, more in [("One", {}), ("Two", {}), ("Three", {"previous_response_id": "r2"})]:
            body = {"model": "gpt-4o", "stream": True, "input": text}
            sender.send(body | more, path="/v1/responses")
    calls = calls_on(page_of(log_path))
    assert [call["difference"]["warns"] for call in calls[1:]] == [True, False]


def test_more_calls_take_no_more_passes_over_the_log(agent):
    def passes():
        with mock.patch.object(Logs, "walk", autospec=True, side_effect=Logs.walk) as walk:
            page_of(agent.log)
        return walk.call_count

    chat(agent, "a", 2)
    few = passes()
    chat(agent, "bc", 5)
    assert passes() == few > 0


@pytest.mark.parametrize(
    "limit", [{"requests": 3}, {"all_requests_bytes": 9000}, {"all_requests_as_sent": 20_000}]
)
def test_the_earliest_requests_give_way_and_are_counted(agent, limit):
    sent = chat(agent, "a", 10)
    page = page_of(agent.log, **limit)
    kept = [messages_of(call, page) for call in calls_on(page)]
    assert 0 < len(kept) < 10
    assert kept[-1] == sent[-1]
    assert sum(json.loads(each)["leftOut"] for each in page.details.calls) == 10 - len(kept)
    assert page.left_out[0].startswith(f"left out the requests of {10 - len(kept)} calls")


def test_a_request_that_was_not_stored_says_why(log_path):
    with recording(log_path, requests="none") as agent:
        chat(agent, "a", 1)
    [call] = calls_on(page_of(log_path))
    assert call["whyNot"] == 'it was recorded with requests="none"'
