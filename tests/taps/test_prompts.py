"""Turns in a program that logs no user messages."""

import httpx2
import pytest
import structlog

import sselog
from support import payload
from support.logs import hash_in, recomputed_hash, written
from support.servers import chat_answer, sse


def user(text):
    return {"role": "user", "content": text}


ANSWER = {"role": "assistant", "content": "ok"}
TOOL_ROUNDS = {
    "/chat/completions": ("messages", user("Q"), [
        {"role": "assistant", "tool_calls": [{"id": "1"}]}, {"role": "tool", "content": "R"},
    ]),
    "/messages": ("messages", user([{"type": "text", "text": "Q"}]), [
        {"role": "assistant", "content": [{"type": "tool_use"}]},
        user([{"type": "tool_result", "content": "R"}]),
    ]),
    "/responses": ("input", user([{"type": "input_text", "text": "Q"}]), [
        {"type": "function_call"}, {"type": "function_call_output", "output": "R"},
    ]),
    "/models/g:streamGenerateContent?alt=sse": ("contents", {"parts": [{"text": "Q"}]}, [
        {"role": "model", "parts": [{"functionCall": {}}]},
        {"role": "user", "parts": [{"functionResponse": {"response": {"r": 1}}}]},
    ]),
}  # fmt: skip


@pytest.fixture
def post(server):
    def post(path="/chat/completions", reply=None, **body):
        if not server.replies:
            server.reply(*reply or chat_answer("a"))
        client.post(server.url + path, json={"stream": True, **body})

    with httpx2.Client() as client:
        yield post


def turns(rec):
    return [record["metadata"]["turn_id"] for record in written(rec, "sselog.stream_start")]


@pytest.mark.parametrize("path", TOOL_ROUNDS)
def test_a_tool_result_returns_to_its_prompts_turn(rec, post, path):
    key, question, tool_round = TOOL_ROUNDS[path]
    rec.tap()
    post(path, **{key: [question]})
    post(messages=[user("meanwhile")])
    post(path, **{key: [question, *tool_round]})
    post(path, **{key: [question, *tool_round, ANSWER, question]})
    assert turns(rec) == ["1", "2", "1", "3"]
    prompt = written(rec, "turn.user_message")[0]
    assert (payload(prompt)["message"], hash_in(prompt)) == ("Q", recomputed_hash(prompt))
    assert payload(written(rec, "sselog.stream_start")[2])["messages"] == tool_round[1:]


def test_a_previous_response_id_leads_back_to_its_turn(rec, post):
    rec.tap()
    post("/responses", [sse({"type": "response.completed", "response": {"id": "r1"}})], input="Q")
    post("/responses", input="other")
    post("/responses", previous_response_id="r1", input=[{"type": "function_call_output"}])
    assert turns(rec) == ["1", "2", "1"]


def test_the_programs_own_retry_stays_but_asking_again_is_a_new_turn(rec, post, server):
    rec.tap()
    server.refuse(500)
    for _ in range(3):
        post(messages=[user("Q")])
    assert turns(rec) == ["1", "1", "2"]
    assert [payload(r)["attempt"] for r in written(rec, "sselog.stream_start")] == [1, 2, 1]


def test_logged_messages_win_and_nothing_received_changes_the_session(rec, post):
    rec.tap()
    with rec.session("s") as session:
        digest = session.user_message("mine")
        names = ("turn.user_message", "turn.shutdown_complete")
        post(
            reply=[sse({"type": name, "message": "theirs"}) for name in names], messages=[user("Q")]
        )
        session.emit("turn.after")
    assert {hash_in(record) for record in written(rec)[1:]} == {digest}


@pytest.mark.parametrize(("setting", "kept"), [("new", 1), ("full", 3), ("none", 0)])
def test_how_much_of_a_request_is_kept(log_path, post, setting, kept):
    history = [user("old"), ANSWER, user("new")]
    with sselog.Recorder(log_path, requests=setting) as rec:
        rec.tap()
        post(messages=history)
        assert payload(written(rec, "sselog.stream_start")[0])["messages"] == (
            history[3 - kept :] or None
        )


def test_a_bound_turn_id_names_the_turn_that_a_request_opens(rec, post):
    rec.tap()
    for turn_id in ("t1", "t2"):
        with rec.session("s") as session, structlog.contextvars.bound_contextvars(turn_id=turn_id):
            post(messages=[user(turn_id)])
            session.emit("turn.after")
    prompts = [(record["flow_id"], hash_in(record)) for record in written(rec, "turn.user_message")]
    assert [
        (record["flow_id"], hash_in(record)) for record in written(rec, "turn.after")
    ] == prompts
    assert turns(rec) == ["t1", "t2"]
